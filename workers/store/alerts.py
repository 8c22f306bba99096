"""Matches, the alerts that they raise, and the outbox. The writers' callers hold the ledger's lock."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import TYPE_CHECKING
from uuid import UUID

from sqlalchemy import Connection, text

from workers.store.database import run
from workers.store.presence import Channel
from workers.store.schema.rights import AlertState

if TYPE_CHECKING:
    from ndr_core import Match

# Rows fetched at a time, so that listing millions of alerts takes little memory.
PAGE = 2000


@dataclass(frozen=True, kw_only=True)
class Alert:
    id: UUID
    state: str
    raised_at: datetime
    reviewed_at: datetime | None
    rule_id: UUID | None  # the rule that allows it
    owner_id: int
    owner: str
    work_id: int
    work_uuid: UUID
    work_name: str
    work_title: str | None
    work_reference: str | None
    work_source: str
    work_sha256: str
    work_removed: bool
    image_sha256: str
    image_width: int
    image_height: int
    site: str  # empty if neither the page nor the URL is on the web
    url: str
    page: str | None
    seen_at: datetime
    last_seen: datetime  # on any page
    score: float
    channels: list[str]
    outline: list[list[float]]
    work_share: float
    image_share: float
    mirrored: bool
    changes: list[str]
    frame: int
    model: str

    @property
    def silenced(self) -> bool:
        """Whether a notification that is still waiting should be dropped."""
        return self.work_removed or self.state == AlertState.LICENSED


_ALERTS = """
    SELECT a.id, a.state, a.raised_at, a.reviewed_at, a.rule_id, a.site, a.owner_id, o.name AS owner, a.work_id,
           w.uuid AS work_uuid, w.name AS work_name, w.title AS work_title, w.reference AS work_reference,
           w.source AS work_source, w.sha256 AS work_sha256, w.state = 'removed' AS work_removed,
           i.sha256 AS image_sha256, i.width AS image_width, i.height AS image_height, s.url, s.page,
           s.first_seen AS seen_at, m.score, m.channels, m.outline, m.work_share, m.image_share, m.mirrored, m.changes,
           m.frame, m.model,
           (SELECT max(last_seen) FROM sightings WHERE image_id = i.id AND url_key = a.url_key) AS last_seen
    FROM alerts a JOIN matches m ON m.id = a.match_id JOIN sightings s ON s.id = a.sighting_id
    JOIN works w ON w.id = a.work_id JOIN owners o ON o.id = a.owner_id JOIN images i ON i.id = m.image_id
