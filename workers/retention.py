"""Deletes what is past its retention, in short transactions beside a running monitor. It can be stopped any time."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from typing import TypeVar

from sqlalchemy import Connection, Engine

from workers.blobs import BlobStore
from workers.chunks import sliced
from workers.store import discards, expiry, fetches, offsets, reports
from workers.store.expiry import Pruned

Key = TypeVar("Key")

# Rows or blobs deleted at a time. The intake waits for each such step, so it is kept short.
STEP = 250
# How long Kafka keeps a message by default, and so how long one may refer to a blob that no row names.
IN_FLIGHT = timedelta(days=7)


def prune(engine: Engine, blobs: BlobStore, cutoff: datetime, progress: Callable[[int], object]) -> Pruned:
    """Delete the images and sightings that were last seen before `cutoff`, and are no evidence."""
    pruned = Pruned()
    blobs.tidy()
    _erase_discards(engine, blobs, cutoff)  # What an interrupted run has left.
    for ids in _pages(engine, lambda connection, after: expiry.expired_images(connection, cutoff, after, STEP), 0):
        with engine.begin() as connection:
            sizes = expiry.delete_images(connection, cutoff, ids)
        pruned.images += len(sizes)
        pruned.size += sum(sizes)
        progress(len(sizes))
    pruned.spared = _erase_discards(engine, blobs, cutoff)
    for ids in _pages(engine, lambda connection, after: expiry.expired_sightings(connection, cutoff, after, STEP), 0):
        with engine.begin() as connection:
            pruned.sightings += expiry.delete_sightings(connection, cutoff, ids)
    with engine.begin() as connection:
        pruned.failures = expiry.delete_dead_letters(connection, cutoff) + fetches.forget_failed(connection, cutoff)
    return pruned


def erase(engine: Engine, blobs: BlobStore, digests: Collection[str]) -> None:
    """Erase those of these discarded blobs that no work or image names. Waits for a backup that is running."""
    for some in sliced(list(digests), STEP):
        with engine.begin() as connection:
            blobs.erase(discards.take(connection, some))


def _erase_discards(engine: Engine, blobs: BlobStore, cutoff: datetime) -> int:
    """Returns how many wait for a later run: they were written lately, so a message in Kafka may refer to them."""
    with engine.connect() as connection:
        lately = max(cutoff, reports.clock(connection) - IN_FLIGHT) if offsets.exist(connection) else None
    count = 0
    for digests in _pages(engine, lambda connection, after: discards.listed(connection, after, STEP), ""):
        spared = blobs.written_since(digests, lately) if lately else set()
        erase(engine, blobs, set(digests) - spared)
        count += len(spared)
    return count


def _pages(engine: Engine, following: Callable[[Connection, Key], list[Key]], after: Key) -> Iterator[list[Key]]:
    while True:
        with engine.connect() as connection:
            page = following(connection, after)
        if not page:
            return
        yield page
        after = page[-1]
