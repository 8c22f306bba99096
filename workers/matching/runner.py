"""Runs one batch of jobs: reads, matches with no transaction open, then writes everything in one transaction."""

import faulthandler
import logging
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection, Engine

from ndr_core import Index, Matcher
from ndr_core.errors import NdrError, UnreadablePicture
from workers.blobs import BlobStore
from workers.matching.shelf import Shelf
from workers.records import Finding
from workers.store import archive as archived
from workers.store import fingerprints, jobs, ledger
from workers.store import watchlist as watched
from workers.store.database import is_outage
from workers.store.fingerprints import Table
from workers.store.schema import ImageState, JobKind, WorkState
from workers.system.roles import persist
from workers.text import first_line

log = logging.getLogger(__name__)
T = TypeVar("T")

# Far beyond the largest real picture. A worker that spends longer on one is hung, and ends itself.
HANG_SECONDS = 120


class _Batch:
    """Claimed jobs of one kind, and the errors that single ones have met."""

    def __init__(self, connection: Connection, batch: int, claimed: list[jobs.Job]) -> None:
        self.connection = connection
        self.subjects = {job.subject for job in claimed}
        self.since: datetime = min(job.since for job in claimed)
        self.errors: dict[int, Exception] = {}
        self._id, self._jobs = batch, claimed

    @contextmanager
    def finishing(self) -> Iterator[Connection]:
        """The transaction that stores the results, and so ends the jobs."""
        with self.connection.begin():
            yield self.connection
            jobs.finish(self.connection, [job.id for job in self._jobs if job.subject not in self.errors])
            for job in self._jobs:
                if job.subject in self.errors:
                    _give_back(self.connection, self._id, self.errors[job.subject], job.id)
        if self.errors:
            log.warning(
                "Jobs given back: %s. The first: %s", len(self.errors), _problem(next(iter(self.errors.values())))
            )


def _problem(error: Exception) -> str:
    expected = isinstance(error, NdrError) or is_outage(error)
    return first_line(error) if expected else f"{type(error).__name__}: {first_line(error)}"


def _give_back(connection: Connection, batch: int, error: Exception, job: int | None = None) -> None:
    innocent = is_outage(error) or isinstance(error, ledger.ModelChanged)
    (jobs.forgive if innocent else jobs.blame)(connection, batch, _problem(error), job)


class Runner:
    def __init__(self, engine: Engine, blobs: BlobStore, matcher: Matcher, model: str, index_folder: Path) -> None:
        self._engine, self._blobs, self._matcher, self._model = engine, blobs, matcher, model
        self._watchlist = Shelf(index_folder / "watchlist", Table.WATCHLIST, model)
        self._archive = Shelf(index_folder / "archive", Table.ARCHIVE, model)

    def run(self, batch: int, stop: threading.Event) -> None:
        """Do a batch's jobs, or give them back. Running a batch twice is harmless. May block while an outage lasts."""
        steps = {
            JobKind.DESCRIBE: self._describe,
            JobKind.SEARCH: self._search,
            JobKind.CHECK: self._check,
            JobKind.RECHECK: self._check,
        }
        try:
            with self._engine.connect() as connection, jobs.claim(connection, batch) as claimed:
                if claimed:
                    steps[claimed[0].kind](_Batch(connection, batch, claimed))
        except Exception as error:
            log.warning("A batch is given back: %s", _problem(error))
            persist(partial(self._abandon, batch, error), stop)

    def _abandon(self, batch: int, error: Exception) -> None:
        with self._engine.begin() as connection:
            _give_back(connection, batch, error)

    def watchlist(self, connection: Connection) -> tuple[int, Index]:
        version = ledger.read(connection).require_model(self._model).watchlist_version
        return version, self._watchlist.index(connection, version)

    def _each(self, batch: _Batch, digests: Mapping[int, str], step: Callable[[bytes], T]) -> dict[int, T]:
        """Apply a step to each subject's bytes. An error sets back that subject alone."""
        results = {}
        for subject, sha256 in digests.items():
            try:
                data = self._blobs.get(sha256)
                with _ending_if_hung():
                    results[subject] = step(data)
            except Exception as error:
                batch.errors[subject] = error
        return results

    def _describe(self, batch: _Batch) -> None:
        def describe(data: bytes) -> Finding:
            try:
                work = self._matcher.describe(data)
            except UnreadablePicture as error:
                return Finding(state=WorkState.UNREADABLE, problem=first_line(error))
            state = WorkState.ACTIVE if work.protectable else WorkState.TOO_PLAIN
            return Finding(state=state, width=work.width, height=work.height, fingerprint=work.fingerprint)

        with batch.connection.begin():
            digests = watched.undescribed(batch.connection, batch.subjects)
        findings = self._each(batch, digests, describe)
        with batch.finishing() as connection:
            watched.record(connection, self._model, findings, batch.since)

    def _check(self, batch: _Batch) -> None:
        def check(data: bytes) -> Finding:
            try:
                image = self._matcher.check(data, watchlist)
            except UnreadablePicture as error:
                return Finding(state=ImageState.UNREADABLE, problem=first_line(error))
            return Finding(
                state=ImageState.INDEXED,
                width=image.width,
                height=image.height,
                fingerprint=image.fingerprint,
                matches=image.matches,
            )

        with batch.connection.begin():
            version, watchlist = self.watchlist(batch.connection)
            digests = archived.unchecked(batch.connection, batch.subjects, version)
        findings = self._each(batch, digests, check)
        with batch.finishing() as connection:
            archived.record(connection, self._model, version, findings, batch.since)

    def _search(self, batch: _Batch) -> None:
        """Shortlist the archive for new works. Rechecking the shortlist decides, exactly as for a new image."""
        with batch.connection.begin():
            new = fingerprints.watched(batch.connection, self._model, batch.subjects)
            _, watchlist = self.watchlist(batch.connection)
            archive = self._archive.index(batch.connection, ledger.read(batch.connection).archive_version)
        digests = {work: entry.sha256 for work, entry in new.items()}
        twins = self._each(batch, digests, lambda data: self._matcher.duplicates(data, watchlist))
        suspects = self._matcher.suspects([entry.fingerprint for entry in new.values()], archive) if new else []
        with batch.finishing() as connection:
            newest = max((entry.position for entry in new.values()), default=0)
            archived.queue_rechecks(connection, suspects, newest, batch.since)
            pairs = [(new[work].position, twin) for work, found in twins.items() for twin in found]
            watched.mark_duplicates(connection, [(one, other) for one, other in pairs if one != other])


@contextmanager
def _ending_if_hung() -> Iterator[None]:
    """End the process, with a traceback, if the block hangs. This works inside native code too, unlike a signal."""
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=sys.__stderr__ or sys.stderr)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
