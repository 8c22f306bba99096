"""Quantizes descriptors to visual words, each with a signature that places the descriptor within its word.

A descriptor is projected onto axes that mirroring leaves alone (the even half) and axes whose sign it changes (the odd
half). A word is a centroid of each half. The odd centroids count in both signs, so a patch and its mirror image get one
word and one signature, and differ only in the bit `flipped`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ndr_core.arrays import Array, Bits, Floats, inlined, kernel
from ndr_core.lanes import Lanes, bits, full, gather, load, reinterpret, store, total

# For each half: the axes that choose its centroid, and those that each give a bit of the signature.
WORD_AXES, SIGNATURE_AXES = 12, 22
# Columns of a vector: the even and the odd word axes, then the even and the odd signature axes.
FIRST_SIGNATURE_AXIS, AXES = 2 * WORD_AXES, 2 * (WORD_AXES + SIGNATURE_AXES)
# A million words keep the lists short at 100,000 works. With its signature, a word fills 64 bits.
HALF_BITS = 10
CENTROIDS, WORD_BITS = 1 << HALF_BITS, 2 * HALF_BITS
# A feature is indexed under one word, and looked up under this many, drawn from the nearest centroids of each half.
LOOKUPS, NEAREST = 16, 6

_N = 16  # Features that are quantized at once, one in each lane.
# Only the nearest centroid of each run of this many is ranked, which seldom loses one, and never the nearest of all.
_RUN = 16
# The ranks of the two centroids, for each word that may be among the nearest.
_PAIRS = np.array([(i, j) for i in range(NEAREST) for j in range(NEAREST) if (i + 1) * (j + 1) <= 2 * NEAREST])
_SIGNED = 2 * SIGNATURE_AXES
# Added to a score, to make that of any near centroid positive.
_LIFT = 0.25
_LANES = np.arange(_N, dtype=np.int32)
# A ranking key is a positive float, with the low bits of its fraction replaced by what is ranked.
_TAG = (1 << HALF_BITS + 1) - 1


class Candidates(NamedTuple):
    """(n, LOOKUPS) arrays, nearest word first."""

    keys: Bits  # The signature, above WORD_BITS of the word: its even centroid, above its odd one.
    sure: Bits  # Those bits of the key's signature that a small change would not flip.
    flipped: Array
    excess: Floats  # The squared distance over the nearest word's, less 1.


@dataclass(frozen=True, kw_only=True)
class Codebook:
    mean: Floats  # (128,)
    axes: Floats  # (128, AXES)
    centroids: Floats  # (2, CENTROIDS, WORD_AXES + 1): the even, then the odd. Last comes half the squared length.
    middles: Floats  # (2, CENTROIDS, SIGNATURE_AXES): the mean of each centroid's features, on the signature axes
    margin: Floats  # (): a bit is sure if the feature is this far from the middle

    def project(self, descriptors: Floats) -> Floats:
        """(n, AXES) vectors, of unit length on the word axes and on the signature axes."""
        return normalised(descriptors @ self.axes, self.mean @ self.axes)

    def candidates(self, vectors: Floats) -> Candidates:
        return Candidates(*nearest_words(vectors, self.centroids, self.middles, float(self.margin)))


@kernel
def normalised(vectors: Floats, mean: Floats) -> Floats:
    for at in range(0, vectors.size, AXES):
        head = load(vectors, at, FIRST_SIGNATURE_AXIS) - load(mean, 0, FIRST_SIGNATURE_AXIS)
        store(vectors, at, head * (1 / np.sqrt(total(head * head) + np.float32(1e-12))))
        tail = load(vectors, at + FIRST_SIGNATURE_AXIS, _SIGNED) - load(mean, FIRST_SIGNATURE_AXIS, _SIGNED)
        store(vectors, at + FIRST_SIGNATURE_AXIS, tail * (1 / np.sqrt(total(tail * tail) + np.float32(1e-12))))
    return vectors


@kernel
def nearest_words(
    vectors: Floats, centroids: Floats, middles: Floats, margin: float
) -> tuple[Bits, Bits, Array, Floats]:
    """The fields of Candidates."""
    n = len(vectors)
    keys, sure = np.empty((n, LOOKUPS), np.uint64), np.empty((n, LOOKUPS), np.uint64)
    flipped, excess = np.empty((n, LOOKUPS), np.uint8), np.empty((n, LOOKUPS), np.float32)
    halves, pairs = np.empty((2, NEAREST, _N), np.int32), np.empty((LOOKUPS, _N), np.int32)
    tile, parts, scores = (
        np.empty((WORD_AXES, _N), np.float32),
        np.empty((2, NEAREST, 2), np.int64),
        pairs.view(np.float32),
    )
    for first in range(0, n, _N):
        rows = min(load(_LANES, 0, _N) + first, n - 1) * AXES
        for half in range(2):
            for axis in range(WORD_AXES):
                store(tile, axis * _N, gather(vectors, rows + (half * WORD_AXES + axis), np.float32))
            _rank_centroids(tile, centroids, half, halves)
        pairs[:] = 0
        for pair in range(len(_PAIRS)):
            even, odd = load(halves, _PAIRS[pair, 0] * _N, _N), load(halves, (NEAREST + _PAIRS[pair, 1]) * _N, _N)
            score = reinterpret(even & ~_TAG, np.float32) + reinterpret(odd & ~_TAG, np.float32)
            _insert(reinterpret(score, np.int32) & ~31 | pair, pairs, 0, LOOKUPS)
        for lane in range(min(_N, n - first)):
            i = first + lane
            for half in range(2):
                for rank in range(NEAREST):
                    part = _half_of_key(vectors, i, half, halves[half, rank, lane] & _TAG, middles, margin)
                    parts[half, rank, 0], parts[half, rank, 1] = part
            # A score is 2 * _LIFT + 1/2, less half the squared distance.
            nearest = max(2 * _LIFT + 0.5 - scores[0, lane], 1e-3)
            for k in range(LOOKUPS):
                a, b = _PAIRS[pairs[k, lane] & 31, 0], _PAIRS[pairs[k, lane] & 31, 1]
                keys[i, k], sure[i, k] = parts[0, a, 0] | parts[1, b, 0], parts[0, a, 1] | parts[1, b, 1]
                flipped[i, k] = halves[1, b, lane] >> HALF_BITS & 1
                excess[i, k] = (scores[0, lane] - scores[k, lane]) / nearest
    return keys, sure, flipped, excess


@inlined
def _rank_centroids(tile: Floats, centroids: Floats, half: int, ranked: Array) -> None:
    """Fills ranked[half] with the keys of the nearest centroids, tagged with their number and, above it, their sign."""
    for rank in range(NEAREST):
        store(ranked, (half * NEAREST + rank) * _N, full(np.int32(0), _N))
    for run in range(0, CENTROIDS, _RUN):
        best = full(np.int32(0), _N)
        for step in range(_RUN):
            centroid = np.uint64(run + step)
            dot = load(tile, 0, _N) * centroids[half, centroid, 0]
            for axis in range(1, WORD_AXES):
                dot += load(tile, axis * _N, _N) * centroids[half, centroid, axis]
            tag = full(np.int32(centroid), _N)
            if half:
                tag, dot = tag | reinterpret(dot, np.int32) >> 31 & CENTROIDS, abs(dot)
            score = dot + (np.float32(_LIFT) - centroids[half, centroid, WORD_AXES])
            best = max(best, reinterpret(score, np.int32) & ~_TAG | tag)
        _insert(best, ranked, half * NEAREST * _N, NEAREST)


@inlined
def _insert(key: Lanes, ranked: Array, at: int, count: int) -> None:
    """Puts each lane's key in its place among the highest so far."""
    for rank in range(count):
        held = load(ranked, at + rank * _N, _N)
        store(ranked, at + rank * _N, max(held, key))
        key = min(held, key)


@inlined
def _half_of_key(vectors: Floats, i: int, half: int, tag: int, middles: Floats, margin: float) -> tuple[int, int]:
    """One half's bits of a key, and its sure bits. Bit j says whether the vector exceeds the middle on axis j."""
    centroid, sign, shift = tag & CENTROIDS - 1, 1 - 2 * (tag >> HALF_BITS), WORD_BITS + half * SIGNATURE_AXES
    offset = load(vectors, i * AXES + FIRST_SIGNATURE_AXIS + half * SIGNATURE_AXES, SIGNATURE_AXES) * sign
    offset -= load(middles, (half * CENTROIDS + centroid) * SIGNATURE_AXES, SIGNATURE_AXES)
    return bits(offset > 0) << shift | centroid << HALF_BITS * (1 - half), bits(abs(offset) > margin) << shift
