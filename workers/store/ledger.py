"""The ledger: one row that names the model and versions the watchlist and the archive.

Its lock closes every race. Each transaction that writes works, sightings, fingerprints or matches takes it first, so
of any two such transactions the later sees all that the earlier wrote, and versions commit in order. Decoding and
matching happen outside the lock.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import Connection

from ndr_core.errors import NdrError
from workers.store.database import run
from workers.store.schema.matching import Kept

# A client that freezes while it holds the lock (Ctrl-Z, a lost network) is cut off after this long.
FROZEN_CLIENT_TIMEOUT = "30s"


class ModelChanged(NdrError):
    """The database has moved on to another model than this worker's."""


@dataclass(frozen=True, kw_only=True)
class Ledger:
    model: str | None
    watchlist_version: int
    archive_version: int
    watchlist_floor: int
    archive_floor: int
    searched_version: int
    shard_size: int
    switched_at: datetime | None

    def require_model(self, model: str) -> "Ledger":
        if self.model != model:
            raise ModelChanged(f"The database now uses the model {self.model}: give this worker the same NDR_MODEL.")
        return self

    def shard_of(self, position: int) -> int:
        """The archive's shards are runs of positions, numbered from 1."""
        return (position - 1) // self.shard_size + 1

    @property
    def shards(self) -> range:
        return range(self.shard_of(self.archive_floor + 1), self.shard_of(self.archive_version) + 1)


_READ = f"SELECT {', '.join(field.name for field in fields(Ledger))} FROM ledger"


def read(connection: Connection) -> Ledger:
    return Ledger(**run(connection, _READ).one()._asdict())


def lock(connection: Connection) -> Ledger:
    """Wait for the lock, and hold it until the transaction ends."""
    # An advisory lock serves its waiters in order, and writes nothing.
    sql = f"""
        SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_CLIENT_TIMEOUT}';
        SELECT pg_advisory_xact_lock(CAST(CAST('ledger' AS regclass) AS integer), 0);
        {_READ}
    """
    return Ledger(**run(connection, sql).one()._asdict())


def advance(connection: Connection, kept: Kept, added: int) -> None:
    """Make a new version, which ends with the last of so many new positions. The caller holds the lock."""
    sql = f"""
        WITH moved AS (UPDATE ledger SET {kept}_version = {kept}_version + :added RETURNING {kept}_version AS version)
        INSERT INTO versions (collection, version) SELECT :kept, version FROM moved
    """
    run(connection, sql, kept=kept, added=added)


def bury(connection: Connection, kept: Kept, shard: int, positions: Collection[int]) -> None:
    """Make a new version, which lacks these positions of one shard. The caller holds the lock."""
    advance(connection, kept, 1)
    sql = f"""
        UPDATE versions SET shard = :shard, removed = :positions
        WHERE collection = :kept AND version = (SELECT {kept}_version FROM ledger)
    """
    run(connection, sql, kept=kept, shard=shard, positions=sorted(positions))
