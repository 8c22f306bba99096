"""Hamming embedding with soft weighting: features of one word match only if their signatures are near."""

from typing import NamedTuple

import numpy as np

from ndr_core.arrays import Array, Bits, Ints, kernel
from ndr_core.lanes import popcount
from ndr_core.methods.retrieval import InvertedFile
from ndr_core.methods.tf_idf import frequencies_in
from ndr_core.methods.vocabulary import Bag

# Soft weighting: a query's feature counts under four words, each with half the weight of the one before.
SOFT = 0.5 ** np.arange(4)
# The usual settings for 64 bits: the farthest distance that matches, and the width of the weight's Gaussian.
FARTHEST, SIGMA = 24, 16
_WEIGHTS = np.exp(-((np.arange(FARTHEST + 1) / SIGMA) ** 2))


class Votes(NamedTuple):
    """One row for each pair of features that match."""

    features: Ints  # The query's.
    stored: Ints  # Positions in the inverted file.
    owners: Array
    weights: Array  # Scaled by both pictures' lengths, as in a cosine.


def votes_for(file: InvertedFile, query: Bag) -> Votes:
    features, ranks, stored, distances = near_signatures(query.words, query.signatures, file.starts, file.signatures).T
    length, owners = np.linalg.norm(frequencies_in(file, query.words[:, 0]) * file.idf), file.owners[stored]
    weights = SOFT[ranks] * _WEIGHTS[distances] * file.idf[query.words[features, ranks]] ** 2
    return Votes(features, stored, owners, weights / (length * file.lengths[owners]))


def embedded(file: InvertedFile, query: Bag) -> Array:
    votes = votes_for(file, query)
    return np.bincount(votes.owners, votes.weights, file.pictures)


@kernel
def near_signatures(words: Array, signatures: Bits, starts: Ints, stored: Bits) -> Ints:
    """(n, 4) rows of feature, rank of its word, position in `stored`, and distance in bits."""
    found, count = np.empty((4096, 4), np.int64), 0
    for feature in range(len(words)):
        for rank in range(len(SOFT)):
            start, end = starts[words[feature, rank]], starts[words[feature, rank] + 1]
            while count + end - start > len(found):
                found = np.concatenate((found, found))
            for at in range(start, end):
                distance = popcount(stored[at] ^ signatures[feature, rank])
                if distance <= FARTHEST:
                    found[count, 0], found[count, 1], found[count, 2], found[count, 3] = feature, rank, at, distance
                    count += 1
    return found[:count]
