"""A vocabulary of the papers' size, for any local feature. Its words are grouped in cells, to be found quickly."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ndr_core.arrays import Array, Bits, Floats, Ints, kernel, signed
from ndr_core.errors import NdrError
from ndr_core.methods.lab import Lab
from ndr_core.methods.local_features import Feature
from ndr_core.training.clusters import assign, kmeans, principal_axes

# The paper's number of candidate words.
CANDIDATES = 10
# Descriptors keep at most this many principal axes, each of which gives a bit of a signature.
AXES = 64
# Cells that are searched for a feature's candidates.
PROBES = 8
# Descriptors to fit on, and the fewest that each word needs.
SAMPLE, LEAST_A_WORD = 1_000_000, 4


class Bag(NamedTuple):
    """A picture's n points, and (n, CANDIDATES) arrays of their words: the chosen one first, then the nearest."""

    points: Floats
    words: Array
    excess: Floats  # The squared distance over the nearest word's, less 1.
    signatures: Bits  # On which side of the word the feature lies, along each axis.
    weights: Array  # (n,): how much each feature counts in its word's frequency

    def choosing(self, chosen: Ints) -> "Bag":
        order = np.arange(CANDIDATES) - (np.arange(CANDIDATES) <= chosen[:, None])
        order[:, 0] = chosen
        order += CANDIDATES * np.arange(len(order))[:, None]
        return self._replace(
            words=self.words.take(order), excess=self.excess.take(order), signatures=self.signatures.take(order)
        )


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    mean: Floats  # (descriptor,)
    axes: Floats  # (descriptor, d)
    cells: Floats  # (cells, d)
    starts: Ints  # (cells + 1,): each cell's first word
    centroids: Array  # (words, d) float16

    def __len__(self) -> int:
        return len(self.centroids)

    @cached_property
    def _centroids(self) -> Floats:
        return self.centroids.astype(np.float32)

    def bag(self, feature: Feature, path: Path) -> Bag:
        features = feature.extract(path)
        return Bag(features.points, *self.nearest(features.descriptors), np.ones(len(features.points), np.float32))

    def nearest(self, descriptors: Floats) -> tuple[Array, Floats, Bits]:
        vectors = (descriptors - self.mean) @ self.axes
        probes = min(PROBES, len(self.cells))
        cells = np.argsort((self.cells**2).sum(1) / 2 - vectors @ self.cells.T, axis=1)[:, :probes].copy()
        return nearest_words(vectors, cells, self.starts, self._centroids)


@kernel
def nearest_words(vectors: Floats, cells: Ints, starts: Ints, centroids: Floats) -> tuple[Array, Floats, Bits]:
    """A Bag's words, excess and signatures, for (n, d) vectors and the (n, probes) cells to search for each."""
    n, probes = cells.shape
    words, squares = np.zeros((n, CANDIDATES), np.uint16), np.full((n, CANDIDATES), 1e30, np.float32)
    asked = np.argsort(cells.ravel())
    ends = np.searchsorted(cells.ravel()[asked], np.arange(len(starts)))
    for cell in range(len(starts) - 1):
        rows, own = asked[ends[cell] : ends[cell + 1]] // probes, centroids[starts[cell] : starts[cell + 1]]
        if not len(rows):
            continue
        dots, lengths = vectors[rows] @ own.T, _squared_lengths(own)
        for row, i in enumerate(rows):
            for word in range(len(own)):
                square, k = lengths[word] - 2 * dots[row, word], CANDIDATES - 1
                if square < squares[i, k]:
                    while k and square < squares[i, k - 1]:
                        squares[i, k], words[i, k], k = squares[i, k - 1], words[i, k - 1], k - 1
                    squares[i, k], words[i, k] = square, starts[cell] + word
    signatures, lengths = np.zeros((n, CANDIDATES), np.uint64), _squared_lengths(vectors)
    for i in range(n):
        nearest = squares[i, 0]
        for k in range(CANDIDATES):
            squares[i, k] = (squares[i, k] - nearest) / max(nearest + lengths[i], 1e-6)
            signature, word = 0, words[i, k]
            for axis in range(vectors.shape[1]):
                signature |= signed(vectors[i, axis] > centroids[word, axis]) << axis
            signatures[i, k] = signature
    return words, squares, signatures


@kernel
def _squared_lengths(vectors: Floats) -> Floats:
    lengths = np.zeros(len(vectors), np.float32)
    for i in range(len(vectors)):
        total = np.float32(0)
        for axis in range(vectors.shape[1]):
            total += vectors[i, axis] * vectors[i, axis]
        lengths[i] = total
    return lengths


def vocabulary_of(lab: Lab, feature: Feature) -> Vocabulary:
    def fit() -> Vocabulary:
        task = partial(_sample, feature, 1 + SAMPLE // len(lab.training))
        return fit_vocabulary(np.concatenate(list(lab.map("Sampling features", task, lab.training))), lab.words)

    return lab.part(f"{feature.name}-{lab.words}", Vocabulary, fit)


def _sample(feature: Feature, most: int, path: Path) -> Floats:
    return np.random.default_rng(0).permutation(feature.extract(path).descriptors)[:most]


def fit_vocabulary(descriptors: Floats, words: int) -> Vocabulary:
    """K-means for the cells, and again within each, for a share of the words as large as its share of the sample."""
    rng = np.random.default_rng(0)
    # A plain ground gives one descriptor over and over, which would start many words at one place.
    _, distinct = np.unique(descriptors @ rng.standard_normal(descriptors.shape[1]), return_index=True)
    if len(distinct) < LEAST_A_WORD * words:
        raise NdrError(
            f"the training photos have features for {len(distinct) // LEAST_A_WORD:,} words, not {words:,}:"
            " give more photos, or fewer --words."
        )
    descriptors = descriptors[rng.permutation(distinct)]
    mean = descriptors.mean(0)
    axes = principal_axes(descriptors, min(AXES, len(mean))).T
    # A random rotation spreads the variance over the signature's bits.
    axes = (axes @ np.linalg.qr(rng.standard_normal((axes.shape[1],) * 2))[0]).astype(np.float32)
    vectors = (descriptors - mean) @ axes
    cells = kmeans(vectors[: SAMPLE // 5], math.isqrt(words))
    homes = assign(vectors, cells)[0]
    sizes = np.diff(np.bincount(homes, minlength=len(cells)).cumsum() * words // len(vectors), prepend=0)
    used = np.flatnonzero(sizes)
    centroids = np.concatenate([kmeans(vectors[homes == cell], sizes[cell]) for cell in used])
    starts = np.concatenate([[0], sizes[used].cumsum()])
    return Vocabulary(mean=mean, axes=axes, cells=cells[used], starts=starts, centroids=centroids.astype(np.float16))
