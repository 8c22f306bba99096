"""Query oriented subspace shifting as printed: the surrounding collection is drawn from the collection itself."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ndr_core.arrays import Bits, Bytes, Floats
from ndr_core.methods.global_features import DIMENSIONS, TEXTURE, Projection
from ndr_core.methods.interface import Answer, Search, ranked
from ndr_core.methods.lab import Lab
from ndr_core.qoss import shift_subspaces
from ndr_core.training import edits, overlays
from ndr_core.training.cases import load
from ndr_core.training.clusters import principal_axes
from ndr_core.training.recipes import original

# The paper asks for "several random transformations". These are of the kinds that its own test applies.
TRANSFORMATIONS = [edits.tone, edits.brighten, edits.trim, edits.rescale, edits.flip, edits.posterise, overlays.border]


class PrintedQoss:
    def index(self, lab: Lab, collection: Sequence[Path]) -> Search:
        projection, vectors = TEXTURE.projection(lab), TEXTURE.vectors(lab, collection)
        return partial(lab.map, "Shifting subspaces", partial(_answer, projection, vectors, projection.codes(vectors)))


def _answer(projection: Projection, vectors: Floats, codes: Bits, path: Path) -> Answer:
    return detect(projection, vectors, codes, TEXTURE.of_file(path), transformed(load(path)))


def transformed(grey: Bytes) -> Floats:
    rng = np.random.default_rng(0)
    return np.array([TEXTURE.of_grey(edit(original(grey), rng).grey) for edit in TRANSFORMATIONS])


def detect(projection: Projection, vectors: Floats, codes: Bits, query: Floats, own: Floats) -> Answer:
    """A picture's score is 1, less its distance over the threshold, in the last subspace that measured it."""
    code = projection.codes(query[None])
    threshold = np.bitwise_count(projection.codes(own) ^ code).max()  # Eq. 9
    survivors = [np.flatnonzero(np.bitwise_count(codes ^ code) < threshold)]  # Eq. 8
    scores, axes = np.zeros(len(vectors)), projection.axes

    def subspace(samples: Floats) -> Floats:
        """Eq. 11, 12. Too few pictures to span the subspace leave it as it was."""
        nonlocal axes
        axes = principal_axes(samples, DIMENSIONS) if len(samples) > DIMENSIONS else axes
        return axes

    for shift in shift_subspaces(own - query, vectors[survivors[0]] - query, subspace, spare=1):
        scores[survivors[-1]] = 1 - shift.distances / max(shift.limit, 1e-9)
        survivors.append(survivors[-1][shift.distances < shift.limit])
    return ranked(survivors[0], scores[survivors[0]], alerts=len(survivors[-1]), survivors=tuple(survivors))
