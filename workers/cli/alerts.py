"""`ndr alerts`: what was found."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from workers.cli import options
from workers.cli.output import MATCH_COLUMNS, Row, match_row, remark, write
from workers.text import location

if TYPE_CHECKING:
    from workers.store.alerts import Alert

CSV_COLUMNS = (*MATCH_COLUMNS, "owner", "page", "seen_at", "state", "id")
TABLE_COLUMNS = ("owner", "work", "image", "score", "changes")


def _csv_row(alert: "Alert") -> Row:
    return vars(alert) | match_row(location(alert.url), location(alert.work_source), alert)


def _table_row(alert: "Alert") -> Row:
    image = location(alert.url)
    return vars(alert) | match_row(image if image == alert.url else Path(image), alert.work_name, alert)


@click.command()
@options.owner_filter
@options.output_format
def alerts(owner: str | None, output_format: str) -> None:
    """List all alerts, oldest first.

    \b
    Example:
      ndr alerts --format csv > alerts.csv
    """
    from workers.settings import load_settings
    from workers.store import alerts as store
    from workers.store import reports
    from workers.store.database import open_database
    from workers.stream.messages import alert_fields

    with open_database(load_settings()) as engine, engine.connect() as connection:
        reports.require_owner(connection, owner)
        listed = store.listed(connection, owner)
        if output_format != "table":
            write(output_format, CSV_COLUMNS, map(_csv_row if output_format == "csv" else alert_fields, listed))
        elif rows := [_table_row(alert) for alert in listed]:
            write(output_format, TABLE_COLUMNS, rows)
        else:
            remark("No alerts yet. `ndr status` shows whether anything is pending.")
