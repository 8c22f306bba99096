"""The one way in for works and images. When a function here returns, its input is durable."""

from collections.abc import Sequence

from sqlalchemy import Engine

from workers.blobs import BlobStore
from workers.records import Arrival, Blob, Original
from workers.store import images, works


def admit(engine: Engine, blobs: BlobStore, arrivals: Sequence[Arrival]) -> list[int]:
    """Store crawled images and return their ids. Admitting an arrival twice changes nothing."""
    digests = iter(blobs.put([arrival.content for arrival in arrivals if isinstance(arrival.content, bytes)]))
    stored = [
        content if isinstance(content := arrival.content, Blob) else Blob(sha256=next(digests), size=len(content))
        for arrival in arrivals
    ]
    with engine.begin() as connection:
        return images.add(connection, stored, [arrival.sighting for arrival in arrivals])


def register(engine: Engine, blobs: BlobStore, owner: str, originals: Sequence[Original]) -> dict[int, bool]:
    """Store works, creating the owner at first use. Maps each work's id to whether it is new."""
    digests = blobs.put([original.data for original in originals])
    with engine.begin() as connection:
        return works.add(connection, owner, digests, originals)
