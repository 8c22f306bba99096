"""Pending jobs: waiting, then queued in a batch, then running, then deleted with the transaction that does them.

A Celery task is only a batch's id. Whatever happens to the task or to its worker, the rows stay, and `sweep` makes
them wait again.
"""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection

from workers.store.database import run
from workers.store.presence import Channel, notify
from workers.store.schema import JobKind

# One try in a batch and three alone, so that a worker killed for other reasons does not condemn a picture.
MAX_ATTEMPTS = 4
# A task that no worker has started by then is presumed lost. If it was only slow, it later finds nothing to do.
QUEUE_TIMEOUT = timedelta(seconds=15)
# Keeps a job from spinning while a disk is away.
OUTAGE_DELAY = timedelta(seconds=2)

# The kinds of job whose subject is a work, and those whose subject is an image.
OF_WORKS, OF_IMAGES = (JobKind.DESCRIBE, JobKind.SEARCH), (JobKind.CHECK, JobKind.RECHECK)

# A crash may forget these steps at no cost, since the jobs then wait again: they need not wait for the disk.
_NO_FLUSH = "SET LOCAL synchronous_commit = off;"
_AFTER_A_TRY = f"CASE WHEN cardinality(attempts) >= {MAX_ATTEMPTS} THEN 'failed' ELSE 'waiting' END"


@dataclass(frozen=True, kw_only=True)
class Job:
    id: int
    kind: JobKind
    subject: int
    since: datetime


def add(connection: Connection, kind: JobKind, subjects: Collection[int], since: datetime | None = None) -> None:
    """Add a job for each subject that does not have the same one still to start."""
    if not subjects:
        return
    sql = """
        INSERT INTO jobs (kind, subject, since)
        SELECT :kind, new.subject, coalesce(:since, now()) FROM unnest(:subjects) AS new (subject)
        WHERE NOT EXISTS (
            SELECT FROM jobs
            WHERE subject = new.subject AND kind = :kind AND state IN ('waiting', 'queued')
              AND since <= coalesce(:since, now())
        )
    """
    run(connection, sql, kind=kind, subjects=sorted(subjects), since=since)
    notify(connection, Channel.JOBS)


def cancel(connection: Connection, kinds: Collection[JobKind], subjects: Collection[int]) -> None:
    """Delete the jobs of subjects that are being deleted. One that is running stores nothing."""
    sql = "DELETE FROM jobs WHERE subject = ANY (:subjects) AND kind = ANY (:kinds)"
    run(connection, sql, kinds=list(kinds), subjects=list(subjects))


def queued_batches(connection: Connection) -> dict[JobKind, int]:
    """For each kind that has jobs due, how many of its batches are in the broker."""
    sql = """
        SELECT k.kind, (SELECT count(DISTINCT batch) FROM jobs WHERE kind = k.kind AND state = 'queued')
        FROM unnest(:kinds) AS k (kind), LATERAL (
            SELECT FROM jobs WHERE kind = k.kind AND state = 'waiting' AND due_at <= now() ORDER BY id LIMIT 1
        ) AS due
    """
    return {JobKind(kind): count for kind, count in run(connection, sql, kinds=list(JobKind))}


def searches_can_wait(connection: Connection, patience: timedelta) -> bool:
    """Whether more works are about to join the watchlist, and no search has waited longer than `patience`."""
    sql = """
        SELECT EXISTS (
            SELECT FROM jobs WHERE kind = 'describe' AND state = 'waiting' AND problem IS NULL
            UNION ALL SELECT FROM jobs WHERE kind = 'describe' AND state IN ('queued', 'running')
        ) AND (
            SELECT due_at FROM jobs WHERE kind = 'search' AND state = 'waiting' ORDER BY id LIMIT 1
        ) > now() - :patience
    """
    return bool(run(connection, sql, patience=patience).scalar())


def queue_batch(connection: Connection, kind: JobKind, size: int) -> int | None:
    """Put the oldest due jobs in a batch, and return its id. A job that was tried before goes alone."""
    sql = f"""
        {_NO_FLUSH}
        WITH due AS (
            SELECT id, attempts = '{{}}' AS untried FROM jobs
            WHERE kind = :kind AND state = 'waiting' AND due_at <= now()
            ORDER BY id LIMIT :size FOR UPDATE SKIP LOCKED
        ), oldest AS (SELECT * FROM due ORDER BY id LIMIT 1)
        UPDATE jobs SET state = 'queued', batch = :batch, due_at = now() + :timeout
        WHERE id = ANY (ARRAY(
            SELECT due.id FROM due, oldest WHERE due.id = oldest.id OR (due.untried AND oldest.untried)
        ))
    """
    batch = secrets.randbits(63)
    return batch if run(connection, sql, kind=kind, size=size, batch=batch, timeout=QUEUE_TIMEOUT).rowcount else None


