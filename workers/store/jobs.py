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

from workers.store.database import NO_FLUSH, run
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

_AFTER_A_TRY = f"CASE WHEN cardinality(attempts) >= {MAX_ATTEMPTS} THEN 'failed' ELSE 'waiting' END"


@dataclass(frozen=True, kw_only=True)
class Job:
    id: int
    kind: JobKind
    subject: int
    shard: int
    since: datetime


@dataclass(frozen=True)
class Lane:
    """Jobs that may share a batch."""

    kind: JobKind
    shard: int = 0


def add(connection: Connection, kind: JobKind, subjects: Collection[int], since: datetime | None = None) -> None:
    """Add a job for each subject that does not have the same one still to start."""
    if not subjects:
        return
    sql = """
        INSERT INTO jobs (kind, subject, since)
        SELECT :kind, new.subject, coalesce(:since, now()) FROM unnest(:subjects) AS new (subject)
        WHERE NOT EXISTS (
            SELECT FROM jobs
            WHERE subject = new.subject AND kind = :kind AND shard = 0 AND state IN ('waiting', 'queued')
              AND since <= coalesce(:since, now())
        )
    """
    run(connection, sql, kind=kind, subjects=sorted(subjects), since=since)
    notify(connection, Channel.JOBS)


def add_for_shards(
    connection: Connection, kind: JobKind, subjects: Collection[int], shards: Collection[int], since: datetime
) -> None:
    if not (subjects and shards):
        return
    sql = """
        INSERT INTO jobs (kind, subject, shard, since)
        SELECT :kind, subject, shard, :since FROM unnest(:subjects) AS subject, unnest(:shards) AS shard
    """
    run(connection, sql, kind=kind, subjects=sorted(subjects), shards=list(shards), since=since)
    notify(connection, Channel.JOBS)


def cancel(connection: Connection, kinds: Collection[JobKind], subjects: Collection[int]) -> None:
    """Delete the jobs of subjects that are being removed. One that is running stores nothing."""
    sql = "DELETE FROM jobs WHERE subject = ANY (:subjects) AND kind = ANY (:kinds)"
    run(connection, sql, kinds=list(kinds), subjects=list(subjects))


def waiting_lanes(connection: Connection) -> list[Lane]:
    """The lanes in which jobs wait, the one with the oldest job first. It reads one row of each."""
    sql = """
        WITH RECURSIVE lanes AS (
            (SELECT kind, shard, id FROM jobs WHERE state = 'waiting' ORDER BY kind, shard, id LIMIT 1)
            UNION ALL
            SELECT next.* FROM lanes, LATERAL (
                SELECT kind, shard, id FROM jobs WHERE state = 'waiting' AND (kind, shard) > (lanes.kind, lanes.shard)
                ORDER BY kind, shard, id LIMIT 1
            ) AS next
        )
        SELECT kind, shard FROM lanes ORDER BY id
    """
    return [Lane(JobKind(kind), shard) for kind, shard in run(connection, sql)]


def queued_batches(connection: Connection) -> dict[Lane, int]:
    """How many batches of each lane are in the broker."""
    sql = "SELECT kind, shard, count(DISTINCT batch) FROM jobs WHERE state = 'queued' GROUP BY kind, shard"
    return {Lane(JobKind(kind), shard): count for kind, shard, count in run(connection, sql)}


def searches_can_wait(connection: Connection, patience: timedelta) -> bool:
    """Whether more works are about to join the watchlist, and no search has waited longer than `patience`."""
    sql = """
        SELECT EXISTS (
            SELECT FROM jobs WHERE kind = 'describe' AND state = 'waiting' AND problem IS NULL
            UNION ALL SELECT FROM jobs WHERE kind = 'describe' AND state IN ('queued', 'running')
        ) AND (
            SELECT due_at FROM jobs WHERE kind = 'search' AND shard = 0 AND state = 'waiting' ORDER BY id LIMIT 1
        ) > now() - :patience
    """
    return bool(run(connection, sql, patience=patience).scalar())


def queue_batch(connection: Connection, lane: Lane, size: int) -> int | None:
    """Put a lane's first due jobs in a batch, and return its id. A job that was tried before goes alone.

    The oldest go first, except among works to describe: there a single new work overtakes a large registration.
    """
    order = "id DESC" if lane.kind is JobKind.DESCRIBE else "id"
    sql = f"""
        {NO_FLUSH}
        WITH due AS (
            SELECT id, attempts = '{{}}' AS untried FROM jobs
            WHERE kind = :kind AND shard = :shard AND state = 'waiting' AND due_at <= now()
            ORDER BY {order} LIMIT :size FOR UPDATE SKIP LOCKED
        ), first AS (SELECT * FROM due ORDER BY {order} LIMIT 1)
        UPDATE jobs SET state = 'queued', batch = :batch, due_at = now() + :timeout
        WHERE id = ANY (ARRAY(
            SELECT due.id FROM due, first WHERE due.id = first.id OR (due.untried AND first.untried)
        ))
    """
    batch = secrets.randbits(63)
    queued = run(connection, sql, kind=lane.kind, shard=lane.shard, size=size, batch=batch, timeout=QUEUE_TIMEOUT)
    return batch if queued.rowcount else None


@contextmanager
def claim(connection: Connection, batch: int, patience: timedelta) -> Iterator[list[Job]]:
    """Start a batch's jobs, counting an attempt for each. Gives no jobs if the batch is stale or was started before.

    The connection holds an advisory lock meanwhile, by which `sweep` tells that the worker lives. One that lives
    but is frozen loses the jobs after `patience`.
    """
    sql = f"""
        {NO_FLUSH}
        SELECT pg_advisory_lock(:batch);
        NOTIFY {Channel.JOBS};
        UPDATE jobs
        SET state = 'running', attempts = attempts || CAST(:batch AS bigint), problem = NULL, due_at = now() + :patience
        WHERE batch = :batch AND state = 'queued'
        RETURNING id, kind, subject, shard, since
    """
    try:
        with connection.begin():
            rows = sorted(run(connection, sql, batch=batch, patience=patience))
        yield [Job(id=j.id, kind=JobKind(j.kind), subject=j.subject, shard=j.shard, since=j.since) for j in rows]
    finally:
        if not connection.invalidated:
            with connection.begin():
                run(connection, "SELECT pg_advisory_unlock(:batch)", batch=batch)


def finish(connection: Connection, ids: Collection[int]) -> None:
    run(connection, "DELETE FROM jobs WHERE id = ANY (:ids)", ids=list(ids))


def release(connection: Connection, batch: int, ids: Collection[int]) -> None:
    """Give back running jobs that the batch had no time for."""
    sql = """
        UPDATE jobs SET state = 'waiting', attempts = array_remove(attempts, CAST(:batch AS bigint)), due_at = now()
        WHERE id = ANY (:ids) AND batch = :batch
    """
    run(connection, sql, batch=batch, ids=list(ids))
    notify(connection, Channel.JOBS)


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
            WHERE state = 'running'
              AND CASE WHEN state = 'running' THEN due_at < now() OR pg_try_advisory_xact_lock(batch) END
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


def backlog(connection: Connection, limit: int, kind: JobKind = JobKind.CHECK) -> int:
    """How many new images, or jobs of another kind, wait for a worker, counting no further than `limit`."""
    sql = "SELECT count(*) FROM (SELECT FROM jobs WHERE kind = :kind AND state = 'waiting' LIMIT :limit) AS waiting"
    return int(run(connection, sql, kind=kind, limit=limit).scalar_one())
