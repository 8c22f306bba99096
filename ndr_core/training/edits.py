"""Edits that change a picture's shape or tones. Each keeps track of where the original went."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from ndr_core.arrays import Array, Bytes, Matrix
from ndr_core.geometry import Box, mapped, scaling
from ndr_core.texture import VIEWS

# Edits fail on a picture with a shorter side than this.
LEAST_SIDE = 48


@dataclass(frozen=True)
class Copy:
    """Grey pixels, and the map from the original's pixels to them."""

    grey: Bytes
    matrix: Matrix

    @property
    def box(self) -> Box:
        return Box(0, 0, self.grey.shape[1], self.grey.shape[0])

    def showing(self, grey: Array) -> "Copy":
        return replace(self, grey=grey if grey.dtype == np.uint8 else grey.clip(0, 255).astype(np.uint8))

    def moved(self, grey: Array, matrix: Matrix) -> "Copy":
        return Copy(grey, matrix @ self.matrix)


Edit = Callable[[Copy, Generator], Copy]


def shift(x: float, y: float) -> Matrix:
    return Box(x, y, 1, 1).grid()


def between(rng: Generator, low: float, high: float) -> float:
    """A random value whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def any_grey(rng: Generator) -> int:
    return int(rng.choice([0, 255, int(rng.integers(256)), int(rng.integers(256))]))


def resized(copy: Copy, width: float, height: float) -> Copy:
    size = max(8, round(width)), max(8, round(height))
    grey = np.array(Image.fromarray(copy.grey).resize(size, Image.Resampling.BICUBIC))
    return copy.moved(grey, scaling(size[0] / copy.box.width, size[1] / copy.box.height))


def fitted(copy: Copy, width: float, height: float) -> Copy:
    factor = min(width / copy.box.width, height / copy.box.height)
    return resized(copy, copy.box.width * factor, copy.box.height * factor)


def cut(copy: Copy, x: int, y: int, width: int, height: int) -> Copy:
    return copy.moved(copy.grey[y : y + height, x : x + width].copy(), shift(-x, -y))


def filling(copy: Copy, width: int, height: int) -> Copy:
    factor = max(width / copy.box.width, height / copy.box.height)
    copy = resized(copy, max(width, copy.box.width * factor), max(height, copy.box.height * factor))
    return cut(copy, int(copy.box.width - width) // 2, int(copy.box.height - height) // 2, width, height)


def warped(copy: Copy, matrix: Matrix, ground: Bytes) -> Copy:
    centred = shift(-0.5, -0.5) @ matrix @ shift(0.5, 0.5)
    size = ground.shape[1], ground.shape[0]
    return copy.moved(
        cv2.warpPerspective(copy.grey, centred, size, ground.copy(), cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT), matrix
    )


def turning(box: Box, degrees: float) -> Matrix:
    return np.vstack([cv2.getRotationMatrix2D((box.width / 2, box.height / 2), degrees, 1), [0, 0, 1]])


def _on_plain_ground(copy: Copy, rng: Generator, matrix: Matrix, whole: bool) -> Copy:
    shape = copy.grey.shape
    if whole:
        corners = mapped(matrix, copy.box.corners())
        matrix = shift(*-corners.min(0)) @ matrix
        shape = tuple(np.ceil(np.ptp(corners, axis=0)[::-1]).astype(int))
    return warped(copy, matrix, np.full(shape, any_grey(rng), np.uint8))


def crop(copy: Copy, rng: Generator) -> Copy:
    height, width = copy.grey.shape
    share, shape = (between(rng, 0.07, 1) if rng.random() < 0.6 else rng.uniform(0.5, 1), between(rng, 0.6, 1.6))
    w, h = (min(side, max(8, round(side * (share * k) ** 0.5))) for side, k in ((width, shape), (height, 1 / shape)))
    part = cut(copy, int(rng.integers(width - w + 1)), int(rng.integers(height - h + 1)), w, h)
    zoom = between(rng, 1, max(1, share**-0.5)) if rng.random() < 0.5 else 1
    return resized(part, w * zoom, h * zoom)


def trim(copy: Copy, rng: Generator) -> Copy:
    """The same 5 to 30% off the width and the height."""
    (height, width), share = copy.grey.shape, rng.uniform(0.025, 0.15)
    x, y = int(width * share), int(height * share)
    return cut(copy, x, y, width - 2 * x, height - 2 * y)


def flip(copy: Copy, rng: Generator) -> Copy:
    view = 1 if rng.random() < 0.5 else int(rng.integers(1, 8))
    height, width = copy.grey.shape[:: -1 if view & 4 else 1]
    matrix = scaling(width, height) @ VIEWS[view] @ copy.box.onto_unit()
    return warped(copy, matrix, np.zeros((height, width), np.uint8))


def rotate(copy: Copy, rng: Generator) -> Copy:
    degrees = rng.uniform(-1, 1) * rng.choice([10, 50, 180])
    return _on_plain_ground(copy, rng, turning(copy.box, degrees), rng.random() < 0.5)


def stretch(copy: Copy, rng: Generator) -> Copy:
    ratio = between(rng, 0.55, 1.8) ** 0.5
    if rng.random() < 0.7:
        return resized(copy, copy.box.width * ratio, copy.box.height / ratio)
    shear = np.array([[1, rng.uniform(-0.35, 0.35), 0], [rng.uniform(-0.15, 0.15), 1, 0], [0, 0, 1]])
    return _on_plain_ground(copy, rng, shear, whole=True)


def keystone(copy: Copy, rng: Generator) -> Copy:
    copy = bow(copy, rng) if rng.random() < 0.5 else copy
    corners = copy.box.corners().astype(np.float32)
    moved = corners + (corners.mean(0) - corners) * rng.uniform(0, 0.4, (4, 2)).astype(np.float32)
    return _on_plain_ground(copy, rng, np.asarray(cv2.getPerspectiveTransform(corners, moved), np.float64), whole=False)


def displaced(copy: Copy, field: Array) -> Copy:
    """Moved by (rows, columns, 2) pixels, which are few enough that the map is left as it is."""
    places = field.astype(np.float32) + np.indices(copy.grey.shape, np.float32)[::-1].transpose(1, 2, 0)
    return copy.showing(cv2.remap(copy.grey, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))


def bend(copy: Copy, rng: Generator) -> Copy:
    """Creases and ripples."""
    knots = int(rng.integers(3, 7))
    field = rng.normal(0, rng.uniform(0.004, 0.022) * min(copy.grey.shape), (knots, knots, 2)).astype(np.float32)
    return displaced(copy, cv2.resize(field, copy.grey.shape[::-1], interpolation=cv2.INTER_CUBIC))


def bow(copy: Copy, rng: Generator) -> Copy:
    """A lens, a curled print, or a corner dragged in an editor: gentle, but no homography."""
    y, x = np.mgrid[-1:1:16j, -1:1:16j]
    terms = np.stack([x * y, x * x - 0.3, y * y - 0.3, x * (x * x + y * y - 1), y * (x * x + y * y - 1)], axis=2)
    field = terms @ (rng.normal(0, between(rng, 0.004, 0.03), (5, 2)) * [[1.5], [0.5], [0.5], [0.3], [0.3]])
    return displaced(copy, cv2.resize((field * copy.grey.shape[::-1]).astype(np.float32), copy.grey.shape[::-1]))


def reshoot(copy: Copy, rng: Generator) -> Copy:
    """A second photo of a flat picture: its raised rim moves against it, and the light is another."""
    height, width = copy.grey.shape
    rim = np.maximum.outer(np.abs(np.linspace(-1, 1, height)), np.abs(np.linspace(-1, 1, width))) > rng.uniform(
        0.65, 0.92
    )
    copy = displaced(copy, rim[..., None] * rng.normal(0, between(rng, 0.002, 0.012) * max(height, width), 2))
    copy = light(copy, rng) if rng.random() < 0.5 else brighten(copy, rng)
    corners = copy.box.corners()
    moved = corners + rng.normal(0, 0.02, (4, 2)) * (width, height)
    matrix = cv2.getPerspectiveTransform(corners.astype(np.float32), moved.astype(np.float32))
    return _on_plain_ground(
        bow(copy, rng) if rng.random() < 0.3 else copy, rng, np.asarray(matrix, np.float64), whole=False
    )


def rescale(copy: Copy, rng: Generator) -> Copy:
    side = between(rng, 90, 700)
    return fitted(copy, side, side)


def tone(copy: Copy, rng: Generator) -> Copy:
    levels = np.linspace(0, 1, 256) ** between(rng, 0.45, 2.2)
    levels = (levels - 0.5) * between(rng, 0.5, 1.5) + 0.5 + rng.uniform(-0.15, 0.15)
    return copy.showing(255 * levels[copy.grey])


def brighten(copy: Copy, rng: Generator) -> Copy:
    return copy.showing(copy.grey * np.float32(rng.uniform(0.3, 1.35)))


def negate(copy: Copy, rng: Generator) -> Copy:
    return copy.showing(255 - copy.grey)


def equalise(copy: Copy, rng: Generator) -> Copy:
    return copy.showing(cv2.createCLAHE(rng.uniform(2, 8), (int(rng.integers(1, 6)),) * 2).apply(copy.grey))


def posterise(copy: Copy, rng: Generator) -> Copy:
    step = 256 // int(rng.integers(3, 9))
    return copy.showing(cv2.medianBlur(copy.grey, int(rng.choice([1, 3, 5, 7]))) // step * step)


def light(copy: Copy, rng: Generator) -> Copy:
    """Uneven light, glare and the stripes of a screen."""
    height, width = copy.grey.shape
    gain, glare = (
        cv2.resize(rng.random((4, 4), np.float32), (width, height), interpolation=cv2.INTER_CUBIC) for _ in "ab"
    )
    y, x = np.indices((height, width), np.float32)
    stripes = rng.choice([0, rng.uniform(3, 16)]) * np.sin(x * rng.uniform(-1.2, 1.2) + y * rng.uniform(-1.2, 1.2))
    return copy.showing(copy.grey * (0.5 + 0.45 * gain) + rng.uniform(0, 110) * glare**3 + stripes)


def sharpen(copy: Copy, rng: Generator) -> Copy:
    amount, soft = (rng.uniform(0.5, 2.5), cv2.GaussianBlur(copy.grey, (0, 0), rng.uniform(0.8, 3)))
    return copy.showing(cv2.addWeighted(copy.grey, 1 + amount, soft, -amount, 0))


def blur(copy: Copy, rng: Generator) -> Copy:
    across = between(rng, 0.6, 4)
    return copy.showing(cv2.GaussianBlur(copy.grey, (0, 0), across, None, across if rng.random() < 0.8 else 0.3))


def grain(copy: Copy, rng: Generator) -> Copy:
    return copy.showing(copy.grey + between(rng, 4, 28) * rng.standard_normal(copy.grey.shape, np.float32))


def dither(copy: Copy, rng: Generator) -> Copy:
    return copy.showing(np.array(Image.fromarray(copy.grey).convert("1").convert("L")))


def pixelate(copy: Copy, rng: Generator) -> Copy:
    side, how = (between(rng, 45, 140), int(rng.choice([cv2.INTER_NEAREST_EXACT, cv2.INTER_CUBIC])))
    return copy.showing(cv2.resize(fitted(copy, side, side).grey, copy.grey.shape[::-1], interpolation=how))


def recompress(copy: Copy, rng: Generator, low: int = 6, high: int = 35) -> Copy:
    _, data = cv2.imencode(".jpg", copy.grey, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(low, high))])
    return copy.showing(np.asarray(cv2.imdecode(data, cv2.IMREAD_GRAYSCALE)))


# An edit that is listed twice is drawn twice as often.
SHAPES: list[Edit] = [crop, crop, crop, flip, rotate, stretch, keystone, keystone, bend, reshoot, rescale]
TONES: list[Edit] = [
    *(tone, tone, brighten, negate, equalise, posterise, light, sharpen),
    *(blur, blur, grain, grain, dither, pixelate, recompress, recompress),
]
