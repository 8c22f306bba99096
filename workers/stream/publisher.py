"""Writes crawl messages, as a crawler would."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kafka import KafkaProducer
from kafka.errors import MessageSizeTooLargeError

from workers.blobs import BlobStore
from workers.records import Arrival, Blob
from workers.settings import Settings
from workers.stream.clients import confirm
from workers.stream.messages import encode_crawl

# In base64, and with its URLs, an image of this size still fits Kafka's default limit of 1 MiB.
MAX_INLINE_BYTES = 750_000
# A URL may have any length, and need not travel twice.
MAX_KEY_BYTES = 1024


def publish(settings: Settings, producer: KafkaProducer, arrivals: Sequence[Arrival]) -> int:
    """Send the arrivals and wait until Kafka has them. Returns how many were too large, and went by reference."""

    def send(arrival: Arrival) -> Any:
        # A key spreads even a short burst over the partitions.
        return producer.send(
            settings.crawl_topic, encode_crawl(arrival), key=arrival.sighting.url.encode()[:MAX_KEY_BYTES]
        )

    large: list[tuple[Arrival, bytes]] = []
    sent = []
    for arrival in arrivals:
        data = arrival.content if isinstance(arrival.content, bytes) else b""
        if len(data) > MAX_INLINE_BYTES:
            large.append((arrival, data))
        else:
            sent.append((arrival, data, send(arrival)))
    for arrival, data, future in sent:
        try:
            confirm([future])
        except MessageSizeTooLargeError:  # The topic's own limit is lower than the default.
            large.append((arrival, data))
    if large:
        blobs = BlobStore(settings.blobs)
        blobs.create()
        stored = zip(large, blobs.put([data for _, data in large], renew=True), strict=True)
        confirm([send(replace(arrival, content=Blob(sha256=sha, size=len(data)))) for (arrival, data), sha in stored])
    return len(large)
