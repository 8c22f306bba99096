"""The endpoints' outbox. A delivery is written with its alert, and stays afterwards as a line of the log."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from sqlalchemy import Connection

from workers.store.database import NO_FLUSH, run
from workers.store.paging import Cursor, Page
from workers.store.schema.rights import DeliveryState


@dataclass(frozen=True, kw_only=True)
class Delivery:
    id: UUID
    alert_id: UUID | None
    event: str
    state: DeliveryState
    attempts: list[dict[str, Any]]  # each with its time `at`, and its `problem` or None
    due_at: datetime
    created_at: datetime


_DELIVERIES = "SELECT id, alert_id, event, state, attempts, due_at, created_at FROM deliveries WHERE endpoint_id = :to"


def _delivery(row: Any) -> Delivery:
    return Delivery(**row._asdict() | {"state": DeliveryState(row.state)})


def add_test(connection: Connection, endpoint: UUID) -> None:
    sql = "INSERT INTO deliveries (endpoint_id, event, due_at) VALUES (:endpoint, 'test', 'epoch')"
    run(connection, sql, endpoint=endpoint)


def due(connection: Connection, endpoint: UUID, limit: int) -> list[Delivery]:
    sql = f"{_DELIVERIES} AND state = 'pending' AND due_at <= now() ORDER BY due_at LIMIT :limit"
    return [_delivery(row) for row in run(connection, sql, to=endpoint, limit=limit)]


def record(
    connection: Connection,
    ids: Collection[UUID],
    state: DeliveryState,
    problem: str | None = None,
    delay: timedelta = timedelta(),
) -> None:
    """Note an attempt, or that none was needed. A crash may forget it, which only repeats the delivery."""
    sql = f"""
        {NO_FLUSH}
        UPDATE deliveries SET state = :state, due_at = now() + :delay, attempts = CASE
            WHEN :state = 'skipped' THEN attempts
            ELSE attempts || jsonb_build_object('at', now(), 'problem', CAST(:problem AS text)) END
        WHERE id = ANY (:ids)
    """
    if ids:
        run(connection, sql, ids=list(ids), state=state, problem=problem, delay=delay)


def retry(connection: Connection, endpoint: UUID) -> int:
    """Make all that an endpoint has not had due now, the deliveries that were given up too."""
    sql = """
        UPDATE deliveries SET state = 'pending', due_at = least(created_at, due_at)
        WHERE endpoint_id = :endpoint AND state IN ('pending', 'failed')
    """
    return run(connection, sql, endpoint=endpoint).rowcount


def log(connection: Connection, endpoint: UUID, limit: int, after: Cursor | None = None) -> Page[Delivery]:
    """Newest first."""
    sql = f"""
        {_DELIVERIES} {"AND (created_at, id) < (:time, :id)" if after else ""}
        ORDER BY created_at DESC, id DESC LIMIT :limit
    """
    rows = run(connection, sql, to=endpoint, limit=limit + 1, **(after._asdict() if after else {}))
    return Page.cut([_delivery(row) for row in rows], limit, lambda each: Cursor(each.created_at, each.id))


def backlog(connection: Connection) -> tuple[int, float]:
    """How many webhook deliveries are pending, and the age of the oldest in seconds. A digest waits on purpose."""
    sql = """
        SELECT count(*), coalesce(date_part('epoch', now() - min(d.created_at)), 0)
        FROM deliveries d JOIN endpoints e ON e.id = d.endpoint_id
        WHERE state = 'pending' AND kind = 'webhook' AND enabled
    """
    count, seconds = run(connection, sql).one()
    return count, seconds
