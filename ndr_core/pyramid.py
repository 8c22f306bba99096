"""Resamples a picture under any map, without aliasing."""

import math

import cv2
import numpy as np

from ndr_core.arrays import Array, Bytes, Floats, Matrix, kernel
from ndr_core.geometry import Box, magnification

# Bilinear sampling may step over this many pixels; beyond it, a halved level is read instead.
LONGEST_STEP = 1.6


class Pyramid:
    """A grey picture and its halvings, which are made when first needed."""

    def __init__(self, grey: Bytes) -> None:
        self.grey = grey
        self.box = Box(0.0, 0.0, float(grey.shape[1]), float(grey.shape[0]))
        self._levels: list[Array] = [grey]

    def sample(self, matrix: Matrix, columns: int, rows: int) -> Bytes:
        """The picture on a grid, given the map from the grid to it. Its border pixels extend outwards."""
        depth = self._depth(magnification(matrix, columns / 2, rows / 2))
        centred = _between_centres(matrix, 0.5**depth)
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (columns, rows)
        if matrix[2, 0] == matrix[2, 1] == 0:
            out: Array = cv2.warpAffine(self._levels[depth], centred[:2], size, None, flags, cv2.BORDER_REPLICATE)
        else:
            out = cv2.warpPerspective(self._levels[depth], centred, size, None, flags, cv2.BORDER_REPLICATE)
        return out

    def sample_at(self, places: Floats, step: float) -> Bytes:
        """The picture at (rows, columns, 2) places, which lie about `step` pixels apart."""
        depth = self._depth(step)
        centred = places * np.float32(0.5**depth) - np.float32(0.5)
        out: Array = cv2.remap(self._levels[depth], centred, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return out

    def _depth(self, step: float) -> int:
        wanted = math.ceil(math.log2(step / LONGEST_STEP)) if LONGEST_STEP < step < math.inf else 0
        while len(self._levels) <= wanted and min(self._levels[-1].shape) >= 4:
            rows, columns = (side // 2 for side in self._levels[-1].shape)
            even = self._levels[-1][: rows * 2, : columns * 2]
            self._levels.append(cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA))
        return min(wanted, len(self._levels) - 1)


@kernel
def _between_centres(matrix: Matrix, shrink: float) -> Matrix:
    """The same map onto a shrunk picture, for OpenCV, which puts whole numbers at pixel centres."""
    out: Matrix = matrix / matrix[2, 2]
    for row in range(3):
        out[row, 2] += 0.5 * (out[row, 0] + out[row, 1])
    for row in range(2):
        for column in range(3):
            out[row, column] = out[row, column] * shrink - 0.5 * out[2, column]
    return out
