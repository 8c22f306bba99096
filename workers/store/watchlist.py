"""Writing the watchlist: the fingerprints of the active works."""

from collections.abc import Collection, Mapping
from datetime import datetime

from sqlalchemy import Connection

from workers.records import Finding
from workers.store import alerts, fingerprints, jobs, ledger
from workers.store.database import run
from workers.store.schema import JobKind, WorkState


def remove(connection: Connection, works: Collection[int]) -> None:
    """Take works off the watchlist. Their rows may be deleted afterwards."""
    ledger.lock(connection)
    ledger.advance(connection, watchlist=1)
    run(connection, "DELETE FROM work_fingerprints WHERE work_id = ANY (:works)", works=list(works))


def undescribed(connection: Connection, ids: Collection[int]) -> dict[int, str]:
    """The SHA-256 of those works that are neither removed nor on the watchlist."""
    sql = """
        SELECT id, sha256 FROM works
        WHERE id = ANY (:ids) AND state IN ('pending', 'active', 'too_plain')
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
