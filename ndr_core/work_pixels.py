"""The pixels that a work's fingerprint holds for verification: a raw thumbnail, then a larger view as JPEG."""

import math
from functools import cached_property

import cv2
import numpy as np

from ndr_core.arrays import Array, Bytes, Matrix
from ndr_core.geometry import Box, magnification, scaling
from ndr_core.pyramid import Pyramid
from ndr_core.words import SPAN

# A tenth of the view is still 125 pixels a side.
VIEW_PIXELS = 160_000
# JPEG's own limit is 65,535, which a long strip could pass.
LONGEST_VIEW = 8192
VIEW_QUALITY = 90
# Most proposals are dismissed on the thumbnail, which costs no decoding.
THUMBNAIL_PIXELS = 6400


def reduced(grey: Bytes, pixels: int) -> Bytes:
    factor = min(math.sqrt(pixels / grey.size), LONGEST_VIEW / max(grey.shape))
    if factor >= 1:
        return grey
    rows, columns = (max(1, round(side * factor)) for side in grey.shape)
    smaller: Array = cv2.resize(grey, (columns, rows), interpolation=cv2.INTER_AREA)
    return smaller


def store_pixels(view: Pyramid) -> tuple[Array, Bytes]:
    """The rows and columns of the view and of the thumbnail, and the bytes of both."""
    thumbnail = reduced(view.grey, THUMBNAIL_PIXELS)
    _, jpeg = cv2.imencode(".jpg", view.grey, [cv2.IMWRITE_JPEG_QUALITY, VIEW_QUALITY])
    return np.array([*view.grey.shape, *thumbnail.shape], np.int32), np.concatenate([thumbnail.ravel(), jpeg.ravel()])


class WorkPixels:
    """A stored work, addressed in stored units."""

    def __init__(self, sizes: Array, pixels: Bytes) -> None:
        rows, columns, small_rows, small_columns = sizes.tolist()
        self.density: float = max(rows, columns) / SPAN  # Pixels of the view to a unit.
        self.box = Box(0.0, 0.0, columns / self.density, rows / self.density)
        self._thumbnail = Pyramid(pixels[: small_rows * small_columns].reshape(small_rows, small_columns))
        self._jpeg = pixels[small_rows * small_columns :]

    @cached_property
    def view(self) -> Pyramid:
        return Pyramid(np.asarray(cv2.imdecode(self._jpeg, cv2.IMREAD_GRAYSCALE), np.uint8))

    def sample(self, matrix: Matrix, columns: int, rows: int, *, roughly: bool) -> Bytes:
        small = self._thumbnail.box
        onto_thumbnail = scaling(small.width / self.box.width, small.height / self.box.height) @ matrix
        if roughly or magnification(onto_thumbnail, 0.0, 0.0) >= 1:
            return self._thumbnail.sample(onto_thumbnail, columns, rows)
        return self.view.sample(scaling(self.density) @ matrix, columns, rows)
