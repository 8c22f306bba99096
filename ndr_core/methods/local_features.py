"""The noise-reduction paper's two features. Places are in pixels of the picture as fitted to an 800 x 800 box."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ndr_core.arrays import Array, Floats, kernel
from ndr_core.context import RADIUS
from ndr_core.features import Features, work_features
from ndr_core.files import read_picture
from ndr_core.keypoints import ANGLE, SIZE, X, Y
from ndr_core.pictures import decode, in_colour
from ndr_core.pyramid import Pyramid
from ndr_core.work_pixels import VIEW_PIXELS, reduced

BOX, PATCH = 800, 20
# The paper's d: the radius of a neighbourhood, in pixels of the box.
REACH = 30


class Feature(NamedTuple):
    name: str
    extract: Callable[[Path], Features]  # Of a point's columns, it gives those up to ANGLE.


def sift(path: Path) -> Features:
    """The matcher's difference-of-Gaussians blobs and gradient histograms."""
    grey = reduced(decode(read_picture(path)).grey, VIEW_PIXELS)
    features = work_features(Pyramid(grey))
    points = features.points[:, : ANGLE + 1].copy()
    points[:, [X, Y, SIZE]] *= BOX / max(grey.shape)
    return Features(points, features.descriptors)


def dense_moments(path: Path) -> Features:
    rgb = np.asarray(in_colour(read_picture(path), BOX)[0])
    columns, rows = (max(1, round(side * BOX / max(rgb.shape[:2]) / PATCH)) for side in rgb.shape[1::-1])
    shrinking = max(rgb.shape[:2]) > BOX
    boxed = cv2.resize(
        rgb, (columns * PATCH, rows * PATCH), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    )
    points = np.zeros((rows * columns, ANGLE + 1), np.float32)
    points[:, [Y, X]] = (np.indices((rows, columns)).reshape(2, -1).T + 0.5) * PATCH
    points[:, SIZE] = REACH / RADIUS  # So that the repaired denoiser sees the same neighbours.
    return Features(points, colour_moments(cv2.cvtColor(boxed, cv2.COLOR_RGB2Lab)))


@kernel
def colour_moments(pixels: Array) -> Floats:
    """(patches, 9), row by row: each channel's mean, then its deviation, then the cube root of its third moment."""
    rows, columns = pixels.shape[0] // PATCH, pixels.shape[1] // PATCH
    lines, moments = pixels.reshape(rows, PATCH, -1), np.empty((rows * columns, 9), np.float32)
    sums = np.empty((3, lines.shape[2]), np.int32)  # Of the first three powers, down each column of a row of patches.
    for row in range(rows):
        sums[:] = 0
        for y in range(PATCH):
            for x in range(lines.shape[2]):
                value = np.int32(lines[row, y, x])
                sums[0, x], sums[1, x], sums[2, x] = sums[0, x] + value, sums[1, x] + value**2, sums[2, x] + value**3
        for column in range(columns):
            for channel in range(3):
                first = second = third = 0
                for x in range(column * PATCH * 3 + channel, (column + 1) * PATCH * 3, 3):
                    first, second, third = first + sums[0, x], second + sums[1, x], third + sums[2, x]
                # In whole numbers, so that a plain patch gives exact zeros.
                area, patch = PATCH * PATCH, row * columns + column
                moments[patch, channel] = first / area
                moments[patch, 3 + channel] = np.sqrt(area * second - first**2) / area
                moments[patch, 6 + channel] = np.cbrt(area**2 * third - 3 * area * first * second + 2 * first**3) / area
    return moments


SIFT, CM = Feature("sift", sift), Feature("cm", dense_moments)
