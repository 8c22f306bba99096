"""The ledger: one row that names the model and versions the watchlist and the archive.

Its lock closes every race. Each transaction that writes works, sightings, fingerprints or matches takes it first, so
of any two such transactions the later sees all that the earlier wrote, and versions commit in order. Decoding and
matching happen outside the lock.
"""

from dataclasses import dataclass

from sqlalchemy import Connection

from ndr_core.errors import NdrError
from workers.store.database import run

# A client that freezes while it holds the lock (Ctrl-Z, a lost network) is cut off after this long.
FROZEN_CLIENT_TIMEOUT = "30s"


class ModelChanged(NdrError):
    """The database has moved on to another model than this worker's."""


@dataclass(frozen=True, kw_only=True)
class Ledger:
    model: str | None
    watchlist_version: int
    archive_version: int

    def require_model(self, model: str) -> "Ledger":
        if self.model != model:
            raise ModelChanged(f"The database now uses the model {self.model}: give this worker the same NDR_MODEL.")
        return self


_READ = "SELECT model, watchlist_version, archive_version FROM ledger"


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


def advance(connection: Connection, *, watchlist: int = 0, archive: int = 0) -> None:
    sql = (
        "UPDATE ledger SET watchlist_version = watchlist_version + :works, archive_version = archive_version + :images"
    )
    run(connection, sql, works=watchlist, images=archive)


def switch_model(connection: Connection, model: str) -> None:
    """Drop every fingerprint, and queue all works and images to be described again. Matches and alerts stay."""
    sql = """
        UPDATE ledger SET model = :model, watchlist_version = watchlist_version + 1;
        DELETE FROM work_fingerprints;
        DELETE FROM image_fingerprints;
        INSERT INTO jobs (kind, subject, since)
        SELECT 'describe', id, registered_at FROM works WHERE state IN ('active', 'too_plain');
        INSERT INTO jobs (kind, subject, since)
        SELECT 'recheck', id, received_at FROM images WHERE state = 'indexed';
    """
    run(connection, sql, model=model)
