"""Checks files of images against files of works, on all cores."""

from collections.abc import Iterator, Sequence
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
from ndr_core.runtime import is_compiled, single_threaded, warm_up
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
    single_threaded()
    matcher = Matcher(Model.load(model))
    if not is_compiled():
        warm_up(matcher)
    with Pool(jobs, 2 * len(works) + len(images)) as pool:
        entries: list[tuple[int, bytes]] = []
        codes = np.empty(len(works), np.uint64)
        for id, work in enumerate(pool.map(partial(_describe, matcher), works)):
            if isinstance(work, Skipped):
                yield work
                continue
            if not work.protectable:
                yield Registered(works[id], protectable=False, duplicate_of=None)
                continue
            codes[len(entries)] = code = hash_codes(read_fingerprint(work.fingerprint)["vectors"])[0]
            near = np.flatnonzero(np.bitwise_count(codes[: len(entries)] ^ code) <= DUPLICATE_BITS)[:DUPLICATES_TRIED]
            twins = (
                matcher.duplicates(read_picture(works[id]), Index([Segment.build(entries[i] for i in near)]))
                if len(near)
                else []
            )
            entries.append((id, work.fingerprint))
            yield Registered(works[id], protectable=True, duplicate_of=works[twins[0]] if twins else None)
        watchlist = SavedIndex(Segment.build(entries), pool.folder / "watchlist")
        del entries
        yield from pool.map(partial(_check, matcher, watchlist), images)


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
