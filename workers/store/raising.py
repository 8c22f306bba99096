"""Matches, and the alerts that they raise. Callers hold the ledger's lock, unless a function says otherwise."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING
from uuid import UUID

from sqlalchemy import Connection

from workers.store.database import run
from workers.store.presence import Channel

if TYPE_CHECKING:
    from ndr_core import Match

# The end of a statement, which tells Kafka, the owners' endpoints and listeners of the new alerts among `changed`.
_ANNOUNCE = f"""
    to_kafka AS (
        INSERT INTO outbox (alert_id, destination) SELECT id, 'kafka' FROM changed WHERE state = 'new'
    ), to_endpoints AS (
        INSERT INTO deliveries (endpoint_id, alert_id, event)
        SELECT e.id, c.id, event FROM changed c JOIN endpoints e USING (owner_id) WHERE c.state = 'new' AND e.enabled
    )
    SELECT count(pg_notify(channel, CAST(c.id AS text))), count(pg_notify('{Channel.ALERTS}', ''))
    FROM changed c JOIN owners o ON o.id = c.owner_id WHERE c.state = 'new'
"""

# A use is a match at a URL. It is allowed only if all its sightings are, and else is shown by the first that is not.
_RAISE = """
    WITH seen AS (
        SELECT m.id AS match_id, m.work_id, w.owner_id, s.id AS sighting_id, s.url_key, s.url, s.page, s.last_seen,
               CASE WHEN EXISTS (SELECT FROM rules WHERE owner_id = w.owner_id)
                    THEN allowing_rule(w.owner_id, w.id, s.url, s.page, s.last_seen) END AS rule_id
        FROM matches m JOIN works w ON w.id = m.work_id JOIN sightings s ON s.image_id = m.image_id
        WHERE {column} = ANY (:ids) AND w.state IN ('pending', 'active') AND NOT w.paused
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
    ),
"""


def add_matches(connection: Connection, model: str, by_image: Mapping[int, Sequence["Match"]]) -> None:
    """Store the matches that are new and whose works are still watched, and alert at each of their images' URLs."""
    found = [{"image": image, **vars(match)} for image, matches in by_image.items() for match in matches]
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


def _raise(connection: Connection, column: str, ids: Collection[int]) -> None:
    """Give each match of a watched work one alert for each URL, and announce those that are new, in one statement.

    A person's verdict on other bytes at the URL carries over, since servers re-encode files. A resolved alert reopens
    if it was seen later than its review, which a replay never is; an allowed one if no rule covers this sighting.
    """
    if ids:
        run(connection, _RAISE.format(column=column) + _ANNOUNCE, ids=list(ids))


def announce_reopened(connection: Connection, ids: Collection[UUID]) -> None:
    changed = "SELECT id, owner_id, state, 'alert.reopened' AS event FROM alerts WHERE id = ANY (:ids)"
    if ids:
        run(connection, f"WITH changed AS ({changed}), {_ANNOUNCE}", ids=list(ids))


def uses(connection: Connection, works: Collection[int]) -> Sequence[list[int]]:
    """The sightings of each use of these works, oldest first. It needs no lock."""
    sql = """
        SELECT array_agg(s.id) FROM sightings s
        WHERE image_id IN (SELECT image_id FROM matches WHERE work_id = ANY (:works))
        GROUP BY image_id, url_key ORDER BY min(s.id)
    """
    return run(connection, sql, works=list(works)).scalars().all()
