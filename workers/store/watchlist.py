"""Writing the watchlist: the fingerprints of the active works."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from workers.records import Finding
from workers.store import archive, fingerprints, jobs, ledger
from workers.store.database import run
from workers.store.schema import JobKind, WorkState
from workers.store.schema.matching import Kept


@dataclass(frozen=True, kw_only=True)
class Watched:
    position: int
    sha256: str
    fingerprint: bytes


def remove(connection: Connection, works: Collection[int]) -> None:
    """Take works off the watchlist. Their rows may be deleted afterwards."""
    ledger.lock(connection)
    sql = "DELETE FROM work_fingerprints WHERE work_id = ANY (:works) RETURNING position"
    if positions := run(connection, sql, works=list(works)).scalars().all():
        ledger.bury(connection, Kept.WATCHLIST, 0, positions)


def watched(connection: Connection, model: str, works: Collection[int]) -> dict[int, Watched]:
    """Those of the works that are on the watchlist."""
    sql = """
        SELECT work_id, position, sha256, data FROM work_fingerprints JOIN works ON works.id = work_id
        WHERE work_id = ANY (:works) AND model = :model AND position > (SELECT watchlist_floor FROM ledger)
    """
    return {
        row.work_id: Watched(position=row.position, sha256=row.sha256, fingerprint=bytes(row.data))
        for row in run(connection, sql, works=list(works), model=model)
    }


def undescribed(connection: Connection, ids: Collection[int]) -> dict[int, str]:
    """The SHA-256 of those works that should be on the watchlist, and have no fingerprint, newest first."""
    sql = """
        SELECT id, sha256 FROM works
        WHERE id = ANY (:ids) AND state IN ('pending', 'active', 'too_plain')
          AND NOT EXISTS (SELECT FROM work_fingerprints WHERE work_id = works.id)
        ORDER BY id DESC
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
    ledger.advance(connection, Kept.WATCHLIST, len(active))
    jobs.add(connection, JobKind.SEARCH, active, since)


def begin_searches(connection: Connection, positions: Mapping[int, int], since: datetime) -> None:
    """Have each shard of the archive searched for these works, whose watchlist positions are given."""
    now = ledger.lock(connection)
    sql = "UPDATE ledger SET searched_version = greatest(searched_version, :newest)"
    run(connection, sql, newest=max(positions.values(), default=0))
    jobs.add_for_shards(connection, JobKind.SEARCH, positions, archive.occupied_shards(connection, now), since)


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
            JOIN work_fingerprints fa ON fa.position = same.one JOIN works a ON a.id = fa.work_id
            JOIN work_fingerprints fb ON fb.position = same.other JOIN works b ON b.id = fb.work_id
            WHERE a.owner_id = b.owner_id AND a.id <> b.id
            GROUP BY later
        ) AS pair
        WHERE works.id = pair.later
    """
    run(connection, sql, ones=[one for one, _ in pairs], others=[other for _, other in pairs])
