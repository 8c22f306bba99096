"""Describes the patch around each keypoint by histograms of its gradients, as RootSIFT does.

A light blob's patch is negated first, so a picture and its negative have the same descriptors.
"""

import numpy as np

from ndr_core.arrays import Array, Floats, Ints, inlined, kernel, leaf
from ndr_core.keypoints import ANGLE, COLUMNS, LAYER, OCTAVE, POLARITY, ROWS, SIZE, START, STRIDE, X, Y
from ndr_core.lanes import Lanes, convert, full, gather, load, sqrt, store, where

# Keypoints that are described at once, one in each lane.
N = 16
_HALF = 4 * N  # Half of a cell's eight directions.
# Samples a side, and their spacing in units of the keypoint's size.
PATCH, SPACING = 15, 1.1
# The same for the smaller patch that gives the direction.
DISC, DISC_SPACING = 11, 0.9
DIRECTIONS = 24
# A gradient votes for the directions whose angle to it has at least this cosine: those within 40 degrees.
KINSHIP = 0.77

_ROW, _COLUMN, _BIN = np.indices((4, 4, 8))
# Where each of the 128 values goes when the patch is mirrored about its own direction.
MIRROR = ((3 - _ROW) * 32 + _COLUMN * 8 + -_BIN % 8).ravel()

_AT = np.arange(PATCH - 1) - (PATCH - 2) / 2
# (4, PATCH - 1): each cell's tent of weights along one axis, under a Gaussian window.
POOLING = (
    np.maximum(0, 1 - np.abs(_AT / 3.2 - (np.arange(4)[:, None] - 1.5))) * np.exp(-(_AT**2) / (2 * 7.0**2))
).astype(np.float32)
_REACH = np.array([np.flatnonzero(tent)[[0, -1]] + (0, 1) for tent in POOLING])
_RADII = np.add.outer(*[(np.arange(DISC - 1) - (DISC - 2) / 2) ** 2] * 2)
_WINDOW = (np.exp(-_RADII / (2 * 2.4**2)) * (_RADII < 26)).astype(np.float32)
_COSINES, _SINES = (f(np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS).astype(np.float32) for f in (np.cos, np.sin))
# Rows of the tables of N frames: the patch's centre, the step along its rows, its sign, and the plane's last pixel;
# and where the plane starts, and its stride.
_X, _Y, _COS, _SIN, _GAIN, _RIGHT, _BOTTOM = range(7)
_START, _STRIDE = range(2)


@kernel
def describe(planes: Array, octaves: Ints, points: Floats) -> Floats:
    """Sets each point's ANGLE. Returns the descriptors as the columns of a (128, at least n) array."""
    width = (len(points) + N - 1) // N * N
    out, frames, layouts = np.empty((128, width), np.float32), np.empty((7, N), np.float32), np.empty((2, N), np.int32)
    patches, angles = np.empty((PATCH * PATCH, N), np.float32), np.empty(N, np.float32)
    scratch = np.empty((3 * DISC * DISC + DIRECTIONS, N), np.float32)
    for first in range(0, width, N):
        for lane in range(N):
            i = min(first + lane, len(points) - 1)
            octave = int(points[i, OCTAVE])
            rows, stride, shrink = octaves[octave, ROWS], octaves[octave, STRIDE], 1 / (1 << octave)
            frames[_X, lane], frames[_Y, lane] = (points[i, X] - 0.5) * shrink, (points[i, Y] - 0.5) * shrink
            frames[_COS, lane], frames[_SIN, lane] = points[i, SIZE] * shrink * DISC_SPACING, 0
            frames[_RIGHT, lane], frames[_BOTTOM, lane] = octaves[octave, COLUMNS] - 1.01, rows - 1.01
            frames[_GAIN, lane], layouts[_STRIDE, lane] = points[i, POLARITY], stride
            layouts[_START, lane] = octaves[octave, START] + int(points[i, LAYER]) * rows * stride
        sample(planes, frames, layouts, DISC, patches)
        store(angles, 0, _directions(patches, scratch))
        for lane in range(min(N, len(points) - first)):
            points[first + lane, ANGLE] = angle = angles[lane]
            step = frames[_COS, lane] * (SPACING / DISC_SPACING)
            frames[_COS, lane], frames[_SIN, lane] = step * np.cos(angle), step * np.sin(angle)
        sample(planes, frames, layouts, PATCH, patches)
        histograms(patches, scratch, out, first)
    return out


