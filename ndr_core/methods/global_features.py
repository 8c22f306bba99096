"""The subspace-shifting paper's two features as printed, and their static projection."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ndr_core.arrays import Array, Bits, Bytes, Floats
from ndr_core.files import read_picture
from ndr_core.methods.lab import Lab
from ndr_core.pictures import decode
from ndr_core.texture import hash_codes
from ndr_core.training.clusters import principal_axes

LONG_SIDE, SHORT_SIDE = 240, 160
PATCHES, DIRECTIONS = 8, 8
DIMENSIONS = 32


@dataclass(frozen=True, kw_only=True)
class Projection:
    mean: Floats
    axes: Floats  # (DIMENSIONS, feature): the static P

    def codes(self, vectors: Floats) -> Bits:
        return hash_codes((vectors - self.mean) @ self.axes.T)


@dataclass(frozen=True)
class GlobalFeature:
    name: str
    of_pixels: Callable[[Floats], Floats]

    def of_grey(self, grey: Bytes) -> Floats:
        size = (LONG_SIDE, SHORT_SIDE) if grey.shape[1] >= grey.shape[0] else (SHORT_SIDE, LONG_SIDE)
        return self.of_pixels(np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR), np.float32))

    def of_file(self, path: Path) -> Floats:
        return self.of_grey(decode(read_picture(path)).grey)

    def vectors(self, lab: Lab, paths: Sequence[Path]) -> Floats:
        return np.array(list(lab.described(self.name, self.of_file, paths)))

    def projection(self, lab: Lab) -> Projection:
        def fit() -> Projection:
            vectors = self.vectors(lab, lab.training)
            return Projection(mean=vectors.mean(0), axes=principal_axes(vectors, DIMENSIONS))

        return lab.part(self.name, Projection, fit)


def mean_greys(pixels: Floats) -> Array:
    return cv2.resize(pixels, (PATCHES, PATCHES), interpolation=cv2.INTER_AREA).ravel()


def relative_histogram(pixels: Floats) -> Floats:
    """Eq. 1 to 6: by row and column of patches, then direction. The bins span half a turn, as an arctangent does."""
    dx, dy = pixels[:-1, :-1] - pixels[1:, :-1], pixels[:-1, :-1] - pixels[:-1, 1:]  # Eq. 4, 5
    directions = np.arctan2(dy, dx) - np.arctan2(dy.sum(), dx.sum())  # Eq. 3, 6
    bins = np.floor(directions * np.float32(DIRECTIONS / np.pi)).astype(np.int64) % DIRECTIONS
    rows, columns = (np.arange(side - 1) * PATCHES // side for side in pixels.shape)
    cells = np.add.outer(rows * PATCHES, columns) * DIRECTIONS + bins
    magnitudes = np.sqrt(dx * dx + dy * dy)  # Eq. 2
    return np.bincount(cells.ravel(), magnitudes.ravel(), PATCHES**2 * DIRECTIONS).astype(np.float32)  # Eq. 1


GREY, TEXTURE = GlobalFeature("grey", mean_greys), GlobalFeature("texture", relative_histogram)
