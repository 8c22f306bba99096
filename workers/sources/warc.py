"""The images in WARC files, each with its URL, its time, and the page that its request named as the referrer."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from io import BufferedIOBase
from typing import Any

from warcio.archiveiterator import WARCIterator
from warcio.bufferedreaders import BufferedReader, ChunkedDataReader
from warcio.exceptions import ArchiveLoadFailed
from warcio.recordloader import ArcWarcRecord
from warcio.statusandheaders import StatusAndHeadersParserException

from ndr_core.files import MAX_BYTES, TOO_LARGE
from ndr_core.formats import starts_like_picture
from workers.records import Arrival, Opener, Sighting, Skipped
from workers.sources.pages import image_urls, names_picture
from workers.text import counted, storable_url

# Enough to tell what a file is.
HEAD_BYTES = 4096
# Far above real headers. Without a bound, damage that has no line break would be read as one endless header.
MAX_HEADER_BYTES = 1 << 20
# Common Crawl cuts pages at a third of this.
MAX_PAGE_BYTES = 16 << 20

_ANSWERS = ("response", "resource", "revisit")


class _Damaged(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class _Revisit:
    """A record that names the digest of an earlier one in place of repeating its content."""

    digest: str
    sighting: Sighting


class _Metered:
    """The archive's bytes, no more than `allowance` of them. warcio alone would take a cut-off gzip for the end."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file, self.allowance, self.given = file, MAX_HEADER_BYTES, 0

    def read(self, size: int) -> bytes:
        try:
            data = self._file.read1(size)
        except (EOFError, OSError, zlib.error) as error:
            raise _Damaged from error
        self.allowance -= len(data)
        self.given += len(data)
        if self.allowance < 0:
            raise _Damaged
        return data


