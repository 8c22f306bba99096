"""Chooses where and how closely to look at a picture, and extracts its local features."""

import math
from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Floats
from ndr_core.descriptors import describe
from ndr_core.geometry import Box
from ndr_core.keypoints import SIZE, ScaleSpace, X, Y, detect, scale_space
from ndr_core.panels import screens
from ndr_core.pyramid import Pyramid

# A work is described once, so it gets enough features for a tenth of it to hold dozens.
WORK_PIXELS, WORK_FEATURES = 160_000, 800
# An image is read at this many pixels, or at a share of its own if it is large: it may be a page or a collage.
IMAGE_PIXELS, LARGE_SHARE, MOST_IMAGE_PIXELS = 56_000, 0.2, 130_000
PIXELS_A_FEATURE = 190
# Enlarging by more than this finds only the pixels' own corners.
MOST_ZOOM = 1.8
# A panel is read again at this many pixels, and at most its own, if that is this much closer than the first reading.
PANEL_PIXELS, MOST_PANEL_ZOOM, WORTH_A_CLOSER_LOOK = 30_000, 1.1, 1.5
# The closer readings of one screen take at most this many pixels together.
PANELS_PIXELS = 70_000


@dataclass(frozen=True)
class Features:
    """(n, 8) keypoints in the picture's pixels, and their (n, 128) descriptors."""

    points: Floats
    descriptors: Floats


def work_features(picture: Pyramid) -> Features:
    return _extract(picture, picture.box, _zoom(picture.box, WORK_PIXELS), WORK_FEATURES)


def image_features(picture: Pyramid, panels: list[Box]) -> Features:
    length = screens(picture.grey)
    pixels = min(max(IMAGE_PIXELS, picture.box.area * LARGE_SHARE), MOST_IMAGE_PIXELS * length)
    zoom = _zoom(picture.box, pixels)
    parts = [_extract(picture, picture.box, zoom, round(pixels / PIXELS_A_FEATURE))]
    spare = PANELS_PIXELS * length
    for panel in reversed(panels):
        closer = min(_zoom(panel, PANEL_PIXELS), MOST_PANEL_ZOOM)
        if closer >= WORTH_A_CLOSER_LOOK * zoom and (spare := spare - panel.area * closer**2) >= 0:
            most = 30 + round(panel.area * closer**2 / (2 * PIXELS_A_FEATURE))
            parts.append(_extract(picture, panel, closer, most, octaves=1 + round(math.log2(closer / zoom))))
    if len(parts) == 1:
        return parts[0]
    return Features(np.concatenate([p.points for p in parts]), np.concatenate([p.descriptors for p in parts]))


def _zoom(box: Box, pixels: float) -> float:
    return min(MOST_ZOOM, math.sqrt(pixels / box.area))


def _extract(picture: Pyramid, box: Box, zoom: float, most: int, octaves: int = 6) -> Features:
    columns, rows = max(1, round(box.width * zoom)), max(1, round(box.height * zoom))
    space = ScaleSpace(*scale_space(picture.sample(box.grid(columns, rows), columns, rows), octaves))
    if not len(space.octaves):
        return Features(np.empty((0, 8), np.float32), np.empty((0, 128), np.float32))
    points = detect(space, most)
    descriptors = describe(*space, points)[:, : len(points)].T
    points[:, X] = points[:, X] * (box.width / columns) + box.x
    points[:, Y] = points[:, Y] * (box.height / rows) + box.y
    points[:, SIZE] /= zoom
    return Features(points, descriptors)