@contextmanager
def claim(connection: Connection, batch: int) -> Iterator[list[Job]]:
    """Start a batch's jobs, counting an attempt for each. Gives no jobs if the batch is stale or was started before.

    The connection holds an advisory lock meanwhile, by which `sweep` tells that the worker lives.
    """
    sql = f"""
        {_NO_FLUSH}
        SELECT pg_advisory_lock(:batch);
        NOTIFY {Channel.JOBS};
        UPDATE jobs SET state = 'running', attempts = attempts || CAST(:batch AS bigint), problem = NULL
        WHERE batch = :batch AND state = 'queued'
        RETURNING id, kind, subject, since
    """
    try:
        with connection.begin():
            rows = sorted(run(connection, sql, batch=batch))
        yield [Job(id=row.id, kind=JobKind(row.kind), subject=row.subject, since=row.since) for row in rows]
    finally:
        if not connection.invalidated:
            with connection.begin():
                run(connection, "SELECT pg_advisory_unlock(:batch)", batch=batch)


def finish(connection: Connection, ids: Collection[int]) -> None:
    run(connection, "DELETE FROM jobs WHERE id = ANY (:ids)", ids=list(ids))


def blame(connection: Connection, batch: int, problem: str, job: int | None = None) -> None:
    """Give back a running job, or the whole batch, after an error that counts as an attempt."""
    sql = f"""
        UPDATE jobs SET state = {_AFTER_A_TRY}, problem = :problem, due_at = now()
        WHERE batch = :batch AND state = 'running' AND id = coalesce(:job, id)
    """
    run(connection, sql, batch=batch, problem=problem, job=job)
    notify(connection, Channel.JOBS)


def forgive(connection: Connection, batch: int, problem: str, job: int | None = None) -> None:
    """Give back a job, or the whole batch, after an outage: the attempt does not count, even if it was swept."""
    sql = """
        UPDATE jobs
        SET attempts = array_remove(attempts, CAST(:batch AS bigint)), problem = :problem,
            state = CASE WHEN batch = :batch OR state = 'failed' THEN 'waiting' ELSE state END,
            due_at = CASE WHEN batch = :batch THEN now() + :delay ELSE due_at END
        WHERE (batch = :batch OR :batch = ANY (attempts)) AND id = coalesce(:job, id)
    """
    run(connection, sql, batch=batch, problem=problem, job=job, delay=OUTAGE_DELAY)


def sweep(connection: Connection, *, all_queued: bool = False) -> None:
    """Take back the jobs of dead workers and lost tasks. `all_queued` presumes that the broker has lost every task."""
    sql = f"""
        UPDATE jobs SET state = {_AFTER_A_TRY}, problem = 'its worker crashed or hung', due_at = now()
        WHERE id = ANY (ARRAY(
            SELECT id FROM jobs
            WHERE state = 'running' AND CASE WHEN state = 'running' THEN pg_try_advisory_xact_lock(batch) END
            FOR UPDATE SKIP LOCKED
        ));
        UPDATE jobs SET state = 'waiting', due_at = now()
        WHERE id = ANY (ARRAY(
            SELECT id FROM jobs WHERE state = 'queued' AND (:all_queued OR due_at < now()) FOR UPDATE SKIP LOCKED
        ))
    """
    run(connection, sql, all_queued=all_queued)


def retry_failed(connection: Connection) -> int:
    """Give each failed job new attempts. One stays on record, so that the job still runs alone."""
    sql = "UPDATE jobs SET state = 'waiting', attempts = attempts[1:1], due_at = now() WHERE state = 'failed'"
    notify(connection, Channel.JOBS)
    return run(connection, sql).rowcount


def backlog(connection: Connection, limit: int) -> int:
    """How many new images wait for a worker, counting no further than `limit`."""
    sql = "SELECT count(*) FROM (SELECT FROM jobs WHERE kind = 'check' AND state = 'waiting' LIMIT :limit) AS waiting"
    return int(run(connection, sql, limit=limit).scalar_one())
