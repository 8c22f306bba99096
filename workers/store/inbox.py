"""Reading alerts for the API and the dashboard. An `owner` is an id, or None for all owners.

No query here takes longer as alerts pile up: lists merge the heads of index ranges, and counts are kept by triggers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal
from uuid import UUID

from sqlalchemy import Connection, Engine

from workers.store import alerts
from workers.store.alerts import Alert
from workers.store.database import run
from workers.store.paging import Cursor, Page
from workers.store.schema.rights import AlertState

Counts = dict[str, int]  # by state, and "total"

COUNTED = (*map(str, AlertState), "total")
# Alerts read with one query by whatever goes through them all.
STEP = 1000
_SUMS = ", ".join(f"CAST(coalesce(sum(c.{name}), 0) AS bigint) AS {name}" for name in COUNTED)
_OWNED = "(CAST(:owner AS bigint) IS NULL OR c.owner_id = :owner)"


@dataclass(frozen=True, kw_only=True)
class Selection:
    owner: int | None
    states: Sequence[AlertState] = ()  # none for all
    site: str | None = None
    work: UUID | None = None
    since: datetime | None = None
    until: datetime | None = None  # included


@dataclass(frozen=True, kw_only=True)
class Group:
    """An owner's alerts on one site, or of one work."""

    owner: str
    site: str | None = None
    work: UUID | None = None
    label: str
    counts: Counts
    latest: datetime
    examples: list[UUID]  # its newest alerts


@dataclass(frozen=True, kw_only=True)
class Seen:
    url: str
    page: str | None
    first_seen: datetime
    last_seen: datetime


@dataclass(frozen=True, kw_only=True)
class Event:
    at: datetime
    state: AlertState | None
    note: str | None
    actor: str | None


def counts_in(row: Any) -> Counts:
    return {name: getattr(row, name) or 0 for name in COUNTED}


def places(
    connection: Connection, chosen: Selection, limit: int, after: Cursor | None = None, *, oldest_first: bool = False
) -> list[Cursor]:
    """The first of the chosen alerts after a place."""
    order = "raised_at, id" if oldest_first else "raised_at DESC, id DESC"
    conditions = {
        "owner_id = c.owner_id": chosen.work is None,
        "work_id = c.work_id": chosen.work is not None,
        # With a work, its index is the one to use.
        "site = :site" if chosen.work is None else "site || '' = :site": chosen.site is not None,
        "raised_at >= :since": chosen.since,
        "raised_at <= :until": chosen.until,
        f"(raised_at, id) {'>' if oldest_first else '<'} (:time, :id)": after,
    }
    ranges = "SELECT id AS owner_id FROM owners"
    if chosen.work:
        ranges = "SELECT id AS work_id, owner_id FROM works WHERE uuid = :work"
    sql = f"""
        SELECT head.* FROM ({ranges}) AS c, unnest(:states) AS wanted, LATERAL (
            SELECT raised_at, id FROM alerts
            WHERE state = wanted AND {" AND ".join(condition for condition, used in conditions.items() if used)}
            ORDER BY {order} LIMIT :limit
        ) AS head
        WHERE {_OWNED} ORDER BY {order} LIMIT :limit
    """
    values = vars(chosen) | {"states": list(set(chosen.states or AlertState))} | (after._asdict() if after else {})
    return [Cursor(*row) for row in run(connection, sql, limit=limit, **values)]


def page(
    connection: Connection, chosen: Selection, limit: int, after: Cursor | None = None, *, oldest_first: bool = False
) -> Page[Alert]:
    found = Page.cut(places(connection, chosen, limit + 1, after, oldest_first=oldest_first), limit, lambda at: at)
    known = alerts.by_id(connection, [place.id for place in found.items])
    return Page([known[place.id] for place in found.items if place.id in known], found.next)


def id_batches(engine: Engine, chosen: Selection) -> Iterator[list[UUID]]:
    """The ids of all chosen alerts, oldest first. No connection is held between batches."""
    after = None
    while True:
        with engine.connect() as connection:
            batch = places(connection, chosen, STEP, after, oldest_first=True)
        if not batch:
            return
        yield [place.id for place in batch]
        after = batch[-1]


def owned(connection: Connection, owner: int | None, ids: Sequence[UUID]) -> list[UUID]:
    sql = f"SELECT id FROM alerts c WHERE id = ANY (:ids) AND {_OWNED}"
    return list(run(connection, sql, ids=list(ids), owner=owner).scalars())


