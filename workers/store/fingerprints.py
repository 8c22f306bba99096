"""What works and images have in common: a state, a size, and fingerprints numbered by position."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from sqlalchemy import Connection

from workers.records import Finding
from workers.store.database import run


class Table(StrEnum):
    WATCHLIST = "work_fingerprints"
    ARCHIVE = "image_fingerprints"


@dataclass(frozen=True, kw_only=True)
class Entry:
    position: int
    stamp: str
    data: bytes  # empty once its work is removed


@dataclass(frozen=True, kw_only=True)
class WatchedWork:
    position: int
    sha256: str
    fingerprint: bytes


def record_findings(connection: Connection, table: Literal["works", "images"], findings: Mapping[int, Finding]) -> None:
    if not findings:
        return
    sql = f"""
        UPDATE {table} AS t SET state = new.state, problem = new.problem, width = new.width, height = new.height
        FROM unnest(:ids, :states, CAST(:problems AS text[]), CAST(:widths AS integer[]), CAST(:heights AS integer[]))
            AS new (id, state, problem, width, height)
        WHERE t.id = new.id AND t.id = ANY (:ids)
    """
    run(
        connection,
        sql,
        ids=list(findings),
        states=[finding.state for finding in findings.values()],
        problems=[finding.problem for finding in findings.values()],
        widths=[finding.width for finding in findings.values()],
        heights=[finding.height for finding in findings.values()],
    )


def entries_after(connection: Connection, table: Table, model: str, position: int, limit: int) -> list[Entry]:
    sql = f"""
        SELECT position, stamp, data FROM {table}
        WHERE position > :position AND model = :model ORDER BY position LIMIT :limit
    """
    rows = run(connection, sql, position=position, model=model, limit=limit)
    return [Entry(position=row.position, stamp=row.stamp.hex, data=bytes(row.data)) for row in rows]


def stamps(connection: Connection, table: Table, model: str, positions: Collection[int]) -> dict[int, str]:
    sql = f"SELECT position, stamp FROM {table} WHERE position = ANY (:positions) AND model = :model"
    rows = run(connection, sql, positions=list(positions), model=model)
    return {position: stamp.hex for position, stamp in rows}


def tombstones(connection: Connection) -> frozenset[int]:
    """The watchlist positions of removed works."""
    return frozenset(run(connection, "SELECT position FROM work_fingerprints WHERE removed").scalars())


def watched(connection: Connection, model: str, works: Collection[int]) -> dict[int, WatchedWork]:
    """Those of the works that are on the watchlist."""
    sql = """
        SELECT work_id, position, sha256, data FROM work_fingerprints JOIN works ON works.id = work_id
        WHERE work_id = ANY (:works) AND NOT removed AND model = :model
    """
    return {
        row.work_id: WatchedWork(position=row.position, sha256=row.sha256, fingerprint=bytes(row.data))
        for row in run(connection, sql, works=list(works), model=model)
    }
