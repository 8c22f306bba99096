"""What --wait does: follow all input so far through Kafka, the fetcher, the workers and the outbox.

Input that arrives later is not waited for, so a wait ends even while a crawl goes on.
"""

import time
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

from sqlalchemy import Connection, Engine

from ndr_core.errors import NdrError
from workers.cli.output import progress, remark
from workers.settings import Settings
from workers.store import fetches, reindexing, reports
from workers.store.presence import Role, running
from workers.system.instance import with_kafka

POLL_SECONDS = 0.1
# Time for a role that is starting or restarting to announce itself.
ABSENCE_SECONDS = 20
# With no progress, say so this often, and give up after the second span: longer than a hung picture's attempts take.
NOTICE_SECONDS, STALL_SECONDS = 30, 600


def wait_until_done(settings: Settings, engine: Engine, *, for_kafka: bool = False) -> None:
    """Kafka is waited for if a bridge reads it, and with `for_kafka` in any case."""
    settings = with_kafka(settings)
    matching = [Role.DISPATCHER, Role.WORKER]
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        if settings.kafka and (for_kafka or running(connection)[Role.BRIDGE]):
            from workers.stream.clients import Lag, open_consumer

            with open_consumer(settings) as consumer:
                _drain(connection, "Reading Kafka", "messages", Lag(consumer, settings.crawl_topic), [Role.BRIDGE])
        unfetched = partial(fetches.pending, connection, reports.clock(connection))
        _drain(connection, "Fetching", "URLs", unfetched, [Role.FETCHER])
        pending = partial(_pending, connection, reports.clock(connection))
        _drain(connection, "Matching", "jobs", pending, matching)
        if running(connection)[Role.RELAY]:
            unsent = partial(reports.unsent_alerts, connection, reports.clock(connection))
            _drain(connection, "Sending alerts", "alerts", unsent, [Role.RELAY])


def _pending(connection: Connection, until: datetime) -> int:
    # In this order, since a re-indexing turns the first into the second.
    return reindexing.remaining(connection) + reports.pending_jobs(connection, until)


def _drain(connection: Connection, stage: str, unit: str, count: Callable[[], int], needed: Sequence[Role]) -> None:
    """Wait until `count` is zero. Fails if a needed role stays away, or if the count stands still for too long."""
    left = count()
    moved_at = staffed_at = noticed_at = time.monotonic()
    with progress(stage, left, unit) as bar:
        while left:
            time.sleep(POLL_SECONDS)
            now, before, left = time.monotonic(), left, count()
            if left != before:
                moved_at = noticed_at = now
            bar.total = bar.n + max(before, left)  # Jobs beget jobs.
            bar.update(max(0, before - left))

            present = running(connection)
            present[Role.WORKER] += present[Role.WARMING_UP]
            if not (absent := [role for role in needed if not present[role]]):
                staffed_at = now
            if now - staffed_at > ABSENCE_SECONDS:
                raise NdrError(f"No {absent[0]} is running. Nothing is lost: start `ndr up` or `ndr run {absent[0]}`.")
            if now - moved_at > STALL_SECONDS:
                raise NdrError(f"Gave up waiting, with {left} {unit} left. Nothing is lost: see the service's log.")
            if now - noticed_at > NOTICE_SECONDS:
                cause = "a worker is starting" if present[Role.WARMING_UP] else reports.holdup(connection)
                remark(f"Still waiting, with {left} {unit} left{f': {cause}' if cause else '.'}")
                noticed_at = now
