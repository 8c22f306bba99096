"""One Celery worker process.

Each core gets a process of its own with Celery's solo pool, so nothing is forked after OpenCV or numba has started
threads, and a picture that kills a process takes no other with it. Tasks are acknowledged early: sending them again
is the sweep's job, which also counts the attempts.
"""

import faulthandler
import gc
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
from ndr_core.runtime import is_compiled, single_threaded, warm_up
from workers.blobs import BlobStore
from workers.matching.broker import BROKER_OUTAGES, TASK, broker_connection, celery_app, queue_of
from workers.matching.runner import Runner
from workers.matching.shelf import NotReady
from workers.matching.succession import Succession
from workers.outages import RETRY_SECONDS, persist
from workers.settings import Settings
from workers.store import ledger
from workers.store.database import open_database
from workers.store.presence import Role, announce

log = logging.getLogger(__name__)

# How soon a worker notices that it should stop announcing itself.
PRESENCE_SECONDS = 0.5


def _stay_present(settings: Settings, engine: Engine, stop: threading.Event) -> None:
    with announce(engine, Role.WORKER, part=settings.held_part) as presence:
        while not stop.is_set():
            presence.wait(PRESENCE_SECONDS)


def _consume(settings: Settings, app: Celery, engine: Engine, runner: Runner, stop: threading.Event) -> None:
    busy = False

    def run_batch(batch: int) -> None:
        nonlocal busy
        busy = True
        try:
            if not runner.run(batch, stop):
                stop.wait(RETRY_SECONDS)  # Meanwhile its share of the tasks goes to workers that are well.
        except ledger.ModelChanged:
            raise WorkerTerminate(1) from None  # Its successor waits, and takes no tasks meanwhile.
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

    stay_present = partial(_stay_present, settings, engine, stop)
    announcer = threading.Thread(target=persist, args=(stay_present, stop), daemon=True)
    app.task(name=TASK, shared=False)(run_batch)
    worker = app.WorkController(
        hostname=f"ndr-{os.getpid()}@{socket.gethostname()}",
        queues=sorted({queue_of(None), queue_of(settings.held_part)}),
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


def _serve(settings: Settings, matcher: Matcher, succession: Succession, stop: threading.Event) -> None:
    index_folder = settings.private_folder("index")
    with open_database(settings) as engine, celery_app(settings, consuming=True) as app:
        with broker_connection(app):
            pass
        runner = Runner(engine, BlobStore(settings.blobs), matcher, index_folder, settings.hang_seconds)
        with announce(engine, Role.WARMING_UP):
            with FileLock(index_folder / "compile.lock"):  # One process compiles, and the others load its result.
                if not is_compiled():
                    log.info("Compiling the matcher for this machine. This happens once, and takes up to a minute.")
                    warm_up(matcher)
            warm_up(matcher)
            succession.await_turn(engine, stop)
            persist(runner.load_watchlist, stop, NotReady)
        gc.freeze()  # Or each full collection would walk all that numba and Celery have loaded.
        _consume(settings, app, engine, runner, stop)


def run(settings: Settings, stop: threading.Event) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Until it takes tasks, a worker has nothing to finish.
    faulthandler.register(signal.SIGALRM, chain=True)  # A hung worker says where, as the alarm ends it.
    single_threaded()
    matcher = Matcher(Model.load(settings.model))
    serve = partial(_serve, settings, matcher, Succession(matcher.model.id), stop)
    persist(serve, stop, ledger.ModelChanged, *BROKER_OUTAGES)
