"""Keeps strangers' pictures out of the server: child processes decode them, and are killed if they hang.

A request that waits here holds neither a database connection nor one of the threads that serve pages.
"""

import multiprocessing
import threading
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from importlib import import_module
from typing import Any

from anyio import CapacityLimiter, to_thread
from pebble import ProcessExpired, ProcessPool
from sqlalchemy import Engine

from ndr_core.errors import UnreadablePicture
from ndr_core.processes import leave_with_parent
from workers.settings import Settings
from workers.store import thumbnails
from workers.store.alerts import Alert

THUMBNAIL_SIDE, LARGE_SIDE = 480, 1280
# The second leaves time to compile the matcher.
PRINT_SECONDS, COMPARE_SECONDS = 60, 180


def _print(name: str, *arguments: object) -> Any:
    """By name, so that the server never imports a decoder."""
    return getattr(import_module("workers.web.prints"), name)(*arguments)


class Lane:
    """Processes that start at first use."""

    def __init__(self, processes: int, seconds: float) -> None:
        self._processes, self._seconds = processes, seconds
        self._pool: ProcessPool | None = None
        self._lock = threading.Lock()
        self.limiter = CapacityLimiter(processes)

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Blocks. Raises UnreadablePicture if the process dies or runs out of time."""
        with self._lock:
            if self._pool is None or not self._pool.active:
                self.close()
                context: Any = multiprocessing.get_context("spawn")
                self._pool = ProcessPool(self._processes, initializer=leave_with_parent, context=context)
            future = self._pool.schedule(function, arguments, timeout=self._seconds)
        try:
            return future.result()
        except (ProcessExpired, BrokenProcessPool, TimeoutError, MemoryError):
            raise UnreadablePicture("the picture could not be decoded: save it again, in another format.") from None

    async def run(self, function: Callable[..., Any], *arguments: object) -> Any:
        return await to_thread.run_sync(self.call, function, *arguments, limiter=self.limiter)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.stop()  # type: ignore[no-untyped-call]
            self._pool.join()
            self._pool = None


class Darkroom:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._settings, self._engine = settings, engine
        self._prints, self._comparisons = Lane(2, PRINT_SECONDS), Lane(1, COMPARE_SECONDS)

    async def _from_blobs(self, name: str, *arguments: object) -> Any:
        return await self._prints.run(_print, name, self._settings.blobs, *arguments)

    async def large(self, sha256: str, frame: int = 0, outline: list[list[float]] | None = None) -> bytes:
        return bytes(await self._from_blobs("scaled", sha256, frame, LARGE_SIDE, outline))

    async def passing_thumbnail(self, sha256: str, frame: int, outline: list[list[float]]) -> bytes:
        """One that is not stored, for an image that may be pruned."""
        return bytes(await self._from_blobs("scaled", sha256, frame, THUMBNAIL_SIDE, outline))

    async def picture(self, subject: thumbnails.Subject, *, large: bool) -> bytes:
        def stored(action: Callable[..., Any], *more: bytes) -> Any:
            with self._engine.begin() as connection:
                return action(connection, subject, *more)

        if large:
            return await self.large(subject.sha256, subject.frame)
        if not (jpeg := await to_thread.run_sync(stored, thumbnails.get)):
            jpeg = await self._from_blobs("scaled", subject.sha256, subject.frame, THUMBNAIL_SIDE)
            await to_thread.run_sync(stored, thumbnails.put, jpeg)
        return bytes(jpeg)

    async def aligned(self, alert: Alert, *, blend: bool = False) -> bytes:
        return bytes(await self._from_blobs("aligned", alert, LARGE_SIDE, blend))

    async def tones(self, alert: Alert) -> list[str]:
        return list(await self._from_blobs("tones", alert))

    async def suffix(self, sha256: str) -> str:
        return str(await self._from_blobs("suffix", sha256))

    async def compare(self, work: Callable[[], bytes], image: Callable[[], bytes], draw: bool) -> dict[str, Any]:
        """The pictures are read only when their turn has come."""

        def compare() -> dict[str, Any]:
            return dict(self._comparisons.call(_print, "compared", self._settings.model, work(), image(), draw))

        return await to_thread.run_sync(compare, limiter=self._comparisons.limiter)

    def close(self) -> None:
        self._prints.close()
        self._comparisons.close()
