"""Finds the pictures within a picture: the tiles of a collage, the photos on a page, the inside of a border."""

import math

import cv2
import numpy as np

from ndr_core.arrays import Array, Bytes
from ndr_core.geometry import Box

# The picture is read at about this many scattered pixels, unblurred, so that paper shows between letters.
SAMPLES = 45_000
# Paper is one grey, give or take the noise of JPEG.
PAPER_TOLERANCE = 5
# With less paper than this, the picture is not a page.
LEAST_PAPER = 0.02
# Ink that is thinner than this many samples is text or a rule.
SOLID = np.ones((5, 5), np.uint8)
# A smaller panel, in samples, holds too little to be matched.
LEAST_SIDE = 14
# A panel that fills this much of the picture is the picture.
WHOLE = 0.95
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
    samples = cv2.resize(grey, (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT)
    counts = cv2.calcHist([samples], [0], None, [256], [0, 256]).ravel()
    # Paper is a spike in the histogram, where a sky or a wall is a hill.
    padded = np.concatenate((counts[8:0:-1], counts, counts[-2:-10:-1]))
    paper = int((2 * counts - padded[:-16] - padded[16:]).argmax())
    if counts[max(0, paper - 1) : paper + 2].sum() < LEAST_PAPER * samples.size:
        return []
    ink = (np.abs(np.arange(256) - paper) > PAPER_TOLERANCE).astype(np.uint8)
    solid = cv2.morphologyEx(cv2.LUT(samples, ink), cv2.MORPH_OPEN, SOLID)
    patches = _patches(solid)
    if len(patches) == 1 and patches[0].area >= WHOLE * solid.size and (inside := _inside_frame(solid)):
        x, y, w, h = map(int, inside)
        patches = [inside, *(box._replace(x=box.x + x, y=box.y + y) for box in _patches(solid[y : y + h, x : x + w]))]
    across, down = width / columns, height / rows
    panels = [
        Box(x * across, y * down, w * across, h * down)
        for x, y, w, h in patches
        if min(w, h) >= LEAST_SIDE and w * h < WHOLE * solid.size
    ]
    return sorted(panels, key=lambda box: -box.area)[: round(MOST_PANELS * length)]


def _patches(mask: Array) -> list[Box]:
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [Box(*cv2.boundingRect(outline)) for outline in outlines]


def _inside_frame(solid: Array) -> Box | None:
    """The paper within a frame, if that is most of the picture."""
    paper = max(_patches(1 - solid), key=lambda box: box.area, default=None)
    return paper if paper and paper.area > solid.size / 2 else None
