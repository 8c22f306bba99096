"""Owners."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from ndr_core.errors import NdrError
from workers.store import ledger
from workers.store.database import run


@dataclass(frozen=True, kw_only=True)
class Owner:
    name: str
    works: int
    alerts: int
    new_alerts: int
    created_at: datetime


def find(connection: Connection, name: str) -> int | None:
    id: int | None = run(connection, "SELECT id FROM owners WHERE name = :name", name=name).scalar()
    return id


def require(connection: Connection, name: str) -> int:
    if (id := find(connection, name)) is None:
        raise NdrError(f"There is no owner called {name!r}: `ndr owners list` lists them.")
    return id


def scope(connection: Connection, name: str | None) -> int | None:
    """The id for an optional name."""
    return None if name is None else require(connection, name)


def create(connection: Connection, name: str) -> int:
    """The id of the owner of this name, who may exist already."""
    ledger.lock(connection)
    run(connection, "INSERT INTO owners (name) VALUES (:name) ON CONFLICT DO NOTHING", name=name)
    return require(connection, name)


def listed(connection: Connection) -> list[Owner]:
    sql = """
        SELECT name, created_at, (SELECT count(*) FROM works WHERE owner_id = o.id AND state <> 'removed') AS works, c.*
        FROM owners o, LATERAL (
            SELECT CAST(coalesce(sum(total), 0) AS bigint) AS alerts,
                   CAST(coalesce(sum(new), 0) AS bigint) AS new_alerts
            FROM daily_counts WHERE owner_id = o.id
        ) AS c ORDER BY name
    """
    return [Owner(**row._asdict()) for row in run(connection, sql)]


def contact(connection: Connection, owner: int) -> dict[str, str]:
    """What a takedown notice says about its sender."""
    return run(connection, "SELECT contact FROM owners WHERE id = :owner", owner=owner).scalar() or {}


def set_contact(connection: Connection, owner: int, details: Mapping[str, str]) -> None:
    run(connection, "UPDATE owners SET contact = :details WHERE id = :owner", owner=owner, details=json.dumps(details))


def delete(connection: Connection, owner: int) -> None:
    """Delete an owner, unless they have works."""
    ledger.lock(connection)
    sql = "DELETE FROM owners WHERE id = :owner AND NOT EXISTS (SELECT FROM works WHERE owner_id = :owner)"
    run(connection, sql, owner=owner)
