"""Runs one batch of jobs: reads, matches with no transaction open, then writes everything in one transaction."""

import logging
import threading
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

from sqlalchemy import Engine

from ndr_core import Index, Matcher, Segment
from ndr_core.errors import UnreadablePicture
from workers import metrics
from workers.blobs import BlobStore
from workers.chunks import sliced
from workers.matching.batches import Batch, give_back, problem
from workers.matching.memory import give_back_freed
from workers.matching.shelf import Shelf
from workers.metrics import Stage
from workers.outages import persist
from workers.records import Finding
from workers.store import archive, jobs, ledger, lookups, raising, watchlist
from workers.store.fingerprints import Source
from workers.store.schema import ImageState, JobKind, WorkState
from workers.store.schema.matching import Kept
from workers.text import first_line

log = logging.getLogger(__name__)

# A worker that is frozen, and so cannot end itself, loses its jobs after this many times the limit on a hang.
FROZEN_HANGS = 3
# A shard that is no longer searched is let go, so that files which a merge has replaced free their disk space.
IDLE_SHARD_SECONDS = 60
# And so is the least recent one past this many, since each holds a few files open.
MOST_OPEN_SHARDS = 32
# The suspects of one shard that a lookup verifies, newest first: a second or two of work.
MOST_LOOKED_AT = 500
# Alerts that a returning work raises under one hold of the ledger's lock.
USES_STEP = 1000


