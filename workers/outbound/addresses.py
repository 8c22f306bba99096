"""Which URLs and addresses may be requested. Nothing here asks a server."""

from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from ndr_core.errors import NdrError
from workers.settings.networks import Networks
from workers.text import first_line

# Servers refuse a longer one.
MAX_URL = 16_384
# The longest name that DNS holds.
MAX_HOST = 254

_NAT64, _GLOBAL_IPV6 = ip_network("64:ff9b::/96"), ip_network("2000::/3")
# Python calls these global: protocol assignments, and the address at which Azure serves its own machines.
_ALSO_PRIVATE = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


class Failure(NdrError):
    """A failed request, told without the URL's password, path or query. A `lasting` one is not worth a retry."""

    def __init__(
        self, reason: str, *, lasting: bool = False, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(reason)
        self.lasting, self.status, self.retry_after = lasting, status, retry_after

    def advising(self, setting: str) -> str:
        """The reason, with how to mend it where the setting that lists allowed networks would."""
        return first_line(self)


class PrivateAddress(Failure):
    def __init__(self, host: str) -> None:
        super().__init__(f"{host} is a private address, which is refused", lasting=True)

    def advising(self, setting: str) -> str:
        return f"{first_line(self)}: to allow it, list it in the monitor's {setting}"


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := translated or address.ipv4_mapped or address.sixtofour:
            return is_public(inner)
        return address in _GLOBAL_IPV6 and address.is_global
    return address.is_global and not address.is_multicast and not any(address in each for each in _ALSO_PRIVATE)


def is_allowed(text: str, allowed: Networks) -> bool:
    address = ip_address(text)
    return is_public(address) or any(address in network for network in allowed)


def check_url(url: str, allowed: Networks | None = None) -> str:
    """The host of a URL that can be requested, or a Failure.

    With `allowed`, a private address that is written in the URL is refused now. A name is judged when it is connected.
    """
    if len(url) > MAX_URL:
        raise Failure(f"the URL is over the limit of {MAX_URL:,} characters", lasting=True)
    try:
        parts = URL(url)
        host = parts.raw_host if parts.scheme in ("http", "https") else None
    except (ValueError, IndexError):
        raise Failure("the URL is not valid", lasting=True) from None
    if not host:
        raise Failure("the URL must start with http:// or https:// and a host", lasting=True)
    if len(host) > MAX_HOST or not host.isprintable():
        raise Failure("the URL's host is not valid", lasting=True)
    with suppress(ValueError):
        if allowed is not None and not is_allowed(host, allowed):
            raise PrivateAddress(host)
    return host.rstrip(".") or host
