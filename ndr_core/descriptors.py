"""Describes the patch around each keypoint by histograms of its gradients, as RootSIFT does.

A light blob's patch is negated first, so a picture and its negative have the same descriptors.
"""

import numpy as np

from ndr_core.arrays import Floats, kernel
from ndr_core.keypoints import ANGLE, LAYER, OCTAVE, POLARITY, SIZE, X, Y

# Samples a side, and their spacing in units of the keypoint's size.
PATCH, SPACING = 15, 1.1
# The same for the smaller patch that gives the direction.
DISC, DISC_SPACING = 11, 0.9
DIRECTIONS = 32

_ROW, _COLUMN, _BIN = np.indices((4, 4, 8))
# Where each of the 128 values goes when the patch is mirrored about its own direction.
MIRROR = ((3 - _ROW) * 32 + _COLUMN * 8 + -_BIN % 8).ravel()

_AT = np.arange(PATCH - 1) - (PATCH - 2) / 2
# (4, PATCH - 1): each cell's tent of weights along one axis, under a Gaussian window.
POOLING = (
    np.maximum(0, 1 - np.abs(_AT / 3.2 - (np.arange(4)[:, None] - 1.5))) * np.exp(-(_AT**2) / (2 * 7.0**2))
).astype(np.float32)
_RADII = np.add.outer(*[(np.arange(DISC - 1) - (DISC - 2) / 2) ** 2] * 2)
_WINDOW = np.pad(np.exp(-_RADII / (2 * 2.4**2)) * (_RADII < 26), ((0, 0), (0, 1))).astype(np.float32).ravel()


def describe(octaves: list[Floats], points: Floats) -> Floats:
    """Sets each point's ANGLE, and returns the (n, 128) descriptors. Points come ordered by octave."""
    patches = np.empty((len(points), PATCH * PATCH), np.float32)
    starts = np.searchsorted(points[:, OCTAVE], np.arange(len(octaves) + 1))
    for stack, start, end in zip(octaves, starts, starts[1:], strict=False):
        _cut_patches(stack, points[start:end], patches[start:end])
    return histograms(np.ascontiguousarray(patches.T)).T


@kernel
def _cut_patches(stack: Floats, points: Floats, patches: Floats) -> None:
    """Fills (n, PATCH * PATCH) patches, each turned to its keypoint's direction."""
    disc = np.zeros(DISC * DISC + 1, np.float32)
    scratch = np.empty((3, DISC * DISC), np.float32)
    for i in range(len(points)):
        point = points[i]
        shrink = 0.5 ** point[OCTAVE]
        x, y, size = ((point[X] - 0.5) * shrink, (point[Y] - 0.5) * shrink, point[SIZE] * shrink)
        layer = stack[int(point[LAYER])]
        _sample(layer, x, y, size * DISC_SPACING, 0.0, point[POLARITY], DISC, disc)
        point[ANGLE] = _direction(disc, scratch)
        step = size * SPACING
        cos, sin = step * np.cos(point[ANGLE]), step * np.sin(point[ANGLE])
        _sample(layer, x, y, cos, sin, point[POLARITY], PATCH, patches[i])


@kernel
def _sample(layer: Floats, x: float, y: float, cos: float, sin: float, gain: float, side: int, out: Floats) -> None:
    """A side x side bilinear grid about (x, y), whose rows run along (cos, sin), in pixels a sample."""
    rows, columns = layer.shape
    pixels, stride, one = layer.ravel(), np.uint32(columns), np.uint32(1)
    right, bottom, zero = (np.float32(columns - 1.01), np.float32(rows - 1.01), np.float32(0))
    half = (side - 1) / 2
    for row in range(side):
        left, top = (np.float32(x - half * cos - (row - half) * sin), np.float32(y - half * sin + (row - half) * cos))
        for column in range(side):
            u = min(max(left + np.float32(column) * np.float32(cos), zero), right)
            v = min(max(top + np.float32(column) * np.float32(sin), zero), bottom)
            iu, iv = np.uint32(np.int32(u)), np.uint32(np.int32(v))
            fu, fv, at = u - np.float32(iu), v - np.float32(iv), iv * stride + iu
            upper = pixels[at] + fu * (pixels[at + one] - pixels[at])
            lower = pixels[at + stride] + fu * (pixels[at + stride + one] - pixels[at + stride])
            out[np.uint32(row * side + column)] = np.float32(gain) * (upper + fv * (lower - upper))


