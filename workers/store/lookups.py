"""Searches of the archive for an uploaded picture. A row lasts only as long as its caller waits."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from workers.records import Finding
from workers.store import archive, jobs, ledger
from workers.store.database import run
from workers.store.inbox import Seen
from workers.store.schema import JobKind


@dataclass(frozen=True, kw_only=True)
class Progress:
    width: int | None  # None until the picture is described
    height: int | None
    problem: str | None
    hits: list[dict[str, Any]]
    complete: bool  # whether no answer so far has left anything out
    pending: int
    failed: int


@dataclass(frozen=True, kw_only=True)
class Archived:
    sha256: str
    width: int
    height: int
    seen: list[Seen]


def add(connection: Connection, picture: bytes, lifetime: timedelta) -> int:
    sql = "INSERT INTO lookups (picture, expires_at) VALUES (:picture, now() + :lifetime) RETURNING id"
    lookup: int = run(connection, sql, picture=picture, lifetime=lifetime).scalar_one()
    jobs.add(connection, JobKind.LOOKUP, [lookup])
    return lookup


def picture(connection: Connection, lookup: int) -> bytes | None:
    """The picture, unless it is described already or its caller has left."""
    sql = "SELECT picture FROM lookups WHERE id = :lookup AND fingerprint IS NULL"
    data = run(connection, sql, lookup=lookup).scalar()
    return None if data is None else bytes(data)


def fingerprint(connection: Connection, lookup: int) -> bytes:
    """Empty if the caller has left."""
    return bytes(run(connection, "SELECT fingerprint FROM lookups WHERE id = :lookup", lookup=lookup).scalar() or b"")


def record_description(connection: Connection, lookup: int, finding: Finding, since: datetime) -> None:
    """Store what describing found, and have each shard searched unless that was a problem."""
    sql = """
        UPDATE lookups
        SET picture = '', fingerprint = :fingerprint, width = :width, height = :height, problem = :problem
        WHERE id = :lookup
    """
    values = {name: getattr(finding, name) for name in ("fingerprint", "width", "height", "problem")}
    if run(connection, sql, lookup=lookup, **values).rowcount and finding.problem is None:
        shards = archive.occupied_shards(connection, ledger.read(connection))
        jobs.add_for_shards(connection, JobKind.LOOKUP, [lookup], shards, since)


def record_hits(connection: Connection, lookup: int, hits: Sequence[Mapping[str, Any]], *, complete: bool) -> None:
    sql = "UPDATE lookups SET hits = hits || CAST(:hits AS jsonb), complete = complete AND :complete WHERE id = :lookup"
    run(connection, sql, lookup=lookup, hits=json.dumps(hits), complete=complete)


def progress(connection: Connection, lookup: int) -> Progress | None:
    sql = """
        SELECT width, height, problem, hits, complete, pending, failed FROM lookups, (
            SELECT count(*) FILTER (WHERE state <> 'failed') AS pending,
                   count(*) FILTER (WHERE state = 'failed') AS failed
            FROM jobs WHERE kind = 'lookup' AND subject = :lookup
        ) AS jobs
        WHERE id = :lookup
    """
    row = run(connection, sql, lookup=lookup).one_or_none()
    return None if row is None else Progress(**row._asdict())


def drop(connection: Connection, lookup: int | None = None) -> None:
    """Delete this lookup, and any whose caller has died."""
    sql = "DELETE FROM lookups WHERE id = :lookup OR expires_at < now() RETURNING id"
    if dropped := run(connection, sql, lookup=lookup).scalars().all():
        jobs.cancel(connection, [JobKind.LOOKUP], dropped)


def images(connection: Connection, ids: Collection[int], sightings: int) -> dict[int, Archived]:
    """Those of the images that are still kept, each with so many of its latest sightings."""
    sql = """
        SELECT i.id, i.sha256, i.width, i.height, s.* FROM images i, LATERAL (
            SELECT url, page, first_seen, last_seen FROM sightings WHERE image_id = i.id
            ORDER BY last_seen DESC LIMIT :limit
        ) AS s WHERE i.id = ANY (:ids)
    """
    found: dict[int, Archived] = {}
    for row in run(connection, sql, ids=list(ids), limit=sightings):
        image = found.setdefault(row.id, Archived(sha256=row.sha256, width=row.width, height=row.height, seen=[]))
        image.seen.append(Seen(url=row.url, page=row.page, first_seen=row.first_seen, last_seen=row.last_seen))
    return found