@leaf
def sample(planes: Array, frames: Floats, layouts: Array, side: int, out: Floats) -> None:
    """Fills (side * side, N) with each frame's bilinear grid."""
    cos, sin, gain = load(frames, _COS * N, N), load(frames, _SIN * N, N), load(frames, _GAIN * N, N)
    right, bottom = load(frames, _RIGHT * N, N), load(frames, _BOTTOM * N, N)
    start, stride, half = load(layouts, _START * N, N), load(layouts, _STRIDE * N, N), (side - 1) / 2
    for row in range(side):
        x = load(frames, _X * N, N) - cos * half - sin * (row - half)
        y = load(frames, _Y * N, N) - sin * half + cos * (row - half)
        for column in range(side):
            u, v = min(max(x + cos * column, 0), right), min(max(y + sin * column, 0), bottom)
            left, top = convert(u, np.int32), convert(v, np.int32)
            at, across = start + top * stride + left, u - convert(left, np.float32)
            upper, lower = _between(planes, at, across), _between(planes, at + stride, across)
            store(out, (row * side + column) * N, gain * (upper + (v - convert(top, np.float32)) * (lower - upper)))


@inlined
def _between(planes: Array, at: Lanes, share: Lanes) -> Lanes:
    """Between a pixel and the next, which one read fetches together."""
    pair = gather(planes, at, np.int32)
    first = convert(pair & 0xFFFF, np.float32)
    return first + share * (convert(pair >> 16, np.float32) - first)


@inlined
def _gradient(patches: Floats, side: int, row: int, column: int) -> tuple[Lanes, Lanes]:
    at = (row * side + column) * N
    falling = load(patches, at + (side + 1) * N, N) - load(patches, at, N)
    rising = load(patches, at + N, N) - load(patches, at + side * N, N)
    return falling + rising, falling - rising


@inlined
def _directions(discs: Floats, scratch: Floats) -> Lanes:
    """The commonest direction of the gradients of each DISC x DISC patch, in radians."""
    end = 0
    for row in range(DISC - 1):
        for column in range(DISC - 1):
            weight = _WINDOW[row, column]
            if weight:
                dx, dy = _gradient(discs, DISC, row, column)
                store(scratch, end, dx * weight)
                store(scratch, end + N, dy * weight)
                store(scratch, end + 2 * N, sqrt(dx * dx + dy * dy) * (weight * KINSHIP))
                end += 3 * N
    zero = full(np.float32(0), N)
    for k in range(DIRECTIONS // 2):
        forwards, backwards = zero, zero
        for at in range(0, end, 3 * N):
            along = load(scratch, at, N) * _COSINES[k] + load(scratch, at + N, N) * _SINES[k]
            least = load(scratch, at + 2 * N, N)
            forwards, backwards = forwards + max(along - least, 0), backwards - min(along + least, 0)
        store(scratch, end + k * N, forwards)
        store(scratch, end + (k + DIRECTIONS // 2) * N, backwards)
    best, angle = zero, zero
    for k in range(DIRECTIONS):
        before = load(scratch, end + (k + DIRECTIONS - 1) % DIRECTIONS * N, N)
        votes, after = load(scratch, end + k * N, N), load(scratch, end + (k + 1) % DIRECTIONS * N, N)
        summit = (before - after) * 0.5 / min(before + after - votes * 2, -1e-3)
        angle, best = where(votes > best, summit + k, angle), max(votes, best)
    return angle * (2 * np.pi / DIRECTIONS)


@leaf
def histograms(patches: Floats, scratch: Floats, out: Floats, first: int) -> None:
    """Fills N columns of `out`, from the first, with the unit descriptors of (PATCH * PATCH, N) patches.

    A gradient is split between the two of eight directions that enclose it.
    """
    zero, sums, split = full(np.float32(0), N), 0, 128 * N
    for at in range(0, 128 * N, N):
        store(scratch, sums + at, zero)
    for row in range(PATCH - 1):
        for column in range(PATCH - 1):
            along, across = _gradient(patches, PATCH, row, column)
            for quarter in range(4):
                at = split + (column * 8 + 2 * quarter) * N
                store(scratch, at, max(along - abs(across), 0))
                store(scratch, at + N, max(min(along, across), 0) * np.sqrt(2))
                along, across = across, 0 - along
        for cell in range(4):
            for half in range(0, 8 * N, _HALF):
                line = full(np.float32(0), _HALF)
                for column in range(_REACH[cell, 0], _REACH[cell, 1]):
                    line += load(scratch, split + column * 8 * N + half, _HALF) * POOLING[cell, column]
                for tier in range(4):
                    if POOLING[tier, row]:
                        at = sums + (tier * 32 + cell * 8) * N + half
                        store(scratch, at, load(scratch, at, _HALF) + line * POOLING[tier, row])
    whole = zero + 1e-9
    for value in range(128):
        whole += load(scratch, sums + value * N, N)
    for value in range(128):
        store(out, value * out.shape[1] + first, sqrt(load(scratch, sums + value * N, N) * (1 / whole)))
