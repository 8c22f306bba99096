"""Rows as CSV in which no cell can run as a spreadsheet's formula."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workers.text import location, spreadsheet_path, spreadsheet_text

if TYPE_CHECKING:
    from ndr_core import Match
    from workers.records import Likeness
    from workers.store.alerts import Alert

Row = Mapping[str, Any]

MATCH_COLUMNS = ("image", "work", "score", "changes", "mirrored", "work_share", "image_share", "channels", "outline")
ALERT_COLUMNS = (
    *MATCH_COLUMNS,
    *("owner", "page", "seen_at", "state", "id", "site", "work_title", "work_reference", "last_seen", "raised_at"),
)


def match_row(image: Path | str, work: Path | str, match: "Match | Likeness") -> dict[str, Any]:
    """The columns that `ndr scan` and `ndr alerts` share."""
    return {
        "image": image,
        "work": work,
        "score": match.score,
        "changes": list(match.changes),
        "mirrored": match.mirrored,
        "work_share": match.work_share,
        "image_share": match.image_share,
        "channels": list(match.channels),
        "outline": [list(corner) for corner in match.outline],
    }


def alert_row(alert: "Alert") -> Row:
    """For whoever has the machine: local files are given by their paths."""
    return vars(alert) | match_row(location(alert.url), location(alert.work_source), alert)


def as_text(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(value) if all(isinstance(each, str) for each in value) else json.dumps(value)
    if isinstance(value, datetime):
        return value.astimezone().isoformat(sep=" ", timespec="seconds")
    if isinstance(value, bool):
        return json.dumps(value)
    return "" if value is None else str(value)


def csv_cells(columns: Sequence[str], row: Row) -> list[str]:
    values = (row[column] for column in columns)
    return [spreadsheet_path(each) if isinstance(each, Path) else spreadsheet_text(as_text(each)) for each in values]
