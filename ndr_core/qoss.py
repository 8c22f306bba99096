"""Query oriented subspace shifting, with the work as the query.

One arrival has no covariance, so the shifting is done at registration, on a background sample and the
work's own transformations. The work keeps the subspaces and thresholds, and each arrival must pass them.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from ndr_core.arrays import Array, Floats, Matrix, leaf
from ndr_core.geometry import Box
from ndr_core.lanes import convert, load, total
from ndr_core.pyramid import Pyramid
from ndr_core.texture import DIMENSIONS, SIDE, TextureSpace, as_bytes, hash_codes, miniature, texture_histogram

TRANSFORMATIONS = 16
# The largest share that a transformation trims from one side.
MOST_TRIM = 0.09
# A few transformations understate the worst one, so thresholds (Eq. 9) are widened by these.
SPARE_BITS, SPARE_DISTANCE = 3, 1.35
SHIFTED_DIMENSIONS = 8
# Subspaces that a work keeps: the last, which is the fixed point, and those before it.
KEPT = 3


class Gate(NamedTuple):
    bits: int  # The rough filter's threshold.
    limits: Floats  # (KEPT,): the threshold in each subspace.
    axes: Array  # (KEPT, SHIFTED_DIMENSIONS, DIMENSIONS) int8. Unused subspaces are zero, and pass everything.


class Shift(NamedTuple):
    """One iteration."""

    axes: Array
    limit: float
    distances: Array  # Of those that survived the iteration before.


@cache
def _transformations() -> list[tuple[Matrix, Floats, Floats]]:
    """Each is a map of the unit square, a tone curve and a grain. They are drawn once, the same for all works."""
    rng, drawn = np.random.default_rng(0), []
    for i in range(TRANSFORMATIONS):
        left, top, right, bottom = rng.uniform(-0.3, 1, 4) * MOST_TRIM
        part = Box(left, top, 1 - left - right, 1 - top - bottom).grid(2 * SIDE + 2, 2 * SIDE + 2)
        tilt = np.vstack([cv2.getRotationMatrix2D((0.5, 0.5), rng.normal(0, 2), 1), [0, 0, 1]])
        tones = (255 * np.linspace(0, 1, 256) ** 2 ** rng.uniform(-0.8, 0.8)).astype(np.float32)
        drawn.append(
            (tilt @ part, tones, rng.standard_normal((SIDE + 1, SIDE + 1), np.float32) * (2 if i % 4 == 1 else 0))
        )
    return drawn


def transformed_histograms(picture: Pyramid, box: Box) -> Floats:
    """The histograms of random transformations of a box: trimmed, tilted, toned, and some grainy or blurred."""
    histograms = []
    for i, (matrix, tones, grain) in enumerate(_transformations()):
        grey = tones[miniature(picture, box.grid() @ matrix)] + grain
        histograms.append(texture_histogram(grey if i % 4 else cv2.GaussianBlur(grey, (0, 0), 0.8)))
    return np.array(histograms)


def build_gate(space: TextureSpace, vector: Floats, transformed: Floats) -> Gate:
    """A work's gate, from its vector and its transformations' vectors."""
    code = hash_codes(as_bytes(vector[None]))
    bits = int(np.bitwise_count(hash_codes(as_bytes(transformed)) ^ code).max()) + SPARE_BITS
    surrounding = space.background[np.bitwise_count(hash_codes(space.background) ^ code) <= bits] / 127
    gate = Gate(bits, np.zeros(KEPT, np.float32), np.zeros((KEPT, SHIFTED_DIMENSIONS, DIMENSIONS), np.int8))
    own = transformed - vector
    shifts = shift_subspaces(own, surrounding - vector, lambda rest: _principal_axes(np.concatenate([own, rest])))
    for slot, shift in enumerate(list(shifts)[-KEPT:]):
        gate.axes[slot], gate.limits[slot] = as_bytes(shift.axes), shift.limit
    return gate


def _principal_axes(samples: Array) -> Matrix:
    """Eq. 11 and 12."""
    return np.linalg.eigh(np.cov(samples, rowvar=False))[1][:, : -SHIFTED_DIMENSIONS - 1 : -1].T


def shift_subspaces(
    own: Array, others: Array, subspace: Callable[[Array], Array], spare: float = SPARE_DISTANCE
) -> Iterator[Shift]:
    """Steps 1 to 4, up to the fixed point, on the offsets of the query's transformations and of its surroundings."""
    while True:
        axes = subspace(others)
        limit = spare * float(np.linalg.norm(own @ axes.T, axis=1).max())  # Eq. 9
        distances = np.linalg.norm(others @ axes.T, axis=1)
        yield Shift(axes, limit, distances)
        if (close := distances < limit).all():  # Eq. 10
            return
        others = others[close]


@leaf
def passes_gate(offset: Floats, axes: Array, limits: Floats) -> bool:
    """Eq. 10 in each kept subspace, for an arrival's offset from the work."""
    for step in range(KEPT):
        squared = np.float32(0)
        for axis in range(step * SHIFTED_DIMENSIONS, (step + 1) * SHIFTED_DIMENSIONS):
            squared += (
                total(convert(load(axes, axis * DIMENSIONS, DIMENSIONS), np.float32) * load(offset, 0, DIMENSIONS)) ** 2
            )
        if squared > (127 * limits[step]) ** 2:
            return False
    return True
