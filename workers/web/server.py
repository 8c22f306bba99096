"""The FastAPI application, and the server around it."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI
from sqlalchemy import Engine

from ndr_core.errors import NdrError
from workers.settings import Settings
from workers.store.database import database_url, open_engine
from workers.web import health

# Time for requests in progress when the server stops.
DRAIN_SECONDS = 2


def create_app(settings: Settings, engine: Engine) -> FastAPI:
    # The interactive documentation pages would load scripts from other hosts.
    app = FastAPI(title="ndr", docs_url=None, redoc_url=None)
    app.state.settings, app.state.engine = settings, engine
    app.include_router(health.router)
    return app


def listen(settings: Settings) -> socket.socket:
    """Take the port, so that a clash shows before anything else has started."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise NdrError(f"Cannot listen on {settings.host}:{settings.port} ({reason}): choose another --port.") from None


@contextmanager
def serving(settings: Settings, engine: Engine, listener: socket.socket) -> Iterator[None]:
    """Serve from a thread for the length of the block."""
    app = create_app(settings, engine)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=DRAIN_SECONDS))
    thread = threading.Thread(target=server.run, args=([listener],), name="web")
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def run(settings: Settings, stop: threading.Event) -> None:
    with listen(settings) as listener, open_engine(database_url(settings)) as engine:  # noqa: SIM117
        with serving(settings, engine, listener):
            stop.wait()
