"""The global channel's feature: the 8x8x8 texture histogram, its static projection and its hash code.

Equation numbers are those of the subspace-shifting paper; docs/methods.md lists the departures from it.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ndr_core.arrays import Array, Bits, Floats, Ints, Matrix, kernel
from ndr_core.geometry import Box
from ndr_core.pyramid import Pyramid

# Gradients a side: six to a patch, which is coarse enough that noise and JPEG hardly touch them.
SIDE = 48
# The static subspace, and the bits of a hash code.
DIMENSIONS = 64

# For each pixel along a side: the patch whose centre follows it (from 0 to 8), and its share in that patch.
_ALONG = (np.arange(SIDE) + 0.5) * 8 / SIDE + 0.5
_PATCH, _SHARE = _ALONG.astype(np.uint64), (_ALONG % 1).astype(np.float32)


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
    dx, dy = matrix[:2, :2] @ [np.cos(direction * np.pi / 4), np.sin(direction * np.pi / 4)]
    order: Ints = (
        (y * 8).astype(int) * 64 + (x * 8).astype(int) * 8 + np.rint(np.arctan2(dy, dx) * 4 / np.pi).astype(int) % 8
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


def unit_rows(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + np.float32(1e-12))[:, None]
    return scaled


def hash_codes(vectors: Array) -> Bits:
    """Eq. 7, for centred vectors of 32 or 64 dimensions."""
    packed = np.packbits(vectors <= 0, axis=1, bitorder="little")
    return packed.view(f"u{packed.shape[1]}").ravel()


def as_bytes(vectors: Array) -> Array:
    """Vectors of at most unit length, in signed bytes."""
    return np.asarray(np.rint(vectors * 127), np.int8)


def histogram_of(picture: Pyramid, box: Box) -> Floats:
    return texture_histogram(miniature(picture, box.grid(2 * SIDE + 2, 2 * SIDE + 2)).astype(np.float32))


def miniature(picture: Pyramid, matrix: Matrix) -> Array:
    """SIDE + 1 pixels a side, from a map of twice as many."""
    return cv2.resize(picture.sample(matrix, 2 * SIDE + 2, 2 * SIDE + 2), None, None, 0.5, 0.5, cv2.INTER_AREA)


@kernel
def texture_histogram(grey: Array) -> Floats:
    """Eq. 1 to 5 on (SIDE + 1, SIDE + 1) pixels, with absolute directions, and a square root at the end.

    A gradient is shared between the two directions and the four patches nearest to it.
    """
    out, line, total = np.zeros(512, np.float32), np.empty((10, 8), np.float32), np.float32(1e-6)
    for y in range(SIDE):
        line[:] = 0
        for x in range(SIDE):
            falling, rising = grey[y + 1, x + 1] - grey[y, x], grey[y, x + 1] - grey[y + 1, x]
            dx, dy = falling + rising, falling - rising
            straight, slanted = abs(abs(dx) - abs(dy)), np.float32(np.sqrt(2)) * min(abs(dx), abs(dy))
            axis = np.uint8(4 * (dx <= 0) if abs(dx) > abs(dy) else 2 + 4 * (dy <= 0))
            diagonal = np.uint8(1 + 4 * (dy <= 0) + 2 * ((dx > 0) != (dy > 0)))
            for column, share in ((_PATCH[x], np.float32(1) - _SHARE[x]), (_PATCH[x] + np.uint8(1), _SHARE[x])):
                line[column, axis] += share * straight
                line[column, diagonal] += share * slanted
        for row, share in ((np.int64(_PATCH[y]) - 1, np.float32(1) - _SHARE[y]), (np.int64(_PATCH[y]), _SHARE[y])):
            for i in range(64 if 0 <= row < 8 else 0):
                out[row * 64 + i] += share * line[1 + i // 8, i % 8]
    for i in range(512):
        total += out[i]
    for i in range(512):
        out[i] = np.sqrt(out[i] / total)
    return out
