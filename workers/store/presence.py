"""Who is running, and how they wake each other.

A role holds a shared advisory lock on a connection of its own, so PostgreSQL knows at once when it dies.
"""

import select
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum

from sqlalchemy import Connection, Engine

from workers.store.database import run

# An arbitrary first key for the roles' advisory locks.
PRESENCE_LOCK = 0x6E647270


class Role(StrEnum):
    DISPATCHER = "dispatcher"
    WORKER = "worker"
    BRIDGE = "bridge"
    RELAY = "relay"
    FETCHER = "fetcher"
    NOTIFIER = "notifier"
    WARMING_UP = "warming up"  # a worker that is not ready yet

    @property
    def key(self) -> int:
        return zlib.crc32(self.encode()) >> 1


class Channel(StrEnum):
    JOBS = "ndr_jobs"
    ALERTS = "ndr_alerts"
    FETCHES = "ndr_fetches"


class Presence:
    def __init__(self, connection: Connection) -> None:
        self._driver = connection.connection.driver_connection

    def wait(self, seconds: float) -> None:
        """Return at a notification, or after `seconds`. Raises if the connection, and so the presence, is lost."""
        if self._driver is not None and select.select([self._driver], [], [], seconds)[0]:
            self._driver.poll()
            self._driver.notifies.clear()


@contextmanager
def announce(engine: Engine, role: Role, listen: Channel | None = None) -> Iterator[Presence]:
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        try:
            if listen:
                run(connection, f"LISTEN {listen}")
            run(connection, "SELECT pg_advisory_lock_shared(:lock, :role)", lock=PRESENCE_LOCK, role=role.key)
            yield Presence(connection)
        finally:
            connection.invalidate()  # Back in the pool, it would keep its lock.


def running(connection: Connection) -> Counter[Role]:
    """How many processes play each role, on all machines."""
    sql = """
        SELECT objid FROM pg_locks
        WHERE locktype = 'advisory' AND classid = :lock AND objsubid = 2
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    """
    roles = {role.key: role for role in Role}
    return Counter(roles[key] for key in run(connection, sql, lock=PRESENCE_LOCK).scalars() if key in roles)


def notify(connection: Connection, channel: Channel) -> None:
    """Wake the channel's listeners when the transaction commits."""
    run(connection, f"NOTIFY {channel}")
