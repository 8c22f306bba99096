"""The guarded HTTP client.

The guard sits where a socket is made, and sees the very address that is about to be connected. So it holds after a
redirect, for every spelling of an address, and for a name whose answer changes. Proxy variables and .netrc are ignored.
"""

import asyncio
import errno
import os
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
from importlib.metadata import version
from typing import IO, Any
from urllib.parse import quote, urlsplit

import aiohttp
from yarl import URL

from workers.outbound.addresses import Failure, PrivateAddress, check_url, is_allowed
from workers.settings.networks import Networks

MAX_REDIRECTS = 10
# Large sites send policies and cookies beyond aiohttp's limit of 8 KB a header.
MAX_HEADER_BYTES = 65_536
# An idle connection is kept only for a host's next image, since a crawl meets thousands of hosts a minute.
KEEPALIVE_SECONDS = 2

_SENDABLE = "!$%&'()*+,/:;=?@[]^|"
# The client errors that may mend by themselves.
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS)


class _Barred(OSError):
    """Stands for a socket that was not made. As an OSError it lets the host's other addresses be tried."""


def _guarded_socket(allowed: Networks, address_info: tuple[Any, ...]) -> socket.socket:
    family, kind, protocol, _, address = address_info
    with suppress(ValueError):  # What is not plainly an address would be resolved once more, behind the guard.
        if is_allowed(address[0], allowed):
            return socket.socket(family, kind, protocol)
    raise _Barred(errno.EACCES, "a private address")


def _as_written(url: str) -> URL:
    """aiohttp would turn %2F into / and the like, and so break a signed URL."""
    parts = urlsplit(url)
    return URL.build(
        scheme=parts.scheme, authority=URL(url).raw_authority, path=parts.path, query_string=parts.query, encoded=True
    )


async def _escaping(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Escapes only what cannot be sent as it is, as a browser does. Redirects pass here too."""
    escaped = quote(request.url.raw_path_qs, safe=_SENDABLE, errors="surrogateescape")
    request.url = URL(f"{request.url.origin()}{escaped}", encoded=True)
    return await send(request)


class Client:
    """Requests that reach only public or `allowed` addresses, and end within `seconds` whatever the server does."""

    def __init__(self, session: aiohttp.ClientSession, seconds: float) -> None:
        self._session, self._seconds = session, seconds

    async def download(self, url: str, headers: Mapping[str, str], file: IO[bytes], max_bytes: int) -> None:
        """Write the body to the file, following redirects. The cap counts the bytes after decompression."""
        too_large = Failure(f"the file is over the limit of {max_bytes:,} bytes", lasting=True)
        async with self._answer("GET", url, headers=headers, max_redirects=MAX_REDIRECTS + 1) as response:
            if (response.content_length or 0) > max_bytes:
                raise too_large
            size = 0
            async for piece in response.content.iter_any():
                if (size := size + len(piece)) > max_bytes:
                    raise too_large
                file.write(piece)

    async def post(self, url: str, body: bytes, headers: Mapping[str, str]) -> None:
        """Send the body. A redirect is a failure, since following it would drop the body or hand it to another host."""
        async with self._answer("POST", url, data=body, headers=headers, allow_redirects=False):
            pass

    @asynccontextmanager
    async def _answer(self, method: str, url: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        check_url(url)
        try:
            request = self._session.request(method, _as_written(url), **options)
            async with asyncio.timeout(self._seconds), request as response:
                if response.status not in range(HTTPStatus.OK, HTTPStatus.MULTIPLE_CHOICES):
                    raise _refusal(response)
                yield response
        except TimeoutError:
            raise Failure(f"there was no complete answer within {self._seconds:g} seconds") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, ValueError) as error:
            raise _explained(error) from None


@asynccontextmanager
async def open_client(allowed: Networks, seconds: float, per_host: int = 0) -> AsyncIterator[Client]:
    """`per_host` limits the connections to one host, those that redirects lead to included."""
    connector = aiohttp.TCPConnector(
        socket_factory=partial(_guarded_socket, allowed),
        limit=0,
        limit_per_host=per_host,
        keepalive_timeout=KEEPALIVE_SECONDS,
    )
    async with aiohttp.ClientSession(
        connector=connector,
        headers={"User-Agent": f"ndr/{version('ndr')}"},
        requote_redirect_url=False,
        middlewares=[_escaping],
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        max_line_size=MAX_HEADER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
    ) as session:
        yield Client(session, seconds)


def _refusal(response: aiohttp.ClientResponse) -> Failure:
    status = response.status
    name = next((f" ({known.phrase})" for known in HTTPStatus if known == status), "")
    lasting = status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _PASSING
    wait = _seconds_until(response.headers.get("Retry-After", ""))
    return Failure(f"the server answered {status}{name}", lasting=lasting, status=status, retry_after=wait)


def _seconds_until(retry_after: str) -> float | None:
    with suppress(ValueError, TypeError, OverflowError):
        if retry_after.isdecimal():
            return float(int(retry_after))
        return max(0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    return None


def _explained(error: Exception) -> Failure:
    """In our own words, because aiohttp's quote the URL, which may hold a secret."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            why = getattr(error.certificate_error, "verify_message", "it cannot be verified")
            return Failure(f"the certificate of {error.host} is not trusted: {why}")
        case aiohttp.ClientSSLError():
            return Failure(f"TLS with {error.host} failed")
        case aiohttp.ClientConnectorDNSError():
            return Failure(f"the name {error.host} was not found")
        case aiohttp.ClientConnectorError(os_error=_Barred()):
            return PrivateAddress(error.host)
        case aiohttp.ClientConnectorError():
            return Failure(f"cannot connect to {error.host}: {os.strerror(error.errno or errno.EHOSTUNREACH).lower()}")
        case aiohttp.TooManyRedirects():
            return Failure(f"there were more than {MAX_REDIRECTS} redirects", lasting=True)
        case aiohttp.RedirectClientError():
            return Failure("it redirects to something other than an http or https URL", lasting=True)
        case ValueError():
            return Failure("the URL is not valid", lasting=True)
        case _:
            return Failure("the answer was cut short, or is not HTTP")
