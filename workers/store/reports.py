"""Read-only questions that the commands and the operator's page ask."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import Connection

from workers.store.database import run


@dataclass(frozen=True, kw_only=True)
class Work:
    id: int
    uuid: UUID
    owner: str
    name: str
    title: str | None
    reference: str | None
    tags: list[str]
    source: str
    sha256: str
    state: str  # a WorkState, "paused" or "failed"
    problem: str | None
    duplicate_of: str | None
    alerts: int
    registered_at: datetime


@dataclass(frozen=True, kw_only=True)
class Failure:
    kind: str  # "work", "image" or "message"
    source: str
    state: str  # "failed", "unreadable" or "dead letter"
    problem: str


def works(connection: Connection, *, owner: str | None = None, ids: Collection[int] | None = None) -> list[Work]:
    sql = """
        SELECT w.id, w.uuid, o.name AS owner, w.name, w.title, w.reference, w.tags, w.source, w.sha256, w.registered_at,
               twin.name AS duplicate_of, coalesce(failed.problem, w.problem) AS problem,
               coalesce(c.total, 0) AS alerts,
               CASE WHEN failed.problem IS NOT NULL THEN 'failed' WHEN w.paused AND w.state = 'active' THEN 'paused'
                    ELSE w.state END AS state
        FROM works w JOIN owners o ON o.id = w.owner_id LEFT JOIN work_counts c ON c.work_id = w.id
        LEFT JOIN works twin ON twin.id = w.duplicate_of
        LEFT JOIN (
            SELECT subject, min(problem) AS problem FROM jobs
            WHERE state = 'failed' AND kind IN ('describe', 'search') GROUP BY subject
        ) AS failed ON failed.subject = w.id AND w.state <> 'removed'
        WHERE o.name = coalesce(:owner, o.name) AND (:all OR w.id = ANY (:ids))
        ORDER BY w.id
    """
    rows = run(connection, sql, owner=owner, all=ids is None, ids=list(ids or ()))
    return [Work(**row._asdict()) for row in rows]


def image_failures(connection: Connection, ids: Collection[int] | None = None) -> list[Failure]:
    """The images, of all or of these, that are unreadable or have used up their attempts."""
    sql = """
        SELECT 'image' AS kind, state, problem,
               (SELECT url FROM sightings WHERE image_id = image ORDER BY id DESC LIMIT 1) AS source
        FROM (
            SELECT id AS image, state, problem FROM images WHERE state = 'unreadable'
            UNION SELECT subject, state, problem FROM jobs WHERE state = 'failed' AND kind IN ('check', 'recheck')
        ) AS failures
        WHERE :all OR image = ANY (:ids) ORDER BY image
    """
    return [Failure(**row._asdict()) for row in run(connection, sql, all=ids is None, ids=list(ids or ()))]


def other_failures(connection: Connection) -> list[Failure]:
    """The works that are unreadable or have used up their attempts, and the messages that were dead-lettered."""
    sql = """
        SELECT 'work' AS kind, source, state, problem FROM works WHERE state = 'unreadable'
        UNION ALL
        SELECT 'work', source, j.state, j.problem FROM jobs j JOIN works w ON w.id = j.subject
        WHERE j.state = 'failed' AND j.kind IN ('describe', 'search') AND w.state <> 'removed'
        UNION ALL
        (SELECT 'message', origin, 'dead letter', reason FROM dead_letters ORDER BY received_at, origin)
    """
    return [Failure(**row._asdict()) for row in run(connection, sql)]


def totals(connection: Connection) -> dict[str, int]:
    sql = """
        SELECT (SELECT count(*) FROM works WHERE state = 'active') AS works,
               (SELECT count(*) FROM works WHERE state IN ('too_plain', 'unreadable')) AS unprotected_works,
               (SELECT count(*) FROM images) AS images,
               (SELECT count(*) FROM images WHERE state = 'unreadable') AS unreadable_images,
               (SELECT count(*) FROM sightings) AS sightings,
               (SELECT CAST(coalesce(sum(total), 0) AS bigint) FROM daily_counts) AS alerts,
               (SELECT count(*) FROM outbox) AS unsent_alerts,
               (SELECT count(*) FROM jobs WHERE state <> 'failed') AS pending,
               (SELECT count(*) FROM jobs WHERE state = 'failed') AS failed,
               (SELECT count(*) FROM dead_letters) AS dead_letters
    """
    return run(connection, sql).one()._asdict()


def clock(connection: Connection) -> datetime:
    now: datetime = run(connection, "SELECT clock_timestamp()").scalar_one()
    return now


def pending_jobs(connection: Connection, until: datetime) -> int:
    """How many jobs remain of the input that arrived by then."""
    sql = "SELECT count(*) FROM jobs WHERE state <> 'failed' AND since <= :until"
    return int(run(connection, sql, until=until).scalar_one())


def unsent_alerts(connection: Connection, until: datetime) -> int:
    return int(run(connection, "SELECT count(*) FROM outbox WHERE created_at <= :until", until=until).scalar_one())


def current_problem(connection: Connection) -> str | None:
    """What last held up a job that is still pending."""
    sql = "SELECT problem FROM jobs WHERE state <> 'failed' AND problem IS NOT NULL ORDER BY due_at DESC LIMIT 1"
    problem: str | None = run(connection, sql).scalar()
    return problem


def alert_count(connection: Connection, images: Collection[int]) -> int:
    sql = "SELECT count(*) FROM matches m JOIN alerts a ON a.match_id = m.id WHERE m.image_id = ANY (:images)"
    return int(run(connection, sql, images=list(images)).scalar_one())


def health(connection: Connection) -> dict[str, Any]:
    return run(connection, "SELECT * FROM reporting.pipeline_health").one()._asdict()


def throughput(connection: Connection) -> dict[datetime, int]:
    """New images in each minute of the last hour."""
    return {row.minute: row.images for row in run(connection, "SELECT * FROM reporting.throughput ORDER BY minute")}


def latest_failures(connection: Connection, limit: int) -> list[Failure]:
    """The jobs that have used up their attempts, and the dead letters: up to `limit` of each."""
    sql = """
        (SELECT CASE WHEN w.id IS NULL THEN 'image' ELSE 'work' END AS kind, j.state, j.problem, coalesce(
            w.source, (SELECT url FROM sightings WHERE image_id = j.subject ORDER BY id DESC LIMIT 1), ''
        ) AS source
        FROM jobs j LEFT JOIN works w ON w.id = j.subject AND j.kind IN ('describe', 'search')
        WHERE j.state = 'failed' ORDER BY j.id DESC LIMIT :limit)
        UNION ALL
        (SELECT 'message', 'dead letter', reason, origin FROM dead_letters ORDER BY received_at DESC LIMIT :limit)
    """
    return [Failure(**row._asdict()) for row in run(connection, sql, limit=limit)]