class Runner:
    def __init__(self, engine: Engine, blobs: BlobStore, matcher: Matcher, index: Path, hang_seconds: float) -> None:
        self._engine, self._blobs, self._matcher, self._hang_seconds = engine, blobs, matcher, hang_seconds
        self._model, self._index_folder = matcher.model.id, index
        self._watchlist = Shelf(index, Source(Kept.WATCHLIST), self._model)
        self._shards: dict[int, tuple[Shelf, float]] = {}

    def run(self, batch: int, stop: threading.Event) -> bool:
        """Do a batch's jobs, or give them back. Running a batch twice is harmless. May block while an outage lasts.

        Returns False if something held up the whole batch. Raises ModelChanged if this worker has become useless.
        """
        recent = list(self._shards.items())[-MOST_OPEN_SHARDS:]
        self._shards = {shard: (shelf, until) for shard, (shelf, until) in recent if until > time.monotonic()}
        patience = timedelta(seconds=FROZEN_HANGS * self._hang_seconds)
        try:
            with self._engine.connect() as connection, jobs.claim(connection, batch, patience) as claimed:
                if not claimed:
                    return True
                self._do(running := Batch(connection, batch, claimed, self._hang_seconds))
                return not running.held_up
        except Exception as error:
            log.warning("A batch is given back: %s", problem(error))
            persist(partial(self._abandon, batch, error), stop)
            if isinstance(error, ledger.ModelChanged):
                raise
            return False
        finally:
            metrics.flush(self._engine)

    def load_watchlist(self) -> None:
        with self._engine.connect() as connection:
            self._watchlist.index(connection)

    def _abandon(self, batch: int, error: Exception) -> None:
        with self._engine.begin() as connection:
            give_back(connection, batch, error)

    def _do(self, batch: Batch) -> None:
        steps = {
            JobKind.DESCRIBE: self._describe,
            JobKind.SEARCH: self._search_shard if batch.shard else self._begin_search,
            JobKind.CHECK: self._check,
            JobKind.RECHECK: self._check,
            JobKind.LOOKUP: self._look_in_shard if batch.shard else self._begin_lookup,
        }
        steps[batch.kind](batch)
        if batch.kind not in jobs.OF_IMAGES:
            give_back_freed()

    def _shard(self, shard: int) -> Shelf:
        held = self._shards.pop(shard, None)
        shelf = held[0] if held else Shelf(self._index_folder, Source(Kept.ARCHIVE, shard), self._model)
        self._shards[shard] = shelf, time.monotonic() + IDLE_SHARD_SECONDS
        return shelf

    def _as_work(self, data: bytes) -> Finding:
        try:
            work = self._matcher.describe(data)
        except UnreadablePicture as error:
            return Finding(state=WorkState.UNREADABLE, problem=first_line(error))
        state = WorkState.ACTIVE if work.protectable else WorkState.TOO_PLAIN
        return Finding(state=state, width=work.width, height=work.height, fingerprint=work.fingerprint)

    def _as_image(self, index: Index, data: bytes) -> Finding:
        try:
            image = self._matcher.check(data, index)
        except UnreadablePicture as error:
            return Finding(state=ImageState.UNREADABLE, problem=first_line(error))
        return Finding(
            state=ImageState.INDEXED,
            width=image.width,
            height=image.height,
            fingerprint=image.fingerprint,
            matches=image.matches,
        )

    def _catch_up(self, batch: Batch) -> None:
        """A work that was paused or removed has matches, whose images were seen meanwhile."""
        with batch.connection.begin():
            uses = raising.uses(batch.connection, batch.subjects)
        for some in sliced(uses, USES_STEP):
            with batch.connection.begin():
                ledger.lock(batch.connection)
                raising.raise_for_sightings(batch.connection, [sighting for use in some for sighting in use])

    def _describe(self, batch: Batch) -> None:
        self._catch_up(batch)
        with batch.connection.begin():
            digests = watchlist.undescribed(batch.connection, batch.subjects)
        findings = batch.each_picture(Stage.DESCRIBE, self._blobs, digests, self._as_work)
        with batch.finishing() as connection:
            watchlist.record(connection, self._model, findings, batch.since)

    def _check(self, batch: Batch) -> None:
        version, index = self._watchlist.index(batch.connection)
        with batch.connection.begin():
            digests = archive.unchecked(batch.connection, batch.subjects, version)
        findings = batch.each_picture(Stage.MATCH, self._blobs, digests, partial(self._as_image, index))
        self._watchlist.require_untouched()
        with batch.finishing() as connection:
            archive.record(connection, self._model, version, findings, batch.since)

    def _begin_search(self, batch: Batch) -> None:
        """Note which new works repeat others, and add their job for each shard."""
        with batch.connection.begin():
            new = watchlist.watched(batch.connection, self._model, batch.subjects)
        _, index = self._watchlist.index(batch.connection)
        digests = {work: entry.sha256 for work, entry in new.items()}
        twins = batch.each_picture(
            Stage.SEARCH, self._blobs, digests, lambda data: self._matcher.duplicates(data, index)
        )
        with batch.finishing() as connection:
            watchlist.begin_searches(connection, {work: new[work].position for work in twins}, batch.since)
            pairs = [(new[work].position, twin) for work, found in twins.items() for twin in found]
            watchlist.mark_duplicates(connection, [(one, other) for one, other in pairs if one != other])

    def _search_shard(self, batch: Batch) -> None:
        """Shortlist a shard for new works. Rechecking the shortlist decides, exactly as for a new image."""
        with batch.connection.begin():
            new = watchlist.watched(batch.connection, self._model, batch.subjects)
        shelf = self._shard(batch.shard)
        _, index = shelf.index(batch.connection)
        suspects = batch.each(Stage.SEARCH, new, lambda work: self._matcher.suspects([work.fingerprint], index))
        shelf.require_untouched()
        needed: dict[int, int] = {}
        # An image must meet the newest of the works that name it.
        for work in sorted(suspects, key=lambda work: new[work].position):
            needed |= dict.fromkeys(suspects[work], new[work].position)
        with batch.finishing() as connection:
            archive.queue_rechecks(connection, needed, batch.since)

    def _begin_lookup(self, batch: Batch) -> None:
        with batch.connection.begin():
            pictures = {
                id: data for id in batch.subjects if (data := lookups.picture(batch.connection, id)) is not None
            }
        findings = batch.each(Stage.DESCRIBE, pictures, self._as_work)
        with batch.finishing() as connection:
            for lookup, finding in findings.items():
                if finding.state is WorkState.TOO_PLAIN:
                    finding = Finding(state=finding.state, problem="the picture has too little detail to be found.")
                lookups.record_description(connection, lookup, finding, batch.since)

    def _look_in_shard(self, batch: Batch) -> None:
        """Check a shard's suspects against a watchlist that holds the uploaded picture alone."""
        (lookup,) = batch.subjects
        _, index = self._shard(batch.shard).index(batch.connection)
        with batch.connection.begin():
            fingerprint = lookups.fingerprint(batch.connection, lookup)
        wanted = [fingerprint] if fingerprint else []
        with batch.ending_if_hung():
            suspects = sorted(self._matcher.suspects(wanted, index))
        with batch.connection.begin():
            digests = archive.images_at(batch.connection, suspects[-MOST_LOOKED_AT:])
        alone, hits, complete = Index([Segment.build(enumerate(wanted))]), [], len(suspects) <= MOST_LOOKED_AT
        for image, data in zip(digests, self._blobs.get_many(digests.values()), strict=True):
            if isinstance(data, Exception):
                complete = False
                continue
            with batch.ending_if_hung():
                matches = self._as_image(alone, data).matches
            hits += [{"image_id": image, **vars(match)} for match in matches]
        with batch.finishing() as connection:
            lookups.record_hits(connection, lookup, hits, complete=complete)
