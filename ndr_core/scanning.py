"""Checks files of images against files of works, on all cores."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ndr_core.errors import UnreadablePicture
from ndr_core.files import read_picture
from ndr_core.fingerprints import read_fingerprint
from ndr_core.matcher import DescribedWork, Matcher
from ndr_core.matches import Match
from ndr_core.model import Model
from ndr_core.pool import Pool
from ndr_core.runtime import prepared
from ndr_core.segments import Index, SavedIndex, Segment
from ndr_core.texture import hash_codes

# Works whose hash codes differ in more bits than this are not duplicates; nor are more than this many tried.
DUPLICATE_BITS, DUPLICATES_TRIED = 8, 3


@dataclass(frozen=True)
class Registered:
    path: Path
    protectable: bool  # If not, no image is checked against it.
    duplicate_of: Path | None


@dataclass(frozen=True)
class Checked:
    path: Path
    matches: list[Match]  # Each one's `work` is a position in the list of works.


@dataclass(frozen=True)
class Skipped:
    path: Path
    reason: str


def scan(
    works: Sequence[Path], images: Sequence[Path], *, model: Path | None = None, jobs: int | None = None
) -> Iterator[Registered | Checked | Skipped]:
    """Yields one event for each work, then one for each image, in order."""
    matcher = prepared(Matcher(Model.load(model)))
    with Pool(jobs, 2 * len(works) + len(images)) as pool:
        with _Spool(pool.folder / "fingerprints", len(works)) as spool:
            for id, work in enumerate(pool.map(partial(_describe, matcher), works)):
                if isinstance(work, Skipped):
                    yield work
                elif work.protectable:
                    twins = _twins(matcher, works[id], spool.add(id, work.fingerprint))
                    yield Registered(works[id], protectable=True, duplicate_of=works[twins[0]] if twins else None)
                else:
                    yield Registered(works[id], protectable=False, duplicate_of=None)
            watchlist = SavedIndex(map(spool.entry, range(len(spool.places))), pool.folder / "watchlist")
        yield from pool.map(partial(_check, matcher, watchlist), images)


class _Spool(ExitStack):
    """The fingerprints so far, in a file, since a large watchlist's would not fit in memory."""

    def __init__(self, path: Path, most: int) -> None:
        super().__init__()
        self.callback(path.unlink)
        self._file, self._codes = self.enter_context(path.open("a+b")), np.empty(most, np.uint64)
        self.places: list[tuple[int, int, int]] = []  # Each one's id, offset and length.

    def add(self, id: int, fingerprint: bytes) -> list[tuple[int, bytes]]:
        """Returns the earlier works that look most like this one."""
        self._codes[len(self.places)] = code = hash_codes(read_fingerprint(fingerprint)[0]["vectors"])[0]
        apart = np.bitwise_count(self._codes[: len(self.places)] ^ code)
        near = np.flatnonzero(apart <= DUPLICATE_BITS)
        self.places.append((id, self._file.seek(0, os.SEEK_END), self._file.write(fingerprint)))
        return [self.entry(i) for i in near[np.argsort(apart[near], kind="stable")[:DUPLICATES_TRIED]]]

    def entry(self, number: int) -> tuple[int, bytes]:
        id, offset, length = self.places[number]
        self._file.seek(offset)
        return id, self._file.read(length)


def _twins(matcher: Matcher, path: Path, alike: list[tuple[int, bytes]]) -> list[int]:
    try:
        return matcher.duplicates(read_picture(path), Index([Segment.build(alike)])) if alike else []
    except UnreadablePicture:  # The file has changed since it was described.
        return []


def _describe(matcher: Matcher, path: Path) -> DescribedWork | Skipped:
    try:
        return matcher.describe(read_picture(path))
    except UnreadablePicture as error:
        return Skipped(path, str(error))


def _check(matcher: Matcher, watchlist: SavedIndex, path: Path) -> Checked | Skipped:
    try:
        return Checked(path, matcher.check(read_picture(path), watchlist.index).matches)
    except UnreadablePicture as error:
        return Skipped(path, str(error))
