"""Lists of image URLs: one a line with an optional page, or a table whose header names its columns."""

import csv
import io
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, islice

import chardet

from ndr_core.files import SUFFIXES
from workers.outbound import Failure, check_url
from workers.records import Arrival, Opener, Sighting, Skipped
from workers.sources.pages import names_picture
from workers.text import storable_url

# A few million URLs. The file is held in memory, since its last line may be the one that shows its encoding.
MAX_BYTES = 512 << 20
# URLs hold too few letters beyond ASCII to tell one code page from another, so only the commonest is considered.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# The lines that decide whether the file is a table.
SAMPLE_LINES = 200
# How much of a faulty line a reason quotes.
QUOTED = 60

_DELIMITERS = "\t,;|"
# What word processors, spreadsheets and mail put around a value.
_WRAPPING = ' \t\r\n\x00\x1a\xa0\u200b\u200e\u200f\ufeff"<>\u201c\u201d'
_URL = re.compile(r"https?://", re.IGNORECASE)
_BULLET = re.compile(r"\A(?:[-*\u2022]|\d+[.)]?)\s+(?=http)")
# A URL may hold commas, semicolons and spaces. It ends at a tab, before another URL, or where a picture's name ends.
_BREAK = re.compile(r"\t|[,;| ][ \"]?(?=https?://)| #", re.IGNORECASE)
_AFTER_PICTURE = re.compile(rf"(?P<end>{SUFFIXES.pattern})(?: |[,;|](?![^=/,;|]{{0,99}}[=/])).*", re.IGNORECASE)
_IMAGE_NAME = re.compile(r"image|img|src|photo|picture|thumb|media", re.IGNORECASE)
_PAGE_NAME = re.compile(r"page|refer|landing|parent|site|found", re.IGNORECASE)
_ANY_NAME = re.compile(rf"url|uri|link|href|source|{_IMAGE_NAME.pattern}|{_PAGE_NAME.pattern}", re.IGNORECASE)


class _Unclear(Exception):
    """The rest of the list cannot be read without guessing."""


@dataclass(frozen=True, kw_only=True)
class _Table:
    delimiter: str
    lines_before: int  # the header, and any title above it
    header: list[str]
    images: list[int]
    page: int | None


@dataclass(frozen=True)
class _Entry:
    line: int
    url: str
    page: str = ""
    fault: str | None = None


def starts_with_url(head: bytes) -> bool:
    return _is_url(_clean(head.decode("ascii", "ignore")))


def read(name: str, opener: Opener) -> Iterator[Arrival | Skipped]:
    listed = False
    try:
        lines = _lines(opener)
        sample = list(islice(lines, SAMPLE_LINES))
        table = _table(sample)
        for entry in _rows(chain(sample, lines), table) if table else _plain(chain(sample, lines)):
            try:
                if entry.fault:
                    raise Failure(entry.fault)
                check_url(url := storable_url(entry.url))
            except Failure as error:
                # Words above the first URL are a title.
                if listed or entry.fault or re.fullmatch(r"[^\s/]*/\S+", entry.url):
                    yield Skipped(source=f"{name}, line {entry.line}", reason=f"{entry.url[:QUOTED]!r}: {error}")
            else:
                listed = True
                page = storable_url(entry.page) if _is_url(entry.page) else None
                yield Arrival(content=None, sighting=Sighting(url=url, page=page, seen_at=datetime.now(UTC)))
    except _Unclear as error:
        yield Skipped(source=name, reason=str(error), grave=True)
    else:
        if not listed:
            yield Skipped(source=name, reason="it is no picture, and lists no URL that starts with http:// or https://")


def _lines(opener: Opener) -> Iterator[str]:
    try:
        with opener() as file:
            size = 0
            while size <= MAX_BYTES and (piece := file.read(1 << 20)):  # A first reading measures, and keeps nothing.
                size += len(piece)
            if size > MAX_BYTES:
                raise _Unclear(f"the list is over the limit of {MAX_BYTES >> 20} MiB: split it")
            file.seek(0)
            data = file.read(size)
    except (EOFError, zlib.error):
        raise _Unclear("it is damaged or cut short") from None
    encoding = chardet.detect(data, max_bytes=max(1, size), include_encodings=ENCODINGS)["encoding"]
    return io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8", errors="surrogateescape")


def _clean(cell: str) -> str:
    cell = cell.strip(_WRAPPING)
    return cell[1:].removesuffix("'") if cell.startswith("'") else cell


