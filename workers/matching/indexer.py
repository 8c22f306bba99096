"""Keeps one machine's index files: copies new fingerprints from PostgreSQL, merges files, and replaces damaged ones.

It is their only writer, and a process of its own, so that matching never waits for it. It may be killed at any moment.
"""

import errno
import logging
import math
import shutil
import signal
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection, Engine

from ndr_core import Model, Segment
from ndr_core.errors import NdrError
from ndr_core.runtime import single_threaded
from workers.matching import compaction, segment_files
from workers.matching.memory import give_back_freed
from workers.matching.segment_files import Cover, SegmentFile
from workers.matching.shelf import MOST_BUILT, discard, open_or_discard
from workers.outages import persist
from workers.settings import Settings
from workers.settings.matching import Part
from workers.store import fingerprints, ledger
from workers.store.database import open_database
from workers.store.fingerprints import Source, Span
from workers.store.presence import Role, announce
from workers.store.schema.matching import Kept

log = logging.getLogger(__name__)

# How often each source is looked at. Workers build for themselves what has come since.
WATCHLIST_SECONDS, GROWING_SHARD_SECONDS, FULL_SHARD_SECONDS = 0.5, 5, 10
# Larger merges run in the background, one at a time, while new entries keep being copied.
BRIEF_BYTES = 256 << 20
# A merge holds its features in memory: about 1 GB at these sizes, which are 150,000 works or 350,000 images.
LARGEST_BYTES = {Kept.WATCHLIST: 5 << 30, Kept.ARCHIVE: 1 << 30}
# A disk can damage a file with no write to show for it, so each one's checksum is read this often.
SCRUB_SECONDS = 24 * 3600
# Left free for a database on the same disk.
RESERVE_BYTES = 64 << 20


