"""Finding and deleting what is past its retention. An image with a match is evidence: it stays, with every sighting."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from workers.store import archive, discards, jobs, ledger
from workers.store.database import run

# An old web archive brings old sightings, so an image's age also counts from when ndr received it.
_SPENT = """
    images.received_at < :cutoff
    AND NOT EXISTS (SELECT FROM matches WHERE image_id = images.id)
    AND NOT EXISTS (SELECT FROM jobs WHERE subject = images.id AND kind IN ('check', 'recheck') AND state <> 'failed')
"""
_SEEN_SINCE = "EXISTS (SELECT FROM sightings s WHERE s.image_id = images.id AND s.last_seen >= :cutoff)"
_IMAGES = f"FROM images WHERE {_SPENT} AND NOT {_SEEN_SINCE}"
_SIGHTINGS = f"""
    FROM sightings
    WHERE last_seen < :cutoff AND EXISTS (SELECT FROM images WHERE id = image_id AND {_SPENT} AND {_SEEN_SINCE})
"""


@dataclass(kw_only=True)
class Pruned:
    images: int = 0
    size: int = 0
    sightings: int = 0  # the old ones of images that stay, because they are still being seen
    failures: int = 0  # dead letters, and URLs that were given up
    spared: int = 0  # blobs that a later run erases


def preview(connection: Connection, cutoff: datetime) -> Pruned:
    sql = f"""
        SELECT count(*) AS images, CAST(coalesce(sum(size), 0) AS bigint) AS size,
               (SELECT count(*) {_SIGHTINGS}) AS sightings,
               (SELECT count(*) FROM dead_letters WHERE received_at < :cutoff)
               + (SELECT count(*) FROM fetches WHERE state = 'failed' AND due_at < :cutoff) AS failures
        {_IMAGES}
    """
    return Pruned(**run(connection, sql, cutoff=cutoff).one()._asdict())


def searches_are_pending(connection: Connection) -> bool:
    """Whether a work has yet to search the archive, and so may find evidence in an image that looks spent."""
    sql = "SELECT EXISTS (SELECT FROM jobs WHERE kind = ANY (:kinds) AND state <> 'failed')"
    return bool(run(connection, sql, kinds=list(jobs.OF_WORKS)).scalar())


def expired_images(connection: Connection, cutoff: datetime, after: int, limit: int) -> list[int]:
    sql = f"SELECT id {_IMAGES} AND id > :after ORDER BY id LIMIT :limit"
    return list(run(connection, sql, cutoff=cutoff, after=after, limit=limit).scalars())


def delete_images(connection: Connection, cutoff: datetime, ids: Collection[int]) -> list[int]:
    """Delete those of the images that are still expired under the ledger's lock, and return their sizes."""
    ledger.lock(connection)
    rows = run(connection, f"SELECT id, sha256, size {_IMAGES} AND id = ANY (:ids)", cutoff=cutoff, ids=list(ids)).all()
    if expired := [row.id for row in rows]:
        archive.remove(connection, expired)
        jobs.cancel(connection, jobs.OF_IMAGES, expired)
        sql = "DELETE FROM sightings WHERE image_id = ANY (:ids); DELETE FROM images WHERE id = ANY (:ids)"
        run(connection, sql, ids=expired)
        discards.add(connection, [row.sha256 for row in rows])
    return [row.size for row in rows]


def expired_sightings(connection: Connection, cutoff: datetime, after: int, limit: int) -> list[int]:
    sql = f"SELECT id {_SIGHTINGS} AND id > :after ORDER BY id LIMIT :limit"
    return list(run(connection, sql, cutoff=cutoff, after=after, limit=limit).scalars())


def delete_sightings(connection: Connection, cutoff: datetime, ids: Collection[int]) -> int:
    ledger.lock(connection)
    return run(connection, f"DELETE {_SIGHTINGS} AND id = ANY (:ids)", cutoff=cutoff, ids=list(ids)).rowcount


def delete_dead_letters(connection: Connection, cutoff: datetime) -> int:
    return run(connection, "DELETE FROM dead_letters WHERE received_at < :cutoff", cutoff=cutoff).rowcount
