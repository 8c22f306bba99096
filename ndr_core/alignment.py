"""Lays an image over a work, ever more exactly, and tabulates where the two agree."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from ndr_core.arrays import Array, Floats, Matrix, kernel, leaf
from ndr_core.blocks import COLUMNS, PEAK, SEEN, band, correlate, find_shifts
from ndr_core.geometry import Box, area_of, jacobian, mapped, overlap, project
from ndr_core.motion import fit_field, fit_homography
from ndr_core.pyramid import Pyramid
from ndr_core.work_pixels import WorkPixels


class Level(NamedTuple):
    blocks: int  # Along each side of a square overlap.
    side: int  # Of a block, in pixels.
    reach: int  # Of the search around each block, in pixels.
    rounds: int  # At most, while the map still moves.


COARSE, MIDDLE, FINE = Level(6, 8, 3, 3), Level(10, 10, 2, 2), Level(16, 12, 1, 1)
# The map has settled when it moves the agreeing blocks by less than this many pixels.
SETTLED = 0.9
# With a lower mean correlation than this, another round would only chase noise.
WORTH_A_ROUND = 0.55
# The overlap's rim, as a share of it, is left out: whatever surrounds a copy bleeds into it.
RIM = 0.012
# No copy is recognisable with fewer pixels than this, a smaller share of the work, or a greater stretch.
LEAST_PIXELS, LEAST_SHARE, MOST_STRETCH = 900, 0.03, 3.0
# A grid may be this much finer than the coarser of the two pictures; past that it would compare interpolation.
OVERSAMPLING = 1.15


@dataclass(frozen=True)
class Comparison:
    """A table of blocks (see blocks.py), which covers `window` of the work."""

    blocks: Floats
    window: Box


class Alignment:
    """`matrix` maps the work's stored units to the image's pixels. Each comparison improves it."""

    def __init__(self, work: WorkPixels, image: Pyramid, matrix: Matrix, *, negative: bool) -> None:
        self.work, self.image, self.negative = work, image, negative
        self._place(matrix)

    def _place(self, matrix: Matrix) -> None:
        self.matrix = matrix
        (x, y, width, height, self.work_share, self.image_share, self.scale, self.stretch, self.tilt) = _measure(
            matrix, *self.work.box[2:], *self.image.box[2:]
        )
        self.window = Box(x, y, width, height)
        self.pixels = self.image_share * self.image.box.area
        self.plausible = self.pixels >= LEAST_PIXELS and self.work_share >= LEAST_SHARE and self.stretch <= MOST_STRETCH

    def bearing(self) -> tuple[bool, float]:
        """Whether the copy is mirrored left to right, and by how many degrees it is then turned clockwise."""
        x, y, width, height = self.window
        a, b, c, d = jacobian(self.matrix, x + width / 2, y + height / 2)
        mirrored = a * d < b * c
        return mirrored, math.degrees(math.atan2(-c - b, d - a) if mirrored else math.atan2(c - b, a + d))

    def compare(self, level: Level) -> Comparison | None:
        """Refines the map at this level. None if it stops being one that a copy could have."""
        for rounds_left in reversed(range(level.rounds)):
            if not self.plausible:
                return None
            window, (grid, blocks, work) = self.window, self._lay_out(level)
            rows, columns = (n * level.side for n in blocks.shape[:2])
            image = band(self.image.sample(self.matrix @ grid, columns, rows), self.negative)
            find_shifts(work, image, level.side, level.reach, blocks)
            correction, shifts = fit_homography(blocks, level.side)
            self._place(_corrected(self.matrix, grid, correction))
            if not (rounds_left and _worth_another_round(blocks, shifts)):
                break
        correlate(work, image, level.side, shifts, blocks)
        return Comparison(blocks, window) if self.plausible else None

    def compare_bent(self) -> tuple[Comparison, float]:
        """Compares at the fine level under a smooth bend. Also returns the bend's size, as a share of the overlap."""
        bend: Array = np.zeros((1, 1, 2), np.float32)  # In shares of the window's sides.
        for level in (COARSE, MIDDLE, MIDDLE, FINE):
            grid, blocks, work = self._lay_out(level)
            rows, columns = (n * level.side for n in blocks.shape[:2])
            dense = np.asarray(cv2.resize(bend, (columns, rows), interpolation=cv2.INTER_LINEAR), np.float32)
            grey = self.image.sample_at(_places(self.matrix @ grid, dense), self.scale * self.window.width / columns)
            image = band(grey, self.negative)
            find_shifts(work, image, level.side, level.reach, blocks)
            shifts = fit_field(blocks)
            bend = cv2.resize(bend, blocks.shape[1::-1]) + shifts / np.array([columns, rows], np.float32)
        correlate(work, image, level.side, shifts, blocks)
        return Comparison(blocks, self.window), float(np.sqrt(np.mean(bend * bend)))

    def _lay_out(self, level: Level) -> tuple[Matrix, Floats, Floats]:
        """The map from a grid to the window, the grid's table with SEEN set, and the work's band on it."""
        window = self.window
        finest = level.side / (OVERSAMPLING * min(self.scale, self.work.density))
        size = max(math.sqrt(window.area) / level.blocks, min(finest, math.sqrt(window.area) / COARSE.blocks))
        columns, rows = (min(max(2, round(side / size)), 4 * level.blocks) for side in window[2:])
        grid = window.grid(columns * level.side, rows * level.side)
        grey = self.work.sample(grid, columns * level.side, rows * level.side, roughly=level is COARSE)
        return (grid, _table(self.matrix @ grid, rows, columns, level.side, *self.image.box[2:]), band(grey, False))


