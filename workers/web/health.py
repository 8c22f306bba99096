"""What machines ask of the monitor: whether it lives, whether it is ready, and its metrics."""

from contextlib import suppress

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from sqlalchemy import Engine, exc

from workers.settings import Settings
from workers.store import deliveries, fetches
from workers.store.presence import Role, running
from workers.web.access import is_operator

router = APIRouter()


def missing_parts(settings: Settings, engine: Engine) -> list[str]:
    """What the system lacks to take an image all the way to an alert."""
    needed = [Role.DISPATCHER, Role.WORKER, *([Role.BRIDGE, Role.RELAY] if settings.kafka else [])]
    try:
        with engine.connect() as connection:
            present = running(connection)
            if not present[Role.FETCHER] and fetches.totals(connection)["pending_fetches"]:
                needed.append(Role.FETCHER)  # A monitor that is only ever sent bytes can do without.
            if not present[Role.NOTIFIER] and deliveries.backlog(connection)[0]:
                needed.append(Role.NOTIFIER)
    except exc.DBAPIError:
        return ["database"]
    return [role for role in needed if not present[role]]


@router.get("/readyz")
def readyz(request: Request) -> JSONResponse:
    """200 when the database and every role are up. Otherwise 503, with the names of those that are not."""
    missing = missing_parts(request.app.state.settings, request.app.state.engine)
    return JSONResponse({"ready": not missing, "missing": missing}, status_code=503 if missing else 200)


@router.get("/healthz")
async def healthz() -> JSONResponse:
    """200 as long as this server answers. An outage elsewhere is no reason to restart it."""
    return JSONResponse({"alive": True})


@router.get("/metrics", response_class=Response)
def metrics(request: Request) -> Response:
    """The metrics of the whole monitor, for Prometheus. Those that tell of owners need an operator's key."""
    private = False
    with suppress(exc.DBAPIError):  # The outage is itself a reading.
        private = is_operator(request)
    return Response(request.app.state.exporter.text(private=private), media_type=CONTENT_TYPE_PLAIN_0_0_4)
