"""The counters behind the metrics, and the queries behind the gauges. None of them reads all images or sightings."""

from collections.abc import Mapping

from sqlalchemy import Connection

from workers.store import deliveries
from workers.store.database import NO_FLUSH, run


def add(connection: Connection, counts: Mapping[tuple[str, str], float]) -> None:
    # In one order, so that two processes cannot deadlock. A crash may forget the last counts.
    sql = f"""
        {NO_FLUSH}
        INSERT INTO meters SELECT * FROM unnest(:names, :labels, CAST(:amounts AS float8[])) ORDER BY 1, 2
        ON CONFLICT (name, label) DO UPDATE SET value = meters.value + excluded.value
    """
    names, labels = [name for name, _ in counts], [str(label) for _, label in counts]
    run(connection, sql, names=names, labels=labels, amounts=list(counts.values()))


def counters(connection: Connection) -> dict[tuple[str, str], float]:
    return {(name, label): value for name, label, value in run(connection, "SELECT name, label, value FROM meters")}


def _queues(connection: Connection, sql: str) -> dict[str, tuple[int, float]]:
    sql = f"""
        SELECT name, length, coalesce(extract(epoch FROM now() - oldest), 0) FROM ({sql}) AS q (name, length, oldest)
    """
    return {name: (length, max(0, float(age))) for name, length, age in run(connection, sql)}


def pending(connection: Connection) -> dict[str, tuple[int, float]]:
    """For each kind of pending job, and for fetches: how many there are, and the age of the oldest in seconds."""
    sql = """
        SELECT kind, count(*), min(since) FROM jobs WHERE state <> 'failed' GROUP BY kind
        UNION ALL SELECT 'fetch', count(*), min(since) FROM fetches WHERE state <> 'failed'
    """
    return _queues(connection, sql)


def unsent(connection: Connection) -> dict[str, tuple[int, float]]:
    """The same for each destination of alerts."""
    to_kafka = _queues(connection, "SELECT 'kafka', count(*), min(created_at) FROM outbox")
    return to_kafka | {"webhook": deliveries.backlog(connection)}


def failures(connection: Connection) -> dict[str, int]:
    sql = """
        SELECT (SELECT count(*) FROM jobs WHERE state = 'failed') AS job,
               (SELECT count(*) FROM fetches WHERE state = 'failed') AS fetch,
               (SELECT count(*) FROM images WHERE state = 'unreadable') AS unreadable_image,
               (SELECT count(*) FROM dead_letters) AS dead_letter
    """
    return run(connection, sql).one()._asdict()


def works_and_alerts(connection: Connection) -> tuple[int, int]:
    sql = """
        SELECT (SELECT count(*) FROM works WHERE state = 'active'),
               (SELECT CAST(coalesce(sum(total), 0) AS bigint) FROM daily_counts)
    """
    works, alerts = run(connection, sql).one()
    return works, alerts
