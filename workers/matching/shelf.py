"""A worker's view of the watchlist, or of one shard of the archive.

It maps the files that its machine's indexer keeps, and builds in its own memory the few newest entries that they lack.
So it is always exactly up to date, and never waits for a merge.
"""

import logging
from pathlib import Path

from sqlalchemy import Connection

from ndr_core import Index, Segment
from ndr_core.errors import NdrError
from workers import metrics
from workers.matching import segment_files
from workers.matching.segment_files import Cover, SegmentFile
from workers.metrics import Stage
from workers.store import fingerprints
from workers.store.fingerprints import Source, Span
from workers.store.schema.matching import Kept

log = logging.getLogger(__name__)

# The most entries that are fetched and built at once: about 60 MB of fingerprints.
MOST_BUILT = {Kept.WATCHLIST: 2_000, Kept.ARCHIVE: 20_000}
# A worker that starts checks the sums of files up to this size. The indexer checks larger ones, in the background.
VERIFIED_BYTES = 256 << 20
# A merge may take files away between listing and opening them.
TRIES = 3


class NotReady(NdrError):
    """The indexer has more to build than a worker can do without."""


class Shelf:
    def __init__(self, root: Path, source: Source, model: str) -> None:
        self._folder, self._source, self._model = segment_files.folder_of(root, source), source, model
        self._mapped: dict[SegmentFile, Segment] = {}
        self._basis: tuple[Span, list[SegmentFile]] | None = None
        self._index = Index()

    def index(self, connection: Connection) -> tuple[int, Index]:
        """The current version, and its index. The connection must be outside a transaction."""
        for _ in range(TRIES):
            files = segment_files.listed(self._folder)
            with fingerprints.snapshot(connection):
                whole = fingerprints.whole(connection, self._source, self._model)
                if (whole, files) != self._basis:
                    with metrics.timed(Stage.INDEX):
                        index = self._assemble(connection, segment_files.cover(connection, self._source, whole, files))
                    if index is None:
                        continue
                    self._basis, self._index = (whole, files), index
            return whole.version, self._index
        raise NotReady(f"this machine's index of the {self._source.kept} is being built")

    def require_untouched(self) -> None:
        """Results must not be stored if a file was written to while they were found."""
        used = {file.path for file in self._mapped}
        if any(file.path in used and not file.untouched for file in segment_files.listed(self._folder)):
            raise NotReady(f"this machine's index of the {self._source.kept} was damaged while in use")

    def _assemble(self, connection: Connection, cover: Cover) -> Index | None:
        most = MOST_BUILT[self._source.kept]
        if sum(gap.last - gap.after for gap in cover.gaps) > most:
            return None
        mapped = {file: segment for file in cover.chain if (segment := self._open(file)) is not None}
        if len(mapped) < len(cover.chain):
            return None
        self._mapped = mapped
        missing = [entry for gap in cover.gaps for entry in fingerprints.entries(connection, self._source, gap, most)]
        removed = [id for file in cover.chain for id in fingerprints.tombstones(connection, self._source, file.span)]
        return Index([*mapped.values(), *([Segment.build(missing)] if missing else [])], removed)

    def _open(self, file: SegmentFile) -> Segment | None:
        if file in self._mapped:
            return self._mapped[file]
        return open_or_discard(file, verify=self._basis is None and file.size <= VERIFIED_BYTES)


def open_or_discard(file: SegmentFile, *, verify: bool) -> Segment | None:
    """None if the file is gone, or is damaged. The indexer fills the gap."""
    try:
        return Segment.open(file.path, verify=verify)
    except FileNotFoundError:
        return None
    except NdrError:
        discard(file)
        return None


def discard(file: SegmentFile) -> None:
    log.warning("The index file %s is damaged: building it again.", file.path.name)
    file.path.unlink(missing_ok=True)