"""

# A use is a match at a URL. It is allowed only if all its sightings are, and else is shown by the first that is not.
_RAISE = """
    WITH seen AS (
        SELECT m.id AS match_id, m.work_id, w.owner_id, s.id AS sighting_id, s.url_key, s.url, s.page, s.last_seen,
               CASE WHEN EXISTS (SELECT FROM rules WHERE owner_id = w.owner_id)
                    THEN allowing_rule(w.owner_id, w.id, s.url, s.page, s.last_seen) END AS rule_id
        FROM matches m JOIN works w ON w.id = m.work_id JOIN sightings s ON s.image_id = m.image_id
        WHERE {column} = ANY (:ids) AND w.state = 'active' AND NOT w.paused
        OFFSET 0
    ), uses AS (
        SELECT DISTINCT ON (match_id, url_key) *, max(last_seen) OVER (PARTITION BY match_id, url_key) AS seen_until
        FROM seen ORDER BY match_id, url_key, rule_id IS NOT NULL, sighting_id
    ), raised AS (
        INSERT INTO alerts (match_id, sighting_id, url_key, owner_id, work_id, site, state, rule_id, raised_at)
        SELECT match_id, sighting_id, url_key, owner_id, work_id, site_of(url, page),
               coalesce(verdict.state, CASE WHEN rule_id IS NULL THEN 'new' ELSE 'licensed' END),
               CASE WHEN verdict.state IS NULL THEN rule_id END,
               (SELECT greatest(clock_timestamp(), max(raised_at) + interval '1 microsecond') FROM alerts)
        FROM uses LEFT JOIN LATERAL (
            SELECT state FROM alerts WHERE work_id = uses.work_id AND url_key = uses.url_key AND reviewed_at IS NOT NULL
            ORDER BY reviewed_at DESC LIMIT 1
        ) AS verdict ON verdict.state IN ('infringing', 'notice_sent', 'licensed', 'ignored')
        ORDER BY sighting_id, match_id
        ON CONFLICT (match_id, url_key) DO NOTHING
        RETURNING id, owner_id, state, rule_id, 'alert.raised' AS event
    ), reopened AS (
        UPDATE alerts a
        SET state = CASE WHEN u.rule_id IS NULL THEN 'new' ELSE 'licensed' END, rule_id = u.rule_id,
            reviewed_at = NULL, sighting_id = u.sighting_id, site = site_of(u.url, u.page)
        FROM uses u
        WHERE a.match_id = u.match_id AND a.url_key = u.url_key
          AND (a.state = 'resolved' AND u.seen_until > a.reviewed_at OR a.rule_id IS NOT NULL AND u.rule_id IS NULL)
        RETURNING a.id, a.owner_id, a.state, a.rule_id, 'alert.reopened' AS event
    ), changed AS (
        TABLE raised UNION ALL TABLE reopened
    ), noted AS (
        INSERT INTO history (alert_id, state, note)
        SELECT id, state, CASE
            WHEN rule_id IS NOT NULL THEN (SELECT 'Allowed by the rule for ' || pattern FROM rules WHERE id = rule_id)
            WHEN state = 'new' THEN 'Reopened: the copy was seen again'
            ELSE 'Carried over from an earlier file at this URL' END
        FROM changed WHERE state <> 'new' OR event = 'alert.reopened'
    ), to_kafka AS (
        INSERT INTO outbox (alert_id, destination) SELECT id, 'kafka' FROM changed WHERE state = 'new'
    ), to_endpoints AS (
        INSERT INTO deliveries (endpoint_id, alert_id, event)
        SELECT e.id, c.id, event FROM changed c JOIN endpoints e USING (owner_id) WHERE c.state = 'new' AND e.enabled
    )
    SELECT count(pg_notify(channel, CAST(c.id AS text))), count(pg_notify(:channel, ''))
    FROM changed c JOIN owners o ON o.id = c.owner_id WHERE c.state = 'new'
"""


def add_matches(connection: Connection, model: str, by_image: Mapping[int, Sequence["Match"]]) -> None:
    """Store the matches that are new and whose works are still watched, and alert at each of their images' URLs."""
    found = [{"image": image, **asdict(match)} for image, matches in by_image.items() for match in matches]
    if not found:
        return
    sql = """
        INSERT INTO matches (
            work_id, image_id, model, score, channels, outline, work_share, image_share, mirrored, changes, frame
        )
        SELECT f.work_id, image, :model, score, channels, outline, work_share, image_share, mirrored, changes,
               frame
        FROM jsonb_to_recordset(:found) AS found (
            work bigint, image bigint, score float8, channels text[], outline jsonb,
            work_share float8, image_share float8, mirrored boolean, changes text[], frame integer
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
    """Give each match of a watched work one alert for each URL, and announce those that are new, in one statement.

    A person's verdict on other bytes at the URL carries over, since servers re-encode files. A resolved alert reopens
    if it was seen later than its review, which a replay never is; an allowed one if no rule covers this sighting.
    """
    if ids:
        run(connection, _RAISE.format(column=column), ids=list(ids), channel=Channel.ALERTS)


def by_id(connection: Connection, ids: Collection[UUID]) -> dict[UUID, Alert]:
    """Those of the alerts that exist, oldest first, whoever owns them."""
    rows = run(connection, f"{_ALERTS} WHERE a.id = ANY (:ids) ORDER BY a.number", ids=list(ids)) if ids else ()
    return {row.id: Alert(**row._asdict()) for row in rows}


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
    return list(by_id(connection, run(connection, sql, limit=limit).scalars().all()).values())
