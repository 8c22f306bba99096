"""The one way in for works and images. When a function here returns, its input is durable."""

from collections.abc import Sequence
from functools import partial

from sqlalchemy import Engine

from workers import metrics
from workers.blobs import BlobStore
from workers.metrics import Stage
from workers.outbound import check_url
from workers.records import Arrival, Blob, Original
from workers.store import discards, fetches, images, works


def admit(engine: Engine, blobs: BlobStore, arrivals: Sequence[Arrival]) -> list[int]:
    """Store crawled images and return their ids. Admitting an arrival twice changes nothing.

    An arrival with only a URL is queued for the fetcher, and has no id yet.
    """
    present = [(each.content, each.sighting) for each in arrivals if each.content is not None]
    linked = [each.sighting for each in arrivals if each.content is None]
    hosts = [check_url(sighting.url) for sighting in linked]
    with metrics.timed(Stage.INTAKE, len(arrivals)), engine.begin() as connection:
        discards.hold_for_intake(connection)
        contents = [content for content, _ in present if isinstance(content, bytes)]
        digests = iter(blobs.put(contents, recorded=partial(images.known, connection)))
        stored = [
            content if isinstance(content, Blob) else Blob(sha256=next(digests), size=len(content))
            for content, _ in present
        ]
        ids = images.add(connection, stored, [sighting for _, sighting in present]) if present else []
        if linked:
            fetches.add(connection, linked, hosts)
    metrics.count(metrics.RECEIVED, len(ids))
    metrics.flush(engine)
    return ids


def register(engine: Engine, blobs: BlobStore, owner: str, originals: Sequence[Original]) -> list[tuple[int, bool]]:
    """Store works, creating the owner at first use. Returns each one's id, and whether it is new."""
    with engine.begin() as connection:
        discards.hold_for_intake(connection)
        digests = blobs.put([original.data for original in originals])
        return works.add(connection, owner, digests, originals)
