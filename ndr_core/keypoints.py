"""Finds blobs: the extrema of a difference-of-Gaussians scale space."""

import math
from typing import NamedTuple

import numpy as np

from ndr_core.arrays import Array, Bytes, Floats, Ints, inlined, kernel
from ndr_core.blurs import GREY_STEPS, RUN, blur, fill_plane, gaussian_taps, new_planes, stride_for
from ndr_core.lanes import Lanes, bits, convert, load, lowest_bit, reinterpret, store

# Columns of a keypoint array. POLARITY is 1 for a dark blob and -1 for a light one. RANK runs from 0 for the best
# of a reading to 1 for the last that it has room for.
X, Y, SIZE, ANGLE, POLARITY, RANK, OCTAVE, LAYER = range(8)
# Columns of a table of octaves.
START, ROWS, COLUMNS, STRIDE = range(4)

LAYERS = 3
# Below SIFT's 1.6, which gives small blobs without the cost of doubling the picture.
BASE_BLUR = 1.15
# In grey levels. Low, because the strongest are chosen afterwards, and smooth pictures have no others.
FAINTEST = 0.35
# A blob whose curvatures differ by more than this ratio lies on an edge, along which it would slide.
EDGE_RATIO = 20.0
# An octave narrower than this holds no blob with room for its patch.
LEAST_SIDE = 12
# Large blobs outlast blur and shrinking, so they are preferred by this power of their size.
SIZE_PREFERENCE = 0.6
# The picture is cut into this many cells a side, and a blob yields to the stronger ones of its cell
# by this power of their number, so that loud text cannot take all the places.
CELLS, CROWDING = 7, 0.8

_BLURS = [BASE_BLUR * 2 ** (layer / LAYERS) for layer in range(LAYERS + 3)]
_STEPS = [math.sqrt(after**2 - before**2) for before, after in zip([0.5, *_BLURS], _BLURS, strict=False)]
_TAPS = np.array([gaussian_taps(step) for step in _STEPS])


class ScaleSpace(NamedTuple):
    """Each octave is LAYERS + 3 planes (see blurs.py), ever more blurred, one after the other."""

    planes: Array
    octaves: Ints  # (octaves, 4)


@kernel
def scale_space(grey: Bytes, most_octaves: int) -> tuple[Array, Ints]:
    """The fields of a ScaleSpace."""
    (rows, columns), octaves, count, size = grey.shape, np.empty((most_octaves, 4), np.int64), 0, 0
    while min(rows, columns) >= LEAST_SIDE and count < most_octaves:
        octaves[count, START], octaves[count, ROWS], octaves[count, COLUMNS] = size, rows, columns
        octaves[count, STRIDE] = stride_for(columns)
        size += (LAYERS + 3) * rows * stride_for(columns)
        rows, columns, count = (rows + 1) // 2, (columns + 1) // 2, count + 1
    planes = new_planes(size)
    for octave in range(count):
        start, rows, columns, stride = octaves[octave]
        if octave:
            _halve(planes, octaves[octave - 1], octaves[octave])
        else:
            fill_plane(grey, planes, rows * stride)
            blur(planes, rows * stride, start, rows, columns, _TAPS[0])
        for layer in range(LAYERS + 2):
            source = start + layer * rows * stride
            blur(planes, source, source + rows * stride, rows, columns, _TAPS[layer + 1])
    return planes, octaves[:count]