def find(connection: Connection, owner: int | None, id: UUID) -> Alert | None:
    return alerts.by_id(connection, owned(connection, owner, [id])).get(id)


def counts(connection: Connection, chosen: Selection) -> Counts:
    """The alerts of the chosen owner, site or work, in every state and at any time."""
    source = "daily_counts c WHERE true"
    if chosen.work:
        source = "work_counts c JOIN works w ON w.id = c.work_id WHERE w.uuid = :work"
    elif chosen.site is not None:
        source = "site_counts c WHERE site = :site"
    sql = f"SELECT {_SUMS} FROM {source} AND {_OWNED}"
    return counts_in(run(connection, sql, owner=chosen.owner, work=chosen.work, site=chosen.site).one())


def daily(connection: Connection, owner: int | None, since: date) -> dict[date, Counts]:
    sql = f"SELECT day, {_SUMS} FROM daily_counts c WHERE day >= :since AND {_OWNED} GROUP BY day"
    return {row.day: counts_in(row) for row in run(connection, sql, owner=owner, since=since)}


def groups(
    connection: Connection,
    owner: int | None,
    by: Literal["site", "work"],
    state: AlertState | None,
    limit: int,
    *,
    offset: int = 0,
    newest_first: bool = False,
    search: str = "",
    examples: int = 0,
) -> list[Group]:
    """The sites or works with alerts in a state, or in any. Those with the most come first."""
    label = "coalesce(w.title, w.name)"
    source, found, names, members = {
        "site": (
            "site_counts c",
            "c.site",
            "c.site, c.site AS label, NULL AS work FROM top c",
            "owner_id = c.owner_id AND site = c.site",
        ),
        "work": (
            "work_counts c JOIN works w ON w.id = c.work_id" if search else "work_counts c",
            "concat_ws(' ', w.title, w.name, w.reference)",
            f"NULL AS site, {label} AS label, w.uuid AS work FROM top c JOIN works w ON w.id = c.work_id",
            "work_id = c.work_id",
        ),
    }[by]
    number = f"c.{AlertState(state) if state else 'total'}"
    order = f"{'' if newest_first else f'{number} DESC,'} c.latest DESC, c.owner_id, c.{by.replace('work', 'work_id')}"
    sql = f"""
        WITH top AS (
            SELECT c.* FROM {source}
            WHERE {_OWNED} AND {number} > 0 {f"AND strpos(lower({found}), lower(:search)) > 0" if search else ""}
            ORDER BY {order} LIMIT :limit OFFSET :offset
        )
        SELECT {", ".join(f"c.{name}" for name in COUNTED)}, c.latest,
               (SELECT name FROM owners WHERE id = c.owner_id) AS owner, ARRAY(
                   SELECT id FROM unnest(:states) AS wanted, LATERAL (
                       SELECT raised_at, id FROM alerts WHERE {members} AND state = wanted
                       ORDER BY raised_at DESC, id DESC LIMIT :examples
                   ) AS head ORDER BY raised_at DESC, id DESC LIMIT :examples
               ) AS examples, {names}
        ORDER BY {order}
    """
    states = [state] if state else list(AlertState)
    rows = run(
        connection, sql, owner=owner, states=states, limit=limit, offset=offset, search=search, examples=examples
    )
    return [
        Group(
            owner=row.owner,
            site=row.site,
            work=row.work,
            label=row.label,
            counts=counts_in(row),
            latest=row.latest,
            examples=row.examples,
        )
        for row in rows
    ]


def sightings(connection: Connection, alert: UUID, limit: int | None = None) -> list[Seen]:
    """Each page on which an alert's URL was seen, the alert's own first."""
    sql = """
        SELECT url, page, first_seen, last_seen
        FROM alerts a JOIN matches m ON m.id = a.match_id
        JOIN sightings s ON s.image_id = m.image_id AND s.url_key = a.url_key
        WHERE a.id = :alert ORDER BY s.id <> a.sighting_id, first_seen, s.id LIMIT :limit
    """
    return [Seen(**row._asdict()) for row in run(connection, sql, alert=alert, limit=limit)]


def history(connection: Connection, alert: UUID) -> list[Event]:
    sql = "SELECT at, state, note, actor FROM history WHERE alert_id = :alert ORDER BY id"
    return [
        Event(at=row.at, state=row.state and AlertState(row.state), note=row.note, actor=row.actor)
        for row in run(connection, sql, alert=alert)
    ]
