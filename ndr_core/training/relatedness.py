"""Learns which words belong side by side: Eq. 1 of the noise-reduction paper, and its chi-square test."""

import numpy as np

from ndr_core.arrays import Array, Ints

# Chi-square with one degree of freedom at p = 0.001.
CHI_SQUARE = 10.83
# The test passes any rare pair that is seen once, so a pair must also occur in this many photos.
LEAST_PHOTOS = 3
# Eq. 6 needs a scale of 0 to 1. This quantile of the pairs' information stands for 1, since the top is a few outliers.
FULL = 0.95


def neighbouring_pairs(words: Array, neighbours: Ints, size: int) -> Array:
    """Word * size + neighbour's word, for each pair in a photo: once, in both orders."""
    words = words.astype(np.uint32)
    own, other = words[np.nonzero(neighbours >= 0)[0]], words[neighbours[neighbours >= 0]]
    return np.union1d(own * size + other, other * size + own)


def mutual_information(pairs: Array, size: int, least: int = LEAST_PHOTOS) -> tuple[Ints, Ints, Array]:
    """The word, partner and information in nats of the `neighbouring_pairs` that chance would not give."""
    keys, together = np.unique(pairs, return_counts=True)
    alone, total = np.bincount(keys // size, together, size), float(len(pairs))
    keys, together = keys[together >= least], together[together >= least]
    word, partner = np.divmod(keys.astype(np.int64), size)
    first, second = alone[word], alone[partner]
    surplus = together * total - first * second
    kept = (surplus > 0) & (total * surplus**2 > CHI_SQUARE * first * second * (total - first) * (total - second))
    return word[kept], partner[kept], np.log(together * total / (first * second))[kept]  # Eq. 1


def full_relatedness(information: Array) -> float:
    return float(np.quantile(information, FULL)) if len(information) else 1.0