class Indexer:
    def __init__(self, engine: Engine, root: Path, model: str, part: Part | None, background: Executor) -> None:
        self._engine, self._root, self._model, self._part, self._background = engine, root, model, part, background
        self._drafts = root / "drafts"
        self._looked_at: dict[Source, float] = {}
        self._scrubbed_at: dict[Path, float] = {}
        self._largest: dict[Path, int] = {}
        self._task: Future[None] | None = None
        self._merging: Collection[SegmentFile] = ()
        _delete(self._drafts)

    def step(self, *, everything: bool = False) -> bool:
        """Do a brief piece of work for each source that is due, or for every one. Returns whether there was any."""
        if self._task and self._task.done():
            task, self._task, self._merging = self._task, None, ()
            task.result()
        with self._engine.connect() as connection:
            with connection.begin():
                now = ledger.read(connection)
            if now.model != self._model:  # A worker has yet to make it the database's model.
                return False
            pauses = self._pauses(now)
            if pauses.keys() != self._looked_at.keys():
                self._keep_only(pauses)
            busy = False
            for source, pause in pauses.items():
                if everything or time.monotonic() - self._looked_at[source] >= pause:
                    self._looked_at[source] = time.monotonic()
                    full = 0 < source.shard <= now.archive_version // now.shard_size
                    if self._tend(connection, source, full=full):
                        self._looked_at[source], busy = -math.inf, True
        return busy

    def _pauses(self, now: ledger.Ledger) -> dict[Source, float]:
        held = [shard for shard in now.shards if self._part and self._part.holds(shard)]
        return {Source(Kept.WATCHLIST): WATCHLIST_SECONDS} | {
            Source(Kept.ARCHIVE, shard): GROWING_SHARD_SECONDS if shard == now.shards[-1] else FULL_SHARD_SECONDS
            for shard in reversed(held)
        }

    def _keep_only(self, sources: Collection[Source]) -> None:
        wanted = {segment_files.folder_of(self._root, source) for source in sources}
        for path in {path for kept in Kept for path in (self._root / kept).glob("*")} - wanted:
            _delete(path)
        self._looked_at = {source: self._looked_at.get(source, -math.inf) for source in sources}

    def _tend(self, connection: Connection, source: Source, *, full: bool) -> bool:
        """Returns whether more is to be done at once."""
        folder = segment_files.folder_of(self._root, source)
        files = segment_files.listed(folder)
        with fingerprints.snapshot(connection):
            cover = segment_files.cover(connection, source, fingerprints.whole(connection, source, self._model), files)
            for file in set(files) - set(cover.chain):
                # Processes that have it mapped keep reading it.
                file.path.unlink(missing_ok=True) if file.untouched else discard(file)
            if cover.gaps:
                if self._copy(connection, source, cover.gaps[0]) or len(cover.gaps) > 1:
                    return True  # Merging once, at the end of a long copy, writes far less.
                cover = segment_files.cover(connection, source, cover.whole, segment_files.listed(folder))
            dead = {file: fingerprints.tombstones(connection, source, file.span) for file in cover.chain}
        if not cover.gaps and not self._compact(source.kept, folder, cover, dead, final=full):
            self._scrub(folder, cover.chain)
        return False

    def _copy(self, connection: Connection, source: Source, gap: Span) -> bool:
        """Write the start of a gap to a file. Returns whether some of the gap is left."""
        entries = fingerprints.entries(connection, source, gap, MOST_BUILT[source.kept])
        span = replace(gap, last=entries[-1][0]) if len(entries) == MOST_BUILT[source.kept] else gap
        size = sum(len(fingerprint) for _, fingerprint in entries)
        self._write(segment_files.folder_of(self._root, source), span, size, Segment.build(entries).save)
        return span != gap

    def _compact(
        self, kept: Kept, folder: Path, cover: Cover, dead: dict[SegmentFile, list[int]], *, final: bool
    ) -> bool:
        busy = [place for place, file in enumerate(cover.chain) if file in self._merging]
        free = cover.chain[max(busy, default=-1) + 1 :]
        limit = min(
            self._largest.get(folder, LARGEST_BYTES[kept]), BRIEF_BYTES if self._task else math.inf, self._room()
        )
        pieces = [_piece(file, len(dead[file])) for file in free]
        files = [free[place] for place in compaction.plan(pieces, limit, eager=kept is Kept.WATCHLIST, final=final)]
        if not files:
            return False
        span = replace(cover.whole, after=files[0].span.after, last=files[-1].span.last)
        merge = partial(self._merge, files, [id for file in files for id in dead[file]], span)
        if sum(file.size for file in files) <= BRIEF_BYTES:
            merge()
        else:
            self._task, self._merging = self._background.submit(merge), files
        return True

    def _merge(self, files: Sequence[SegmentFile], removed: Collection[int], span: Span) -> None:
        # Unverified damage would come out with a sound checksum.
        segments = [segment for file in files if (segment := open_or_discard(file, verify=True)) is not None]
        if len(segments) < len(files):
            return
        folder, size = files[0].path.parent, sum(file.size for file in files)
        try:
            self._write(folder, span, size, partial(Segment.merge, segments, removed))
        except NdrError as error:  # So many small fingerprints or animations that one segment cannot number them.
            log.info("Keeping smaller index files in %s: %s", folder, error)
            self._largest[folder] = size // 2
            return
        for file in files:
            file.path.unlink(missing_ok=True)

    def _scrub(self, folder: Path, chain: Sequence[SegmentFile]) -> None:
        def verify() -> None:
            for file in chain:
                open_or_discard(file, verify=True)

        if self._task is None and time.monotonic() - self._scrubbed_at.get(folder, -math.inf) >= SCRUB_SECONDS:
            self._scrubbed_at[folder] = time.monotonic()
            self._task = self._background.submit(verify)

    def _room(self) -> int:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return shutil.disk_usage(self._root).free - RESERVE_BYTES

    def _write(self, folder: Path, span: Span, size: int, write: Callable[[Path], object]) -> None:
        if size > self._room():
            raise OSError(errno.ENOSPC, "The disk of the local index is full: free some space", str(self._root))
        segment_files.publish(folder, self._drafts, span, write)
        give_back_freed()


def _piece(file: SegmentFile, dead: int) -> compaction.Piece:
    segment = open_or_discard(file, verify=False) if dead else None
    share = dead / len(segment) if segment else 0
    return compaction.Piece(size=file.size, age=time.time() - file.written_ns / 1e9, dead_share=share)


def _delete(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _serve(settings: Settings, model: str, stop: threading.Event) -> None:
    root = settings.private_folder("index")
    with (
        FileLock(root / "indexer.lock"),
        open_database(settings) as engine,
        announce(engine, Role.INDEXER) as presence,
        ThreadPoolExecutor(1) as background,
    ):
        indexer = Indexer(engine, root, model, settings.held_part, background)
        while not stop.is_set():
            presence.wait(0 if indexer.step() else WATCHLIST_SECONDS)


def run(settings: Settings, stop: threading.Event) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A merge is not worth waiting for.
    single_threaded()
    persist(partial(_serve, settings, Model.load(settings.model).id, stop), stop, NdrError)
