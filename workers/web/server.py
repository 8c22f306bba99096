"""The FastAPI application, and the server around it."""

import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from sqlalchemy import Engine
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ndr_core.errors import NdrError
from workers.blobs import BlobStore
from workers.settings import Settings
from workers.store.database import database_url, open_engine
from workers.web import api, errors, health, pages
from workers.web.darkroom import Darkroom
from workers.web.prometheus import Exporter
from workers.web.rendering import STATIC

# Time for requests in progress when the server stops.
DRAIN_SECONDS = 2
# Only the routes that take pictures allow more.
MAX_BODY_BYTES = 1 << 20
# On every answer that does not set its own. Even markup that slipped into a page could load and run nothing.
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
}


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "max-age=86400" if scope["path"].startswith("/static/") else "no-store"
                for name, value in (HEADERS | {"cache-control": caching}).items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    with closing(app.state.darkroom):
        yield


def create_app(settings: Settings, engine: Engine) -> FastAPI:
    # The interactive documentation pages would load scripts from other hosts.
    app = FastAPI(
        title="ndr",
        version=version("ndr"),
        summary="A copyright monitor for images.",
        docs_url=None,
        redoc_url=None,
        lifespan=_lifespan,
        max_body_size=MAX_BODY_BYTES,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.settings, app.state.engine = settings, engine
    app.state.blobs, app.state.darkroom = BlobStore(settings.blobs), Darkroom(settings, engine)
    app.state.exporter = Exporter(settings, engine)
    for router in (health.router, api.router, pages.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_middleware(_with_headers)
    errors.install(app)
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
    # An access log would hold the secrets of sign-in links.
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=DRAIN_SECONDS)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="web")
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def run(settings: Settings, stop: threading.Event) -> None:
    with (
        listen(settings) as listener,
        open_engine(database_url(settings)) as engine,
        serving(settings, engine, listener),
    ):
        stop.wait()