@kernel
def _measure(matrix: Matrix, width: float, height: float, image_width: float, image_height: float) -> tuple[float, ...]:
    """The window's box, the shares of the work and of the image, and the map's scale, stretch and tilt."""
    polygon = overlap(matrix, width, height, image_width, image_height)
    if len(polygon) < 3:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    left, top, right, bottom, near, far = width, height, 0.0, 0.0, 1e30, 0.0
    for x, y in polygon:
        left, top, right, bottom = (min(left, x), min(top, y), max(right, x), max(bottom, y))
        depth = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
        near, far = min(near, depth), max(far, depth)
    a, b, c, d = jacobian(matrix, (left + right) / 2, (top + bottom) / 2)
    straight, skew = np.hypot(a + d, c - b), np.hypot(a - d, c + b)
    across, down = right - left, bottom - top
    return (
        left + RIM * across,
        top + RIM * down,
        across * (1 - 2 * RIM),
        down * (1 - 2 * RIM),
        area_of(polygon) / (width * height),
        area_of(mapped(matrix, polygon)) / (image_width * image_height),
        np.sqrt(abs(a * d - b * c)),
        (straight + skew) / (abs(straight - skew) + 1e-9),
        1 - near / far,
    )


@kernel
def _corrected(matrix: Matrix, grid: Matrix, correction: Matrix) -> Matrix:
    inverse = np.eye(3)
    for axis in range(2):
        inverse[axis, axis], inverse[axis, 2] = (1 / grid[axis, axis], -grid[axis, 2] / grid[axis, axis])
    return matrix @ grid @ correction @ inverse


@kernel
def _table(matrix: Matrix, rows: int, columns: int, side: int, width: float, height: float) -> Floats:
    """An empty table, in which the blocks that the map lays within the image are SEEN."""
    blocks = np.zeros((rows, columns, COLUMNS), np.float32)
    for row in range(rows):
        for column in range(columns):
            seen = True
            for across, down in ((0.15, 0.15), (0.85, 0.15), (0.15, 0.85), (0.85, 0.85)):
                x, y = project(matrix, (column + across) * side, (row + down) * side)
                seen &= 0 <= x <= width and 0 <= y <= height
            blocks[row, column, SEEN] = seen
    return blocks


@leaf
def _worth_another_round(blocks: Floats, shifts: Floats) -> bool:
    weight = peaks = moved = 1e-9
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            peak = blocks[row, column, SEEN] * max(0, blocks[row, column, PEAK])
            weight, peaks = weight + peak, peaks + peak * peak
            moved += peak * (shifts[row, column, 0] ** 2 + shifts[row, column, 1] ** 2)
    return moved / weight > SETTLED**2 and peaks / weight > WORTH_A_ROUND


@kernel
def _places(matrix: Matrix, bend: Floats) -> Floats:
    """Where each pixel of a grid lies, once it is moved by its (rows, columns, 2) share of the grid and mapped."""
    rows, columns, _ = bend.shape
    places = np.empty_like(bend)
    for row in range(rows):
        for column in range(columns):
            x, y = (column + 0.5 + bend[row, column, 0] * columns, row + 0.5 + bend[row, column, 1] * rows)
            places[row, column, 0], places[row, column, 1] = project(matrix, x, y)
    return places
