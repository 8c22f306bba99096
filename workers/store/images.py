"""Writing images, their sightings and the archive."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from sqlalchemy import Connection

from workers.records import Blob, Finding, Sighting
from workers.store import alerts, fingerprints, jobs, ledger
from workers.store.database import run
from workers.store.schema import ImageState, JobKind


def add(connection: Connection, blobs: Sequence[Blob], sightings: Sequence[Sighting]) -> list[int]:
    """Record a sighting of each blob, and return the images' ids. New bytes get a job; known ones alert at once."""
    ledger.lock(connection)
    digests = [blob.sha256 for blob in blobs]
    sql = """
        INSERT INTO images (sha256, size) SELECT * FROM unnest(:digests, :sizes) ON CONFLICT DO NOTHING RETURNING id
    """
    new = run(connection, sql, digests=digests, sizes=[blob.size for blob in blobs]).scalars().all()
    jobs.add(connection, JobKind.CHECK, new)
    sql = "SELECT sha256, id FROM images WHERE sha256 = ANY (:digests)"
    known = {row.sha256: row.id for row in run(connection, sql, digests=digests)}
    ids = [known[digest] for digest in digests]
    sql = """
        INSERT INTO sightings (image_id, url, page, url_key, page_key, first_seen, last_seen)
        SELECT image, url, page, sha256(convert_to(url, 'UTF8')), sha256(convert_to(coalesce(page, ''), 'UTF8')),
               min(seen_at), max(seen_at)
        FROM unnest(:ids, :urls, CAST(:pages AS text[]), :times) WITH ORDINALITY AS s (image, url, page, seen_at, place)
        GROUP BY image, url, page ORDER BY min(place)
        ON CONFLICT (image_id, url_key, page_key) DO UPDATE
        SET first_seen = least(sightings.first_seen, excluded.first_seen),
            last_seen = greatest(sightings.last_seen, excluded.last_seen)
        RETURNING id
    """
    seen = run(
        connection,
        sql,
        ids=ids,
        urls=[sighting.url for sighting in sightings],
        pages=[sighting.page or None for sighting in sightings],
        times=[sighting.seen_at for sighting in sightings],
    )
    if len(new) < len(known):
        alerts.raise_for_sightings(connection, seen.scalars().all())
    return ids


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


def record_dead_letters(connection: Connection, reasons: Mapping[str, str]) -> None:
    sql = "INSERT INTO dead_letters (origin, reason) SELECT * FROM unnest(:origins, :reasons) ON CONFLICT DO NOTHING"
    run(connection, sql, origins=list(reasons), reasons=list(reasons.values()))
