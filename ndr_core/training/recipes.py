"""Combines edits as people do, and sets a picture among others."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import cv2
import numpy as np
from numpy.random import Generator

from ndr_core.arrays import Array, Bytes
from ndr_core.training import edits, overlays, subjects
from ndr_core.training.edits import Copy, between, filling, fitted, shift, turning, warped

# Returns an unrelated photo.
Scenery = Callable[[Generator], Copy]
Setting = Callable[[Copy, Generator, Scenery], Copy]
_Item = TypeVar("_Item")

# The share of works that carry a studio's mark, and the number of studios: each mark is on about ten works.
MARKED, STUDIOS = 0.25, 96
# The share of photos that become another kind of picture.
OTHER_SUBJECTS = 0.24
# The share of copies that are at most resized.
UNEDITED = 0.12


def pick(rng: Generator, items: Sequence[_Item]) -> _Item:
    return items[int(rng.integers(len(items)))]


def original(grey: Bytes) -> Copy:
    return Copy(grey, np.eye(3))


def _dropped_on(copy: Copy, rng: Generator, ground: Bytes, degrees: float = 0) -> Copy:
    spare = np.maximum(0, np.subtract(ground.shape, copy.grey.shape))[::-1]
    return warped(copy, shift(*np.floor(rng.random(2) * spare)) @ turning(copy.box, degrees), ground)


def page(copy: Copy, rng: Generator, scenery: Scenery) -> Copy:
    width, height = pick(rng, [(500, 1050), (720, 1280), (1200, 750), (1366, 768), (900, 900)])
    ground = overlays.lettered_page(rng, width, height)
    for _ in range(rng.integers(3)):
        ground = _dropped_on(fitted(scenery(rng), *[rng.uniform(120, 480)] * 2), rng, ground).grey
    return _dropped_on(fitted(copy, *[between(rng, 140, min(width, height))] * 2), rng, ground)


def collage(copy: Copy, rng: Generator, scenery: Scenery) -> Copy:
    columns, rows = pick(rng, [(2, 1), (1, 2), (2, 2), (3, 1), (3, 2), (3, 3)])
    width, height, gap = (
        int(rng.integers(640, 1000)) // columns,
        int(rng.integers(560, 900)) // rows,
        int(rng.integers(12)),
    )
    ground = np.full((height * rows, width * columns), edits.any_grey(rng), np.uint8)
    for left, cell in enumerate(rng.permutation(columns * rows)[::-1], 1 - columns * rows):
        tile = filling(scenery(rng) if left else copy, width - gap, height - gap)
        x, y = cell % columns * width + gap // 2, cell // columns * height + gap // 2
        ground[y : y + height - gap, x : x + width - gap] = tile.grey
    return tile.moved(ground, shift(x, y))


def inset(copy: Copy, rng: Generator, scenery: Scenery) -> Copy:
    ground, share = (fitted(scenery(rng), *[rng.uniform(500, 900)] * 2), rng.uniform(0.3, 0.8))
    small = fitted(copy, ground.box.width * share, ground.box.height * share)
    return _dropped_on(small, rng, ground.grey, pick(rng, [0, rng.uniform(-25, 25)]))


def photograph(copy: Copy, rng: Generator, scenery: Scenery) -> Copy:
    """A print on a wall, or a screen, seen by a camera."""
    copy = edits.keystone(inset(pick(rng, [overlays.border, overlays.frame])(copy, rng), rng, scenery), rng)
    return copy.showing(cv2.GaussianBlur(edits.light(copy, rng).grey, (0, 0), rng.uniform(0.5, 1.4)))


def _mixed(copy: Copy, other: Copy, kept: Array | float) -> Copy:
    return copy.showing(
        copy.grey * np.float32(kept) + filling(other, *copy.grey.shape[::-1]).grey * np.float32(1 - kept)
    )


def blend(copy: Copy, rng: Generator, scenery: Scenery) -> Copy:
    return _mixed(copy, scenery(rng), rng.uniform(0.45, 0.8))


def cut_out(copy: Copy, rng: Generator, scenery: Scenery) -> Copy:
    """The middle of the picture, on another ground."""
    y, x = (np.linspace(-1, 1, side) + rng.uniform(-0.1, 0.1) for side in copy.grey.shape)
    power = pick(rng, [1.5, 2, 2, 4])
    inside = np.add.outer(np.abs(y / rng.uniform(0.5, 0.85)) ** power, np.abs(x / rng.uniform(0.5, 0.85)) ** power) < 1
    return _mixed(copy, scenery(rng), inside)


SETTINGS: list[Setting] = [page, page, collage, inset, photograph, blend, cut_out]


def resaved(copy: Copy, rng: Generator) -> Copy:
    side = max(copy.grey.shape) * between(rng, 0.4, 1.5)
    return edits.recompress(pick(rng, [copy, fitted(copy, side, side)]), rng, 60, 95)


def edited(copy: Copy, rng: Generator, scenery: Scenery) -> Copy:
    """Up to five edits, then a save as JPEG."""
    if rng.random() < UNEDITED:
        return resaved(copy, rng)
    shape, overlay, tone, setting = rng.random(4) < pick(rng, [0.15, 0.3, 0.6]) * np.array([1.4, 1.1, 1.2, 0.55])
    if not (shape or overlay or tone or setting):
        shape, overlay, tone, setting = np.arange(4) == rng.choice(4, p=[0.35, 0.15, 0.25, 0.25])
    for _ in range(pick(rng, [1, 1, 1, 2]) if shape else 0):
        copy = pick(rng, edits.SHAPES)(copy, rng)
    if overlay:
        copy = pick(rng, overlays.OVERLAYS)(copy, rng)
    if tone:
        copy = pick(rng, edits.TONES)(copy, rng)
    if setting:
        copy = pick(rng, SETTINGS)(copy, rng, scenery)
    return edits.recompress(copy, rng, 60, 95)


def _templated(copy: Copy, rng: Generator, scenery: Scenery) -> Copy:
    ground = overlays.lettered_page(rng, 440, 440)
    return _dropped_on(filling(copy, *rng.integers(240, 380, 2).tolist()), rng, ground)


def _staged(copy: Copy, rng: Generator, scenery: Scenery) -> Copy:
    return cut_out(filling(copy, 380, 380), rng, scenery)


def hung(copy: Copy, rng: Generator) -> Copy:
    """The picture as a print on a wall, often a dark one, in a mount and a frame."""
    for edit in (subjects.dim, overlays.border, overlays.frame):
        copy = edit(copy, rng) if rng.random() < 0.5 else copy
    return original(copy.grey)


def through_glass(copy: Copy, rng: Generator, scenery: Scenery) -> Copy:
    """One photo of a print: with that moment's light, reflection, focus and grain."""
    height, width = copy.grey.shape
    reflection = cv2.GaussianBlur(filling(scenery(rng), width, height).grey, (0, 0), between(rng, 0.5, 5))
    gain = cv2.resize(rng.uniform(0.7, 1.1, (3, 3)).astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    seen = copy.grey * gain + reflection * np.float32(between(rng, 0.02, 0.25))
    grain = between(rng, 0.7, 4) * rng.standard_normal((height, width), np.float32)
    return copy.showing(cv2.GaussianBlur(seen, (0, 0), rng.uniform(0.3, 1.2)) + grain)


def subject(grey: Bytes, rng: Generator) -> Copy:
    """The photo, or a picture of another kind that is made from it."""
    return original(pick(rng, subjects.SUBJECTS)(original(grey), rng).grey if rng.random() < OTHER_SUBJECTS else grey)


def studio_work(copy: Copy, rng: Generator, scenery: Scenery) -> Copy:
    """The picture as registered: perhaps with a logo, watermark, frame, template or backdrop that others share."""
    if rng.random() >= MARKED:
        return copy
    studio = int(rng.integers(STUDIOS))
    house_style = np.random.default_rng(studio)
    if studio < 15:
        return (_templated, _staged, _templated)[studio % 3](copy, house_style, scenery)
    marks = [overlays.watermark, overlays.watermark, overlays.frame, overlays.caption, *[overlays.logo] * 4]
    return marks[studio % len(marks)](copy, house_style)