def _is_url(cell: str) -> bool:
    return bool(_URL.match(cell))


def _is_comment(line: str) -> bool:
    return line.lstrip(_WRAPPING).startswith("#")


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [_clean(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _table(sample: Sequence[str]) -> _Table | None:
    """The layout, if the lines above the first URL hold a header of several columns."""
    for delimiter in _DELIMITERS:
        rows = [_cells(line, delimiter) for line in sample]
        with_urls = [n for n, row in enumerate(rows) if any(map(_is_url, row)) and not _is_comment(sample[n])]
        columns = {column for n in with_urls for column, cell in enumerate(rows[n]) if _is_url(cell)}
        for number in reversed(range(with_urls[0] if with_urls else 0)):
            header = rows[number]
            names = {column: header[column] for column in sorted(columns) if column < len(header)}
            is_header = len(header) > 1 and len(header) >= len(rows[with_urls[0]]) - rows[with_urls[0]].count("")
            if is_header and any(_ANY_NAME.search(name) and "/" not in name for name in names.values()):
                images, page = _choose(header, names)
                return _Table(delimiter=delimiter, lines_before=number + 1, header=header, images=images, page=page)
    return None


def _choose(header: Sequence[str], names: dict[int, str]) -> tuple[list[int], int | None]:
    """Among the named columns that hold URLs, those of the images and that of the page."""
    pages = [column for column, name in names.items() if _PAGE_NAME.search(name)]
    others = [column for column in names if column not in pages]
    images = [column for column in others if _IMAGE_NAME.search(names[column])]
    images = images or [column for column in others if names[column].lower() == "url" or len(others) == 1]
    if not images:
        found = ", ".join(map(repr, names.values()))
        raise _Unclear(f"it is not clear that one of the columns {found} holds the images: call that one image_url")
    unfilled = [column for column, name in enumerate(header) if re.fullmatch(r"page(.?url)?", name.lower())]
    rest = [column for column in others if column not in images]
    return images, next(iter(pages + unfilled + (rest if len(rest) == 1 else [])), None)


def _rows(lines: Iterable[str], table: _Table) -> Iterator[_Entry]:
    below = islice(lines, table.lines_before, None)
    reader = csv.reader(below, delimiter=table.delimiter, skipinitialspace=True, strict=True)
    line = table.lines_before + 1
    try:
        for row in reader:
            cells = dict(enumerate(map(_clean, row)))
            urls = [url for column in table.images if (url := cells.get(column))]
            if urls and list(cells.values()) != table.header and not row[0].startswith("# "):
                spills = any(cell for column, cell in cells.items() if column >= len(table.header))
                fault = f"it has more cells than the header: quote those with {table.delimiter!r}" if spills else None
                page = "" if table.page is None else cells.get(table.page, "")
                yield from (_Entry(line, url, page, fault) for url in urls)
            elif not urls and len(row) < len(table.header) and any(map(_URL.search, row)) and not _is_comment(row[0]):
                yield _Entry(line, row[0], fault="it has fewer cells than the header")
            line = table.lines_before + reader.line_num + 1
    except csv.Error as error:
        raise _Unclear(f"from line {line} on it is not valid CSV ({error}): check the quotes there") from None


def _urls_in(line: str) -> list[str]:
    urls = [_AFTER_PICTURE.sub(r"\g<end>", cell) for cell in map(_clean, _BREAK.split(line)) if _is_url(cell)]
    if len(urls) > 1 and not names_picture(urls[-1]) and (separator := _BREAK.search(line)):
        urls[-1] = _clean(urls[-1].partition(separator[0][0])[0])  # What parts two URLs also parts further columns.
    return urls


def _plain(lines: Iterable[str]) -> Iterator[_Entry]:
    for number, raw in enumerate(lines, start=1):
        line = _BULLET.sub("", raw.strip().rstrip(_DELIMITERS))
        if not _clean(line) or _is_comment(line):
            continue
        if _is_url(line):
            urls = _urls_in(line)
        else:
            splits = ([cell for cell in _cells(line, delimiter) if _is_url(cell)] for delimiter in _DELIMITERS)
            urls = max(splits, key=lambda found: (len(found), -sum(map(len, found)))) or [_clean(line)]
        pictures = [url for url in urls if names_picture(url)] or urls[:1]
        pages = [url for url in urls if url not in pictures]
        yield from (_Entry(number, url, pages[0] if pages else "") for url in pictures)
