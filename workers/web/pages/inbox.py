"""The inbox, an alert's page and the takedown draft."""

from dataclasses import replace
from typing import Annotated, Literal
from uuid import UUID

from anyio import to_thread
from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import PlainTextResponse

from workers.store import inbox
from workers.store.paging import Cursor
from workers.store.schema.rights import AlertState
from workers.web import takedown
from workers.web.access import Caller, OwnerRoute, Text
from workers.web.api.alerts import MAX_SIGHTINGS
from workers.web.pages import frame

router = APIRouter(route_class=OwnerRoute)

GROUPS_SHOWN, ALERTS_SHOWN, EXAMPLES = 25, 50, 3


async def _list(
    call: Caller,
    state: AlertState | Literal["all"] = AlertState.NEW,
    site: Text | None = None,
    work: UUID | None = None,
) -> inbox.Selection:
    states = [state] if isinstance(state, AlertState) else []
    return inbox.Selection(owner=call.owner, states=states, site=None if work else site, work=work)


Listed = Annotated[inbox.Selection, Depends(_list)]


def _parameters(chosen: inbox.Selection) -> dict[str, object]:
    return {"state": chosen.states[0] if chosen.states else "all", "site": chosen.site, "work": chosen.work}


@router.get("/inbox")
def inbox_page(
    call: Caller,
    chosen: Listed,
    by: Literal["site", "work", "alert"] = "site",
    sort: Literal["most", "newest"] = "most",
    q: Text = "",
    offset: Annotated[int, Query(ge=0, le=10**7)] = 0,
    cursor: str | None = None,
) -> Response:
    work, state = call.work(chosen.work) if chosen.work else None, chosen.states[0] if chosen.states else None
    by = "alert" if work or chosen.site is not None else by
    groups, alerts = None, None
    with call.engine.connect() as connection:
        counts = inbox.counts(connection, chosen)
        if by == "alert":
            alerts = inbox.page(connection, chosen, ALERTS_SHOWN, Cursor.parse(cursor))
        else:
            groups = inbox.groups(
                connection,
                call.owner,
                by,
                state,
                GROUPS_SHOWN + 1,
                offset=offset,
                newest_first=sort == "newest",
                search=q.strip(),
                examples=EXAMPLES,
            )
    view = _parameters(chosen) | {"by": by, "sort": sort, "q": q or None}
    paging = {"offset": offset, "step": GROUPS_SHOWN, "cursor": cursor}
    return frame.page(call, "inbox.html", view=view, work=work, counts=counts, groups=groups, alerts=alerts, **paging)


@router.get("/alerts/{id}")
def alert_page(call: Caller, id: UUID, chosen: Listed) -> Response:
    """`chosen` is the list from which it was opened, and through which the reviewer goes on."""
    alert = call.alert(id)
    here = Cursor(alert.raised_at, alert.id)
    with call.engine.connect() as connection:
        same_site = replace(chosen, owner=alert.owner_id, site=alert.site, work=None)
        values = {
            "older": inbox.places(connection, chosen, 1, here),
            "newer": inbox.places(connection, chosen, 1, here, oldest_first=True),
            "sightings": inbox.sightings(connection, id, MAX_SIGHTINGS),
            "history": inbox.history(connection, id),
            "site_counts": inbox.counts(connection, same_site),
        }
    return frame.page(
        call, "alert.html", alert=alert, work=call.work(alert.work_uuid), view=_parameters(chosen), **values
    )


@router.get("/alerts/{id}/tones")
async def alert_tones(call: Caller, id: UUID) -> Response:
    """Apart from the page, since it takes decoding both pictures."""
    tones = await call.darkroom.tones(await to_thread.run_sync(call.alert, id))
    return PlainTextResponse(", ".join(tones).capitalize())


@router.get("/takedown")
def takedown_page(call: Caller, site: Text) -> Response:
    return frame.page(call, "takedown.html", draft=takedown.draft(call, site))