def _records(opener: Opener, take: Callable[[ArcWarcRecord], Any]) -> Iterator[tuple[ArcWarcRecord, Any]]:
    """Each whole record, and what `take` made of its content."""
    with opener() as file:
        metered = _Metered(file)
        records = WARCIterator(metered, block_size=MAX_HEADER_BYTES // 4)
        try:
            for record in records:
                if not record.rec_headers.get_header("Content-Length", "").isdecimal():
                    raise _Damaged
                metered.allowance = record.length + MAX_HEADER_BYTES
                taken = take(record)
                while record.raw_stream.read(MAX_HEADER_BYTES):
                    pass
                if record.raw_stream.limit:
                    raise _Damaged
                metered.allowance = MAX_HEADER_BYTES
                yield record, taken
            if records.offset < metered.given:  # It ends within a record's headers.
                raise _Damaged
        # warcio raises the last for a record without a URL.
        except (ArchiveLoadFailed, StatusAndHeadersParserException, AttributeError) as error:
            raise _Damaged from error


class Archives:
    """Reads the archives of one command, since a revisit in one may refer to a record in another."""

    def __init__(self, *, linked: bool) -> None:
        self._linked = linked
        self._openers: list[Opener] = []
        self._revisits: defaultdict[str, list[Sighting]] = defaultdict(list)

    def read(self, name: str, opener: Opener) -> Iterator[Arrival | Skipped]:
        self._openers.append(opener)
        empty = True
        for found in self._with_pages(name, opener):
            empty = False
            if isinstance(found, _Revisit):
                self._revisits[found.digest].append(found.sighting)
            else:
                yield found
        if empty:
            hint = "" if self._linked else ". To fetch those that its pages show, add --linked"
            yield Skipped(source=name, reason=f"it holds no images{hint}")

    def revisited(self) -> Iterator[Arrival | Skipped]:
        """The images that were only referred to, for which the archives are read once more."""

        def wanted(record: ArcWarcRecord) -> bytes | None:
            is_original = record.rec_type in ("response", "resource") and _digest(record) in self._revisits
            return _content(_body(record), b"") if is_original else None

        for opener in self._openers if self._revisits else ():
            with suppress(_Damaged):  # The first reading has reported it.
                for record, data in _records(opener, wanted):
                    if data is not None:
                        yield from (
                            Arrival(content=data, sighting=each) for each in self._revisits.pop(_digest(record))
                        )
        if missing := sum(map(len, self._revisits.values())):
            reason = "the image is in an earlier archive: give that one in the same command"
            yield Skipped(source=counted(missing, "revisit record"), reason=reason)

    def _with_pages(self, name: str, opener: Opener) -> Iterator[Arrival | _Revisit | Skipped]:
        """Some crawlers write a request before its answer, and some after."""
        unanswered: tuple[str, str | None] = ("", None)
        held: list[Arrival | _Revisit] = []
        whole = 0
        try:
            for record, (image, links) in _records(opener, self._take):
                whole += 1
                url = _url(record)
                if record.rec_type == "request":
                    page = storable_url(_header(record, "Referer")) or None
                    if held and held[0].sighting.url == url:
                        yield _on_page(held.pop(), page)
                    else:
                        unanswered = url, page
                elif record.rec_type in _ANSWERS:
                    yield from held
                    held = []
                    if isinstance(image, Skipped):
                        yield image
                    elif image and unanswered[0] == url:
                        yield _on_page(image, unanswered[1])
                    elif image:
                        held = [image]
                    unanswered = ("", None)
                    yield from links
        except _Damaged:
            reason = f"it is damaged or cut short after {counted(whole, 'record')}, which were read"
            yield Skipped(source=name, reason=reason, grave=True)
        yield from held

    def _take(self, record: ArcWarcRecord) -> tuple[Arrival | _Revisit | Skipped | None, list[Arrival]]:
        """The image that a record holds or should hold, and the images that it links to."""
        status = record.http_headers.get_statuscode() if record.http_headers else "200"
        if record.rec_type not in _ANSWERS or status not in ("200", "203") or not (url := _url(record)):
            return None, []
        sighting = Sighting(url=url, seen_at=_time(record))
        kind = (_header(record, "Content-Type") if record.http_headers else record.content_type or "").lower()
        meant_as_image = kind.startswith("image/") or names_picture(url)
        if record.rec_type == "revisit":
            return (_Revisit(digest=_digest(record), sighting=sighting) if meant_as_image else None), []
        body = _body(record)
        head = body.read(HEAD_BYTES)
        is_picture = starts_like_picture(head)
        if self._linked and "html" in kind and not is_picture:
            found = image_urls(head + body.read(MAX_PAGE_BYTES), url)
            return None, [Arrival(content=None, sighting=replace(sighting, url=each, page=url)) for each in found]
        if not (is_picture or meant_as_image):
            return None, []
        data = _content(body, head) if record.length <= MAX_BYTES + MAX_HEADER_BYTES else None
        return (Skipped(source=url, reason=TOO_LARGE) if data is None else Arrival(content=data, sighting=sighting)), []


def _body(record: ArcWarcRecord) -> Any:
    """Like `record.content_stream()`, but that decompresses a chunk of any size at once."""
    body = record.raw_stream
    if "chunked" in _header(record, "Transfer-Encoding").lower():
        body = ChunkedDataReader(body)
    encoding = _header(record, "Content-Encoding").lower().removeprefix("x-")
    return BufferedReader(body, decomp_type=encoding) if encoding in ("gzip", "deflate") else body


def _content(body: Any, head: bytes) -> bytes | None:
    """None if it is over the limit."""
    pieces, size = [head], len(head)
    while size <= MAX_BYTES and (piece := body.read(MAX_HEADER_BYTES)):
        pieces.append(piece)
        size += len(piece)
    return b"".join(pieces) if size <= MAX_BYTES else None


def _on_page(found: Arrival | _Revisit, page: str | None) -> Arrival | _Revisit:
    return replace(found, sighting=replace(found.sighting, page=page))


def _header(record: ArcWarcRecord, name: str) -> str:
    return str(record.http_headers.get_header(name, "")) if record.http_headers else ""


def _url(record: ArcWarcRecord) -> str:
    return storable_url(record.rec_headers.get_header("WARC-Target-URI", ""))


def _digest(record: ArcWarcRecord) -> str:
    return str(record.rec_headers.get_header("WARC-Payload-Digest", "")).lower()


def _time(record: ArcWarcRecord) -> datetime:
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(record.rec_headers.get_header("WARC-Date", ""))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return datetime.now(UTC)
