"""Writing the archive: the fingerprints of all images."""

from collections.abc import Collection, Mapping
from datetime import datetime
from itertools import groupby

from sqlalchemy import Connection

from workers.records import Finding
from workers.store import fingerprints, jobs, ledger, raising
from workers.store.database import run
from workers.store.schema import ImageState, JobKind
from workers.store.schema.matching import Kept


def remove(connection: Connection, images: Collection[int]) -> None:
    """Take images out of the archive. Their rows may be deleted afterwards."""
    now = ledger.lock(connection)
    sql = "DELETE FROM image_fingerprints WHERE image_id = ANY (:images) RETURNING position"
    for shard, positions in groupby(sorted(run(connection, sql, images=list(images)).scalars()), now.shard_of):
        ledger.bury(connection, Kept.ARCHIVE, shard, list(positions))


def occupied_shards(connection: Connection, now: ledger.Ledger) -> list[int]:
    sql = """
        SELECT shard FROM generate_series(:first, :last) AS shard, LATERAL (
            SELECT FROM image_fingerprints
            WHERE position > greatest(:floor, (shard - 1) * CAST(:size AS bigint))
              AND position <= shard * CAST(:size AS bigint)
            ORDER BY position DESC LIMIT 1
        ) AS newest
    """
    bounds = {"first": now.shards.start, "last": now.shards.stop - 1, "floor": now.archive_floor}
    return list(run(connection, sql, size=now.shard_size, **bounds).scalars())


def images_at(connection: Connection, positions: Collection[int]) -> dict[int, str]:
    """The id and SHA-256 of the images at these positions."""
    sql = "SELECT id, sha256 FROM image_fingerprints JOIN images ON id = image_id WHERE position = ANY (:positions)"
    return {row.id: row.sha256 for row in run(connection, sql, positions=list(positions))}


def unchecked(connection: Connection, ids: Collection[int], version: int) -> dict[int, str]:
    """The SHA-256 of those images that have not met this version of the watchlist."""
    sql = """
        SELECT id, sha256 FROM images
        WHERE id = ANY (:ids)
          AND coalesce((SELECT watchlist_version FROM image_fingerprints WHERE image_id = images.id), -1) < :version
        ORDER BY id
    """
    return {row.id: row.sha256 for row in run(connection, sql, ids=list(ids), version=version)}


def record(connection: Connection, model: str, version: int, results: Mapping[int, Finding], since: datetime) -> None:
    """Store the fingerprints, matches and alerts of images that were checked against a version of the watchlist.

    A work whose search begins after this transaction finds these images in the archive. If one that joined since
    `version` has begun already, it may have searched too early, so then the images that are new are checked once more.
    """
    now = ledger.lock(connection).require_model(model)
    existing = fingerprints.record_findings(connection, "images", results)
    indexed = {image: results[image] for image in sorted(existing) if results[image].state is ImageState.INDEXED}
    sql = """
        UPDATE image_fingerprints SET watchlist_version = greatest(watchlist_version, :version)
        WHERE image_id = ANY (:ids) RETURNING image_id
    """
    archived = set(run(connection, sql, version=version, ids=list(indexed)).scalars())
    if new := [image for image in indexed if image not in archived]:
        sql = """
            INSERT INTO image_fingerprints (position, image_id, model, watchlist_version, data)
            SELECT :last + place, image, :model, :version, data
            FROM unnest(:ids, :data) WITH ORDINALITY AS new (image, data, place)
        """
        data = [indexed[image].fingerprint for image in new]
        run(connection, sql, last=now.archive_version, model=model, version=version, ids=new, data=data)
        ledger.advance(connection, Kept.ARCHIVE, len(new))
        if now.searched_version > version:
            jobs.add(connection, JobKind.RECHECK, new, since)
    raising.add_matches(connection, model, {image: result.matches for image, result in indexed.items()})


def queue_rechecks(connection: Connection, versions: Mapping[int, int], since: datetime) -> None:
    """Have the image at each archive position checked again, unless it has met that version of the watchlist."""
    sql = """
        SELECT image_id FROM image_fingerprints
        JOIN unnest(:positions, :versions) AS needed (position, version) USING (position)
        WHERE position = ANY (:positions) AND watchlist_version < needed.version
    """
    ledger.lock(connection)  # Or this could deadlock with one who removes these works and their jobs.
    if versions:
        ids = run(connection, sql, positions=list(versions), versions=list(versions.values())).scalars().all()
        jobs.add(connection, JobKind.RECHECK, ids, since)
