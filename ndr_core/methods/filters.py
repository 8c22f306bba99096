"""The paper's three filters as printed, and the repaired one. Each gives every feature's choice of candidate."""

from collections.abc import Callable

import numpy as np

from ndr_core import context
from ndr_core.arrays import Array, Ints
from ndr_core.methods.local_features import REACH
from ndr_core.methods.relations import NATS, Relations, neighbours_of
from ndr_core.methods.vocabulary import Bag

# The paper's sigma, in pixels, and its xi.
SIGMA, FUSION_RATE = REACH / 3, 0.2

Filter = Callable[[Bag, Relations, int], Ints]  # The number is the most iterations.


def gaussian(bag: Bag, relations: Relations, iterations: int) -> Ints:
    """Eq. 4, without its constant factor, which changes no choice."""
    return _printed(bag, relations, iterations, lambda d: np.exp(-(d**2) / (2 * SIGMA**2)), NATS)


def anisotropic(bag: Bag, relations: Relations, iterations: int) -> Ints:
    """Eq. 5 to 7. Two features may lie at one place, so a distance is at least a pixel."""
    support = context.conducted(_scaled(relations), FUSION_RATE)
    return _printed(bag, relations, iterations, lambda d: 1 / np.maximum(1, d), support)


def median(bag: Bag, relations: Relations, iterations: int) -> Ints:
    """Eq. 8."""
    return _printed(bag, relations, iterations, np.ones_like, NATS**2, median=True)


def repaired(bag: Bag, relations: Relations, iterations: int) -> Ints:
    """The matcher's denoiser, on this vocabulary."""
    words, graph = bag.words[:, : context.CANDIDATES].copy(), context.context_graph(bag.points)
    support = context.conducted(_scaled(relations), context.FUSION_RATE)
    return context.choose_words(
        words, bag.excess, context.FIDELITY, *graph, relations.table, support, False, iterations
    )


def _scaled(relations: Relations) -> Array:
    """Eq. 6 presumes a relatedness from 0 to 1."""
    return np.minimum(1, NATS / relations.full)


def _printed(
    bag: Bag,
    relations: Relations,
    iterations: int,
    by_distance: Callable[[Array], Array],
    support: Array,
    *,
    median: bool = False,
) -> Ints:
    """Algorithm 1, for a filter that is a function of distance times one of relatedness."""
    neighbours, distances = neighbours_of(bag.points)
    closeness = by_distance(distances) * (neighbours >= 0)
    closeness /= closeness.sum(1, keepdims=True) + np.float32(1e-30)
    support = (support / support.max()).astype(np.float32)
    return context.choose_words(
        bag.words, bag.excess, 0.0, neighbours, closeness, relations.table, support, median, iterations
    )
