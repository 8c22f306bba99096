"""Whether the system can take an image all the way to an alert."""

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse
from sqlalchemy import Engine, exc

from workers.settings import Settings
from workers.store.presence import Role, running

router = APIRouter()


def missing_parts(settings: Settings, engine: Engine) -> list[str]:
    needed = [Role.DISPATCHER, Role.WORKER, *([Role.BRIDGE, Role.RELAY] if settings.kafka else [])]
    try:
        with engine.connect() as connection:
            present = running(connection)
    except exc.DBAPIError:
        return ["database"]
    return [role for role in needed if not present[role]]


@router.get("/readyz")
def readyz(request: Request) -> JSONResponse:
    """200 when the database and every role are up. Otherwise 503, with the names of those that are not."""
    missing = missing_parts(request.app.state.settings, request.app.state.engine)
    return JSONResponse({"ready": not missing, "missing": missing}, status_code=503 if missing else 200)
