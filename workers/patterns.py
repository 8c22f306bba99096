"""What an owner types for an allow rule: a domain, or the start of a URL."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlsplit

import idna

from ndr_core.errors import NdrError
from workers.text import printable

_ADVICE = "write a domain such as example.com, or the start of a URL such as https://example.com/my-shop/."


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """Crawlers spell a host or a path either encoded or plain, so each is held both ways."""

    text: str
    hosts: list[str]
    paths: list[str] | None  # None for a domain


def parse(typed: str) -> Pattern:
    """With a path, even "/", it is a prefix. The scheme, the port and a leading "www." make no difference."""
    typed = typed.strip()
    try:
        url = urlsplit(typed if "://" in typed else f"//{typed.removeprefix('//')}")
        if url.scheme not in ("", "http", "https") or url.username or printable(typed) != typed or "\\" in typed:
            raise ValueError
        hosts = _spellings(re.sub(r"^(\*?\.|www\.)|\.$", "", url.hostname or ""))
    except ValueError:
        raise NdrError(f"{typed!r} is neither a domain nor a URL: {_ADVICE}") from None
    path = url.path.removesuffix("*") + (f"?{url.query}" if url.query else "")
    if not path:
        return Pattern(text=hosts[0], hosts=hosts, paths=None)
    if "*" in url.path.removesuffix("*") or url.fragment or typed.startswith("*"):
        raise NdrError(f"The start of a URL cannot hold * or #: {_ADVICE}")
    path = path if path.startswith("/") else f"/{path}"
    plain = re.sub(r"(%[89a-fA-F][0-9a-fA-F]|%20)+", lambda found: unquote(found[0]), path)
    paths = {path, plain, quote(plain, safe="%/?&=:@!$'()*+,;")}
    return Pattern(text=hosts[0] + path, hosts=hosts, paths=sorted(paths))


def _spellings(host: str) -> list[str]:
    with suppress(ValueError):
        return [f"[{host}]" if ipaddress.ip_address(host).version == 6 else host]
    if "." not in host and host != "localhost":  # "com" would allow half the web
        raise ValueError
    if re.fullmatch(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*", host) and "xn--" not in host:
        return [host]
    encoded = idna.encode(host, uts46=True).decode()
    return [encoded, idna.decode(encoded)]
