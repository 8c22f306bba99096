"""Writing works and the watchlist."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from sqlalchemy import Connection

from workers.records import Finding, Original
from workers.store import alerts, fingerprints, jobs, ledger
from workers.store.database import run
from workers.store.schema import JobKind, WorkState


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
    ledger.lock(connection)
    ledger.advance(connection, watchlist=1)
    sql = """
        UPDATE work_fingerprints SET removed = true, data = '' WHERE work_id = ANY (:ids) AND NOT removed;
        UPDATE works SET duplicate_of = NULL WHERE duplicate_of = ANY (:ids);
        UPDATE works SET state = 'removed', duplicate_of = NULL WHERE id = ANY (:ids) AND state <> 'removed'
    """
    return run(connection, sql, ids=list(ids)).rowcount


def undescribed(connection: Connection, ids: Collection[int]) -> dict[int, str]:
    """The SHA-256 of those works that are neither removed nor on the watchlist."""
    sql = """
        SELECT id, sha256 FROM works
        WHERE id = ANY (:ids) AND state <> 'removed'
          AND NOT EXISTS (SELECT FROM work_fingerprints WHERE work_id = works.id AND NOT removed)
    """
    return {row.id: row.sha256 for row in run(connection, sql, ids=list(ids))}


def record(connection: Connection, model: str, results: Mapping[int, Finding], since: datetime) -> None:
    """Store what describing found. Protectable works join the watchlist, and are queued for the archive search."""
    version = ledger.lock(connection).require_model(model).watchlist_version
    wanted = {work: results[work] for work in sorted(undescribed(connection, results))}
    fingerprints.record_findings(connection, "works", wanted)
    active = [work for work, result in wanted.items() if result.state is WorkState.ACTIVE]
    if not active:
        return
    sql = """
        INSERT INTO work_fingerprints (position, work_id, model, data)
        SELECT :version + place, work, :model, data
        FROM unnest(:works, :data) WITH ORDINALITY AS new (work, data, place)
    """
    run(connection, sql, version=version, model=model, works=active, data=[wanted[work].fingerprint for work in active])
    ledger.advance(connection, watchlist=len(active))
    jobs.add(connection, JobKind.SEARCH, active, since)
    alerts.raise_for_works(connection, active)  # A work that comes back has matches, whose images were seen meanwhile.


def mark_duplicates(connection: Connection, pairs: Collection[tuple[int, int]]) -> None:
    """Of each two watchlist positions that hold one picture for one owner, point the later work at the earlier."""
    if not pairs:
        return
    ledger.lock(connection)
    sql = """
        UPDATE works SET duplicate_of = least(duplicate_of, pair.earlier)
        FROM (
            SELECT greatest(a.id, b.id) AS later, min(least(a.id, b.id)) AS earlier
            FROM unnest(:ones, :others) AS same (one, other)
            JOIN work_fingerprints fa ON fa.position = same.one AND NOT fa.removed JOIN works a ON a.id = fa.work_id
            JOIN work_fingerprints fb ON fb.position = same.other AND NOT fb.removed JOIN works b ON b.id = fb.work_id
            WHERE a.owner_id = b.owner_id AND a.id <> b.id
            GROUP BY later
        ) AS pair
        WHERE works.id = pair.later
    """
    run(connection, sql, ones=[one for one, _ in pairs], others=[other for _, other in pairs])
