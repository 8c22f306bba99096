"""Writing the archive: the fingerprints of all images."""

from collections.abc import Collection, Mapping
from datetime import datetime

from sqlalchemy import Connection

from workers.records import Finding
from workers.store import alerts, fingerprints, jobs, ledger
from workers.store.database import run
from workers.store.schema import ImageState, JobKind


def remove(connection: Connection, images: Collection[int]) -> None:
    """Take images out of the archive. Their rows may be deleted afterwards."""
    ledger.lock(connection)
    ledger.advance(connection, archive=1)
    run(connection, "DELETE FROM image_fingerprints WHERE image_id = ANY (:images)", images=list(images))


def unchecked(connection: Connection, ids: Collection[int], version: int) -> dict[int, str]:
    """The SHA-256 of those images that have not met this version of the watchlist."""
    sql = """
        SELECT id, sha256 FROM images
        WHERE id = ANY (:ids)
          AND coalesce((SELECT watchlist_version FROM image_fingerprints WHERE image_id = images.id), -1) < :version
    """
    return {row.id: row.sha256 for row in run(connection, sql, ids=list(ids), version=version)}


def record(connection: Connection, model: str, version: int, results: Mapping[int, Finding], since: datetime) -> None:
    """Store the fingerprints, matches and alerts of images that were checked against a version of the watchlist.

    A work that joins the watchlist after this transaction finds these images in the archive. One that joined since
    `version` may have searched the archive too early, so then the images that are new to it are checked once more.
    """
    now = ledger.lock(connection).require_model(model)
    fingerprints.record_findings(connection, "images", results)
    indexed = {image: result for image, result in results.items() if result.state is ImageState.INDEXED}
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
        ledger.advance(connection, archive=len(new))
        if now.watchlist_version > version:
            jobs.add(connection, JobKind.RECHECK, new, since)
    alerts.add_matches(connection, model, {image: result.matches for image, result in indexed.items()})


def queue_rechecks(connection: Connection, positions: Collection[int], version: int, since: datetime) -> None:
    """Have the images at these archive positions checked again, unless they have met this version of the watchlist."""
    sql = "SELECT image_id FROM image_fingerprints WHERE position = ANY (:positions) AND watchlist_version < :version"
    ids = run(connection, sql, positions=list(positions), version=version).scalars().all()
    jobs.add(connection, JobKind.RECHECK, ids, since)
