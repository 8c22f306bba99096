"""Read-only questions that the commands and the operator's page ask."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from workers.store import jobs
from workers.store.database import run
from workers.store.presence import Role, held_parts, running


@dataclass(frozen=True, kw_only=True)
class Failure:
    kind: str  # "work", "image", "url" or "message"
    source: str
    state: str  # "failed", "retrying", "unreadable" or "dead letter"
    problem: str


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


def holdup(connection: Connection) -> str | None:
    """What keeps pending jobs from being done, if anything is known to."""
    parts, shards = held_parts(connection), {lane.shard for lane in jobs.waiting_lanes(connection) if lane.shard}
    unheld = [shard for shard in shards if not any(part.holds(shard) for part in parts)]
    if unheld and running(connection)[Role.WORKER]:
        return f"no running worker holds shard {min(unheld)} of the archive (see NDR_ARCHIVE_PART)"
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
