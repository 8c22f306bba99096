"""Weak geometric consistency: a picture scores only by those of its votes that agree on how it has moved."""

import numpy as np

from ndr_core.arrays import Array
from ndr_core.keypoints import ANGLE, SIZE, X, Y
from ndr_core.methods.hamming_embedding import Votes, votes_for
from ndr_core.methods.local_features import BOX
from ndr_core.methods.retrieval import InvertedFile
from ndr_core.methods.vocabulary import Bag

# A peak is three bins wide: 34 degrees, three quarters of an octave, or 60 pixels of the box.
TURNS, STEPS_AN_OCTAVE, SHIFT_STEP = 32, 4, 20
# Larger changes fall in the last bin, or count for nothing.
MOST_OCTAVES, MOST_SHIFT = 4, 3 * BOX


def by_turn_and_scale(file: InvertedFile, query: Bag) -> Array:
    """WGC: the lower of the peaks of two histograms."""
    votes = votes_for(file, query)
    turn, scale = _changes(query.points[votes.features], file.points[votes.stored])
    turns = np.rint(turn * TURNS / (2 * np.pi)) % TURNS
    scales = np.rint((np.log2(scale).clip(-MOST_OCTAVES, MOST_OCTAVES) + MOST_OCTAVES) * STEPS_AN_OCTAVE)
    by_scale = peaks(file.pictures, votes, scales, 2 * MOST_OCTAVES * STEPS_AN_OCTAVE + 2)
    return np.asarray(np.minimum(peaks(file.pictures, votes, turns, TURNS), by_scale))


def by_translation(file: InvertedFile, query: Bag) -> Array:
    """EWGC: the peak of one histogram, of the length of the shift that is left once a vote's turn and scale apply."""
    votes = votes_for(file, query)
    here, there = query.points[votes.features], file.points[votes.stored]
    turn, scale = _changes(here, there)
    shift = np.abs(_place(there) - scale * np.exp(1j * turn) * _place(here))
    votes = Votes(*(column[shift < MOST_SHIFT] for column in votes))
    return peaks(file.pictures, votes, shift[shift < MOST_SHIFT] // SHIFT_STEP, MOST_SHIFT // SHIFT_STEP + 1)


def _changes(here: Array, there: Array) -> tuple[Array, Array]:
    return there[:, ANGLE] - here[:, ANGLE], there[:, SIZE] / here[:, SIZE]


def _place(points: Array) -> Array:
    """As a complex number, from the middle of the box, where an error of turn moves a point least."""
    return np.asarray(points[:, X] + 1j * points[:, Y] - BOX / 2 * (1 + 1j))


def peaks(pictures: int, votes: Votes, bins: Array, count: int) -> Array:
    """Each picture's heaviest three bins in a row. The bins form a ring, which an empty one breaks."""
    histograms = np.bincount(bins.astype(np.int64) * pictures + votes.owners, votes.weights, count * pictures)
    ring = histograms.reshape(count, pictures).take(np.arange(-1, count + 1), axis=0, mode="wrap")
    return np.asarray((ring[:-2] + ring[1:-1] + ring[2:]).max(0))
