"""QOSS's rough filter (Eq. 8): the stored sketches whose hash codes are near an arrival's.

Codes are sorted, so those that share their top bits, which are the signs on the strongest axes, lie together. In a
large index a query reads only the runs that agree with it on those of these axes about which it is surest.
"""

import math
from typing import NamedTuple

import numpy as np

from ndr_core.arrays import Array, Bits, Floats, Ints, kernel, leaf, signed
from ndr_core.lanes import bits, convert, load, lowest_bit, popcount
from ndr_core.texture import DIMENSIONS, hash_codes

PREFIX_BITS = 10
# The threshold in an archive, whose images have none of their own.
ARCHIVE_BITS = 22
_RUN = 8


class Table(NamedTuple):
    """A segment's sketches in order of code. The first two are followed by spare values, to be read in runs."""

    codes: Bits
    code_bits: Array  # Each code's threshold.
    code_sketches: Array
    code_starts: Array  # Where each prefix begins.


def table(vectors: Array, thresholds: Array | None) -> Table:
    codes = hash_codes(vectors)
    order = np.argsort(codes, kind="stable").astype(np.int32)
    limits = np.full(len(codes), ARCHIVE_BITS) if thresholds is None else thresholds[order]
    starts = np.searchsorted(
        codes[order] >> (DIMENSIONS - PREFIX_BITS), np.arange((1 << PREFIX_BITS) + 1, dtype=np.uint64)
    )
    return Table(
        np.pad(codes[order], (0, _RUN)), np.pad(limits.astype(np.uint8), (0, _RUN)), order, starts.astype(np.int32)
    )


def free_bits(pictures: int, budget: int) -> int:
    """How many bits of the prefix may differ, if a query is to read the codes of at most about `budget` pictures."""
    return max(0, PREFIX_BITS - max(0, math.ceil(math.log2(max(1, pictures) / budget))))


@kernel
def survivors(
    queries: Floats,
    free: int,
    most: int,
    counts: Ints,
    owners: Array,
    alive: Array,
    codes: Bits,
    limits: Array,
    sketches: Array,
    starts: Array,
) -> Ints:
    """(n, 3) rows of sketch, query and Hamming distance, for a Table's codes that are within their thresholds.

    `counts` tallies the distances over all segments. Once it holds `most`, farther codes are passed over.
    """
    found, count, farthest = np.empty((4 * most, 3), np.int64), 0, cutoff(counts, most)
    for query in range(len(queries)):
        code, loose = bits(load(queries, query * DIMENSIONS, DIMENSIONS) <= 0), 0
        if free < PREFIX_BITS:
            for bit in np.argsort(np.abs(queries[query, DIMENSIONS - PREFIX_BITS :]))[:free]:
                loose |= 1 << bit
        fixed, varied = code >> DIMENSIONS - PREFIX_BITS & (1 << PREFIX_BITS) - 1 & ~loose, loose
        while True:
            start, end = (
                (starts[fixed | varied], starts[(fixed | varied) + 1])
                if free < PREFIX_BITS
                else (starts[0], starts[-1])
            )
            for at in range(start, end, _RUN):
                allowed = min(convert(load(limits, at, _RUN), np.uint64), farthest)
                passed = bits(popcount(load(codes, at, _RUN) ^ code) <= allowed) & (1 << min(_RUN, end - at)) - 1
                while passed:
                    i, passed = at + lowest_bit(passed), passed & (passed - 1)
                    if alive[owners[sketches[i]]]:
                        if count == len(found):
                            found = np.concatenate((found, found))
                        distance = popcount(signed(codes[i]) ^ code)
                        found[count, 0], found[count, 1], found[count, 2] = sketches[i], query, distance
                        counts[distance] += 1
                        count, farthest = count + 1, cutoff(counts, most)
            if not varied:
                break
            varied = varied - 1 & loose
    return found[:count]


@leaf
def cutoff(counts: Ints, most: int) -> int:
    """The least distance within which `most` codes lie."""
    for distance in range(DIMENSIONS):
        most -= counts[distance]
        if most <= 0:
            return distance
    return DIMENSIONS
