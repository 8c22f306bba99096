"""The figures of merit, on plain arrays."""

import numpy as np

from ndr_core.arrays import Array

# The noise-reduction paper's n.
TOP = 100


def average_precision(hits: Array, relevant: int) -> float:
    """The noise-reduction paper's Eq. 9, for a ranking that is True where it holds one of the relevant pictures."""
    ranks = np.flatnonzero(hits[:TOP]) + 1
    return float((np.arange(1, len(ranks) + 1) / ranks).sum() / min(relevant, TOP))


def operating_points(scores: Array, hits: Array) -> tuple[Array, Array, Array]:
    """Each distinct score as a threshold, falling, with the true pairs and all the pairs that reach it."""
    lowered, places = np.unique(-scores, return_inverse=True)
    return -lowered, np.bincount(places, hits).cumsum(), np.bincount(places).cumsum()


def micro_average_precision(scores: Array, hits: Array, relevant: int) -> float:
    """The area under precision against recall, with the pairs of all queries under one threshold."""
    _, true, alerts = operating_points(scores, hits)
    return float((np.diff(true, prepend=0) * true / alerts).sum() / relevant)


def threshold_for(scores: Array, hits: Array, precision: float) -> float:
    """The highest of the thresholds that find the most at this precision. It is infinite if none reaches it."""
    thresholds, true, alerts = operating_points(scores, hits)
    found = true * (true >= precision * alerts)
    return float(thresholds[found.argmax()]) if found.any() else np.inf
