"""Makes, from a photo, kinds of picture that a folder of photos lacks, and the frame that a camera took next."""

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from ndr_core.arrays import Bytes
from ndr_core.training import edits, overlays
from ndr_core.training.edits import Copy, Edit, between


def smooth(copy: Copy, rng: Generator) -> Copy:
    """Fog, a sky, an abstract."""
    side = between(rng, 5, 30)
    knots = cv2.resize(copy.grey.astype(np.float32), (round(side), round(side)), interpolation=cv2.INTER_AREA)
    large = cv2.resize(knots, copy.grey.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return copy.showing(cv2.GaussianBlur(large, (0, 0), min(copy.grey.shape) / side / 4))


def line_drawing(copy: Copy, rng: Generator) -> Copy:
    edges = cv2.Canny(cv2.GaussianBlur(copy.grey, (0, 0), rng.uniform(1.5, 4)), 15, 40)
    lines = cv2.dilate(edges, np.ones((int(rng.integers(1, 4)),) * 2, np.uint8))
    return copy.showing(255 - cv2.GaussianBlur(lines, (0, 0), 0.7))


def pattern(copy: Copy, rng: Generator) -> Copy:
    side = int(rng.integers(24, 110))
    tile = edits.filling(edits.crop(copy, rng), side, side).grey
    return copy.showing(np.tile(tile, (400 // side + 1,) * 2)[:400, :400].copy())


def dim(copy: Copy, rng: Generator) -> Copy:
    return copy.showing(
        rng.uniform(0, 25) + rng.uniform(50, 130) * (copy.grey / np.float32(255)) ** rng.uniform(1, 2.5)
    )


SUBJECTS: list[Edit] = [edits.crop, edits.crop, edits.crop, smooth, smooth, line_drawing, pattern, dim]


def text_page(rng: Generator) -> Bytes:
    """A screenshot or a scan of paragraphs, often so small that its lines are little more than stripes."""
    paper, size, width = int(rng.choice([255, 255, 255, 240, 30])), int(rng.integers(11, 27)), 900
    page = Image.new("L", (width, int(between(rng, 450, 1200))), paper)
    draw, ink = ImageDraw.Draw(page), round(abs(rng.uniform(130, 240) - paper))
    left, y, step = rng.uniform(10, 220), rng.uniform(10, 250), size * rng.uniform(1.2, 2)
    shortest, breaks = rng.choice([0.3, 0.7, 1, 1]), rng.choice([0, 0.1, 0.25])
    while y < page.height - size:
        heading = rng.random() < breaks / 3
        words = 3 if heading else 1 + round(rng.uniform(shortest, 1) * (width - left) / (2.8 * size))
        draw.text((left, y), overlays.sentence(rng, words), ink, overlays.font(size + size // 2 * heading))
        y += step * (1 + (heading or rng.random() < breaks))
    draw.rectangle((width - left * rng.uniform(0.3, 1), 0, width, page.height), paper)
    return edits.fitted(Copy(np.array(page), np.eye(3)), *[rng.uniform(320, 560)] * 2).grey


def next_frame(copy: Copy, rng: Generator) -> Copy:
    """Another photo of the scene: the camera has moved, so its layers have slid over one another."""
    height, width = copy.grey.shape
    # Depth follows the picture's own shapes in part, as it does in a real scene.
    shapes = cv2.GaussianBlur(
        cv2.equalizeHist(copy.grey).astype(np.float32), (0, 0), min(height, width) * rng.uniform(0.01, 0.04)
    )
    hills = cv2.resize(
        rng.random((int(rng.integers(4, 8)),) * 2, np.float32), (width, height), interpolation=cv2.INTER_CUBIC
    )
    depth = shapes / 255 + hills * rng.uniform(0.3, 1)
    layers = int(rng.integers(4, 8))
    layer = np.searchsorted(np.quantile(depth[::4, ::4], np.arange(1, layers) / layers), depth)
    steps = np.cumsum(rng.uniform(0.5, 1.5, layers)) * between(rng, 0.009, 0.025) * max(height, width)
    slide, heading = (steps - steps.mean()).astype(np.float32)[layer], rng.uniform(0, 2 * np.pi)
    return edits.displaced(copy, slide[..., None] * [np.cos(heading), np.sin(heading)])
