"""Finds blobs: the extrema of a difference-of-Gaussians scale space."""

import math

import numpy as np

from ndr_core.arrays import Bytes, Floats, Ints, kernel
from ndr_core.blurs import blur, gaussian_taps

# Columns of a keypoint array. POLARITY is 1 for a dark blob and -1 for a light one.
X, Y, SIZE, ANGLE, POLARITY, STRENGTH, OCTAVE, LAYER = range(8)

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


def scale_space(grey: Bytes, most_octaves: int) -> list[Floats]:
    """One (LAYERS + 3, rows, columns) stack of ever more blurred pictures for each octave."""
    octaves: list[Floats] = []
    shape = grey.shape
    while min(shape) >= LEAST_SIDE and len(octaves) < most_octaves:
        stack = np.empty((LAYERS + 3, *shape), np.float32)
        if octaves:
            stack[0] = octaves[-1][LAYERS, ::2, ::2]
        else:
            blur(grey.astype(np.float32), _TAPS[0], stack[0])
        for layer in range(1, LAYERS + 3):
            blur(stack[layer - 1], _TAPS[layer], stack[layer])
        octaves.append(stack)
        shape = (shape[0] + 1) // 2, (shape[1] + 1) // 2
    return octaves


def detect(octaves: list[Floats], most: int) -> Floats:
    """The best (n, 8) keypoints, by octave, in the first octave's pixels. ANGLE is not yet set."""
    points = np.concatenate([extrema(stack, octave) for octave, stack in enumerate(octaves)])
    if len(points) <= most:
        return points
    strength = points[:, STRENGTH] * points[:, SIZE] ** np.float32(SIZE_PREFERENCE)
    rivals = _rivals(points, np.argsort(-strength), *octaves[0].shape[1:])
    chosen: Floats = points[np.sort(np.argpartition(-strength / rivals**CROWDING, most)[:most])]
    return chosen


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
def extrema(stack: Floats, octave: int) -> Floats:
    """The (n, 8) points of one octave that exceed their 26 neighbours in place and scale."""
    _, rows, columns = stack.shape
    found = np.empty((rows * columns // 12 + 1, 8), np.float32)
    count = 0
    # The differences of the last three rows, and a flag for each pixel, read eight at a time.
    ring = np.empty((3, LAYERS + 2, columns), np.float32)
    flags = np.zeros((columns // 8 + 1) * 8, np.uint8)
    eights = flags.view(np.uint64)
    for y in range(rows):
        for layer in range(LAYERS + 2):
            out, low, high = ring[y % 3, layer], stack[layer, y], stack[layer + 1, y]
            for x in range(columns):
                out[x] = high[x] - low[x]
        if y < 2:
            continue
        above, here, below = ring[(y - 2) % 3], ring[(y - 1) % 3], ring[y % 3]
        for layer in range(1, LAYERS + 1):
            _flag_peaks(above[layer], here[layer], below[layer], here[layer - 1], here[layer + 1], flags)
            for group in range(len(eights)):
                if eights[group]:
                    for x in range(group * 8 + 1, group * 8 + 9):
                        if flags[x - 1] and count < len(found) and _refine(above, here, below, layer, x, found[count]):
                            point = found[count]
                            point[X] = point[X] * 2**octave + 0.5
                            point[Y] = (point[Y] + y - 1) * 2**octave + 0.5
                            point[SIZE] *= 2**octave
                            point[OCTAVE] = octave
                            count += 1
    return found[:count]


@kernel
def _flag_peaks(above: Floats, here: Floats, below: Floats, finer: Floats, coarser: Floats, flags: Bytes) -> None:
    """Sets flags[x] if pixel x + 1 exceeds its ten nearest neighbours. It has no branch, so it vectorises."""
    for x in range(len(here) - 2):
        value = here[x + 1]
        a, b, c, d, e = above[x], above[x + 1], above[x + 2], here[x], here[x + 2]
        f, g, h, i, j = (below[x], below[x + 1], below[x + 2], finer[x + 1], coarser[x + 1])
        high = max(a, b, c, d, e, f, g, h, i, j, np.float32(FAINTEST))
        low = min(a, b, c, d, e, f, g, h, i, j, np.float32(-FAINTEST))
        flags[x] = (value >= high) | (value <= low)


@kernel
def _refine(above: Floats, here: Floats, below: Floats, layer: int, x: int, point: Floats) -> bool:
    """Whether a flagged pixel is a blob. If so, `point` gets its place (Y as an offset), size and strength."""
    value = here[layer, x]
    xx, yy = (here[layer, x - 1] + here[layer, x + 1] - 2 * value, above[layer, x] + below[layer, x] - 2 * value)
    xy = (below[layer, x + 1] - below[layer, x - 1] - above[layer, x + 1] + above[layer, x - 1]) / 4
    determinant = xx * yy - xy * xy
    if determinant * (EDGE_RATIO + 1) ** 2 <= (xx + yy) ** 2 * EDGE_RATIO:
        return False
    sign = 1.0 if value > 0 else -1.0
    for other in (layer - 1, layer + 1):
        for i in range(x - 1, x + 2):
            if max(sign * above[other, i], sign * here[other, i], sign * below[other, i]) > sign * value:
                return False
    dx, dy = ((here[layer, x + 1] - here[layer, x - 1]) / 2, (below[layer, x] - above[layer, x]) / 2)
    ds, ss = ((here[layer + 1, x] - here[layer - 1, x]) / 2, here[layer + 1, x] + here[layer - 1, x] - 2 * value)
    point[X] = x + min(0.7, max(-0.7, (xy * dy - yy * dx) / determinant))
    point[Y] = min(0.7, max(-0.7, (xy * dx - xx * dy) / determinant))
    point[SIZE] = BASE_BLUR * 2 ** ((layer - ds / (ss - sign * 1e-6)) / LAYERS)
    point[ANGLE], point[POLARITY], point[LAYER] = 0, sign, layer
    # Round blobs are found again more often than long ones.
    point[STRENGTH] = abs(value) * np.sqrt(4 * determinant / (xx + yy) ** 2)
    return True
