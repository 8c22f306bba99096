"""Which segment files to merge next.

Every segment adds to the cost of every search, and every merge rewrites its files. So a file absorbs all that follow it
once they amount to a fair share of it, which leaves a handful of files at any size.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

# A file is left alone while it is this many times as large as all later ones together.
RATIO = 4
# Files this small are always merged.
TINY_BYTES = 1 << 20
# Every image pays for each segment of the watchlist, so once registering has paused, it is merged further.
PAUSE_SECONDS, PAUSED_RATIO = 5, 32
# A small watchlist becomes one file, after a pause long enough to keep the disk's load below this rate.
SMALL_BYTES, SMALL_BYTES_A_SECOND = 64 << 20, 8 << 20
# A file is rewritten without its removed entries when they are this share of it, and in any case when it is this old.
DEAD_SHARE, DEAD_SECONDS = 0.1, 3600


@dataclass(frozen=True, kw_only=True)
class Piece:
    size: int  # bytes
    age: float  # seconds
    dead_share: float


def plan(pieces: Sequence[Piece], limit: float, *, eager: bool = False, final: bool = False) -> range:
    """The places of the neighbours to make one file of, together at most `limit` bytes. Empty if there is no need.

    `eager` is for the watchlist, and `final` for a shard that is full.
    """
    pause = pieces[-1].age if eager and pieces else 0
    ratio = PAUSED_RATIO if pause >= PAUSE_SECONDS else RATIO
    small = max(TINY_BYTES, min(SMALL_BYTES, pause * SMALL_BYTES_A_SECOND))
    starts = [0, *accumulate(piece.size for piece in pieces)]
    for place, piece in enumerate(pieces):
        end = bisect_right(starts, starts[place] + limit) - 1
        if end > place + 1 and (final or piece.size < max(small, ratio * (starts[end] - starts[place + 1]))):
            return range(place, end)
    for place, piece in enumerate(pieces):
        if piece.dead_share and piece.size <= limit and (piece.dead_share >= DEAD_SHARE or piece.age >= DEAD_SECONDS):
            return range(place, place + 1)
    return range(0)
