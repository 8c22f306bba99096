"""`ndr alerts`: what was found."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from workers.cli import options
from workers.cli.database import transaction
from workers.cli.output import remark, write
from workers.export import ALERT_COLUMNS, Row, alert_row, match_row
from workers.text import location

if TYPE_CHECKING:
    from workers.store.alerts import Alert

TABLE_COLUMNS = ("owner", "work", "image", "score", "changes", "state")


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
    from workers.store import alerts as store
    from workers.store import owners
    from workers.stream.alert_messages import alert_fields

    with transaction() as connection:
        listed = store.listed(connection, owners.scope(connection, owner))
        if output_format != "table":
            write(output_format, ALERT_COLUMNS, map(alert_row if output_format == "csv" else alert_fields, listed))
        elif rows := [_table_row(alert) for alert in listed]:
            write(output_format, TABLE_COLUMNS, rows)
        else:
            remark("No alerts yet. `ndr status` shows whether anything is pending.")
