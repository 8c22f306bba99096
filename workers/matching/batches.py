"""A claimed batch of jobs: the time that it may take, and what becomes of each job."""

import logging
import signal
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from ndr_core.errors import NdrError
from workers import metrics
from workers.blobs import BlobStore
from workers.matching.shelf import NotReady
from workers.metrics import Stage
from workers.outages import is_outage
from workers.store import jobs, ledger
from workers.text import first_line

log = logging.getLogger(__name__)
Input = TypeVar("Input")
Output = TypeVar("Output")

# No job is started later than this, and the rest are given back. So slow pictures or a large shard delay no other lane.
# It is long enough for a full batch of web images, since giving jobs back costs as much as queueing them.
SLICE_SECONDS = 0.5


class Batch:
    """Jobs of one lane."""

    def __init__(self, connection: Connection, batch: int, claimed: list[jobs.Job], hang_seconds: float) -> None:
        self.connection = connection
        self.kind, self.shard = claimed[0].kind, claimed[0].shard
        self.subjects = {job.subject for job in claimed}
        self.since: datetime = min(job.since for job in claimed)
        self._id, self._jobs, self._hang_seconds = batch, claimed, hang_seconds
        self._errors: dict[int, Exception] = {}
        self._postponed: set[int] = set()

    @property
    def held_up(self) -> bool:
        """Whether an outage stopped every job that was tried."""
        tried = self.subjects - self._postponed
        return all(subject in self._errors and is_outage(self._errors[subject]) for subject in tried)

    def each(self, stage: Stage, inputs: Mapping[int, Input], step: Callable[[Input], Output]) -> dict[int, Output]:
        """Apply a step to each subject's input while there is time. An error sets back that subject alone."""
        return self._apply(stage, inputs, partial(next, iter(inputs.values())), step)

    def each_picture(
        self, stage: Stage, blobs: BlobStore, digests: Mapping[int, str], step: Callable[[bytes], Output]
    ) -> dict[int, Output]:
        contents = blobs.get_many(digests.values())

        def load() -> bytes:
            with metrics.timed(Stage.LOAD):
                if isinstance(data := next(contents), Exception):
                    raise data
                return data

        return self._apply(stage, digests, load, step)

    def _apply(
        self, stage: Stage, subjects: Collection[int], load: Callable[[], Input], step: Callable[[Input], Output]
    ) -> dict[int, Output]:
        results, deadline = {}, time.monotonic() + SLICE_SECONDS
        for subject in subjects:
            try:
                given = load()
                with self.ending_if_hung(), metrics.timed(stage):
                    results[subject] = step(given)
            except Exception as error:
                self._errors[subject] = error
            if time.monotonic() > deadline:
                break
        self._postponed = set(subjects) - results.keys() - self._errors.keys()
        return results

    @contextmanager
    def ending_if_hung(self) -> Iterator[None]:
        """SIGALRM has no handler in Python, so it ends the process even inside native code."""
        signal.setitimer(signal.ITIMER_REAL, self._hang_seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    @contextmanager
    def finishing(self) -> Iterator[Connection]:
        """The transaction that stores the results, and so ends the jobs."""
        unfinished = self._postponed | self._errors.keys()
        with metrics.timed(Stage.STORE), self.connection.begin():
            yield self.connection
            jobs.finish(self.connection, [job.id for job in self._jobs if job.subject not in unfinished])
            if self._postponed:
                jobs.release(self.connection, self._id, [j.id for j in self._jobs if j.subject in self._postponed])
            for job in self._jobs:
                if job.subject in self._errors:
                    give_back(self.connection, self._id, self._errors[job.subject], job.id)
        if self._errors:
            first = next(iter(self._errors.values()))
            log.warning("Jobs given back: %s. The first: %s", len(self._errors), problem(first))


def problem(error: Exception) -> str:
    expected = isinstance(error, NdrError) or is_outage(error)
    return first_line(error) if expected else f"{type(error).__name__}: {first_line(error)}"


def give_back(connection: Connection, batch: int, error: Exception, job: int | None = None) -> None:
    innocent = is_outage(error) or isinstance(error, ledger.ModelChanged | NotReady)
    (jobs.forgive if innocent else jobs.blame)(connection, batch, problem(error), job)