@inlined
def _halve(planes: Array, finer: Ints, coarser: Ints) -> None:
    """Starts an octave with every other pixel of the layer that is twice as blurred as the finer octave's first."""
    source, pairs = finer[START] + LAYERS * finer[ROWS] * finer[STRIDE], planes.view(np.uint32)
    for y in range(coarser[ROWS]):
        for x in range(0, coarser[COLUMNS], RUN):
            evens = convert(load(pairs, source // 2 + y * finer[STRIDE] + x, RUN), np.uint16)
            store(planes, coarser[START] + y * coarser[STRIDE] + x, evens)


def detect(space: ScaleSpace, most: int) -> Floats:
    """The best (n, 8) keypoints, in the first octave's pixels. ANGLE is not yet set."""
    points, strength = blobs(*space)
    points[:, SIZE] = size = np.exp2(points[:, SIZE])
    strength *= size ** np.float32(SIZE_PREFERENCE)
    rivals = _rivals(points, np.argsort(-strength), space.octaves[0, ROWS], space.octaves[0, COLUMNS])
    return _best(points, np.argsort(-strength / rivals**CROWDING), most)


@kernel
def _rivals(points: Floats, order: Ints, rows: int, columns: int) -> Floats:
    """Each point's rank within its cell, from 1, given the order of strength."""
    taken = np.zeros((CELLS + 1, CELLS + 1), np.float32)
    rank = np.empty(len(points), np.float32)
    for i in order:
        row, column = (int(points[i, Y] * CELLS / rows), int(points[i, X] * CELLS / columns))
        taken[row, column] += 1
        rank[i] = taken[row, column]
    return rank


@kernel
def _best(points: Floats, order: Ints, most: int) -> Floats:
    """Those first in the order. They keep their own, in which neighbours in memory follow one another."""
    for rank, i in enumerate(order):
        points[i, RANK] = (rank + 0.5) / most
    count = 0
    for i in range(len(points)):
        wanted = points[i, RANK] < 1
        store(points, 8 * count, load(points, 8 * i, 8))
        count += wanted
    return points[:count]


@kernel
def blobs(planes: Array, octaves: Ints) -> tuple[Floats, Floats]:
    """The (n, 8) extrema that are blobs, with SIZE as its base-2 logarithm, and the strength of each."""
    peaks = np.empty((octaves[0, ROWS] * octaves[0, COLUMNS] // 12 + RUN, 4), np.int32)
    count = 0
    for octave in range(len(octaves) - 1, -1, -1):  # If there is no room for all, the largest matter most.
        count = _extrema(planes, octaves, octave, peaks, count)
    points, strength, kept = np.empty((count, 8), np.float32), np.empty(count, np.float32), 0
    for i in range(count):
        octave, layer, y, x = peaks[i, 0], peaks[i, 1], peaks[i, 2], peaks[i, 3]
        stride, plane = octaves[octave, STRIDE], octaves[octave, ROWS] * octaves[octave, STRIDE]
        at = octaves[octave, START] + layer * plane + y * stride + x
        dx, dy, ds, value, roundness = _refine(planes, at, stride, plane)
        points[kept, X], points[kept, Y] = (x + dx) * (1 << octave) + 0.5, (y + dy) * (1 << octave) + 0.5
        points[kept, SIZE] = math.log2(BASE_BLUR) + octave + (layer + ds) / LAYERS
        points[kept, ANGLE], points[kept, POLARITY] = 0, 1 if value > 0 else -1
        points[kept, OCTAVE], points[kept, LAYER] = octave, layer
        # Round blobs are found again more often than long ones.
        strength[kept] = abs(value) * np.sqrt(abs(roundness))
        kept += roundness > 4 * EDGE_RATIO / (EDGE_RATIO + 1) ** 2
    return points[:kept], strength[:kept]


@inlined
def _differences(planes: Array, at: int, plane: int) -> Lanes:
    return reinterpret(load(planes, at + plane, RUN) - load(planes, at, RUN), np.int16)


@inlined
def _highest(values: Array, at: int, step: int) -> Lanes:
    return max(max(load(values, at, RUN), load(values, at + step, RUN)), load(values, at + 2 * step, RUN))


@inlined
def _lowest(values: Array, at: int, step: int) -> Lanes:
    return min(min(load(values, at, RUN), load(values, at + step, RUN)), load(values, at + 2 * step, RUN))


@kernel
def _extrema(planes: Array, octaves: Ints, octave: int, peaks: Array, count: int) -> int:
    """Adds the octave, layer, row and column of each pixel that none of its 26 neighbours in place and scale exceeds.

    The extremes are taken over three layers, then over three rows, then over three columns.
    """
    start, rows, columns, stride = octaves[octave]
    plane, line = rows * stride, LAYERS * stride
    # Lines of highs and of lows: for each of the last three rows, and then for the three together.
    lines = new_planes(8 * line + RUN).view(np.int16)
    highs, lows, faintest = RUN, RUN + 4 * line, int(FAINTEST * GREY_STEPS)
    for y in range(rows):
        for x in range(0, stride, RUN):
            at, to = start + y * stride + x, y % 3 * line + x
            finer, here = _differences(planes, at, plane), _differences(planes, at + plane, plane)
            for layer in range(LAYERS):
                coarser = _differences(planes, at + (layer + 2) * plane, plane)
                store(lines, highs + to + layer * stride, max(max(finer, here), coarser))
                store(lines, lows + to + layer * stride, min(min(finer, here), coarser))
                finer, here = here, coarser
        if y < 2:
            continue
        for x in range(0, line, RUN):
            store(lines, highs + 3 * line + x, max(_highest(lines, highs + x, line), faintest))
            store(lines, lows + 3 * line + x, min(_lowest(lines, lows + x, line), -faintest))
        for layer in range(1, LAYERS + 1):
            for x in range(0, stride, RUN):
                value = _differences(planes, start + layer * plane + (y - 1) * stride + x, plane)
                at = 3 * line + (layer - 1) * stride + x - 1
                found = bits((value >= _highest(lines, highs + at, 1)) | (value <= _lowest(lines, lows + at, 1)))
                while found:
                    column, found = x + lowest_bit(found), found & (found - 1)
                    peaks[count, 0], peaks[count, 1], peaks[count, 2], peaks[count, 3] = octave, layer, y - 1, column
                    count += (column > 0) & (column < columns - 1) & (count < len(peaks) - 1)
    return count


@inlined
def _difference(planes: Array, at: int, plane: int) -> float:
    return float(np.int32(planes[np.uint64(at + plane)]) - np.int32(planes[np.uint64(at)]))


@inlined
def _refine(planes: Array, at: int, stride: int, plane: int) -> tuple[float, float, float, float, float]:
    """An extremum's offsets in x, y and scale, its value, and its roundness: 1 for a disc, 0 for a ridge."""
    value = _difference(planes, at, plane)
    left, right = _difference(planes, at - 1, plane), _difference(planes, at + 1, plane)
    above, below = _difference(planes, at - stride, plane), _difference(planes, at + stride, plane)
    finer, coarser = _difference(planes, at - plane, plane), _difference(planes, at + plane, plane)
    falling = _difference(planes, at + stride + 1, plane) + _difference(planes, at - stride - 1, plane)
    rising = _difference(planes, at + stride - 1, plane) + _difference(planes, at - stride + 1, plane)
    xx, yy, xy = left + right - 2 * value, above + below - 2 * value, (falling - rising) / 4
    dx, dy, determinant = (right - left) / 2, (below - above) / 2, xx * yy - xy * xy
    return (
        min(0.7, max(-0.7, (xy * dy - yy * dx) / (abs(determinant) + 1e-3))),
        min(0.7, max(-0.7, (xy * dx - xx * dy) / (abs(determinant) + 1e-3))),
        (finer - coarser) / 2 / (finer + coarser - 2.000001 * value),
        value,
        4 * determinant / ((xx + yy) ** 2 + 1e-3),
    )
