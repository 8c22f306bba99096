"""Kafka clients, set up so that nothing is lost."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError
from kafka.structs import MemberState

from ndr_core.errors import NdrError
from workers.settings import Settings
from workers.stream import security

log = logging.getLogger(__name__)
Client = TypeVar("Client")

# Long enough for a distant cluster, and short enough that a mistyped address shows quickly.
CONNECT_MS = 10_000
# After this long a request has failed, and its role starts afresh.
REQUEST_MS = 30_000
# How long the partitions of a killed bridge stay unread.
SESSION_MS = 10_000
# So that up to this many bridges can share a crawl topic that ndr creates.
CRAWL_PARTITIONS = 6
# Kafka's default limit on a message, which the producer must not undercut for dead letters.
MAX_REQUEST_BYTES = 1_048_588
# Bounds the memory of one poll, and lets a partition deliver a few dozen images in it.
FETCH_BYTES, PARTITION_FETCH_BYTES = 16 << 20, 4 << 20


class KafkaUnreachable(NdrError):
    pass


# How an absent Kafka shows.
KAFKA_OUTAGES = (KafkaError, KafkaUnreachable)


def _connect(client: type[Client], settings: Settings, **options: object) -> Client:
    if settings.kafka is None:
        raise NdrError("No Kafka is set: pass --kafka HOST:PORT, or set NDR_KAFKA.")
    if settings.kafka_api_version:
        options["api_version"] = tuple(map(int, settings.kafka_api_version.split(".")))
    options |= {"bootstrap_servers": settings.kafka.split(","), "bootstrap_timeout_ms": CONNECT_MS, "client_id": "ndr"}
    options |= security.options(settings)
    with security.diagnosing(settings) as advice:
        try:
            return client(reconnect_backoff_max_ms=CONNECT_MS // 2, **options)  # type: ignore[call-arg]
        except KafkaError:
            raise KafkaUnreachable(f"Cannot reach Kafka at {settings.kafka}: {advice()}.") from None


@contextmanager
def open_producer(settings: Settings) -> Iterator[KafkaProducer]:
    """A producer. Nothing that it was given counts as sent until `confirm` has returned."""
    producer = _connect(
        KafkaProducer,
        settings,
        acks="all",
        max_block_ms=REQUEST_MS,
        batch_size=MAX_REQUEST_BYTES // 4,
        max_request_size=MAX_REQUEST_BYTES,
        metrics_enabled=False,
    )
    try:
        yield producer
    finally:
        producer.close(timeout=0)


def confirm(futures: Iterable[Any]) -> list[Any]:
    """Wait until the brokers have stored each message, and raise if one was refused."""
    return [future.get(timeout=REQUEST_MS / 1000) for future in futures]


@contextmanager
def open_consumer(settings: Settings) -> Iterator[KafkaConsumer]:
    """A consumer with the bridges' group id. It starts at the oldest message, and never commits by itself."""
    consumer = _connect(
        KafkaConsumer,
        settings,
        group_id=settings.kafka_group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        session_timeout_ms=SESSION_MS,
        heartbeat_interval_ms=SESSION_MS // 10,
        metadata_max_age_ms=REQUEST_MS,
        fetch_max_bytes=FETCH_BYTES,
        max_partition_fetch_bytes=PARTITION_FETCH_BYTES,
        metrics_enabled=False,
    )
    try:
        yield consumer
    finally:
        consumer.close(autocommit=False, timeout_ms=SESSION_MS // 5)


def keep_rejoining(consumer: KafkaConsumer) -> None:
    """Make the next poll go on with a rebalance that the last one had no time to finish.

    kafka-python 3.0.13 forgets one that it began on learning of partitions, as it does after most starts. The consumer
    then drops out of its group for good, with no error. It has no public call that asks for a rejoin.
    """
    if consumer.group_metadata().state == MemberState.REBALANCING:
        consumer._coordinator.request_rejoin()


def create_topics(settings: Settings) -> None:
    """Create the topics that are missing, where the cluster lets us. Elsewhere they appear at first use, or by hand."""
    partitions = {settings.crawl_topic: CRAWL_PARTITIONS, settings.alerts_topic: -1, settings.dead_letter_topic: -1}
    with closing(_connect(KafkaAdminClient, settings)) as admin:
        try:
            existing = set(admin.list_topics())
            if missing := {name: {"num_partitions": n} for name, n in partitions.items() if name not in existing}:
                admin.create_topics(missing, raise_errors=False, wait_for_metadata=True)
        except KafkaError as error:
            log.info("Leaving it to Kafka to create the topics (%s).", type(error).__name__)


class Lag:
    """Counts the crawl messages that were in Kafka when this was made, and that the bridges have not stored yet."""

    def __init__(self, consumer: KafkaConsumer, topic: str) -> None:
        self._consumer = consumer
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic) or ()]
        self._ends = consumer.end_offsets(partitions, timeout_ms=CONNECT_MS) if partitions else {}

    def __call__(self) -> int:
        if not self._ends:
            return 0
        starts = self._consumer.beginning_offsets(list(self._ends), timeout_ms=CONNECT_MS)
        return sum(
            max(0, end - max(starts[partition], self._consumer.committed(partition, timeout_ms=CONNECT_MS) or 0))
            for partition, end in self._ends.items()
        )


def unread(settings: Settings) -> int | None:
    """The crawl messages that the bridges have not stored yet, or None if Kafka does not answer. May block."""
    try:
        with open_consumer(settings) as consumer:
            return Lag(consumer, settings.crawl_topic)()
    except KAFKA_OUTAGES:
        return None
