"""Spreads a job over processes, and keeps its results in order."""

import multiprocessing
import pickle
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from ndr_core.errors import NdrError
from ndr_core.processes import leave_with_parent, usable_cores
from ndr_core.runtime import single_threaded

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
# Is told the stage, the steps done and the steps in all.
Progress = Callable[[str, int, int], None]

# A process takes as long to start as this many items take to do.
WORTH_A_PROCESS = 100
BATCH = 16


class Pool(ExitStack):
    """A context manager. `folder` is for files that the processes share, and goes with the pool."""

    def __init__(self, jobs: int | None, items: int, progress: Progress | None = None) -> None:
        super().__init__()
        self.progress: Progress = progress or (lambda stage, done, total: None)
        self.jobs = max(1, min(jobs or usable_cores(), items // WORTH_A_PROCESS))
        self._maps = 0
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ndr-", ignore_cleanup_errors=True)))
        if self.jobs > 1:
            # OpenCV's threads do not survive a fork.
            self._executor = ProcessPoolExecutor(self.jobs, multiprocessing.get_context("spawn"), _start_process)
            self.callback(self._executor.shutdown, cancel_futures=True)

    def map(self, task: Callable[[_Item], _Result], items: Sequence[_Item], stage: str = "") -> Iterator[_Result]:
        """The task is pickled once, so it may carry a model."""
        for done, result in enumerate(self._results(task, items), 1):
            self.progress(stage, done, len(items))
            yield result

    def _results(self, task: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
        if self.jobs == 1:
            yield from map(task, items)
            return
        self._maps += 1
        path = self.folder / f"task-{self._maps}"
        path.write_bytes(pickle.dumps(task))
        running: deque[Future[list[_Result]]] = deque()
        try:
            for start in range(0, len(items), BATCH):
                running.append(self._executor.submit(_run, path, items[start : start + BATCH]))
                if len(running) > 8 * self.jobs:
                    yield from running.popleft().result()
            while running:
                yield from running.popleft().result()
            path.unlink()
        except BrokenProcessPool as error:
            raise NdrError("a worker process died, perhaps for want of memory: try again with fewer jobs.") from error


def _start_process() -> None:
    leave_with_parent()
    single_threaded()


@lru_cache(1)
def _task(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def _run(path: Path, items: Sequence[Any]) -> list[Any]:
    return list(map(_task(path), items))
