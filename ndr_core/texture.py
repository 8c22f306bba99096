"""The global channel's feature: the 8x8x8 texture histogram, its static projection and its hash code.

Equation numbers are those of the subspace-shifting paper; docs/matcher.md lists the departures from it.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ndr_core.arrays import Array, Bits, Floats, Ints, Matrix, kernel
from ndr_core.codebook import unit_rows
from ndr_core.geometry import Box
from ndr_core.pyramid import Pyramid

# Gradients a side: six to a patch, which is coarse enough that noise and JPEG hardly touch them.
SIDE = 48
# The static subspace, and the bits of a hash code.
DIMENSIONS = 64


def _turn(view: int) -> Matrix:
    matrix = np.eye(3)
    if view & 1:
        matrix = np.array([[-1, 0, 1], [0, 1, 0], [0, 0, 1]]) @ matrix
    if view & 2:
        matrix = np.array([[1, 0, 0], [0, -1, 1], [0, 0, 1]]) @ matrix
    return matrix[[1, 0, 2]] if view & 4 else matrix


def _reordering(matrix: Matrix) -> Ints:
    row, column, direction = np.indices((8, 8, 8)).reshape(3, -1)
    x, y, _ = matrix @ [(column + 0.5) / 8, (row + 0.5) / 8, np.ones(512)]
    dx, dy = matrix[:2, :2] @ [
        np.cos(direction * np.pi / 4),
        np.sin(direction * np.pi / 4),
    ]
    order: Ints = (
        (y * 8).astype(int) * 64
        + (x * 8).astype(int) * 8
        + np.rint(np.arctan2(dy, dx) * 4 / np.pi).astype(int) % 8
    )
    return order


# The eight turns and mirrors, as maps of the unit square from a work to its copy.
VIEWS = np.array([_turn(view) for view in range(8)])
# histogram[REORDERINGS[v]] is the work's histogram, if this is its copy under VIEWS[v].
REORDERINGS = np.array([_reordering(matrix) for matrix in VIEWS])


@dataclass(frozen=True, kw_only=True)
class TextureSpace:
    mean: Floats  # (512,)
    axes: Floats  # (512, DIMENSIONS): the static projection P
    views: Floats  # (DIMENSIONS, 8 * DIMENSIONS): REORDERINGS, within that subspace
    background: Array  # (n, DIMENSIONS) int8: unrelated pictures, from which a surrounding collection is drawn

    def project(self, histograms: Floats) -> Floats:
        return unit_rows((histograms - self.mean) @ self.axes)

    def all_views(self, vectors: Floats) -> Floats:
        """(8 * n, DIMENSIONS): each vector as it would be with each of VIEWS undone."""
        return (vectors @ self.views).reshape(-1, DIMENSIONS)


def hash_codes(vectors: Array) -> Bits:
    """Eq. 7, for vectors that are already centred."""
    return np.packbits(vectors <= 0, axis=1).view(np.uint64).ravel()


def as_bytes(vectors: Array) -> Array:
    """Vectors of at most unit length, in signed bytes."""
    return np.rint(vectors * 127).astype(np.int8)


def histogram_of(picture: Pyramid, box: Box) -> Floats:
    side = 2 * (SIDE + 1)
    small = cv2.resize(
        picture.sample(box.grid(side, side), side, side),
        None,
        None,
        0.5,
        0.5,
        cv2.INTER_AREA,
    )
    return texture_histogram(small.astype(np.float32))


@kernel
def texture_histogram(grey: Array) -> Floats:
    """Eq. 1 to 5 on (SIDE + 1, SIDE + 1) pixels, with absolute directions, and a square root at the end.

    A gradient is shared between the two directions and the four patches nearest to it.
    """
    padded = np.zeros((10, 10, 8), np.float32)
    for y in range(SIDE):
        for x in range(SIDE):
            falling, rising = (
                grey[y + 1, x + 1] - grey[y, x],
                grey[y, x + 1] - grey[y + 1, x],
            )
            dx, dy = falling + rising, falling - rising
            straight, slanted = (
                abs(abs(dx) - abs(dy)),
                np.sqrt(2) * min(abs(dx), abs(dy)),
            )
            axis = (0 if dx > 0 else 4) if abs(dx) > abs(dy) else (2 if dy > 0 else 6)
            diagonal = (1 if dx > 0 else 3) if dy > 0 else (7 if dx > 0 else 5)
            u, v = (x + 0.5) * 8 / SIDE + 0.5, (y + 0.5) * 8 / SIDE + 0.5
            for row in range(int(v), int(v) + 2):
                for column in range(int(u), int(u) + 2):
                    share = (1 - abs(v - row)) * (1 - abs(u - column))
                    padded[row, column, axis] += share * straight
                    padded[row, column, diagonal] += share * slanted
    out, total = np.empty(512, np.float32), 1e-6
    for i in range(512):
        out[i] = padded[1 + i // 64, 1 + i // 8 % 8, i % 8]
        total += out[i]
    for i in range(512):
        out[i] = np.sqrt(out[i] / total)
    return out
