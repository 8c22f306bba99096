"""Blobs whose rows were deleted, and the locks that make erasing them safe.

The intake stores a blob before it writes the row that names it. Erasing a blob between the two would lose it, so the
intake holds the first lock shared, and an eraser holds it alone. A backup holds the second in the same way. It is
another lock, and taken first, so that an eraser that waits for a long backup does not make the intake queue behind it.
"""

from collections.abc import Collection

from sqlalchemy import Connection

from workers.store.database import run

_TABLE = "CAST(CAST('discards' AS regclass) AS integer)"
_INTAKE, _BACKUP = f"{_TABLE}, 0", f"{_TABLE}, 1"


def add(connection: Connection, digests: Collection[str]) -> None:
    """Call this in the transaction that deletes the rows, so that no crash leaves their blobs behind for good."""
    sql = "INSERT INTO discards SELECT unnest(CAST(:digests AS text[])) ON CONFLICT DO NOTHING"
    run(connection, sql, digests=sorted(digests))


def listed(connection: Connection, after: str, limit: int) -> list[str]:
    sql = "SELECT sha256 FROM discards WHERE sha256 > :after ORDER BY sha256 LIMIT :limit"
    return list(run(connection, sql, after=after, limit=limit).scalars())


def hold_for_intake(connection: Connection) -> None:
    """No blob is erased until the transaction ends."""
    run(connection, f"SELECT pg_advisory_xact_lock_shared({_INTAKE})")


def hold_for_backup(connection: Connection) -> None:
    """No blob is erased until the transaction ends, however long that takes."""
    run(connection, f"SELECT pg_advisory_xact_lock_shared({_BACKUP})")


def take(connection: Connection, digests: Collection[str]) -> list[str]:
    """Strike the digests off, and return those that no row names. They can be erased until the transaction ends."""
    sql = f"""
        SELECT pg_advisory_xact_lock({_BACKUP});
        SELECT pg_advisory_xact_lock({_INTAKE});
        WITH taken AS (DELETE FROM discards WHERE sha256 = ANY (:digests) RETURNING sha256)
        SELECT sha256 FROM taken
        EXCEPT SELECT sha256 FROM images WHERE sha256 = ANY (:digests)
        EXCEPT SELECT sha256 FROM works WHERE sha256 = ANY (:digests)
    """
    return list(run(connection, sql, digests=list(digests)).scalars())
