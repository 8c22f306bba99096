"""Small JPEGs of works and copies, kept so that a gallery does not decode the originals again."""

from typing import NamedTuple

from sqlalchemy import Connection

from workers.store.database import NO_FLUSH, run


class Subject(NamedTuple):
    owner: int
    sha256: str
    frame: int = 0


def get(connection: Connection, subject: Subject) -> bytes | None:
    sql = "SELECT jpeg FROM thumbnails WHERE (owner_id, sha256, frame) = (:owner, :sha256, :frame)"
    jpeg = run(connection, sql, **subject._asdict()).scalar()
    return jpeg and bytes(jpeg)


def put(connection: Connection, subject: Subject, jpeg: bytes) -> None:
    sql = f"""
        {NO_FLUSH}
        INSERT INTO thumbnails SELECT id, :sha256, :frame, :jpeg FROM owners WHERE id = :owner ON CONFLICT DO NOTHING
    """
    run(connection, sql, jpeg=jpeg, **subject._asdict())


def drop_unused(connection: Connection, owner: int) -> None:
    """Delete those that none of the owner's works or matches shows any more."""
    sql = """
        DELETE FROM thumbnails t
        WHERE owner_id = :owner AND NOT EXISTS (SELECT FROM works WHERE owner_id = :owner AND sha256 = t.sha256)
          AND NOT EXISTS (
              SELECT FROM images i JOIN matches m ON m.image_id = i.id JOIN works w ON w.id = m.work_id
              WHERE i.sha256 = t.sha256 AND w.owner_id = :owner
          )
    """
    run(connection, sql, owner=owner)
