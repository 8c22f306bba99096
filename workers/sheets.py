"""Reads a CSV file as people and spreadsheets save it, and finds the pictures that its cells name."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

import chardet

from ndr_core.errors import NdrError
from workers.text import printable

T = TypeVar("T")

# Room for 100,000 works with long captions.
MAX_BYTES = 64 << 20
# A sheet may have a title and remarks above its header, but not this many rows of them.
HEADER_WITHIN = 30
SEPARATORS = ",;\t|"
# Those in which spreadsheets save. Among all that exist, a lone © or € is taken for an old DOS letter.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac_roman", "gb18030", "big5"]
ENCODINGS += [f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))]


@dataclass(frozen=True, kw_only=True)
class Row:
    line: int
    cells: dict[str, str]  # Those that are not empty, by column.
    problem: str | None


@dataclass(frozen=True, kw_only=True)
class Layout:
    noun: str  # What messages call the file.
    names: Mapping[str, tuple[str, ...]]  # What each column may be called, in letters alone. The first here counts.
    required: tuple[str, ...]

    def read(self, data: bytes) -> list[Row]:
        """Raises NdrError if the file as a whole cannot be read."""
        if len(data) > MAX_BYTES:
            raise NdrError(f"The {self.noun} is over the limit of {MAX_BYTES >> 20} MiB: split it.")
        try:
            text = data.decode(
                chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=ENCODINGS)["encoding"] or "ascii"
            )
        except UnicodeError:
            raise NdrError(f'The {self.noun} is not text: save the sheet as "CSV UTF-8".') from None
        separator, start, header = self._header(text)
        columns, spill = self._columns(header), f"put quotes around text that holds {separator!r}."
        rows = [
            Row(
                line=line,
                cells={name: cells[place] for name, place in columns.items() if place < len(cells) and cells[place]},
                problem=f"there are more cells than columns: {spill}" if any(cells[len(header) :]) else None,
            )
            for line, cells in self._rows(text, separator)
            if line > start and cells != header
        ]
        if not rows:
            raise NdrError(f"The {self.noun} has no rows below its header.")
        return rows

    def _rows(self, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with the line on which it starts."""
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for row in reader:
                # A spreadsheet is made to keep leading zeros by ="007".
                if any(cells := [re.sub(r'^="(.*)"$', r"\1", cell.replace("\0", "").strip()) for cell in row]):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error:
            advice = f"Save the {self.noun} from a spreadsheet."
            raise NdrError(f"Line {line}: a quotation mark is unpaired. {advice}") from None

    def _columns(self, cells: list[str]) -> dict[str, int]:
        headings = [_letters(cell) for cell in cells]
        found = {key: [headings.index(name) for name in names if name in headings] for key, names in self.names.items()}
        return {key: places[0] for key, places in found.items() if places and found[self.required[0]]}

    def _header(self, text: str) -> tuple[str, int, list[str]]:
        """The separator, line and cells of the row that names the most columns."""
        candidates: list[tuple[str, int, list[str]]] = [(",", 0, [])]
        for separator in SEPARATORS:
            with suppress(NdrError):
                candidates.extend((separator, *row) for row in islice(self._rows(text, separator), HEADER_WITHIN))
        separator, line, cells = max(candidates, key=lambda each: (len(self._columns(each[2])), len(each[2])))
        columns, headings = self._columns(cells), [_letters(cell) for cell in cells]
        if missing := next((name for name in self.required if name not in columns), None):
            example = ",".join(self.names)
            raise NdrError(f"The {self.noun} has no column called {missing}: give it a header such as {example}.")
        for place in columns.values():
            if headings.count(headings[place]) > 1:
                raise NdrError(f"Line {line}: two columns are called {printable(cells[place])}. Rename one.")
        return separator, line, cells


def _letters(heading: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", heading.casefold())


def cell_path(cell: str) -> str:
    return cell.replace("\\", "/").removeprefix("./")


class Finder(Generic[T]):
    """A sheet may come from another machine, where the folders above differ and case does not matter."""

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
