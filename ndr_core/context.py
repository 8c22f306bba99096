"""Contextual noise reduction: each feature takes the candidate word that best suits its neighbours' words.

Equation numbers are those of the noise-reduction paper; docs/methods.md lists the departures from it. The constants
are the repaired denoiser's. The printed filters, in methods/filters.py, run on the same kernels.
"""

from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Array, Bits, Floats, Ints, inlined, kernel
from ndr_core.codebook import CENTROIDS, HALF_BITS
from ndr_core.keypoints import SIZE, X, Y
from ndr_core.lanes import bits, load, lowest_bit, prefetch

# Neighbours lie within this many of their sizes, so that the graph survives cropping and scaling.
RADIUS = 6.0
MOST_NEIGHBOURS = 8
# A feature chooses among this many of its nearest words.
CANDIDATES = 6
# The paper's m.
ITERATIONS = 5
# The paper's xi, for relatedness on a scale of 0 to 1.
FUSION_RATE = 0.7
# Eq. 2 ignores how well a word fits its descriptor, which loses copies. This is the price of a worse fit.
FIDELITY = 4.0


def conducted(relatedness: Array, fusion_rate: float) -> Floats:
    """The anisotropic filter's conductance (Eq. 6, 7), times the relatedness that it weighs (Eq. 3)."""
    return np.asarray(relatedness * np.exp(-(((1 - relatedness) / fusion_rate) ** 2)), np.float32)


_SUPPORT = conducted(np.arange(256) / 255, FUSION_RATE)


@dataclass(frozen=True, kw_only=True)
class Context:
    """The mutual information (Eq. 1) of the pairs of words that pass the chi-square test.

    A word stands here for its even centroid, since no collection is large enough to relate a million words.
    """

    relatedness: Array  # (CENTROIDS, CENTROIDS) uint8, where 255 stands for 1

    def denoise(self, points: Floats, keys: Bits, excess: Floats) -> Ints:
        """Each feature's choice among its candidates."""
        words, graph = context_words(keys[:, :CANDIDATES]), context_graph(points)
        return choose_words(words, excess, FIDELITY, *graph, self.relatedness, _SUPPORT, False, ITERATIONS)


def context_words(keys: Bits) -> Array:
    return np.asarray(keys >> HALF_BITS & CENTROIDS - 1, np.uint16)


@kernel
def context_graph(points: Floats) -> tuple[Ints, Floats]:
    """(n, MOST_NEIGHBOURS) neighbours, padded with -1, and their weights 1 / D (Eq. 5), which sum to 1."""
    neighbours, closeness = neighbourhoods(points, points[:, SIZE] * np.float32(RADIUS), MOST_NEIGHBOURS)
    for i in range(len(points)):
        total = np.float32(1e-30)
        for slot in range(MOST_NEIGHBOURS):
            closeness[i, slot] = (neighbours[i, slot] >= 0) / max(points[i, SIZE], closeness[i, slot])
            total += closeness[i, slot]
        for slot in range(MOST_NEIGHBOURS):
            closeness[i, slot] /= total
    return neighbours, closeness


@kernel
def neighbourhoods(points: Floats, radii: Floats, most: int) -> tuple[Ints, Floats]:
    """(n, most) neighbours, padded with -1, and their distances in pixels. Each lies within the other's radius."""
    n = len(points)
    neighbours, distances = np.full((n, most), -1), np.zeros((n, most), np.float32)
    xs, ys, reaches = np.zeros(n + 64, np.float32), np.zeros(n + 64, np.float32), np.zeros(n + 64, np.float32)
    for i in range(n):
        xs[i], ys[i], reaches[i] = points[i, X], points[i, Y], radii[i] ** 2
    for i in range(n):
        count = 0
        for first in range(0, n, 64):
            across, down = load(xs, first, 64) - xs[i], load(ys, first, 64) - ys[i]
            near = bits(across * across + down * down < min(load(reaches, first, 64), reaches[i]))
            while near and count < most:
                j, near = first + lowest_bit(near), near & (near - 1)
                if j != i:
                    neighbours[i, count], distances[i, count] = j, np.sqrt((xs[j] - xs[i]) ** 2 + (ys[j] - ys[i]) ** 2)
                    count += 1
    return neighbours, distances


@kernel
def choose_words(
    words: Array,
    excess: Floats,
    fidelity: float,
    neighbours: Ints,
    closeness: Floats,
    relatedness: Array,
    support: Floats,
    median: bool,
    iterations: int,
) -> Ints:
    """Algorithm 1. Returns each feature's choice among its (n, k) candidate words: in a tie, the nearest.

    A term of Eq. 3 is a neighbour's `closeness` (they sum to at most 1) times the `support` (at most 1) for its byte
    of `relatedness`. With `median`, only neighbours of median relatedness count (Eq. 8). A candidate pays `fidelity`
    times its `excess`. The iterations end once no word changes.
    """
    n, most = neighbours.shape
    chosen, stale, degrees = np.zeros(n, np.int64), np.ones(n, np.bool_), np.zeros(n, np.int64)
    around = np.empty((n, most), words.dtype)  # The neighbours' words.
    for i in range(n):
        # No harmony exceeds 1, so a candidate that costs more than that cannot win.
        while degrees[i] < most and neighbours[i, degrees[i]] >= 0 and fidelity * excess[i, 1] < 1:
            degrees[i] += 1
    for _ in range(iterations):
        before = chosen.copy()
        for i in range(n):
            for slot in range(degrees[i] * stale[i]):
                around[i, slot] = words[neighbours[i, slot], before[neighbours[i, slot]]]
                # The table is too large for the cache, and most choices are between the first two.
                prefetch(relatedness, words[i, 0] * len(relatedness) + around[i, slot])
                prefetch(relatedness, words[i, 1] * len(relatedness) + around[i, slot])
        for i in range(n):
            best = -np.inf
            for k in range(words.shape[1] if stale[i] and degrees[i] else 0):
                word, harmony = words[i, k], -fidelity * excess[i, k]
                if harmony + 1 <= best:
                    break
                middle = _median(relatedness, word, around, i, degrees[i]) if median else 0
                for slot in range(degrees[i]):
                    related = relatedness[word, around[i, slot]]
                    harmony += closeness[i, slot] * support[related] * (not median or related == middle)
                if harmony > best:
                    best, chosen[i] = harmony, k
        for i in range(n):
            stale[i] = False
            for slot in range(degrees[i]):
                stale[i] |= chosen[neighbours[i, slot]] != before[neighbours[i, slot]]
        if not stale.any():
            break
    return chosen


@inlined
def _median(relatedness: Array, word: int, around: Array, i: int, degree: int) -> int:
    """Of a word's relatedness to feature i's neighbours. Of two middle values, it is the higher."""
    middle = 0
    for slot in range(degree):
        value, lower = relatedness[word, around[i, slot]], 0
        for other in range(degree if value > middle else 0):
            lower += relatedness[word, around[i, other]] < value
        if lower <= degree // 2:
            middle = max(middle, value)
    return middle
