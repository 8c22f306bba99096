"""Writing works."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection

from workers.records import Original
from workers.store import jobs, ledger, watchlist
from workers.store.database import run
from workers.store.schema import JobKind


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
