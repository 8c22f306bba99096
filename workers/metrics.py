"""Every metric, and what it means. `GET /metrics` gives them for the whole monitor, so there is one target to scrape.

A gauge is read from PostgreSQL or Kafka at each scrape. A counter is kept by each process, and added to the table
`meters` after each batch, so it goes on growing over restarts and as workers come and go.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from sqlalchemy import Engine, exc

from workers.store import meters


@dataclass(frozen=True)
class Metric:
    name: str
    kind: Literal["counter", "gauge"]
    meaning: str
    label: str | None = None


class Stage(StrEnum):
    FETCH = "fetch"  # downloading a URL, which is mostly waiting
    INTAKE = "intake"  # making an arrival durable
    LOAD = "load"  # reading a blob
    DESCRIBE = "describe"  # fingerprinting a work
    MATCH = "match"  # decoding an image, and checking it against the watchlist
    SEARCH = "search"  # shortlisting the archive
    STORE = "store"  # writing a batch's results
    INDEX = "index"  # bringing the local index up to date


# Rate, and time per stage.
RECEIVED = Metric("ndr_images_received_total", "counter", "Images taken in, known bytes and replays included.")
FETCHED = Metric("ndr_fetches_total", "counter", "Downloads that were stored, will be retried, or failed.", "outcome")
STAGE_ITEMS = Metric("ndr_stage_items_total", "counter", "Pictures or batches that have passed a stage.", "stage")
STAGE_SECONDS = Metric("ndr_stage_seconds_total", "counter", "Time in a stage, summed over all processes.", "stage")
WORKS = Metric("ndr_works", "gauge", "Works on the watchlist.")
ALERTS = Metric("ndr_alerts", "gauge", "Alerts stored, in any state.")

# Lag.
BACKLOG = Metric("ndr_backlog", "gauge", "Pending jobs and unread crawl messages: what more workers would shorten.")
KAFKA_LAG = Metric("ndr_kafka_lag_messages", "gauge", "Crawl messages not yet stored. Absent while Kafka is away.")
PENDING = Metric("ndr_pending", "gauge", "Jobs and fetches that are not done.", "kind")
PENDING_AGE = Metric("ndr_pending_age_seconds", "gauge", "How long ago the oldest pending input arrived.", "kind")
OUTBOX = Metric("ndr_outbox", "gauge", "Alerts that Kafka or a webhook has not had.", "destination")
OUTBOX_AGE = Metric("ndr_outbox_age_seconds", "gauge", "How long the oldest of them has waited.", "destination")

# Failures and health.
FAILURES = Metric("ndr_failures", "gauge", "What `ndr failures` lists as set aside.", "kind")
PROCESSES = Metric("ndr_processes", "gauge", "Processes that play a role, on all machines.", "role")
UP = Metric("ndr_service_up", "gauge", "1 if the database or Kafka answered this scrape.", "service")

ALL = [value for value in list(globals().values()) if isinstance(value, Metric)]

# From these an owner could count the other owners' works, alerts and searches, so only an operator's key shows them.
PRIVATE = (WORKS, ALERTS, OUTBOX)
PRIVATE_LABELS = ("describe", "search", "lookup", "recheck", "load")

_lock = threading.Lock()
_unsaved: defaultdict[tuple[str, str], float] = defaultdict(float)


def count(metric: Metric, amount: float = 1, label: str = "") -> None:
    with _lock:
        _unsaved[metric.name, label] += amount


@contextmanager
def timed(stage: Stage, items: int = 1) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    finally:
        count(STAGE_SECONDS, time.perf_counter() - started, stage)
        count(STAGE_ITEMS, items, stage)


def flush(engine: Engine) -> None:
    """Save this process's counts. Call it outside any transaction. In an outage they are kept for the next call."""
    with _lock:
        counts = dict(_unsaved)
        _unsaved.clear()
    if not counts:
        return
    try:
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            meters.add(connection, counts)
    except exc.SQLAlchemyError:
        with _lock:
            for key, amount in counts.items():
                _unsaved[key] += amount
