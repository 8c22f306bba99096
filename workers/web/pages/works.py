"""The gallery, and a work's page."""

from uuid import UUID

from fastapi import APIRouter, Response

from workers.store import catalog, inbox, rules
from workers.store.paging import Cursor
from workers.web.access import Caller, OwnerRoute, Text
from workers.web.pages import frame

router = APIRouter(route_class=OwnerRoute)

WORKS_SHOWN, ALERTS_SHOWN = 48, 8


@router.get("/works")
def gallery(
    call: Caller, state: catalog.State | None = None, tag: Text | None = None, q: Text = "", cursor: str | None = None
) -> Response:
    with call.engine.connect() as connection:
        after = Cursor.parse(cursor)
        works = catalog.page(connection, call.owner, WORKS_SHOWN, after, state=state, tag=tag, search=q.strip())
        census = catalog.census(connection, call.owner)
    view = {"state": state, "tag": tag, "q": q or None}
    return frame.page(call, "works.html", works=works, census=census, view=view, cursor=cursor)


@router.get("/works/{id}")
def work_page(call: Caller, id: UUID) -> Response:
    work = call.work(id)
    with call.engine.connect() as connection:
        alerts = inbox.page(connection, inbox.Selection(owner=call.owner, work=id), ALERTS_SHOWN)
        own_rules = [rule for rule in rules.listed(connection, work.owner_id) if rule.work == id]
    return frame.page(call, "work.html", work=work, alerts=alerts, rules=own_rules)
