"""What every method is: it indexes a collection, and then answers queries with a ranking of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ndr_core.arrays import Array, Ints
from ndr_core.methods.lab import Lab

# An answer ranks at most this many pictures, unless it alerts for more.
DEPTH = 1000


@dataclass(frozen=True, kw_only=True)
class Answer:
    items: Ints  # Positions in the collection, best first.
    scores: Array  # Higher is better. They compare across the queries of one method.
    alerts: int | None  # So many of the first are declared copies. None if the method only ranks.
    survivors: tuple[Ints, ...] = ()  # For a method that narrows down: those left after each round.


Search = Callable[[Sequence[Path]], Iterable[Answer]]


class Method(Protocol):
    def index(self, lab: Lab, collection: Sequence[Path]) -> Search:
        """All files are readable pictures. The search gives one answer for each query, in order."""


def ranked(items: Array, scores: Array, *, alerts: int | None = None, survivors: tuple[Ints, ...] = ()) -> Answer:
    """Ties go to the earlier item."""
    if len(items) > (most := max(DEPTH, alerts or 0)):
        kept = scores >= np.partition(scores, -most)[-most]
        items, scores = items[kept], scores[kept]
    order = np.lexsort((items, -scores))[:most]
    return Answer(items=items[order].astype(np.int64), scores=scores[order], alerts=alerts, survivors=survivors)
