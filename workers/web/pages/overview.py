"""The overview of alerts, and the operator's page about the system."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from workers.store import catalog, fetches, inbox, owners, presence, reports
from workers.stream.clients import unread
from workers.text import counted
from workers.web.access import Caller, OperatorRoute, OwnerRoute
from workers.web.pages import frame

router, _operator = APIRouter(route_class=OwnerRoute), APIRouter(route_class=OperatorRoute)

TOP, FAILURES_SHOWN = 5, 10


@router.get("/")
def overview(call: Caller, days: Annotated[int, Query(ge=2, le=366)] = 30) -> Response:
    first = datetime.now(UTC).date() - timedelta(days=days - 1)
    with call.engine.connect() as connection:
        by_day, census = inbox.daily(connection, call.owner, first), catalog.census(connection, call.owner)
        sites = inbox.groups(connection, call.owner, "site", None, TOP)
        works = inbox.groups(connection, call.owner, "work", None, TOP)
    nothing = dict.fromkeys(inbox.COUNTED, 0)
    series = {(day := first + timedelta(days=offset)): by_day.get(day, nothing) for offset in range(days)}
    return frame.page(call, "overview.html", days=days, series=series, census=census, sites=sites, works=works)


@router.get("/pulse")
def pulse(call: Caller) -> Response:
    return PlainTextResponse(frame.pulse(frame.owner_counts(call)))


@_operator.get("/system")
def system(call: Caller) -> Response:
    with call.engine.connect() as connection:
        values = {
            "health": reports.health(connection) | fetches.totals(connection),
            "throughput": reports.throughput(connection),
            "failures": reports.latest_failures(connection, FAILURES_SHOWN),
            "problem": reports.holdup(connection),
            "running": presence.running(connection),
            "owners": owners.listed(connection),
        }
    return frame.page(call, "system.html", kafka=call.settings.kafka, **values)


@_operator.get("/system/kafka")
def kafka_lag(call: Caller) -> Response:
    """Apart from the page, since a Kafka that is away takes seconds to tell."""
    if not call.settings.kafka:
        return PlainTextResponse("Kafka is not in use")
    lag = unread(call.settings)
    return PlainTextResponse("Not answering" if lag is None else f"{counted(lag, 'message')} to read")


router.include_router(_operator)
