"""What commands print: results on standard output, remarks and progress on standard error."""

import csv
import io
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

from ndr_core.errors import NdrError
from workers.text import printable, spreadsheet_path, spreadsheet_text

if TYPE_CHECKING:
    from tqdm import tqdm

    from ndr_core import Match
    from workers.store.alerts import Alert

Row = Mapping[str, Any]

MATCH_COLUMNS = ("image", "work", "score", "changes", "mirrored", "work_share", "image_share", "channels", "outline")
# A table shows the two ends of a longer cell. CSV and JSON are never cut.
MAX_CELL = 100


def match_row(image: Path | str, work: Path | str, match: "Match | Alert") -> dict[str, Any]:
    """The columns that `ndr scan` and `ndr alerts` share."""
    return {
        "image": image,
        "work": work,
        "score": round(match.score, 4),
        "changes": list(match.changes),
        "mirrored": match.mirrored,
        "work_share": round(match.work_share, 3),
        "image_share": round(match.image_share, 3),
        "channels": list(match.channels),
        "outline": [[round(x, 1), round(y, 1)] for x, y in match.outline],
    }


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


def require_writable(path: Path) -> None:
    """Fail now, rather than after the long work whose result goes there."""
    if not (path.exists() or (path.parent.is_dir() and os.access(path.parent, os.W_OK))):
        raise NdrError(f"Cannot write {path}: choose a folder that exists and that you can write to.")


def _text(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(value) if all(isinstance(each, str) for each in value) else json.dumps(value)
    if isinstance(value, datetime):
        return value.astimezone().isoformat(sep=" ", timespec="seconds")
    if isinstance(value, bool):
        return json.dumps(value)
    return "" if value is None else str(value)


def _table_cell(value: object) -> str:
    if isinstance(value, Path) and value.is_relative_to(Path.cwd()):
        value = value.relative_to(Path.cwd())
    cell = printable(f"{value:.2f}" if isinstance(value, float) else _text(value))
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
        values = (row[column] for column in columns)
        cells = [spreadsheet_path(each) if isinstance(each, Path) else spreadsheet_text(_text(each)) for each in values]
        writer.writerow(map(printable, cells) if on_terminal else cells)


def _write_json(file: TextIO, _: Sequence[str], rows: Iterable[Row]) -> None:
    """One array, written a row at a time."""
    file.write("[")
    for number, row in enumerate(rows):
        file.write(f"{',' if number else ''}\n{json.dumps(row, default=_text)}")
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
