"""URLs to download: waiting, then running, then deleted once their image is stored.

Every writer takes one lock first, so the limit for a host holds over all fetchers, and no two writers deadlock.
"""

import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, Engine

from workers.records import Sighting
from workers.store.database import NO_FLUSH, run
from workers.store.presence import Channel, notify
from workers.store.reports import Failure

# --wait sits through this many attempts at a URL, if they follow each other this closely. The rest go on without it.
AWAITED_ATTEMPTS, AWAITED_PAUSE = 3, timedelta(seconds=10)

_LOCK = "SELECT pg_advisory_xact_lock(CAST(CAST('fetches' AS regclass) AS integer), 0);"
# A crash may forget these steps, since the URL is then just fetched again.
_LOCK_WITHOUT_FLUSH = NO_FLUSH + _LOCK
_URL_KEYS = "ARRAY(SELECT sha256(convert_to(url, 'UTF8')) FROM unnest(CAST(:urls AS text[])) AS url)"


@dataclass(frozen=True, kw_only=True)
class Fetch:
    id: int
    url: str
    page: str | None
    host: str
    attempts: int  # those that have failed


@dataclass(frozen=True, kw_only=True)
class Setback:
    problem: str
    pause: timedelta | None  # None gives up


def add(connection: Connection, sightings: Sequence[Sighting], hosts: Sequence[str]) -> None:
    """Queue each URL once for each page. One that had failed gets new attempts."""
    sql = f"""
        {_LOCK}
        INSERT INTO fetches (url, page, url_key, page_key, host, seen_at)
        SELECT url, page, sha256(convert_to(url, 'UTF8')), sha256(convert_to(coalesce(page, ''), 'UTF8')), host,
               min(seen_at)
        FROM unnest(:urls, CAST(:pages AS text[]), :hosts, :times)
            WITH ORDINALITY AS s (url, page, host, seen_at, place)
        GROUP BY url, page, host ORDER BY min(place)
        ON CONFLICT (url_key, page_key) DO UPDATE
        SET state = 'waiting', attempts = 0, problem = NULL, since = now(), due_at = now(), seen_at = excluded.seen_at
        WHERE fetches.state IN ('resting', 'failed')
    """
    urls, pages = [each.url for each in sightings], [each.page or None for each in sightings]
    run(connection, sql, urls=urls, pages=pages, hosts=list(hosts), times=[each.seen_at for each in sightings])
    notify(connection, Channel.FETCHES)


@contextmanager
def enlist(engine: Engine) -> Iterator[tuple[Connection, int]]:
    """A connection for a new fetcher, and its id. By the connection's advisory lock, `sweep` tells that it lives."""
    fetcher = secrets.randbits(63)
    with engine.connect() as connection:
        try:
            with connection.begin():
                run(connection, "SELECT pg_advisory_lock(:fetcher)", fetcher=fetcher)
            yield connection, fetcher
        finally:
            connection.invalidate()  # Back in the pool, it would keep its lock.


def claim(
    connection: Connection, fetcher: int, *, after: str, count: int, per_host: int, shunned: Collection[str]
) -> list[Fetch]:
    """Start up to `count` fetches, taking the hosts in order from `after`.

    The query steps from host to host through the index, so a million URLs of a slow host cost the others nothing.
    """
    sql = f"""
        {_LOCK_WITHOUT_FLUSH}
        WITH RECURSIVE hosts (name) AS (
            SELECT min(host) FROM fetches WHERE state = 'waiting' AND host > :after
            UNION ALL
            SELECT (SELECT min(host) FROM fetches WHERE state = 'waiting' AND host > name) FROM hosts
            WHERE name IS NOT NULL
        ), started AS (
            UPDATE fetches SET state = 'running', fetcher = :fetcher
            WHERE id = ANY (ARRAY(
                SELECT next.id FROM hosts, LATERAL (
                    -- A range, not an equality, or the planner may walk the primary key through other hosts' rows.
                    SELECT id FROM fetches WHERE state = 'waiting' AND host BETWEEN name AND name ORDER BY host, id
                    LIMIT (
                        SELECT greatest(0, :per_host - count(*)) FROM fetches WHERE state = 'running' AND host = name
                    )
                ) AS next
                WHERE name <> ALL (CAST(:shunned AS text[])) LIMIT :count
            ))
            RETURNING id, url, page, host, attempts
        )
        SELECT * FROM started ORDER BY host, id
    """
    rows = run(connection, sql, fetcher=fetcher, after=after, count=count, per_host=per_host, shunned=list(shunned))
    return [Fetch(**row._asdict()) for row in rows]