@kernel
def _direction(disc: Floats, scratch: Floats) -> float:
    """The commonest direction of the gradients of a flattened DISC x DISC patch, in radians."""
    bins, weights, votes = scratch[0], scratch[1], scratch[2, : DIRECTIONS + 2]
    quarter = np.float32(DIRECTIONS / 4)
    for i in range(len(_WINDOW)):
        falling, rising = disc[i + DISC + 1] - disc[i], disc[i + 1] - disc[i + DISC]
        dx, dy = falling + rising, falling - rising
        # The arctangent in bins, to a quarter of a degree.
        slope = min(abs(dx), abs(dy)) / (max(abs(dx), abs(dy)) + np.float32(1e-9))
        angle = quarter * slope * (np.float32(0.5) + np.float32(0.174) * (np.float32(1) - slope))
        angle = quarter - angle if abs(dy) > abs(dx) else angle
        angle = quarter + quarter - angle if dx < 0 else angle
        bins[i] = np.float32(DIRECTIONS) - angle if dy < 0 else angle
        weights[i] = _WINDOW[i] * np.sqrt(dx * dx + dy * dy)
    votes[:] = 0
    for i in range(len(_WINDOW)):
        low = np.uint32(np.int32(bins[i]))
        upper = weights[i] * (bins[i] - np.float32(low))
        votes[low] += weights[i] - upper
        votes[low + np.uint32(1)] += upper
    votes[0] += votes[DIRECTIONS]
    for i in range(DIRECTIONS + 8):
        bins[i] = votes[(i + DIRECTIONS - 4) % DIRECTIONS]
    for i in range(DIRECTIONS + 2):
        near, far = bins[i + 2] + bins[i + 4], bins[i + 1] + bins[i + 5]
        weights[i] = np.float32(7) * bins[i + 3] + np.float32(6) * near + np.float32(3) * far + bins[i] + bins[i + 6]
    best = 1
    for i in range(2, DIRECTIONS + 1):
        if weights[i] > weights[best]:
            best = i
    before, after = weights[best - 1], weights[best + 1]
    offset = 0.5 * (before - after) / (before + after - 2 * weights[best] - 1e-6)
    return float((best - 1 + offset) * (2 * np.pi / DIRECTIONS))


@kernel
def histograms(patches: Floats) -> Floats:
    """(128, n) descriptors of unit length from (PATCH * PATCH, n) patches.

    A gradient is split between the two of eight directions that enclose it. Every inner loop runs
    over the patches, so that it vectorises.
    """
    n = patches.shape[1]
    out = np.zeros((128, n), np.float32)
    split, line = np.empty((8, n), np.float32), np.empty((4, 8 * n), np.float32)
    dx, dy = np.empty(n, np.float32), np.empty(n, np.float32)
    zero, diagonal = np.float32(0), np.float32(np.sqrt(2))
    for row in range(PATCH - 1):
        line[:] = 0
        for column in range(PATCH - 1):
            at = row * PATCH + column
            a, b, c, d = (patches[at], patches[at + 1], patches[at + PATCH], patches[at + PATCH + 1])
            for i in range(n):
                dx[i], dy[i] = b[i] - a[i] + d[i] - c[i], c[i] - a[i] + d[i] - b[i]
            for quarter in range(4):
                straight, slanted = split[2 * quarter], split[2 * quarter + 1]
                for i in range(n):
                    along, across = dx[i], dy[i]
                    straight[i] = max(zero, along - abs(across))
                    slanted[i] = diagonal * max(zero, min(along, across))
                    dx[i], dy[i] = across, -along
            for cell in range(4):
                _add(line[cell], POOLING[cell, column], split.ravel())
        for cell in range(4):
            _add(out[cell * 32 : cell * 32 + 32].ravel(), POOLING[cell, row], line.ravel())
    total = np.full(n, 1e-9, np.float32)
    for value in range(128):
        _add(total, np.float32(1), out[value])
    for value in range(128):
        values = out[value]
        for i in range(n):
            values[i] = np.sqrt(values[i] / total[i])
    return out


@kernel
def _add(total: Floats, weight: np.float32, values: Floats) -> None:
    if weight:
        for i in range(len(total)):
            total[i] += weight * values[i]
