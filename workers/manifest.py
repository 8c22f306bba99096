"""The CSV manifest: a row for each work, with its file and perhaps a title, a reference and tags."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeVar

import chardet

from ndr_core.errors import NdrError
from workers.details import Details, details
from workers.text import is_web_url, printable

T = TypeVar("T")

# Room for 100,000 works with long captions.
MAX_BYTES = 64 << 20
# A sheet may have a title and remarks above its header, but not this many rows of them.
HEADER_WITHIN = 30
SEPARATORS = ",;\t|"
# Those in which spreadsheets save. Among all that exist, a lone © or € is taken for an old DOS letter.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac_roman", "gb18030", "big5"]
ENCODINGS += [f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))]
# What a column may be called, in letters alone. Where a sheet has several, the first here counts.
NAMES = {
    "file": ("file", "filepath", "path", "filename", "sourcefile", "imagefile", "image", "picture", "photo"),
    "title": ("title", "headline", "caption", "description"),
    "reference": ("reference", "ref", "sku", "id", "assetid", "imageid"),
    "tags": ("tags", "tag", "keywords", "keyword"),
}


@dataclass(frozen=True, kw_only=True)
class Entry:
    line: int
    file: str  # with forward slashes
    details: Details


@dataclass
class Manifest:
    entries: list[Entry] = field(default_factory=list)
    problems: dict[int, str] = field(default_factory=dict)  # of the rows that were left out, by line

    def reasons(self) -> list[str]:
        return [printable(f"Line {line}: {problem}") for line, problem in sorted(self.problems.items())]

    def locate(self, candidates: Iterable[tuple[str, T]]) -> dict[T, Entry]:
        """Pair entries with the candidates whose paths they name. One that names none, or several, is a problem."""
        finder, found = _Finder(candidates), dict[T, Entry]()
        for entry in self.entries:
            match finder.best(entry.file):
                case []:
                    self.problems[entry.line] = f"there is no picture {entry.file}."
                case [one] if found.setdefault(one, entry).details != entry.details:
                    self.problems[entry.line] = f"{entry.file} is on line {found[one].line} too, with other details."
                case [_, _, *_]:
                    self.problems[entry.line] = f"several pictures are called {entry.file}: give its folder too."
        return found


class _Finder(Generic[T]):
    """A manifest may come from another machine, where the folders above differ and case does not matter."""

    def __init__(self, candidates: Iterable[tuple[str, T]]) -> None:
        self._by_ending: defaultdict[str, list[tuple[str, T]]] = defaultdict(list)
        for path, candidate in candidates:
            for ending in _endings(path):
                self._by_ending[ending].append((path, candidate))

    def best(self, file: str) -> list[T]:
        """Those that share the most folders with it. Of these, one whose path is the very same."""
        near = next((self._by_ending[each] for each in _endings(file) if each in self._by_ending), [])
        return [candidate for path, candidate in near if path == file] or [candidate for _, candidate in near]


def _endings(path: str) -> Iterator[str]:
    parts = unicodedata.normalize("NFC", path).casefold().split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.replace("\0", "").strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise NdrError(f"Line {line}: a quotation mark is unpaired. Save the manifest from a spreadsheet.") from None


def _letters(heading: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", heading.casefold())


def _columns(cells: list[str]) -> dict[str, int]:
    headings = [_letters(cell) for cell in cells]
    found = {key: [headings.index(name) for name in names if name in headings] for key, names in NAMES.items()}
    return {key: places[0] for key, places in found.items() if places and found["file"]}


def _header(text: str) -> tuple[str, int, list[str]]:
    """The separator, line and cells of the row that names the most columns."""
    candidates: list[tuple[str, int, list[str]]] = []
    for separator in SEPARATORS:
        with suppress(NdrError):
            candidates.extend((separator, *row) for row in islice(_rows(text, separator), HEADER_WITHIN))
    best = max(candidates, key=lambda each: (len(_columns(each[2])), len(each[2])), default=None)
    if best is None or not _columns(best[2]):
        raise NdrError("The manifest has no column called file: give it a header such as file,title,reference,tags.")
    headings = [_letters(cell) for cell in best[2]]
    for place in _columns(best[2]).values():
        if headings.count(headings[place]) > 1:
            raise NdrError(f"Line {best[1]}: two columns are called {printable(best[2][place])}. Rename one.")
    return best


def _entry(line: int, cells: dict[str, str]) -> Entry:
    # A spreadsheet is made to keep leading zeros by ="007".
    cells = {name: re.sub(r'^="(.*)"$', r"\1", cell) for name, cell in cells.items() if cell}
    if not (file := cells.get("file")):
        raise NdrError("the file is missing.")
    if is_web_url(file):
        raise NdrError("the file is a URL: download the picture, and give its name.")
    if re.fullmatch(r"\d([.,]\d+)?E\+\d\d", reference := cells.get("reference", "")):
        raise NdrError(f"the reference {reference} has lost digits: format its column as text, and enter it again.")
    tags = [cells["tags"]] if "tags" in cells else None
    path = file.replace("\\", "/").removeprefix("./")
    return Entry(line=line, file=path, details=details(cells.get("title"), reference or None, tags))


def read(data: bytes) -> Manifest:
    """An empty cell leaves a detail as it is. Raises NdrError if the file as a whole cannot be read."""
    if len(data) > MAX_BYTES:
        raise NdrError(f"The manifest is over the limit of {MAX_BYTES >> 20} MiB: split it.")
    try:
        text = data.decode(
            chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=ENCODINGS)["encoding"] or "ascii"
        )
    except UnicodeError:
        raise NdrError('The manifest is not text: save the sheet as "CSV UTF-8".') from None
    separator, start, header = _header(text)
    columns, manifest = _columns(header), Manifest()
    for line, cells in _rows(text, separator):
        if line <= start or cells == header:
            continue
        try:
            if any(cells[len(header) :]):
                raise NdrError(f"there are more cells than columns: put quotes around text that holds {separator!r}.")
            named = {name: cells[place] for name, place in columns.items() if place < len(cells)}
            manifest.entries.append(_entry(line, named))
        except NdrError as error:
            manifest.problems[line] = str(error)
    if not manifest.entries and not manifest.problems:
        raise NdrError("The manifest has no rows below its header.")
    return manifest
