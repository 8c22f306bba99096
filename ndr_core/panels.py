"""Finds the pictures within a picture: the tiles of a collage, the photos on a page, the inside of a border."""

import math

import cv2
import numpy as np

from ndr_core.arrays import Array, Bytes, kernel
from ndr_core.geometry import Box
from ndr_core.patches import patch_boxes, solid_ink

# The picture is read at about this many scattered pixels, unblurred, so that paper shows between letters.
SAMPLES = 45_000
# Paper is one grey, give or take the noise of JPEG.
PAPER_TOLERANCE = 5
# With less paper than this, the picture is not a page.
LEAST_PAPER = 0.02
# A smaller panel, in samples, holds too little to be matched.
LEAST_SIDE = 14
# A panel that fills this much of the picture is the picture.
WHOLE = 0.95
# A patch that covers less of its box than this is a frame, or several things that touch.
FILLED = 0.4
# For each screen: enough for a gallery of four by three.
MOST_PANELS = 12
# A screen is at least this wide, and this many times as long. The cap bounds the time that one image takes.
SCREEN_WIDTH, SCREEN_SHAPE, MOST_SCREENS = 360, 2.0, 8


def screens(grey: Bytes) -> float:
    """How many screens long a page is, from 1. Each gets the attention that a whole picture would."""
    return min(MOST_SCREENS, max(1.0, max(grey.shape) / (SCREEN_SHAPE * max(SCREEN_WIDTH, min(grey.shape)))))


def find_panels(grey: Bytes) -> list[Box]:
    """The largest solid patches that stand apart on the commonest grey, largest first."""
    (height, width), length = grey.shape, screens(grey)
    step = max(1.0, math.sqrt(grey.size / (SAMPLES * length)))
    columns, rows = max(1, round(width / step)), max(1, round(height / step))
    samples: Array = cv2.resize(grey, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT)
    paper = paper_grey(samples)
    if paper < 0:
        return []
    solid, whole = solid_ink(samples, paper - PAPER_TOLERANCE, paper + PAPER_TOLERANCE), WHOLE * samples.size
    patches = _patches(solid)
    if patches and patches[0][0].area >= whole:
        patches = _inside_frame(solid, columns, patches[1:])
    across, down = width / columns, height / rows
    panels = [
        Box(box.x * across, box.y * down, box.width * across, box.height * down)
        for i, (box, _) in enumerate(patches)
        if box.area < whole and not any(filled and _holds(other, box) for other, filled in patches[:i])
    ]
    return panels[: round(MOST_PANELS * length)]


@kernel
def paper_grey(samples: Bytes) -> int:
    """Paper is a spike in the histogram, where a sky or a wall is a hill. -1 if there is too little of it."""
    # Four tallies, so that a run of one grey does not wait on one counter.
    tallies, flat = np.zeros((4, 256), np.int32), samples.ravel()
    for i in range(0, len(flat) - 12, 12):
        for k in range(4):
            tallies[k, flat[np.uint64(i + 3 * k)]] += 1
    counts, paper, sharpest = tallies[0] + tallies[1] + tallies[2] + tallies[3], 0, -1
    for grey in range(256):
        spike = 2 * counts[grey] - counts[abs(grey - 8)] - counts[255 - abs(247 - grey)]
        if spike > sharpest:
            paper, sharpest = grey, spike
    return paper if counts[max(0, paper - 1) : paper + 2].sum() >= LEAST_PAPER * len(flat) / 3 else -1


def _patches(mask: Bytes) -> list[tuple[Box, bool]]:
    """Largest first: each patch's box, and whether the patch fills enough of it that what lies within is part of it."""
    rows = patch_boxes(mask).tolist()
    found = [(Box(x, y, w, h), area > FILLED * w * h) for x, y, w, h, area in rows if min(w, h) >= LEAST_SIDE]
    return sorted(found, key=lambda patch: -patch[0].area)


def _inside_frame(solid: Bytes, columns: int, others: list[tuple[Box, bool]]) -> list[tuple[Box, bool]]:
    """The paper within a frame, if that is most of the picture, and the patches on it."""
    paper = np.zeros_like(solid)
    paper[:, :columns] = 1 - solid[:, :columns]
    inside = _patches(paper)[:1]
    return [(inside[0][0], False), *others] if inside and inside[0][0].area > len(solid) * columns / 2 else []


def _holds(outer: Box, inner: Box) -> bool:
    left, top = inner.x - outer.x, inner.y - outer.y
    return 0 <= left <= outer.width - inner.width and 0 <= top <= outer.height - inner.height
