"""A labelled set on disk: works/, crawl/, and truth.csv, which says which images are copies of which works."""

import unicodedata
from collections.abc import Callable
from pathlib import Path

from ndr_core.errors import NdrError
from ndr_core.evaluation.trials import Label, Trial
from ndr_core.files import find_pictures
from workers.sheets import MAX_BYTES, Finder, Layout, Row, cell_path

PARTS = ("works", "crawl", "truth.csv")
LAYOUT = Layout(
    noun="truth table",
    required=("image", "work"),
    names={
        "image": ("image", "imagefile", "copy"),
        "work": ("work", "workfile", "original"),
        "suite": ("suite",),
        "edit": ("edit",),
    },
)


def parts_in(folder: Path) -> dict[str, Path]:
    return {path.name.casefold(): path for path in folder.iterdir() if path.name.casefold() in PARTS}


def read_set(folder: Path) -> Trial:
    """An image that has no work, or no row, is innocent. A faulty row is an error, since it would skew the figures."""
    parts = parts_in(folder)
    if missing := [name for name in PARTS if name not in parts]:
        raise NdrError(f"{folder} has no {' or '.join(missing)}: a labelled set needs works/, crawl/ and truth.csv.")
    works, images = find_pictures([parts["works"]]), find_pictures([parts["crawl"]])
    copies: dict[Path, dict[Path, Label]] = {work: {} for work in works}
    work_of, image_of = _locator(works, parts["works"], "work"), _locator(images, parts["crawl"], "image")
    with parts["truth.csv"].open("rb") as file:
        try:
            for row in LAYOUT.read(file.read(MAX_BYTES + 1)):
                if row.problem:
                    raise NdrError(f"Line {row.line}: {row.problem}")
                image = image_of(row)
                if "work" in row.cells:
                    copies[work_of(row)][image] = Label(_keyword(row, "suite"), _keyword(row, "edit"))
        except NdrError as error:
            raise NdrError(f"{parts['truth.csv']}: {error}") from None
    return Trial(copies=copies, collection=images, detection=True)


def _keyword(row: Row, column: str) -> str:
    """However it is typed, a suite or an edit is one line of the figures."""
    return unicodedata.normalize("NFKC", row.cells.get(column, "all")).casefold().rstrip(".")


def _locator(paths: list[Path], folder: Path, column: str) -> Callable[[Row], Path]:
    finder = Finder((path.relative_to(folder).as_posix(), path) for path in paths)

    def locate(row: Row) -> Path:
        if column not in row.cells:
            raise NdrError(f"Line {row.line}: the {column} is missing.")
        match finder.best(cell_path(name := row.cells[column])):
            case [path]:
                return path
            case []:
                advice = " Leave the cell empty for an innocent image." * (column == "work")
                raise NdrError(f"Line {row.line}: there is no picture {name} in {folder}.{advice}")
            case _:
                raise NdrError(f"Line {row.line}: several pictures are called {name}: give its folder too.")

    return locate
