"""The fetcher: downloads queued URLs, and hands their bytes to the intake.

It is a process of its own that mostly waits, so a slow host costs a few of its many slots, and nothing else. A URL
leaves the queue only after its image is durable. What a dead fetcher had started is started again.
"""

import asyncio
import resource
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from http import HTTPStatus
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from sqlalchemy import Connection, Engine

from workers import intake, metrics
from workers.blobs import BlobStore
from workers.chunks import chunked
from workers.fetch.download import download, setback
from workers.outages import persist
from workers.outbound import Failure
from workers.outbound.client import open_client
from workers.records import Arrival
from workers.settings import Settings
from workers.store import fetches, jobs
from workers.store.database import open_database
from workers.store.fetches import Fetch
from workers.store.presence import Channel, Presence, Role, announce

# Downloads at once. At half a second each, they feed a few worker processes.
SLOTS = 256
# A larger download waits in a temporary file, so that all slots together take little memory.
MEMORY_BYTES = 1 << 20
# New URLs wake the fetcher. This sets how soon it notices a stop, a retry that is due, or a dead fetcher.
SWEEP_SECONDS = 0.5
# How long a host that says it is overloaded is left alone, if it names no time, and at most.
SHUN_SECONDS, MAX_SHUN_SECONDS = 5, 60


class _Queue:
    """The fetcher's dealings with PostgreSQL and the blob store. Each call may block, so it is made in a thread."""

    def __init__(self, settings: Settings, engine: Engine, connection: Connection, fetcher: int) -> None:
        self._settings, self._engine, self._connection, self._id = settings, engine, connection, fetcher
        self._blobs = BlobStore(settings.blobs)
        self._last_host, self._sweep_at = "", 0.0
        self._shunned: dict[str, float] = {}

    def claim(self, count: int) -> list[Fetch]:
        """Hosts take turns, and nothing starts while the workers are behind."""
        now, connection = time.monotonic(), self._connection
        self._shunned = {host: until for host, until in self._shunned.items() if until > now}
        claim = partial(
            fetches.claim, connection, self._id, per_host=self._settings.fetch_per_host, shunned=self._shunned
        )
        if now >= self._sweep_at:
            metrics.flush(self._engine)
            with connection.begin():
                fetches.sweep(connection, self._id)
            self._sweep_at = now + SWEEP_SECONDS
        with connection.begin():
            if jobs.backlog(connection, self._settings.max_backlog) >= self._settings.max_backlog:
                return []
            claimed = claim(after=self._last_host, count=count)
            if self._last_host and len(claimed) < count:
                claimed += claim(after="", count=count - len(claimed))
        self._last_host = claimed[-1].host if claimed and len(claimed) == count else ""
        return claimed

    def store(self, files: Mapping[str, IO[bytes]]) -> None:
        def contents() -> Iterator[tuple[str, bytes]]:
            for url, file in files.items():
                file.seek(0)
                yield url, file.read()

        for chunk in chunked(contents(), lambda item: len(item[1])):
            by_url = dict(chunk)
            with self._engine.connect() as connection:
                sightings = fetches.sightings_at(connection, by_url)
            arrivals = [Arrival(content=by_url[sighting.url], sighting=sighting) for sighting in sightings.values()]
            intake.admit(self._engine, self._blobs, arrivals)
            with self._engine.begin() as connection:
                fetches.finish(connection, sightings)
            metrics.count(metrics.FETCHED, len(chunk), "stored")

    def set_back(self, failures: Sequence[tuple[Fetch, Failure]]) -> None:
        setbacks = {fetch.id: setback(fetch, failure) for fetch, failure in failures}
        with self._engine.begin() as connection:
            fetches.set_back(connection, setbacks)
        for fetch, failure in failures:
            metrics.count(metrics.FETCHED, 1, "retried" if setbacks[fetch.id].pause else "failed")
            if failure.status == HTTPStatus.TOO_MANY_REQUESTS or failure.retry_after:
                pause = min(failure.retry_after or SHUN_SECONDS, MAX_SHUN_SECONDS)
                self._shunned[fetch.host] = time.monotonic() + pause


async def _work(settings: Settings, queue: _Queue, presence: Presence, stop: threading.Event) -> None:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(SLOTS))  # Names are looked up there, and one may hang.
    running: dict[asyncio.Task[Failure | None], tuple[Fetch, IO[bytes]]] = {}
    spool = str(settings.private_folder("fetching"))
    with ThreadPoolExecutor(2) as threads:
        in_thread = partial(loop.run_in_executor, threads)
        async with open_client(settings.fetch_networks, settings.fetch_seconds, settings.fetch_per_host) as client:
            listening = in_thread(presence.wait, 0)
            try:
                while not stop.is_set():
                    awaited: list[asyncio.Future[Any]] = [listening, *running]
                    await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
                    if listening.done():
                        listening.result()
                        listening = in_thread(presence.wait, SWEEP_SECONDS)
                    with ExitStack() as finished:
                        files, failures = {}, []
                        for task in [task for task in running if task.done()]:
                            fetch, file = running.pop(task)
                            finished.enter_context(file)
                            if failure := task.result():
                                failures.append((fetch, failure))
                            else:
                                files[fetch.url] = file
                        # An outage of ours is waited out with the bytes in hand, or the sites would be asked again.
                        await in_thread(persist, partial(queue.store, files), stop)
                        if failures:
                            await in_thread(queue.set_back, failures)
                    for fetch in await in_thread(queue.claim, SLOTS - len(running)):
                        file = SpooledTemporaryFile(MEMORY_BYTES, dir=spool)  # noqa: SIM115
                        task = asyncio.create_task(download(client, fetch, file, settings.fetch_max_bytes))
                        running[task] = fetch, file
            finally:
                for task, (_, file) in running.items():
                    task.cancel()
                    file.close()
                await asyncio.gather(listening, *running, return_exceptions=True)


def serve(settings: Settings, engine: Engine, stop: threading.Event) -> None:
    with announce(engine, Role.FETCHER, Channel.FETCHES) as presence, fetches.enlist(engine) as (connection, fetcher):
        asyncio.run(_work(settings, _Queue(settings, engine, connection, fetcher), presence, stop))


def _connect_and_serve(settings: Settings, stop: threading.Event) -> None:
    with open_database(settings) as engine:
        serve(settings, engine, stop)


def run(settings: Settings, stop: threading.Event) -> None:
    with suppress(ValueError, OSError):  # Sockets in use, idle ones and files together can pass the usual 1,024.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    persist(partial(_connect_and_serve, settings, stop), stop)
