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

from workers.settings.matching import Part
from workers.store.database import run

# An arbitrary first key for the roles' advisory locks.
PRESENCE_LOCK = 0x6E647270
# Another, for the part of the archive that a worker holds.
PART_LOCK = 0x6E647271


class Role(StrEnum):
    DISPATCHER = "dispatcher"
    WORKER = "worker"
    INDEXER = "indexer"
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
def announce(engine: Engine, role: Role, listen: Channel | None = None, part: Part | None = None) -> Iterator[Presence]:
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        try:
            if listen:
                run(connection, f"LISTEN {listen}")
            sql = "SELECT pg_advisory_lock_shared(:lock, :key)"
            if part:
                run(connection, sql, lock=PART_LOCK, key=part.of << 16 | part.number)
            run(connection, sql, lock=PRESENCE_LOCK, key=role.key)
            yield Presence(connection)
        finally:
            connection.invalidate()  # Back in the pool, it would keep its lock.


def _keys(connection: Connection, lock: int, *, here: bool = False) -> list[int]:
    sql = """
        SELECT objid FROM pg_locks
        WHERE locktype = 'advisory' AND classid = :lock AND objsubid = 2
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    """
    if here:
        sql += "AND pid IN (SELECT pid FROM pg_stat_activity WHERE client_addr IS NOT DISTINCT FROM inet_client_addr())"
    return list(run(connection, sql, lock=lock).scalars())


def running(connection: Connection, *, here: bool = False) -> Counter[Role]:
    """How many processes play each role, on all machines or at this connection's own address."""
    roles = {role.key: role for role in Role}
    return Counter(roles[key] for key in _keys(connection, PRESENCE_LOCK, here=here) if key in roles)


def held_parts(connection: Connection) -> Counter[Part]:
    """How many workers hold each part of the archive."""
    return Counter(Part(number=key & 0xFFFF, of=key >> 16) for key in _keys(connection, PART_LOCK))


def notify(connection: Connection, channel: Channel) -> None:
    """Wake the channel's listeners when the transaction commits."""
    run(connection, f"NOTIFY {channel}")
