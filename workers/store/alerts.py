"""Matches, the alerts that they raise, and the outbox. The writers' callers hold the ledger's lock."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import TYPE_CHECKING
from uuid import UUID

from sqlalchemy import Connection, text

from workers.store.database import run
from workers.store.presence import Channel, notify

if TYPE_CHECKING:
    from ndr_core import Match

# Rows fetched at a time, so that listing millions of alerts takes little memory.
PAGE = 2000


@dataclass(frozen=True, kw_only=True)
class Alert:
    id: UUID
    state: str
    raised_at: datetime
    owner: str
    work_id: int
    work_name: str
    work_source: str
    work_sha256: str
    work_removed: bool
    image_sha256: str
    image_width: int
    image_height: int
    url: str
    page: str | None
    seen_at: datetime
    score: float
    channels: list[str]
    outline: list[list[float]]
    work_share: float
    image_share: float
    mirrored: bool
    changes: list[str]
    model: str


_ALERTS = """
    SELECT a.id, a.state, a.raised_at, o.name AS owner, w.id AS work_id, w.name AS work_name, w.source AS work_source,
           w.sha256 AS work_sha256, w.state = 'removed' AS work_removed, i.sha256 AS image_sha256,
           i.width AS image_width, i.height AS image_height, s.url, s.page, s.first_seen AS seen_at, m.score,
           m.channels, m.outline, m.work_share, m.image_share, m.mirrored, m.changes, m.model
    FROM alerts a JOIN matches m ON m.id = a.match_id JOIN sightings s ON s.id = a.sighting_id
    JOIN works w ON w.id = m.work_id JOIN owners o ON o.id = w.owner_id JOIN images i ON i.id = m.image_id
"""


def add_matches(connection: Connection, model: str, by_image: Mapping[int, Sequence["Match"]]) -> None:
    """Store the matches that are new and whose works are still watched, and alert at each of their images' URLs."""
    found = [{"image": image, **asdict(match)} for image, matches in by_image.items() for match in matches]
    if not found:
        return
    sql = """
        INSERT INTO matches (
            work_id, image_id, model, score, channels, outline, work_share, image_share, mirrored, changes
        )
        SELECT f.work_id, image, :model, score, channels, outline, work_share, image_share, mirrored, changes
        FROM jsonb_to_recordset(:found) AS found (
            work bigint, image bigint, score float8, channels text[], outline jsonb,
            work_share float8, image_share float8, mirrored boolean, changes text[]
        )
        JOIN work_fingerprints f ON f.position = found.work AND f.position = ANY (:positions)
        ON CONFLICT DO NOTHING RETURNING id
    """
    added = run(connection, sql, model=model, found=json.dumps(found), positions=[match["work"] for match in found])
    _raise(connection, "m.id", added.scalars().all())


def raise_for_sightings(connection: Connection, sightings: Collection[int]) -> None:
    _raise(connection, "s.id", sightings)


def raise_for_works(connection: Connection, works: Collection[int]) -> None:
    _raise(connection, "m.work_id", works)


def _raise(connection: Connection, column: str, ids: Collection[int]) -> None:
    """Give each match of an active work one alert for each URL, and put the new alerts in the outbox."""
    sql = f"""
        WITH raised AS (
            INSERT INTO alerts (match_id, sighting_id, url_key)
            SELECT m.id, min(s.id), s.url_key
            FROM matches m JOIN works w ON w.id = m.work_id JOIN sightings s ON s.image_id = m.image_id
            WHERE {column} = ANY (:ids) AND w.state = 'active'
            GROUP BY m.id, s.url_key ORDER BY min(s.id), m.id
            ON CONFLICT (match_id, url_key) DO NOTHING RETURNING id
        )
        INSERT INTO outbox (alert_id, destination) SELECT id, 'kafka' FROM raised
    """
    if ids and run(connection, sql, ids=list(ids)).rowcount:
        notify(connection, Channel.ALERTS)


def listed(connection: Connection, owner: str | None = None) -> Iterator[Alert]:
    """All alerts, or one owner's, oldest first."""
    query = text(f"{_ALERTS} WHERE o.name = coalesce(:owner, o.name) ORDER BY a.number")
    with connection.execute(query, {"owner": owner}, execution_options={"yield_per": PAGE}) as rows:
        yield from (Alert(**row._asdict()) for row in rows)


def take_from_outbox(connection: Connection, limit: int) -> list[Alert]:
    """The oldest alerts that Kafka has not had. They leave the outbox only if the transaction commits."""
    sql = """
        DELETE FROM outbox
        WHERE id = ANY (ARRAY(
            SELECT id FROM outbox WHERE destination = 'kafka' ORDER BY id LIMIT :limit FOR UPDATE SKIP LOCKED
        ))
        RETURNING alert_id
    """
    ids = run(connection, sql, limit=limit).scalars().all()
    rows = run(connection, f"{_ALERTS} WHERE a.id = ANY (:ids) ORDER BY a.number", ids=ids) if ids else ()
    return [Alert(**row._asdict()) for row in rows]