def sightings_at(connection: Connection, urls: Collection[str]) -> dict[int, Sighting]:
    """Every fetch of these URLs, by id. One download serves all the pages that show an image."""
    sql = f"SELECT id, url, page, seen_at FROM fetches WHERE url_key = ANY ({_URL_KEYS}) ORDER BY id"
    rows = run(connection, sql, urls=list(urls))
    return {row.id: Sighting(url=row.url, page=row.page, seen_at=row.seen_at) for row in rows}


def finish(connection: Connection, ids: Collection[int]) -> None:
    run(connection, f"{_LOCK_WITHOUT_FLUSH} DELETE FROM fetches WHERE id = ANY (:ids)", ids=list(ids))


def set_back(connection: Connection, setbacks: Mapping[int, Setback]) -> None:
    """Count a failed attempt at each fetch, and at those that wait for the same URL."""
    sql = f"""
        {_LOCK_WITHOUT_FLUSH}
        UPDATE fetches
        SET state = CASE WHEN s.pause IS NULL THEN 'failed' ELSE 'resting' END, attempts = tried.attempts + 1,
            problem = s.problem, due_at = now() + coalesce(s.pause, '0')
        FROM unnest(:ids, :problems, CAST(:pauses AS interval[])) AS s (id, problem, pause)
        JOIN fetches tried USING (id)
        WHERE fetches.url_key = tried.url_key AND (fetches.id = s.id OR fetches.state = 'waiting')
    """
    problems, pauses = [each.problem for each in setbacks.values()], [each.pause for each in setbacks.values()]
    run(connection, sql, ids=list(setbacks), problems=problems, pauses=pauses)


def sweep(connection: Connection, fetcher: int) -> None:
    """Make those wait again whose pause is over, or whose fetcher has died."""
    sql = f"""
        {_LOCK_WITHOUT_FLUSH}
        UPDATE fetches SET state = 'waiting' WHERE state = 'resting' AND due_at <= now();
        UPDATE fetches SET state = 'waiting'
        WHERE state = 'running'
          AND CASE WHEN state = 'running' AND fetcher <> :fetcher THEN pg_try_advisory_xact_lock(fetcher) END
    """
    run(connection, sql, fetcher=fetcher)


def retry_failed(connection: Connection) -> int:
    sql = f"{_LOCK} UPDATE fetches SET state = 'waiting', attempts = 0, due_at = now() WHERE state = 'failed'"
    notify(connection, Channel.FETCHES)
    return run(connection, sql).rowcount


def forget_failed(connection: Connection, before: datetime) -> int:
    sql = f"{_LOCK} DELETE FROM fetches WHERE state = 'failed' AND due_at < :before"
    return run(connection, sql, before=before).rowcount


def pending(connection: Connection, until: datetime) -> int:
    """How many of the URLs that arrived by then are still worth waiting for."""
    sql = """
        SELECT count(*) FROM fetches
        WHERE state <> 'failed' AND since <= :until AND attempts < :attempts AND due_at < now() + :pause
    """
    return int(run(connection, sql, until=until, attempts=AWAITED_ATTEMPTS, pause=AWAITED_PAUSE).scalar_one())


def totals(connection: Connection) -> dict[str, int]:
    sql = """
        SELECT count(*) FILTER (WHERE state <> 'failed') AS pending_fetches,
               count(*) FILTER (WHERE state = 'failed') AS failed_fetches
        FROM fetches
    """
    return run(connection, sql).one()._asdict()


def failures(connection: Connection, urls: Collection[str] | None = None) -> list[Failure]:
    """The URLs, of all or of these, that were given up or will be tried again."""
    sql = f"""
        SELECT 'url' AS kind, url AS source, problem,
               CASE WHEN state = 'failed' THEN 'failed' ELSE 'retrying' END AS state
        FROM fetches WHERE problem IS NOT NULL AND (:all OR url_key = ANY ({_URL_KEYS}))
        GROUP BY 2, 3, 4 ORDER BY min(id)
    """
    return [Failure(**row._asdict()) for row in run(connection, sql, all=urls is None, urls=list(urls or ()))]


def images_at(connection: Connection, urls: Collection[str]) -> list[int]:
    """The images that were seen at these URLs. It reads all sightings, so ask once."""
    sql = f"SELECT DISTINCT image_id FROM sightings WHERE url_key IN (SELECT unnest({_URL_KEYS}))"
    return list(run(connection, sql, urls=list(urls)).scalars()) if urls else []
