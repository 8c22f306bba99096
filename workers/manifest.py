"""The CSV manifest: a row for each work, with its file and perhaps a title, a reference and tags."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from ndr_core.errors import NdrError
from workers.details import Details, details
from workers.sheets import MAX_BYTES as MAX_BYTES
from workers.sheets import Finder, Layout, Row, cell_path
from workers.text import is_web_url, printable

T = TypeVar("T")

LAYOUT = Layout(
    noun="manifest",
    required=("file",),
    names={
        "file": ("file", "filepath", "path", "filename", "sourcefile", "imagefile", "image", "picture", "photo"),
        "title": ("title", "headline", "caption", "description"),
        "reference": ("reference", "ref", "sku", "id", "assetid", "imageid"),
        "tags": ("tags", "tag", "keywords", "keyword"),
    },
)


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
        finder, found = Finder(candidates), dict[T, Entry]()
        for entry in self.entries:
            match finder.best(entry.file):
                case []:
                    self.problems[entry.line] = f"there is no picture {entry.file}."
                case [one] if found.setdefault(one, entry).details != entry.details:
                    self.problems[entry.line] = f"{entry.file} is on line {found[one].line} too, with other details."
                case [_, _, *_]:
                    self.problems[entry.line] = f"several pictures are called {entry.file}: give its folder too."
        return found


def _entry(row: Row) -> Entry:
    cells = row.cells
    if row.problem:
        raise NdrError(row.problem)
    if not (file := cells.get("file")):
        raise NdrError("the file is missing.")
    if is_web_url(file):
        raise NdrError("the file is a URL: download the picture, and give its name.")
    if re.fullmatch(r"\d([.,]\d+)?E\+\d\d", reference := cells.get("reference", "")):
        raise NdrError(f"the reference {reference} has lost digits: format its column as text, and enter it again.")
    tags = [cells["tags"]] if "tags" in cells else None
    return Entry(line=row.line, file=cell_path(file), details=details(cells.get("title"), reference or None, tags))


def read(data: bytes) -> Manifest:
    """An empty cell leaves a detail as it is. Raises NdrError if the file as a whole cannot be read."""
    manifest = Manifest()
    for row in LAYOUT.read(data):
        try:
            manifest.entries.append(_entry(row))
        except NdrError as error:
            manifest.problems[row.line] = str(error)
    return manifest
