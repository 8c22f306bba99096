"""One Celery worker process.

Each core gets a process of its own with Celery's solo pool, so nothing is forked after OpenCV or numba has started
threads, and a picture that kills a process takes no other with it. Tasks are acknowledged early: sending them again
is the sweep's job, which also counts the attempts.
"""

import logging
import os
import signal
import socket
import threading
from functools import partial

from celery import Celery
from celery.exceptions import WorkerTerminate
from filelock import FileLock
from sqlalchemy import Engine

from ndr_core import Matcher, Model
from ndr_core.errors import NdrError
from ndr_core.runtime import is_compiled, single_threaded, warm_up
from workers.blobs import BlobStore
from workers.matching.broker import BROKER_OUTAGES, TASK, broker_connection, celery_app
from workers.matching.runner import Runner
from workers.settings import Settings
from workers.store import ledger
from workers.store.database import open_database
from workers.store.presence import Role, announce, running
from workers.system.roles import persist

log = logging.getLogger(__name__)

# How soon a worker notices that it should stop announcing itself.
PRESENCE_SECONDS = 0.5


def adopt_model(engine: Engine, model: str) -> None:
    """Make this the database's model. If it had another, everything is queued to be described again."""
    with engine.begin() as connection:
        stored = ledger.lock(connection).model
        if stored == model:
            return
        if stored is not None:
            if running(connection)[Role.WORKER]:
                raise NdrError(f"Running workers use the model {stored}: stop them all, or set the same NDR_MODEL.")
            log.info("The model has changed from %s to %s: describing all works and images again.", stored, model)
        ledger.switch_model(connection, model)


def _stay_present(engine: Engine, stop: threading.Event) -> None:
    with announce(engine, Role.WORKER) as presence:
        while not stop.is_set():
            presence.wait(PRESENCE_SECONDS)


def _consume(app: Celery, engine: Engine, runner: Runner, stop: threading.Event) -> None:
    busy = False

    def run_batch(batch: int) -> None:
        nonlocal busy
        busy = True
        try:
            runner.run(batch, stop)
        finally:
            busy = False
        if stop.is_set():
            raise WorkerTerminate(0)

    def on_signal(*_: object) -> None:
        """Stop at once when idle, and otherwise after the batch."""
        if not stop.is_set():
            stop.set()
            if not busy:
                raise WorkerTerminate(0)

    announcer = threading.Thread(target=persist, args=(partial(_stay_present, engine, stop), stop), daemon=True)
    app.task(name=TASK, shared=False)(run_batch)
    worker = app.WorkController(
        hostname=f"ndr-{os.getpid()}@{socket.gethostname()}",
        pool_cls="solo",
        concurrency=1,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        ready_callback=lambda _: announcer.start(),
    )
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    if not stop.is_set():
        worker.start()


def _serve(settings: Settings, model: Model, stop: threading.Event) -> None:
    matcher = Matcher(model)
    index_folder = settings.private_folder("index")
    with open_database(settings) as engine, celery_app(settings, consuming=True) as app:
        with broker_connection(app):
            pass
        runner = Runner(engine, BlobStore(settings.blobs), matcher, model.id, index_folder)
        with announce(engine, Role.WARMING_UP):
            with FileLock(index_folder / "compile.lock"):  # One process compiles, and the others load its result.
                if not is_compiled():
                    log.info("Compiling the matcher for this machine. This happens once, and takes up to a minute.")
                    warm_up(matcher)
            warm_up(matcher)
            adopt_model(engine, model.id)
            with engine.begin() as connection:
                runner.watchlist(connection)
        _consume(app, engine, runner, stop)


def run(settings: Settings, stop: threading.Event) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Until it takes tasks, a worker has nothing to finish.
    single_threaded()
    persist(partial(_serve, settings, Model.load(settings.model), stop), stop, *BROKER_OUTAGES)
