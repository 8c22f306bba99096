"""The context table of a vocabulary: Eq. 1, for words that lie within the paper's radius of one another."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from scipy import sparse

from ndr_core.arrays import Array, Floats, Ints
from ndr_core.context import neighbourhoods
from ndr_core.methods.lab import Lab
from ndr_core.methods.local_features import REACH, Feature
from ndr_core.methods.vocabulary import Vocabulary, vocabulary_of
from ndr_core.training.relatedness import full_relatedness, mutual_information, neighbouring_pairs

# Information is kept in a byte, at this many steps to a nat.
STEPS = 16
NATS = np.arange(256) / STEPS
# No feature of the training photos has more neighbours.
MOST_NEIGHBOURS = 48
# Of each word, for synonym expansion.
SYNONYMS = 5


@dataclass(frozen=True, kw_only=True)
class Relations:
    """Each related pair once, in order of word * size + partner."""

    size: Array  # ()
    gaps: Array  # Between those numbers, which packs well.
    steps: Array  # uint8

    @cached_property
    def pairs(self) -> sparse.csr_array:
        half = sparse.coo_array((self.steps, np.divmod(self.gaps.cumsum(), self.size)), (int(self.size),) * 2)
        return half.maximum(half.T).tocsr()

    @cached_property
    def table(self) -> Array:
        """(size, size) steps."""
        return np.asarray(self.pairs.toarray())

    @cached_property
    def synonyms(self) -> sparse.csr_array:
        """(size, size): each word's most related others, with shares that follow their information and sum to 1."""
        pairs = self.pairs.tocoo()
        word, partner, steps = (column[pairs.row != pairs.col] for column in (pairs.row, pairs.col, pairs.data))
        order = np.lexsort((~steps, word))
        best = order[np.arange(len(word)) - np.searchsorted(word, word) < SYNONYMS]
        shares = steps[best] / np.bincount(word[best], steps[best])[word[best]]
        return sparse.csr_array((shares, (word[best], partner[best])), pairs.shape)

    @cached_property
    def scale(self) -> Array:
        """The relatedness, from 0 to 1, that each number of steps stands for."""
        return np.minimum(1, NATS / full_relatedness(NATS[self.steps]))


def _inverse(distances: Floats) -> Array:
    """Eq. 5. Two features may lie at one place, so a distance is at least a pixel."""
    return 1 / np.maximum(np.float32(1), distances)


def closeness_of(points: Floats, by_distance: Callable[[Floats], Floats] = _inverse) -> tuple[Ints, Floats]:
    """The context graph: each point's neighbours, padded with -1, and their weights, scaled to sum to 1."""
    neighbours, distances = neighbourhoods(points, np.full(len(points), REACH, np.float32), MOST_NEIGHBOURS)
    most = int(np.count_nonzero(neighbours.max(0, initial=-1) >= 0))
    neighbours = neighbours[:, :most].copy()
    closeness = by_distance(distances[:, :most]) * (neighbours >= 0)
    return neighbours, closeness / (closeness.sum(1, keepdims=True) + np.float32(1e-30))


def relations_of(lab: Lab, feature: Feature) -> Relations:
    def fit() -> Relations:
        task = partial(_pairs, feature, vocabulary_of(lab, feature))
        pairs = np.concatenate(list(lab.map("Counting neighbouring words", task, lab.training)))
        return as_relations(*mutual_information(pairs, lab.words), lab.words)

    return lab.part(f"{feature.name}-{lab.words}-context", Relations, fit)


def _pairs(feature: Feature, vocabulary: Vocabulary, path: Path) -> Array:
    bag = vocabulary.bag(feature, path)
    return neighbouring_pairs(bag.words[:, 0], closeness_of(bag.points)[0], len(vocabulary))


def as_relations(word: Ints, partner: Ints, information: Array, size: int) -> Relations:
    once = word <= partner
    gaps = np.diff((word * size + partner)[once], prepend=0).astype(np.uint32)
    return Relations(size=np.array(size), gaps=gaps, steps=np.rint(information[once] * STEPS).clip(1, 255).astype("u1"))
