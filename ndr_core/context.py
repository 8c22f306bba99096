"""Contextual noise reduction: each feature takes the candidate word that best suits its neighbours' words.

Equation numbers are those of the noise-reduction paper; docs/matcher.md lists the departures from it.
"""

from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Array, Floats, Ints, kernel
from ndr_core.codebook import Candidates
from ndr_core.keypoints import SIZE, X, Y

# Neighbours lie within this many of their sizes, so that the graph survives cropping and scaling.
RADIUS = 6.0
MOST_NEIGHBOURS = 8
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
    """The mutual information (Eq. 1) of the word pairs that pass the chi-square test, as a sparse table."""

    starts: Array  # (WORDS + 1,) int32
    partners: Array  # uint16, rising within each word's row
    relatedness: Array  # uint8, where 255 stands for 1

    def denoise(self, points: Floats, candidates: Candidates) -> None:
        """Moves each feature's chosen word to the front of its candidates."""
        neighbours, closeness = context_graph(points)
        table = self.starts, self.partners, self.relatedness
        chosen = choose_words(candidates.words, candidates.excess, neighbours, closeness, *table)
        changed = np.flatnonzero(chosen)
        for field in (candidates.words, candidates.flipped, candidates.excess):
            field[changed, 0], field[changed, chosen[changed]] = (field[changed, chosen[changed]], field[changed, 0])


@kernel
def context_graph(points: Floats) -> tuple[Ints, Floats]:
    """(n, MOST_NEIGHBOURS) neighbours, padded with -1, and their weights 1 / D (Eq. 5), which sum to 1."""
    n = len(points)
    neighbours, closeness = (np.full((n, MOST_NEIGHBOURS), -1), np.zeros((n, MOST_NEIGHBOURS), np.float32))
    xs, ys, sizes = points[:, X].copy(), points[:, Y].copy(), points[:, SIZE].copy()
    near = np.zeros((n // 8 + 1) * 8, np.uint8)
    eights = near.view(np.uint64)
    for i in range(n):
        x, y, size = xs[i], ys[i], sizes[i]
        for j in range(n):
            reach = np.float32(RADIUS) * min(size, sizes[j])
            near[j] = (xs[j] - x) * (xs[j] - x) + (ys[j] - y) * (ys[j] - y) < reach * reach
        near[i], count, total = 0, 0, 0.0
        for group in range(len(eights)):
            if eights[group]:
                for j in range(group * 8, group * 8 + 8):
                    if near[j] and count < MOST_NEIGHBOURS:
                        neighbours[i, count] = j
                        closeness[i, count] = 1 / max(size, np.sqrt((xs[j] - x) ** 2 + (ys[j] - y) ** 2))
                        total += closeness[i, count]
                        count += 1
        for k in range(count):
            closeness[i, k] /= total
    return neighbours, closeness


@kernel
def choose_words(
    words: Array, excess: Floats, neighbours: Ints, closeness: Floats, starts: Array, partners: Array, related: Array
) -> Ints:
    """Algorithm 1. Returns each feature's choice among its (n, k) candidate words."""
    n = len(words)
    chosen, stale = np.zeros(n, np.int64), np.ones(n, np.bool_)
    for _ in range(ITERATIONS):
        before = chosen.copy()
        for i in range(n):
            # No support exceeds 1, so a candidate that costs more than that cannot win.
            if not stale[i] or FIDELITY * excess[i, 1] >= 1:
                continue
            best = -np.inf
            for k in range(words.shape[1]):
                harmony = -FIDELITY * excess[i, k]
                if harmony + 1 <= best:
                    break
                start, end = starts[words[i, k]], starts[words[i, k] + 1]
                for slot in range(MOST_NEIGHBOURS):
                    j = neighbours[i, slot]
                    if j < 0:
                        break
                    word, found = words[j, before[j]], 0
                    for at in range(np.uint32(start), np.uint32(end)):
                        found += related[at] * (partners[at] == word)
                    harmony += closeness[i, slot] * _SUPPORT[found]
                if harmony > best:
                    best, chosen[i] = harmony, k
        for i in range(n):
            stale[i] = False
            for j in neighbours[i]:
                stale[i] |= j >= 0 and chosen[j] != before[j]
        if not stale.any():
            break
    return chosen
