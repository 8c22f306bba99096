"""What works and images have in common: a state, a size, and fingerprints numbered by position."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from workers.records import Finding
from workers.store import ledger
from workers.store.database import run
from workers.store.schema.matching import Kept

TABLES = {Kept.WATCHLIST: "work_fingerprints", Kept.ARCHIVE: "image_fingerprints"}


@dataclass(frozen=True, kw_only=True)
class Span:
    """The fingerprints at positions greater than `after`, up to `last`, as one version of their collection has them."""

    after: int
    last: int
    version: int
    stamp: str


@dataclass(frozen=True)
class Source:
    """What one local index copies: the watchlist, which has the shard 0 alone, or a shard of the archive."""

    kept: Kept
    shard: int = 0


def record_findings(
    connection: Connection, table: Literal["works", "images"], findings: Mapping[int, Finding]
) -> set[int]:
    """Returns the ids of those that still exist."""
    if not findings:
        return set()
    sql = f"""
        UPDATE {table} AS t SET state = new.state, problem = new.problem, width = new.width, height = new.height
        FROM unnest(:ids, :states, CAST(:problems AS text[]), CAST(:widths AS integer[]), CAST(:heights AS integer[]))
            AS new (id, state, problem, width, height)
        WHERE t.id = new.id AND t.id = ANY (:ids) RETURNING t.id
    """
    updated = run(
        connection,
        sql,
        ids=list(findings),
        states=[finding.state for finding in findings.values()],
        problems=[finding.problem for finding in findings.values()],
        widths=[finding.width for finding in findings.values()],
        heights=[finding.height for finding in findings.values()],
    )
    return set(updated.scalars())


@contextmanager
def snapshot(connection: Connection) -> Iterator[None]:
    """A transaction whose statements all see one version."""
    with connection.begin():
        run(connection, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def whole(connection: Connection, source: Source, model: str) -> Span:
    """All that the source holds now. Raises ModelChanged unless that is of this model."""
    now = ledger.read(connection).require_model(model)
    if source.kept is Kept.WATCHLIST:
        after, last, version = now.watchlist_floor, now.watchlist_version, now.watchlist_version
    else:
        after, version = max(now.archive_floor, (source.shard - 1) * now.shard_size), now.archive_version
        last = min(version, source.shard * now.shard_size)
    return Span(after=after, last=last, version=version, stamp=stamps(connection, source, [version])[version])


def stamps(connection: Connection, source: Source, versions: Collection[int]) -> dict[int, str]:
    sql = "SELECT version, stamp FROM versions WHERE collection = :kept AND version = ANY (:versions)"
    return {version: stamp.hex for version, stamp in run(connection, sql, kept=source.kept, versions=list(versions))}


def entries(connection: Connection, source: Source, span: Span, limit: int) -> list[tuple[int, bytes]]:
    """The span's first positions, each with its fingerprint."""
    sql = f"""
        SELECT position, data FROM {TABLES[source.kept]}
        WHERE position > :after AND position <= :last ORDER BY position LIMIT :limit
    """
    rows = run(connection, sql, after=span.after, last=span.last, limit=limit)
    return [(position, bytes(data)) for position, data in rows]


def tombstones(connection: Connection, source: Source, span: Span) -> list[int]:
    """The span's positions that later versions have removed."""
    sql = """
        SELECT position FROM versions, unnest(removed) AS position
        WHERE collection = :kept AND shard = :shard AND version > :version AND removed IS NOT NULL
          AND position > :after AND position <= :last
    """
    place = {"kept": source.kept, "shard": source.shard, "after": span.after, "last": span.last}
    return list(run(connection, sql, version=span.version, **place).scalars())
