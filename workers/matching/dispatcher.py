"""Turns waiting jobs into Celery tasks, and takes back those whose task or worker was lost.

It keeps at most one batch of each kind in the broker for each worker. So an idle system sends a lone image at once,
a busy one forms full batches by itself, and no kind of job can starve another.
"""

import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

from sqlalchemy import Engine

from workers.matching.broker import BROKER_OUTAGES, TASK, broker_connection, celery_app
from workers.settings import Settings
from workers.store import jobs
from workers.store.database import open_database
from workers.store.presence import Channel, Role, announce, running
from workers.store.schema import JobKind
from workers.system.roles import persist

# Each is about a third of a second of work: it spreads the cost of a task, and keeps a new image's wait short.
BATCH_SIZES = {JobKind.DESCRIBE: 8, JobKind.SEARCH: 64, JobKind.CHECK: 64, JobKind.RECHECK: 64}
# How soon a dead worker's jobs are taken back.
SWEEP_SECONDS = 0.5
# Archive searches wait up to this long for the rest of a registration, so that a suspect image is rechecked once,
# against all of its works, and not after every batch.
SEARCH_PATIENCE = timedelta(minutes=2)


def dispatch(engine: Engine, send: Callable[[int], object], workers: int) -> None:
    """Send as many batches as the workers have room for."""
    with engine.connect() as connection:
        with connection.begin():
            queued = jobs.queued_batches(connection)
            if JobKind.SEARCH in queued and jobs.searches_can_wait(connection, SEARCH_PATIENCE):
                del queued[JobKind.SEARCH]
        for kind, count in queued.items():
            for _ in range(workers - count):
                with connection.begin():
                    batch = jobs.queue_batch(connection, kind, BATCH_SIZES[kind])
                if batch is None:
                    break
                send(batch)


def _serve(settings: Settings, stop: threading.Event) -> None:
    with (
        open_database(settings) as engine,
        celery_app(settings, consuming=False) as app,
        broker_connection(app) as broker,
    ):
        producer = app.amqp.Producer(broker, auto_declare=False)
        with announce(engine, Role.DISPATCHER, Channel.JOBS) as presence:
            swept_at, workers = None, 0
            while not stop.is_set():
                if swept_at is None or time.monotonic() - swept_at >= SWEEP_SECONDS or not workers:
                    with engine.begin() as connection:
                        jobs.sweep(connection, all_queued=swept_at is None)
                        workers = running(connection)[Role.WORKER]
                    swept_at = time.monotonic()
                dispatch(engine, lambda batch: app.send_task(TASK, [batch], producer=producer), workers)
                presence.wait(SWEEP_SECONDS)


def run(settings: Settings, stop: threading.Event) -> None:
    persist(partial(_serve, settings, stop), stop, *BROKER_OUTAGES)
