"""Allow rules. The SQL function `allowing_rule` decides what one covers, for new alerts and for past ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from sqlalchemy import Connection, Engine

from workers.chunks import sliced
from workers.patterns import Pattern
from workers.store import ledger, raising
from workers.store.database import run

# Past alerts judged under one hold of the ledger's lock.
STEP = 500


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: UUID
    owner: str
    kind: str  # "domain" or "prefix"
    pattern: str
    work: UUID | None
    work_label: str | None
    expires_at: datetime | None
    note: str | None
    created_at: datetime


def add(
    connection: Connection,
    owner: int,
    pattern: Pattern,
    work: int | None,
    expires_at: datetime | None,
    note: str | None,
) -> UUID:
    """Add a rule, which holds for every later alert. `settle` applies it to the past ones."""
    ledger.lock(connection)
    sql = """
        INSERT INTO rules (owner_id, work_id, pattern, hosts, paths, expires_at, note)
        VALUES (:owner, :work, :text, :hosts, :paths, :expires_at, :note) RETURNING id
    """
    added = run(connection, sql, owner=owner, work=work, expires_at=expires_at, note=note, **vars(pattern))
    id: UUID = added.scalar_one()
    return id


def remove(connection: Connection, owner: int | None, id: UUID) -> bool:
    """End a rule. `settle` gives back the alerts that it allowed."""
    ledger.lock(connection)
    sql = """
        UPDATE rules SET removed = true, settled = false
        WHERE id = :id AND owner_id = coalesce(:owner, owner_id) AND NOT removed
    """
    return bool(run(connection, sql, id=id, owner=owner).rowcount)


def listed(connection: Connection, owner: int | None, id: UUID | None = None) -> list[Rule]:
    sql = """
        SELECT r.id, o.name AS owner, CASE WHEN paths IS NULL THEN 'domain' ELSE 'prefix' END AS kind, pattern,
               w.uuid AS work, coalesce(w.title, w.name) AS work_label, expires_at, note, r.created_at
        FROM rules r JOIN owners o ON o.id = r.owner_id LEFT JOIN works w ON w.id = r.work_id
        WHERE o.id = coalesce(:owner, o.id) AND r.id = coalesce(:id, r.id) AND NOT removed
        ORDER BY r.created_at DESC
    """
    return [Rule(**row._asdict()) for row in run(connection, sql, owner=owner, id=id)]


def unsettled(connection: Connection) -> list[UUID]:
    """The rules whose `settle` was probably cut short."""
    sql = "SELECT id FROM rules WHERE NOT settled AND created_at < now() - interval '1 minute'"
    return list(run(connection, sql).scalars())


def settle(engine: Engine, id: UUID) -> int:
    """Judge past alerts again after a rule was added or removed. Returns how many changed state.

    Only new alerts and those that a rule allows are touched: a person's verdict stands. Running it twice is harmless.
    """
    with engine.connect() as connection:
        rule = run(connection, "SELECT * FROM rules WHERE id = :id", id=id).one_or_none()
        if rule is None:
            return 0
        sql = """
            SELECT DISTINCT a.id FROM alerts a JOIN matches m ON m.id = a.match_id
            JOIN sightings s ON s.image_id = m.image_id AND s.url_key = a.url_key
            WHERE a.owner_id = :owner AND a.state = 'new' AND a.work_id = coalesce(:work, a.work_id)
              AND lower(concat_ws(' ', s.url, s.page)) LIKE ANY (:mentions)
        """
        if rule.removed:
            sql = "SELECT id FROM alerts WHERE rule_id = :id"
        mentions = [f"%{host}%" for host in rule.hosts]
        ids = run(connection, sql, id=id, owner=rule.owner_id, work=rule.work_id, mentions=mentions).scalars().all()
    changed = 0
    for some in sliced(ids, STEP):
        with engine.begin() as connection:
            changed += _judge(connection, some, rule.pattern)
    with engine.begin() as connection:
        sql = "UPDATE rules SET settled = true WHERE id = :id AND NOT removed"
        run(connection, "DELETE FROM rules WHERE id = :id" if rule.removed else sql, id=id)
    return changed


def _judge(connection: Connection, ids: Sequence[UUID], pattern: str) -> int:
    ledger.lock(connection)
    sql = """
        WITH judged AS (
            SELECT a.id, a.state AS was, use.* FROM alerts a JOIN matches m ON m.id = a.match_id, LATERAL (
                SELECT * FROM (
                    SELECT s.id AS sighting_id, site_of(url, page) AS site,
                           allowing_rule(a.owner_id, a.work_id, url, page, last_seen) AS rule_id
                    FROM sightings s WHERE s.image_id = m.image_id AND s.url_key = a.url_key OFFSET 0
                ) AS seen ORDER BY rule_id IS NOT NULL, sighting_id LIMIT 1
            ) AS use
            WHERE a.id = ANY (:ids) AND (a.state = 'new' OR a.rule_id IS NOT NULL)
        ), changed AS (
            UPDATE alerts a
            SET state = CASE WHEN j.rule_id IS NULL THEN 'new' ELSE 'licensed' END, rule_id = j.rule_id,
                reviewed_at = NULL, sighting_id = j.sighting_id, site = j.site
            FROM judged j
            WHERE a.id = j.id AND (a.rule_id, a.sighting_id) IS DISTINCT FROM (j.rule_id, j.sighting_id)
            RETURNING a.id, a.state, a.rule_id, was
        )
        INSERT INTO history (alert_id, state, note)
        SELECT c.id, state, coalesce('Allowed by the rule for ' || pattern, :removed)
        FROM changed c LEFT JOIN rules r ON r.id = c.rule_id WHERE state <> was
        RETURNING alert_id
    """
    changed = (
        run(connection, sql, ids=list(ids), removed=f"Reopened: the rule for {pattern} was removed").scalars().all()
    )
    raising.announce_reopened(connection, changed)
    return len(changed)
