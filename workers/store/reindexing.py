"""Moving to another model while the monitor runs.

The switch itself only raises the floors, below which fingerprints are stale and never read. Stale ones are then traded
for jobs a slice at a time: first the works, and then the images, newest first. All progress is in the tables, so it
resumes after any crash. Matches, alerts and verdicts are not touched.
"""

from sqlalchemy import Connection

from workers.store import fingerprints, jobs, ledger
from workers.store.database import run
from workers.store.presence import Channel, notify
from workers.store.schema import JobKind
from workers.store.schema.matching import Kept

# The job that makes a fingerprint again, and the table, column and time of arrival of its subject.
_SUBJECTS = {
    Kept.WATCHLIST: (JobKind.DESCRIBE, "works", "work_id", "registered_at"),
    Kept.ARCHIVE: (JobKind.RECHECK, "images", "image_id", "received_at"),
}


def switch_model(connection: Connection, model: str) -> None:
    """The caller holds the ledger's lock."""
    for kept in Kept:
        ledger.advance(connection, kept, 1)
    sql = """
        UPDATE ledger SET model = :model, switched_at = CASE WHEN model IS NOT NULL THEN now() END,
                          watchlist_floor = watchlist_version, archive_floor = archive_version;
        INSERT INTO jobs (kind, subject, since)
        SELECT 'describe', id, registered_at FROM works WHERE state = 'too_plain'
    """
    run(connection, sql, model=model)


def remaining(connection: Connection) -> int:
    """At most how many works and images have yet to get their job. Zero only when none has."""
    counts = [
        f"""coalesce(
            (SELECT max(position) - min(position) + 1 FROM {table} WHERE position <= (SELECT {kept}_floor FROM ledger)),
            0
        )"""
        for kept, table in fingerprints.TABLES.items()
    ]
    sql = f"SELECT greatest({' + '.join(counts)}, CAST(switched_at IS NOT NULL AS integer)) FROM ledger"
    return int(run(connection, sql).scalar_one())


def proceed(connection: Connection, room: int) -> None:
    """Take the next step, if there is one, so that up to `room` of its jobs wait."""
    if not remaining(connection):
        return
    if ledger.lock(connection).switched_at is None:
        _trade(connection, Kept.ARCHIVE, room)
    elif not _trade(connection, Kept.WATCHLIST, room):
        # Images that came meanwhile have met only some works. Once all are back, those images become stale too.
        sql = """
            UPDATE ledger SET switched_at = NULL, archive_floor = archive_version
            WHERE NOT EXISTS (SELECT FROM work_fingerprints WHERE position <= watchlist_floor)
              AND NOT EXISTS (SELECT FROM jobs WHERE kind = 'describe' AND state <> 'failed' AND since <= switched_at)
        """
        run(connection, sql)


def _trade(connection: Connection, kept: Kept, room: int) -> int:
    kind, subjects, column, arrived = _SUBJECTS[kept]
    table = fingerprints.TABLES[kept]
    sql = f"""
        WITH stale AS (
            DELETE FROM {table} WHERE position = ANY (ARRAY(
                SELECT position FROM {table} WHERE position <= (SELECT {kept}_floor FROM ledger)
                ORDER BY position DESC LIMIT :limit
            ))
            RETURNING {column} AS id
        )
        INSERT INTO jobs (kind, subject, since)
        SELECT :kind, id, {arrived} FROM stale JOIN {subjects} USING (id) ORDER BY id DESC
    """
    traded = run(connection, sql, kind=kind, limit=room - jobs.backlog(connection, room, kind)).rowcount
    if traded:
        notify(connection, Channel.JOBS)
    return traded
