"""What every signed-in page has around it."""

from collections.abc import Mapping
from urllib.parse import urlencode

from fastapi.responses import HTMLResponse

from workers.store import inbox
from workers.store.schema.rights import KeyRole
from workers.web.access import Call
from workers.web.rendering import render


def owner_counts(call: Call) -> inbox.Counts:
    with call.engine.connect() as connection:
        return inbox.counts(connection, inbox.Selection(owner=call.owner))


def pulse(counts: inbox.Counts) -> str:
    """Changes when an alert in view is raised or changes state. An open page asks for it, to know when to redraw."""
    return "-".join(map(str, counts.values()))


def page(call: Call, template: str, **values: object) -> HTMLResponse:
    is_operator = call.key.role == KeyRole.OPERATOR

    def link(path: str, kept: Mapping[str, object] | None = None, **changed: object) -> str:
        """A URL with those parameters that are not None. An operator's keeps the owner in view."""
        given = {"owner": call.owner_name, **(kept or {}), **changed}
        query = {name: value for name, value in given.items() if value is not None and (is_operator or name != "owner")}
        return f"{path}?{urlencode(query)}" if query else path

    totals = owner_counts(call)
    return render(
        template,
        link=link,
        totals=totals,
        pulse=pulse(totals),
        owner=call.owner_name,
        is_operator=is_operator,
        **values,
    )
