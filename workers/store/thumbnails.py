"""Small JPEGs of works and copies, kept so that a gallery does not decode the originals again."""

from sqlalchemy import Connection

from workers.store.database import run


def get(connection: Connection, sha256: str, frame: int) -> bytes | None:
    sql = "SELECT jpeg FROM thumbnails WHERE sha256 = :sha256 AND frame = :frame"
    jpeg = run(connection, sql, sha256=sha256, frame=frame).scalar()
    return jpeg and bytes(jpeg)


def put(connection: Connection, sha256: str, frame: int, jpeg: bytes) -> None:
    sql = """
        SET LOCAL synchronous_commit = off;
        INSERT INTO thumbnails VALUES (:sha256, :frame, :jpeg) ON CONFLICT DO NOTHING
    """
    run(connection, sql, sha256=sha256, frame=frame, jpeg=jpeg)


def drop_unused(connection: Connection) -> None:
    """Delete those that no work or match shows any more."""
    sql = """
        DELETE FROM thumbnails t
        WHERE NOT EXISTS (SELECT FROM works WHERE sha256 = t.sha256)
          AND NOT EXISTS (SELECT FROM images i JOIN matches m ON m.image_id = i.id WHERE i.sha256 = t.sha256)
    """
    run(connection, sql)
