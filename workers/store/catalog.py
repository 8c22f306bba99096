"""Reading works for the commands, the API and the dashboard. An `owner` is an id, or None for all owners."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from sqlalchemy import Connection

from workers.store.database import run
from workers.store.inbox import COUNTED, Counts, counts_in
from workers.store.paging import Cursor, Page

State = Literal["pending", "active", "paused", "too_plain", "unreadable", "failed", "removed"]


@dataclass(frozen=True, kw_only=True)
class Work:
    number: int  # the serial id, which is never shown to an owner
    id: UUID
    owner_id: int
    owner: str
    name: str
    source: str
    title: str | None
    reference: str | None
    tags: list[str]
    sha256: str
    width: int | None
    height: int | None
    state: State
    paused: bool
    problem: str | None
    failure: str | None  # why its job failed, which may name a path of the server, and so is not for owners
    duplicate_of: UUID | None
    duplicate_name: str | None
    alerts: Counts
    registered_at: datetime

    @property
    def label(self) -> str:
        return self.title or self.name


_FAILED = "FROM jobs WHERE subject = w.id AND jobs.state = 'failed' AND kind IN ('describe', 'search')"
_STATE = f"""
    CASE WHEN w.state <> 'removed' AND EXISTS (SELECT {_FAILED}) THEN 'failed'
         WHEN w.state = 'active' AND w.paused THEN 'paused' ELSE w.state END
"""
_OWNED = "(CAST(:owner AS bigint) IS NULL OR w.owner_id = :owner)"


def _read(connection: Connection, rest: str, **values: Any) -> list[Work]:
    """The works that the rest of a query on `works w` picks, newest first."""
    sql = f"""
        SELECT w.id AS number, w.uuid AS id, w.owner_id, o.name AS owner, w.name, w.title, w.reference, w.tags,
               w.sha256, w.width, w.height, {_STATE} AS state, w.paused, w.problem, twin.uuid AS duplicate_of,
               twin.name AS duplicate_name, (SELECT min(problem) {_FAILED}) AS failure,
               w.source, w.registered_at, {", ".join(f"c.{name}" for name in COUNTED)}
        FROM (SELECT * FROM works w WHERE {_OWNED} AND {rest}) AS w JOIN owners o ON o.id = w.owner_id
        LEFT JOIN works twin ON twin.id = w.duplicate_of LEFT JOIN work_counts c ON c.work_id = w.id
        ORDER BY w.registered_at DESC, w.uuid DESC
    """
    return [
        Work(alerts=counts_in(row), **{name: value for name, value in row._asdict().items() if name not in COUNTED})
        for row in run(connection, sql, **values)
    ]


def find(connection: Connection, owner: int | None, id: UUID) -> Work | None:
    return next(iter(_read(connection, "uuid = :id", owner=owner, id=id)), None)


def listed(connection: Connection, owner: int | None = None) -> list[Work]:
    """Oldest first, the removed ones included."""
    return _read(connection, "true", owner=owner)[::-1]


def numbered(connection: Connection, numbers: Collection[int]) -> list[Work]:
    return _read(connection, "id = ANY (:numbers)", owner=None, numbers=list(numbers))[::-1]


def page(
    connection: Connection,
    owner: int | None,
    limit: int,
    after: Cursor | None = None,
    *,
    state: State | None = None,
    tag: str | None = None,
    reference: str | None = None,
    search: str | None = None,
) -> Page[Work]:
    """Removed works are listed only when their state is asked for."""
    conditions = {
        f"{_STATE} = :state" if state else "state <> 'removed'": True,
        ":tag = ANY (tags)": tag,
        "reference = :reference": reference,
        "strpos(lower(concat_ws(' ', name, title, reference, array_to_string(tags, ' '))), lower(:search)) > 0": search,
        "(registered_at, uuid) < (:time, :id)": after,
    }
    rest = " AND ".join(condition for condition, used in conditions.items() if used)
    values = {"state": state, "tag": tag, "reference": reference, "search": search} | (after._asdict() if after else {})
    rest += " ORDER BY registered_at DESC, uuid DESC LIMIT :limit"
    found = _read(connection, rest, owner=owner, limit=limit + 1, **values)
    return Page.cut(found, limit, lambda work: Cursor(work.registered_at, work.id))


def census(connection: Connection, owner: int | None) -> dict[str, int]:
    """How many works are in each state."""
    sql = f"SELECT {_STATE} AS state, count(*) AS works FROM works w WHERE {_OWNED} GROUP BY 1"
    return {row.state: row.works for row in run(connection, sql, owner=owner)}


def sources(connection: Connection, owner: int) -> dict[int, str]:
    """Where each of an owner's works came from, by its number."""
    sql = "SELECT id, source FROM works WHERE owner_id = :owner AND state <> 'removed'"
    return {row.id: row.source for row in run(connection, sql, owner=owner)}
