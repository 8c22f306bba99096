"""What commands print: results on standard output, remarks and progress on standard error."""

import csv
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, TextIO

from ndr_core.errors import NdrError
from workers.export import MATCH_COLUMNS, Row, as_text, csv_cells, match_row
from workers.text import printable

if TYPE_CHECKING:
    from tqdm import tqdm

__all__ = [
    "MATCH_COLUMNS",
    "announce_compiling",
    "match_row",
    "progress",
    "remark",
    "require_writable",
    "staged_progress",
    "write",
]

# A table shows the two ends of a longer cell. CSV and JSON are never cut.
MAX_CELL = 100


def remark(message: str) -> None:
    """Tell the user something, without disturbing the results or a progress bar."""
    from tqdm import tqdm

    tqdm.write(printable(message), file=sys.stderr)


def announce_compiling() -> None:
    from ndr_core.runtime import is_compiled

    if not is_compiled():
        remark("Compiling the matcher for this machine. This happens once, and takes up to a minute.")


def progress(description: str, total: int | None, unit: str) -> "tqdm[NoReturn]":
    """A progress bar, shown only on a terminal, and wiped when done."""
    from tqdm import tqdm

    return tqdm(desc=description, total=total, unit=f" {unit}", disable=None, leave=False)


@contextmanager
def staged_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function that shows a stage, its steps done and its steps in all. A stage with no name wipes the bar."""
    current = "Starting"
    with progress(current, None, "steps") as bar:

        def show(stage: str, done: int, total: int) -> None:
            nonlocal current
            if stage != current or done < bar.n:
                current = stage
                bar.set_description_str(stage, refresh=False)
                bar.reset(total)
            bar.update(done - bar.n)
            if not stage:
                bar.clear()

        yield show


def require_writable(path: Path) -> None:
    """Fail now, rather than after the long work whose result goes there."""
    if not (path.exists() or (path.parent.is_dir() and os.access(path.parent, os.W_OK))):
        raise NdrError(f"Cannot write {path}: choose a folder that exists and that you can write to.")


def _table_cell(value: object) -> str:
    if isinstance(value, Path) and value.is_relative_to(Path.cwd()):
        value = value.relative_to(Path.cwd())
    cell = printable(f"{value:.3f}" if isinstance(value, float) else as_text(value))
    return cell if len(cell) <= MAX_CELL else f"{cell[: MAX_CELL // 2 - 3]}...{cell[-MAX_CELL // 2 :]}"


def _write_table(file: TextIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    from tabulate import tabulate

    if cells := [[_table_cell(row[column]) for column in columns] for row in rows]:
        print(tabulate(cells, [column.upper() for column in columns], "plain", disable_numparse=True), file=file)


def _write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    on_terminal = file.isatty()
    writer = csv.writer(file)
    writer.writerow(columns)
    for row in rows:
        cells = csv_cells(columns, row)
        writer.writerow(map(printable, cells) if on_terminal else cells)


def _write_json(file: TextIO, _: Sequence[str], rows: Iterable[Row]) -> None:
    """One array, written a row at a time."""
    file.write("[")
    for number, row in enumerate(rows):
        file.write(f"{',' if number else ''}\n{json.dumps(row, default=as_text)}")
    file.write("\n]\n")


@contextmanager
def _destination(path: Path | None) -> Iterator[TextIO]:
    # UTF-8 whatever the locale, and a file name that is not UTF-8 keeps its very bytes.
    if path is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
        yield sys.stdout
        sys.stdout.flush()
    else:
        with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            yield file


def write(output_format: str, columns: Sequence[str], rows: Iterable[Row], path: Path | None = None) -> None:
    """Write rows as a table, CSV or JSON. The first two show the given columns; JSON holds each row whole."""
    with _destination(path) as file:
        {"table": _write_table, "csv": _write_csv, "json": _write_json}[output_format](file, columns, rows)
