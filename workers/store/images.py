"""Writing images and their sightings."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection

from workers.records import Blob, Sighting
from workers.store import jobs, ledger, raising
from workers.store.database import run
from workers.store.schema import JobKind


def known(connection: Connection, digests: Collection[str]) -> Sequence[str]:
    sql = "SELECT sha256 FROM images WHERE sha256 = ANY (:digests)"
    return run(connection, sql, digests=list(digests)).scalars().all()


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
    id_of = {row.sha256: row.id for row in run(connection, sql, digests=digests)}
    ids = [id_of[digest] for digest in digests]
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
    if len(new) < len(id_of):
        raising.raise_for_sightings(connection, seen.scalars().all())
    return ids


def record_dead_letters(connection: Connection, reasons: Mapping[str, str]) -> None:
    sql = "INSERT INTO dead_letters (origin, reason) SELECT * FROM unnest(:origins, :reasons) ON CONFLICT DO NOTHING"
    run(connection, sql, origins=list(reasons), reasons=list(reasons.values()))
