"""Contextual noise reduction: each feature takes the candidate word that best suits its neighbours' words.

Equation numbers are those of the noise-reduction paper; docs/matcher.md lists the departures from it.
"""

from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Array, Bits, Floats, Ints, kernel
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

_RELATEDNESS = np.arange(256) / 255
# The anisotropic filter's conductance (Eq. 6, 7) times the relatedness that it weighs (Eq. 3).
_SUPPORT = (_RELATEDNESS * np.exp(-(((1 - _RELATEDNESS) / FUSION_RATE) ** 2))).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Context:
    """The mutual information (Eq. 1) of the pairs of words that pass the chi-square test.

    A word stands here for its even centroid, since no collection is large enough to relate a million words.
    """

    relatedness: Array  # (CENTROIDS, CENTROIDS) uint8, where 255 stands for 1

    def denoise(self, points: Floats, keys: Bits, excess: Floats) -> Ints:
        """Each feature's choice among its candidates."""
        return choose_words(context_words(keys[:, :CANDIDATES]), excess, *context_graph(points), self.relatedness)


def context_words(keys: Bits) -> Array:
    return np.asarray(keys >> HALF_BITS & CENTROIDS - 1, np.uint16)


@kernel
def context_graph(points: Floats) -> tuple[Ints, Floats]:
    """(n, MOST_NEIGHBOURS) neighbours, padded with -1, and their weights 1 / D (Eq. 5), which sum to 1."""
    n = len(points)
    neighbours, closeness = np.full((n, MOST_NEIGHBOURS), -1), np.zeros((n, MOST_NEIGHBOURS), np.float32)
    xs, ys, reaches = np.zeros(n + 64, np.float32), np.zeros(n + 64, np.float32), np.zeros(n + 64, np.float32)
    for i in range(n):
        xs[i], ys[i], reaches[i] = points[i, X], points[i, Y], (RADIUS * points[i, SIZE]) ** 2
    for i in range(n):
        count, total = 0, np.float32(0)
        for first in range(0, n, 64):
            across, down = load(xs, first, 64) - xs[i], load(ys, first, 64) - ys[i]
            near = bits(across * across + down * down < min(load(reaches, first, 64), reaches[i]))
            while near and count < MOST_NEIGHBOURS:
                j, near = first + lowest_bit(near), near & (near - 1)
                if j != i:
                    weight = np.float32(1) / max(points[i, SIZE], np.sqrt((xs[j] - xs[i]) ** 2 + (ys[j] - ys[i]) ** 2))
                    neighbours[i, count], closeness[i, count] = j, weight
                    count, total = count + 1, total + weight
        for k in range(count):
            closeness[i, k] /= total
    return neighbours, closeness


@kernel
def choose_words(words: Array, excess: Floats, neighbours: Ints, closeness: Floats, relatedness: Array) -> Ints:
    """Algorithm 1. Returns each feature's choice among its (n, k) candidate words."""
    n = len(words)
    chosen, stale = np.zeros(n, np.int64), np.ones(n, np.bool_)
    around = np.empty(neighbours.shape, words.dtype)  # The neighbours' words.
    for _ in range(ITERATIONS):
        before = chosen.copy()
        for i in range(n):
            for slot in range(MOST_NEIGHBOURS * stale[i]):
                j = max(neighbours[i, slot], 0)  # Padding has no weight.
                around[i, slot] = words[j, before[j]]
                # The table is too large for the cache, and most choices are between the first two.
                prefetch(relatedness, words[i, 0] * len(relatedness) + around[i, slot])
                prefetch(relatedness, words[i, 1] * len(relatedness) + around[i, slot])
        for i in range(n):
            # No support exceeds 1, so a candidate that costs more than that cannot win.
            if not stale[i] or neighbours[i, 0] < 0 or FIDELITY * excess[i, 1] >= 1:
                continue
            best = -np.inf
            for k in range(words.shape[1]):
                harmony = -FIDELITY * excess[i, k]
                if harmony + 1 <= best:
                    break
                for slot in range(MOST_NEIGHBOURS):
                    harmony += closeness[i, slot] * _SUPPORT[relatedness[words[i, k], around[i, slot]]]
                if harmony > best:
                    best, chosen[i] = harmony, k
        for i in range(n):
            stale[i] = False
            for slot in range(MOST_NEIGHBOURS):
                j = neighbours[i, slot]
                stale[i] |= (j >= 0) & (chosen[j] != before[j])
        if not stale.any():
            break
    return chosen
