"""The bridge from the crawl topic to the intake.

Committing offsets is the last step for a poll, after its images are durable and its dead letters confirmed. After any
failure the bridge starts afresh from the committed offsets, which is safe because the intake ignores a replay.
"""

import logging
import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.errors import CommitFailedError, MessageSizeTooLargeError, RebalanceInProgressError
from sqlalchemy import Engine

from workers import intake
from workers.blobs import BlobStore
from workers.blobs.ahead import ahead
from workers.outages import persist
from workers.records import Arrival
from workers.settings import Settings
from workers.store import images, jobs, offsets
from workers.store.database import open_database
from workers.store.presence import Role, announce
from workers.stream.clients import KAFKA_OUTAGES, REQUEST_MS, confirm, keep_rejoining, open_consumer, open_producer
from workers.stream.messages import YEARS, BadMessage, decode_crawl
from workers.text import first_line

log = logging.getLogger(__name__)

# A poll returns as soon as there is a message. This only sets how soon a stop or a shrunken backlog is noticed.
POLL_MS = 250
# Messages stored with one transaction.
POLL_RECORDS = 256


class Bridge:
    def __init__(self, settings: Settings, engine: Engine, consumer: KafkaConsumer, producer: KafkaProducer) -> None:
        self._settings, self._engine, self._consumer, self._producer = settings, engine, consumer, producer
        self._blobs = BlobStore(settings.blobs)
        self._committed: dict[int, int] = {}
        self._known: set[TopicPartition] = set()
        consumer.subscribe([settings.crawl_topic])

    def step(self) -> None:
        """Poll once, and store what came."""
        self._apply_backpressure()
        keep_rejoining(self._consumer)
        polled = self._consumer.poll(POLL_MS, max_records=POLL_RECORDS)
        rewound = self._rewind_new_partitions(polled)
        self._store([record for partition, batch in polled.items() if partition not in rewound for record in batch])
        self._commit()

    def _commit(self) -> None:
        """A position also moves without a message, past the marker that ends a producer's transaction."""
        positions = {each.partition: self._consumer.position(each, timeout_ms=0) for each in self._known}
        reached = {partition: offset for partition, offset in positions.items() if offset is not None}
        if reached and reached != self._committed:
            self._save_offsets(reached)
            # After a rebalance, the partition's next reader replays what could not be committed.
            with suppress(CommitFailedError, RebalanceInProgressError):
                self._consumer.commit(timeout_ms=REQUEST_MS)
                self._committed = reached

    def _rewind_new_partitions(self, polled: Collection[TopicPartition]) -> set[TopicPartition]:
        """Go back to where the database stands, if Kafka's offsets are ahead of it: it has been restored."""
        assigned, rewound = set(self._consumer.assignment()), set()
        if new := (assigned | set(polled)) - self._known:
            # Kafka first: its offsets are committed last, so it is never ahead merely by another bridge's progress.
            committed = {each: self._consumer.committed(each, timeout_ms=REQUEST_MS) or 0 for each in new}
            with self._engine.connect() as connection:
                saved = offsets.saved(connection, self._settings.kafka_group, self._settings.crawl_topic)
            for each, offset in committed.items():
                if (behind := offset - saved.get(each.partition, offset)) > 0:
                    log.warning("The database is %s behind in partition %s: reading again.", behind, each.partition)
                    self._consumer.seek(each, offset - behind)
                    rewound.add(each)
            if first := {each.partition: offset for each, offset in committed.items() if each.partition not in saved}:
                self._save_offsets(first)
        self._known = assigned
        return rewound

    def _save_offsets(self, by_partition: Mapping[int, int]) -> None:
        with self._engine.begin() as connection:
            offsets.save(connection, self._settings.kafka_group, self._settings.crawl_topic, by_partition)

    def _apply_backpressure(self) -> None:
        """Pause while the workers are behind. A paused consumer must keep polling, and a rejoin clears its pauses."""
        with self._engine.connect() as connection:
            behind = jobs.backlog(connection, self._settings.max_backlog) >= self._settings.max_backlog
        if behind:
            self._consumer.pause(*self._consumer.assignment())
        else:
            self._consumer.resume(*self._consumer.paused())

    def _store(self, records: Sequence[ConsumerRecord]) -> None:
        arrivals, reasons = [], {}
        # A reference is looked up in the blob store, which may be far away.
        for record, read in zip(records, ahead(self._decode, records, self._blobs.parallel_reads), strict=True):
            if isinstance(read, BadMessage):
                origin = f"{record.topic}/{record.partition}/{record.offset}"
                reasons[origin] = first_line(read)
                self._dead_letter(record, origin, reasons[origin])
            else:
                arrivals.append(read)
        if arrivals:
            intake.admit(self._engine, self._blobs, arrivals)
        if reasons:
            log.warning("Dead letters: %s. The first is %s: %s", len(reasons), *next(iter(reasons.items())))
            with self._engine.begin() as connection:
                images.record_dead_letters(connection, reasons)

    def _decode(self, record: ConsumerRecord) -> Arrival | BadMessage:
        try:
            return decode_crawl(record.value, _received_at(record), self._blobs)
        except BadMessage as error:
            return error

    def _dead_letter(self, record: ConsumerRecord, origin: str, reason: str) -> None:
        send = partial(self._producer.send, self._settings.dead_letter_topic)
        headers = [("reason", reason.encode()), ("origin", origin.encode())]
        try:
            confirm([send(record.value or b"", key=record.key, headers=headers)])
        except MessageSizeTooLargeError:
            confirm([send(b"", headers=[*headers, ("omitted", b"too large")])])


def _received_at(record: ConsumerRecord) -> datetime:
    """The message's own timestamp, so that a replay gives the same time, unless the producer wrote nonsense."""
    with suppress(ValueError, OverflowError, OSError, TypeError):
        if (time := datetime.fromtimestamp(record.timestamp / 1000, UTC)).year in YEARS:
            return time
    return datetime.now(UTC)


def _serve(settings: Settings, stop: threading.Event) -> None:
    with open_database(settings) as engine, open_producer(settings) as producer, open_consumer(settings) as consumer:
        bridge = Bridge(settings, engine, consumer, producer)
        with announce(engine, Role.BRIDGE) as presence:
            while not stop.is_set():
                bridge.step()
                presence.wait(0)


def run(settings: Settings, stop: threading.Event) -> None:
    persist(partial(_serve, settings, stop), stop, *KAFKA_OUTAGES)
