"""Writing works."""

import json
from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection

from workers.details import Details
from workers.records import Original
from workers.store import jobs, ledger, owners, watchlist
from workers.store.database import run
from workers.store.schema import JobKind

# Works to annotate under one hold of the ledger's lock.
STEP = 1000


def add(
    connection: Connection, owner: str, digests: Sequence[str], originals: Sequence[Original]
) -> list[tuple[int, bool]]:
    """Add works, or bring removed ones back. An owner, the bytes and the name identify a work.

    Returns each original's work, and whether that is new. A known work takes the details that are given.
    """
    ledger.lock(connection)
    sql = """
        WITH given AS (
            SELECT DISTINCT ON (g.sha256, g.name) g.*, works.id, works.state
            FROM unnest(:digests, :names, :sources) WITH ORDINALITY AS g (sha256, name, source, place)
            LEFT JOIN works ON (works.owner_id, works.sha256, works.name) = (:owner, g.sha256, g.name)
            ORDER BY g.sha256, g.name, g.place
        ), added AS (
            INSERT INTO works (owner_id, sha256, name, source)
            SELECT :owner, sha256, name, source FROM given WHERE id IS NULL ORDER BY place
            RETURNING sha256, name, id
        ), revived AS (
            UPDATE works SET state = 'pending', source = given.source, problem = NULL, duplicate_of = NULL
            FROM given WHERE works.id = given.id AND given.state = 'removed'
        )
        SELECT *, true FROM added
        UNION ALL SELECT sha256, name, id, state = 'removed' FROM given WHERE id IS NOT NULL
    """
    names, sources = [each.name for each in originals], [each.source for each in originals]
    owner_id = owners.create(connection, owner)
    rows = run(connection, sql, owner=owner_id, digests=list(digests), names=names, sources=sources)
    found = {(sha256, name): (work, new) for sha256, name, work, new in rows}
    jobs.add(connection, JobKind.DESCRIBE, [work for work, new in found.values() if new])
    added = [found[key] for key in zip(digests, names, strict=True)]
    annotate(connection, {work: original.details for (work, _), original in zip(added, originals, strict=True)})
    return added


def remove(connection: Connection, ids: Collection[int]) -> int:
    """Take works off the watchlist, keeping the alerts that they have. Returns how many were not removed already."""
    watchlist.remove(connection, ids)
    jobs.cancel(connection, jobs.OF_WORKS, ids)
    sql = """
        UPDATE works SET duplicate_of = NULL WHERE duplicate_of = ANY (:ids);
        UPDATE works SET state = 'removed', duplicate_of = NULL WHERE id = ANY (:ids) AND state <> 'removed'
    """
    return run(connection, sql, ids=list(ids)).rowcount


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
    """A paused work is still matched, but raises no alerts. On resuming, a job raises those of the meantime."""
    ledger.lock(connection)
    sql = "UPDATE works SET paused = :paused WHERE id = :work AND paused <> :paused"
    if run(connection, sql, work=work, paused=paused).rowcount and not paused:
        jobs.add(connection, JobKind.DESCRIBE, [work])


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
    sql = """
        DELETE FROM alerts WHERE work_id = ANY (:ids);
        DELETE FROM matches WHERE work_id = ANY (:ids);
        DELETE FROM works WHERE id = ANY (:ids) RETURNING sha256
    """
    return list(set(run(connection, sql, ids=list(ids)).scalars()))
