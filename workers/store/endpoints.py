"""Where an owner is told of alerts: webhooks, and addresses for a digest. An `owner` is an id, or None for all."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from sqlalchemy import Connection

from ndr_core.errors import NdrError
from workers.store import ledger
from workers.store.database import NO_FLUSH, run
from workers.store.schema.rights import EndpointKind

# Bounds the rows that one alert writes, and the notifier's threads that one owner can keep busy.
MAX_PER_OWNER = 10
# Alerts come in bursts, so a digest that is due waits this long after the first.
GATHERING = timedelta(seconds=30)


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    id: UUID
    owner: str
    kind: EndpointKind
    address: str
    secret: str | None
    hours: int | None
    enabled: bool
    failures: int
    created_at: datetime


_COLUMNS = """
    id, (SELECT name FROM owners WHERE id = owner_id) AS owner, kind, address, secret, hours, enabled, failures,
    created_at
"""


def add(
    connection: Connection, owner: int, kind: EndpointKind, address: str, secret: str | None, hours: int | None
) -> Endpoint:
    ledger.lock(connection)
    sql = f"""
        INSERT INTO endpoints (owner_id, kind, address, secret, hours)
        SELECT :owner, :kind, :address, :secret, :hours
        WHERE (SELECT count(*) FROM endpoints WHERE owner_id = :owner) < {MAX_PER_OWNER} RETURNING {_COLUMNS}
    """
    row = run(connection, sql, owner=owner, kind=kind, address=address, secret=secret, hours=hours).one_or_none()
    if row is None:
        raise NdrError(f"An owner can have {MAX_PER_OWNER} webhooks and digests: delete one first.")
    return Endpoint(**row._asdict())


def listed(connection: Connection, owner: int | None, id: UUID | None = None) -> list[Endpoint]:
    sql = f"""
        SELECT {_COLUMNS} FROM endpoints
        WHERE owner_id = coalesce(:owner, owner_id) AND id = coalesce(:id, id) ORDER BY created_at
    """
    return [Endpoint(**row._asdict()) for row in run(connection, sql, owner=owner, id=id)]


def delete(connection: Connection, ids: list[UUID]) -> None:
    """The log goes first, so that the ledger's lock is held only for the last rows."""
    run(connection, "DELETE FROM deliveries WHERE endpoint_id = ANY (:ids)", ids=ids)
    ledger.lock(connection)
    run(connection, "DELETE FROM endpoints WHERE id = ANY (:ids)", ids=ids)


def wake(connection: Connection, id: UUID) -> None:
    """Enable it, and give it a turn now."""
    run(connection, "UPDATE endpoints SET enabled = true, due_at = now() WHERE id = :id", id=id)


def claim(
    connection: Connection, kinds: Collection[EndpointKind], busy: Collection[UUID], limit: int, lease: timedelta
) -> list[Endpoint]:
    """Start a turn for endpoints that have deliveries due. If it is not released, another starts after the lease."""
    sql = f"""
        {NO_FLUSH}
        UPDATE endpoints SET due_at = now() + :lease WHERE id = ANY (ARRAY(
            SELECT id FROM endpoints e, LATERAL (
                SELECT FROM deliveries WHERE endpoint_id = e.id AND state = 'pending'
                    AND due_at <= now() - CASE WHEN kind = 'digest' THEN :gathering ELSE interval '0' END
                ORDER BY due_at LIMIT 1
            ) AS waiting
            WHERE enabled AND due_at <= now() AND kind = ANY (:kinds) AND id <> ALL (CAST(:busy AS uuid[]))
            ORDER BY failures > 0, due_at LIMIT :limit FOR NO KEY UPDATE OF e SKIP LOCKED
        )) RETURNING {_COLUMNS}
    """
    rows = run(connection, sql, kinds=list(kinds), busy=list(busy), limit=limit, lease=lease, gathering=GATHERING)
    return [Endpoint(**row._asdict()) for row in rows]


def release(connection: Connection, id: UUID, pause: timedelta, *, failed: bool, gone: bool = False) -> None:
    sql = """
        UPDATE endpoints
        SET due_at = now() + :pause, failures = CASE WHEN :failed THEN failures + 1 ELSE 0 END, enabled = NOT :gone
        WHERE id = :id
    """
    run(connection, sql, id=id, pause=pause, failed=failed, gone=gone)
