"""Reads the metrics that workers/metrics.py declares, and writes them in Prometheus's text format."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from prometheus_client import Metric as Family
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from sqlalchemy import Connection, Engine, exc

from workers import metrics
from workers.metrics import Metric, Stage
from workers.settings import Settings
from workers.store import meters
from workers.store.presence import Role, running
from workers.store.schema import JobKind
from workers.stream.clients import unread

Readings = dict[Metric, Mapping[str, float]]

# Well within Prometheus's 10 seconds for a scrape, so that the other metrics arrive while Kafka is away.
KAFKA_SECONDS = 4
# A counter that appears only with its first count would hide that count from rate().
_LABELS: dict[str | None, list[str]] = {"stage": list(Stage), "outcome": ["stored", "retried", "failed"], None: [""]}


class _Scrape:
    def __init__(self, readings: Readings, private: bool) -> None:
        self._readings, self._private = readings, private

    def collect(self) -> Iterator[Family]:
        for metric in metrics.ALL:
            kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
            family = kind(metric.name, metric.meaning, labels=[metric.label] if metric.label else [])
            for label, value in self._readings.get(metric, {}).items():
                if self._private or not (metric in metrics.PRIVATE or label in metrics.PRIVATE_LABELS):
                    family.add_metric([label], value)
            yield family


class Exporter:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._settings, self._engine = settings, engine
        self._asker = ThreadPoolExecutor(1)
        self._lag: Future[int | None] | None = None
        self._lock = threading.Lock()

    def text(self, *, private: bool) -> bytes:
        readings: Readings = {}
        up = {"database": 0}
        with self._lock:  # However many ask, they take one connection.
            lag = self._ask_kafka() if self._settings.kafka else None
            with suppress(exc.DBAPIError), self._engine.connect() as connection:
                readings = _from_database(connection)
                up["database"] = 1
        messages = None
        if lag:
            with suppress(Exception):
                messages = lag.result(KAFKA_SECONDS)
            up["kafka"] = messages is not None
        if messages is not None:
            readings[metrics.KAFKA_LAG] = {"": messages}
        if up["database"]:
            pending = sum(count for kind, count in readings[metrics.PENDING].items() if kind != "fetch")
            readings[metrics.BACKLOG] = {"": pending + (messages or 0)}
        return generate_latest(_Scrape(readings | {metrics.UP: up}, private))

    def _ask_kafka(self) -> Future[int | None]:
        """A question that is still open serves this scrape too."""
        if self._lag is None or self._lag.done():
            self._lag = self._asker.submit(unread, self._settings)
        return self._lag


def _from_database(connection: Connection) -> Readings:
    counted, present = meters.counters(connection), running(connection)
    pending, unsent = dict.fromkeys(JobKind, (0, 0.0)) | meters.pending(connection), meters.unsent(connection)
    works, alerts = meters.works_and_alerts(connection)
    counters: Readings = {
        metric: {label: counted.get((metric.name, label), 0) for label in _LABELS[metric.label]}
        for metric in metrics.ALL
        if metric.kind == "counter"
    }
    return counters | {
        metrics.WORKS: {"": works},
        metrics.ALERTS: {"": alerts},
        metrics.PENDING: {kind: count for kind, (count, _) in pending.items()},
        metrics.PENDING_AGE: {kind: age for kind, (_, age) in pending.items()},
        metrics.OUTBOX: {destination: count for destination, (count, _) in unsent.items()},
        metrics.OUTBOX_AGE: {destination: age for destination, (_, age) in unsent.items()},
        metrics.FAILURES: meters.failures(connection),
        metrics.PROCESSES: {role: present[role] for role in Role},
    }
