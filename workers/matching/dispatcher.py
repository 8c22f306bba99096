"""Turns waiting jobs into Celery tasks, and takes back those whose task or worker was lost.

It keeps at most one batch of each kind in the broker for each worker. So an idle system sends a lone image at once,
a busy one forms full batches by itself, and no kind of job can starve another. A job for one shard of the archive goes
to the queue of the workers that hold that shard.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import timedelta
from functools import partial

from sqlalchemy import Engine

from workers.matching.broker import BROKER_OUTAGES, TASK, broker_connection, celery_app, queue_of
from workers.outages import persist
from workers.settings import Settings
from workers.settings.matching import Part
from workers.store import jobs, lookups, reindexing
from workers.store.database import open_database
from workers.store.jobs import Lane
from workers.store.presence import Channel, Role, announce, held_parts, running
from workers.store.schema import JobKind

# Each is about a third of a second of work: it spreads the cost of a task, and keeps a new image's wait short.
BATCH_SIZES = {JobKind.DESCRIBE: 32, JobKind.SEARCH: 32, JobKind.CHECK: 128, JobKind.RECHECK: 128, JobKind.LOOKUP: 1}
# How soon a dead worker's jobs are taken back.
SWEEP_SECONDS = 0.5
# Archive searches wait up to this long for the rest of a registration, so that a suspect image is rechecked once,
# against all of its works, and not after every batch.
SEARCH_PATIENCE = timedelta(minutes=2)
# Jobs of a re-indexing that wait for each worker: more than it does between two sweeps, and too few to delay others.
REINDEXING_ROOM = 500


def dispatch(engine: Engine, send: Callable[[int, str], object], workers: int, parts: Mapping[Part, int]) -> None:
    """Send as many batches, each to a queue, as the workers have room for. `parts` counts the workers of each."""
    with engine.connect() as connection:
        with connection.begin():
            lanes = jobs.waiting_lanes(connection)
            if Lane(JobKind.SEARCH) in lanes and jobs.searches_can_wait(connection, SEARCH_PATIENCE):
                lanes.remove(Lane(JobKind.SEARCH))
            queued = jobs.queued_batches(connection) if lanes else {}
        loads: Counter[tuple[JobKind, Part | None]] = Counter()
        for lane, count in queued.items():
            loads[lane.kind, _holder(lane, parts)] += count
        for lane in lanes:
            part = _holder(lane, parts)
            room = parts[part] if part else 0 if lane.shard else workers
            while loads[lane.kind, part] < room:
                with connection.begin():
                    batch = jobs.queue_batch(connection, lane, BATCH_SIZES[lane.kind])
                if batch is None:
                    break
                send(batch, queue_of(part))
                loads[lane.kind, part] += 1


def _holder(lane: Lane, parts: Mapping[Part, int]) -> Part | None:
    """Of the parts that hold the lane's shard, the smallest, so that a machine with the whole archive is a standby."""
    holders = [part for part in parts if lane.shard and part.holds(lane.shard)]
    return max(holders, key=lambda part: part.of, default=None)


def tidy(engine: Engine, workers: int, *, all_queued: bool = False) -> None:
    """Take back lost jobs, drop abandoned lookups, and keep a re-indexing going."""
    with engine.begin() as connection:
        jobs.sweep(connection, all_queued=all_queued)
    with engine.begin() as connection:
        lookups.drop(connection)
    with engine.begin() as connection:
        reindexing.proceed(connection, REINDEXING_ROOM * max(1, workers))


def _serve(settings: Settings, stop: threading.Event) -> None:
    with (
        open_database(settings) as engine,
        celery_app(settings, consuming=False) as app,
        broker_connection(app) as broker,
    ):
        producer = app.amqp.Producer(broker, auto_declare=False)

        def send(batch: int, queue: str) -> None:
            app.send_task(TASK, [batch], queue=queue, producer=producer)

        with announce(engine, Role.DISPATCHER, Channel.JOBS) as presence:
            swept_at, workers, parts = None, 0, Counter[Part]()
            while not stop.is_set():
                if swept_at is None or time.monotonic() - swept_at >= SWEEP_SECONDS or not workers:
                    with engine.connect() as connection:
                        workers, parts = running(connection)[Role.WORKER], held_parts(connection)
                    tidy(engine, workers, all_queued=swept_at is None)
                    swept_at = time.monotonic()
                dispatch(engine, send, workers, parts)
                presence.wait(SWEEP_SECONDS)


def run(settings: Settings, stop: threading.Event) -> None:
    persist(partial(_serve, settings, stop), stop, *BROKER_OUTAGES)
