"""The paper's three filters as printed, and the repaired one. Each gives every feature's choice of candidate."""

from collections.abc import Callable

import numpy as np

from ndr_core import context
from ndr_core.arrays import Array, Floats, Ints
from ndr_core.methods.local_features import REACH
from ndr_core.methods.relations import NATS, Relations, closeness_of
from ndr_core.methods.vocabulary import Bag

# The paper's sigma, in pixels, and its xi.
SIGMA, FUSION_RATE = REACH / 3, 0.2

Filter = Callable[[Bag, Relations, int], Ints]  # The number is the most iterations.


def gaussian(bag: Bag, relations: Relations, iterations: int) -> Ints:
    """Eq. 4, without its constant factor, which changes no choice."""
    graph = closeness_of(bag.points, lambda distances: np.exp(-(distances**2) / (2 * SIGMA**2)))
    return printed(bag, graph, relations.table, NATS, iterations)


def anisotropic(bag: Bag, relations: Relations, iterations: int) -> Ints:
    """Eq. 5 to 7."""
    support = context.conducted(relations.scale, FUSION_RATE)
    return printed(bag, closeness_of(bag.points), relations.table, support, iterations)


def median(bag: Bag, relations: Relations, iterations: int) -> Ints:
    """Eq. 8."""
    return printed(bag, closeness_of(bag.points, np.ones_like), relations.table, NATS**2, iterations, median=True)


def repaired(bag: Bag, relations: Relations, iterations: int, fidelity: float = context.FIDELITY) -> Ints:
    """The matcher's denoiser, on this vocabulary."""
    words, graph = bag.words[:, : context.CANDIDATES].copy(), context.context_graph(bag.points)
    support = context.conducted(relations.scale, context.FUSION_RATE)
    return context.choose_words(words, bag.excess, fidelity, *graph, relations.table, support, False, iterations)


def printed(
    bag: Bag, graph: tuple[Ints, Floats], table: Array, support: Array, iterations: int, *, median: bool = False
) -> Ints:
    """Algorithm 1 with no price on a poor fit, for a filter that is a function of distance times one of relatedness."""
    support = (support / support.max()).astype(np.float32)
    return context.choose_words(bag.words, bag.excess, 0.0, *graph, table, support, median, iterations)
