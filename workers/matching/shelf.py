"""The local copy of the watchlist or the archive: immutable segment files that a machine's processes share.

It is only a cache. A file is named for the positions that it covers and the random stamp of its last row. So one that
comes from another database, another model or a history undone by a restore is built again, as a damaged one is.
"""

import logging
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection

from ndr_core import Index, Segment
from ndr_core.errors import NdrError
from workers.store import fingerprints
from workers.store.fingerprints import Table

log = logging.getLogger(__name__)

# Rows fetched and built at a time: about 25 MB of fingerprints.
STEP = {Table.WATCHLIST: 500, Table.ARCHIVE: 5000}
# A segment absorbs the next unless it is this many times as large, which leaves a handful of segments at any size.
TIER_RATIO = 4
# Bounds the memory and the time that one merge takes.
MAX_MERGED_BYTES = 512 << 20

_NAME = re.compile(r"(\d+)-(\d+)-([0-9a-f]{32})\.segment")


@dataclass(frozen=True, kw_only=True)
class _File:
    """The segment of the positions greater than `after`, up to `last`."""

    path: Path
    after: int
    last: int
    stamp: str


class Shelf:
    def __init__(self, folder: Path, table: Table, model: str) -> None:
        self._folder, self._table, self._model = folder, table, model
        self._open: dict[_File, Segment] = {}
        self._version: int | None = None
        self._index = Index()

    def index(self, connection: Connection, version: int) -> Index:
        """An index that holds at least this version, which the caller has read from the ledger."""
        if version != self._version or len(self._genuine(connection, self._open)) < len(self._open):
            removed = fingerprints.tombstones(connection) if self._table is Table.WATCHLIST else frozenset()
            self._version = None
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self._folder / "lock"):
                self._open_chain(connection)
                self._catch_up(connection, version, removed)
            self._index, self._version = Index(list(self._open.values()), removed), version
        return self._index

    def _genuine(self, connection: Connection, files: Collection[_File]) -> list[_File]:
        stamps = fingerprints.stamps(connection, self._table, self._model, [file.last for file in files])
        return [file for file in files if stamps.get(file.last) == file.stamp]

    def _open_chain(self, connection: Connection) -> None:
        """Open the sound files that cover the positions from the first without a gap, and delete all others."""
        paths = [path for path in self._folder.iterdir() if path.name != "lock"]
        files = self._genuine(connection, [file for path in paths if (file := _parse(path))])
        chain: dict[_File, Segment] = {}
        covered = 0
        for file in sorted(files, key=lambda file: (file.after, -file.last)):
            if file.after == covered and (segment := self._load(file)) is not None:
                chain[file], covered = segment, file.last
        for path in set(paths) - {file.path for file in chain}:
            shutil.rmtree(path) if path.is_dir() else path.unlink()  # An interrupted save leaves a folder.
        self._open = chain

    def _load(self, file: _File) -> Segment | None:
        if file in self._open:
            return self._open[file]
        try:
            return Segment.open(file.path)
        except NdrError:
            log.warning("The index file %s is damaged: building it again.", file.path.name)
            return None

    def _catch_up(self, connection: Connection, version: int, removed: Collection[int]) -> None:
        while (covered := max((file.last for file in self._open), default=0)) < version:
            entries = fingerprints.entries_after(connection, self._table, self._model, covered, STEP[self._table])
            if not entries:
                return
            segment = Segment.build((entry.position, entry.data) for entry in entries if entry.data)
            self._save(segment, covered, entries[-1].position, entries[-1].stamp)
            self._merge_tail(removed)

    def _merge_tail(self, removed: Collection[int]) -> None:
        files = list(self._open)
        tail = [files.pop()]
        while files and files[-1].last - files[-1].after < TIER_RATIO * (tail[-1].last - tail[0].after):
            if sum(file.path.stat().st_size for file in (files[-1], *tail)) > MAX_MERGED_BYTES:
                break
            tail.insert(0, files.pop())
        if len(tail) > 1:
            merged = Segment.merge([self._open.pop(file) for file in tail], removed)
            self._save(merged, tail[0].after, tail[-1].last, tail[-1].stamp)
            for file in tail:
                file.path.unlink()  # Processes that have it mapped keep reading it.

    def _save(self, segment: Segment, after: int, last: int, stamp: str) -> None:
        path = self._folder / f"{after}-{last}-{stamp}.segment"
        segment.save(path)
        self._open[_File(path=path, after=after, last=last, stamp=stamp)] = Segment.open(path)


def _parse(path: Path) -> _File | None:
    name = _NAME.fullmatch(path.name)
    return name and _File(path=path, after=int(name[1]), last=int(name[2]), stamp=name[3])
