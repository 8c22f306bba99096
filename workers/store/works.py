"""Writing works."""

import json
from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection

from workers.details import Details
from workers.records import Original
from workers.store import alerts, jobs, ledger, watchlist
from workers.store.database import run
from workers.store.schema import JobKind

# Works to annotate under one hold of the ledger's lock.
STEP = 1000


def add(connection: Connection, owner: str, digests: Sequence[str], originals: Sequence[Original]) -> dict[int, bool]:
    """Add works, or bring removed ones back. An owner, the bytes and the name identify a work."""
    ledger.lock(connection)
    sql = "INSERT INTO owners (name) SELECT :name WHERE NOT EXISTS (SELECT FROM owners WHERE name = :name)"
    run(connection, sql, name=owner)
    sql = """
        WITH given AS (
            SELECT DISTINCT ON (g.sha256, g.name) g.*, owners.id AS owner_id, works.id, works.state
            FROM unnest(:digests, :names, :sources) WITH ORDINALITY AS g (sha256, name, source, place)
            JOIN owners ON owners.name = :owner
            LEFT JOIN works ON (works.owner_id, works.sha256, works.name) = (owners.id, g.sha256, g.name)
            ORDER BY g.sha256, g.name, g.place
        ), added AS (
            INSERT INTO works (owner_id, sha256, name, source)
            SELECT owner_id, sha256, name, source FROM given WHERE id IS NULL ORDER BY place
            RETURNING id
        ), revived AS (
            UPDATE works SET state = 'pending', source = given.source, problem = NULL, duplicate_of = NULL
            FROM given WHERE works.id = given.id AND given.state = 'removed'
        )
        SELECT id, true AS new FROM added
        UNION ALL SELECT id, state = 'removed' FROM given WHERE id IS NOT NULL
    """
    names, sources = [each.name for each in originals], [each.source for each in originals]
    rows = run(connection, sql, owner=owner, digests=list(digests), names=names, sources=sources)
    is_new: dict[int, bool] = {row.id: row.new for row in rows}
    jobs.add(connection, JobKind.DESCRIBE, [work for work, new in is_new.items() if new])
    return is_new


def remove(connection: Connection, ids: Collection[int]) -> int:
    """Take works off the watchlist, keeping the alerts that they have. Returns how many were not removed already."""
    watchlist.remove(connection, ids)
    sql = """
        UPDATE works SET duplicate_of = NULL WHERE duplicate_of = ANY (:ids);
        UPDATE works SET state = 'removed', duplicate_of = NULL WHERE id = ANY (:ids) AND state <> 'removed'
    """
    return run(connection, sql, ids=list(ids)).rowcount


def identified(connection: Connection, owner: str, digests: Sequence[str], names: Sequence[str]) -> list[int]:
    """The ids of the works that `add` made of these files, in their order."""
    sql = """
        SELECT w.id FROM unnest(:digests, :names) WITH ORDINALITY AS g (sha256, name, place)
        JOIN owners o ON o.name = :owner JOIN works w ON (w.owner_id, w.sha256, w.name) = (o.id, g.sha256, g.name)
        ORDER BY place
    """
    return list(run(connection, sql, owner=owner, digests=list(digests), names=list(names)).scalars())


def annotate(connection: Connection, details: Mapping[int, Details]) -> None:
    """Set the details that are given, and keep the others."""
    if given := [{"id": work, **vars(each)} for work, each in details.items() if each != Details()]:
        ledger.lock(connection)
        sql = """
            UPDATE works w SET title = nullif(coalesce(g.title, w.title), ''), tags = coalesce(g.tags, w.tags),
                               reference = nullif(coalesce(g.reference, w.reference), '')
            FROM jsonb_to_recordset(:given) AS g (id bigint, title text, reference text, tags text[])
            WHERE w.id = g.id AND w.id = ANY (:ids)
        """
        run(connection, sql, given=json.dumps(given), ids=list(details))


def set_paused(connection: Connection, work: int, paused: bool) -> None:
    """A paused work is still matched, but raises no alerts. On resuming, it raises those of the meantime."""
    ledger.lock(connection)
    sql = "UPDATE works SET paused = :paused WHERE id = :work AND paused <> :paused"
    if run(connection, sql, work=work, paused=paused).rowcount and not paused:
        alerts.raise_for_works(connection, [work])


def of_owner(connection: Connection, owner: int, limit: int) -> list[int]:
    sql = "SELECT id FROM works WHERE owner_id = :owner LIMIT :limit"
    return list(run(connection, sql, owner=owner, limit=limit).scalars())


def delete_some_matches(connection: Connection, ids: Collection[int], limit: int) -> int:
    """Delete up to `limit` alerts of removed works or, once they have none, matches. Returns how many."""
    sql = "SELECT id FROM alerts WHERE work_id = ANY (:ids) LIMIT :limit"
    if some := run(connection, sql, ids=list(ids), limit=limit).scalars().all():
        # Before the lock, since the relay holds its rows for as long as Kafka takes.
        sql = "DELETE FROM outbox WHERE alert_id = ANY (:some); DELETE FROM deliveries WHERE alert_id = ANY (:some)"
        run(connection, sql, some=some)
        ledger.lock(connection)
        run(connection, "DELETE FROM alerts WHERE id = ANY (:some)", some=some)
        return len(some)
    ledger.lock(connection)
    sql = "DELETE FROM matches WHERE id = ANY (ARRAY(SELECT id FROM matches WHERE work_id = ANY (:ids) LIMIT :limit))"
    return run(connection, sql, ids=list(ids), limit=limit).rowcount


def delete(connection: Connection, ids: Collection[int]) -> list[str]:
    """Delete works with all that they still have. Returns their SHA-256s."""
    remove(connection, ids)
    jobs.cancel(connection, jobs.OF_WORKS, ids)
    sql = """
        DELETE FROM alerts WHERE work_id = ANY (:ids);
        DELETE FROM matches WHERE work_id = ANY (:ids);
        DELETE FROM works WHERE id = ANY (:ids) RETURNING sha256
    """
    return list(set(run(connection, sql, ids=list(ids)).scalars()))
