"""A Gaussian blur in 16-bit fixed point. A matcher blurs dozens of small pictures an image, and OpenCV takes longer to
set each up.

A plane is a stretch of a flat buffer, whose rows are `stride_for(columns)` apart. What lies past a row's end is junk.
"""

import numpy as np

from ndr_core.arrays import Array, Bytes, inlined, kernel, leaf
from ndr_core.lanes import Lanes, convert, full, load, store

# Steps to a grey level. The sum of two pixels must fit 16 bits, with room for rounding.
GREY_STEPS = 120
# Pixels that are treated at once.
RUN = 32
# Enough for a sigma of about 2. Below NARROW_SIGMA, the last two taps are left out.
RADIUS, NARROW_SIGMA = 5, 1.2


def gaussian_taps(sigma: float) -> Array:
    """The weights of the centre, and of each distance up to RADIUS, in 65536ths. Each fills a row of RUN."""
    weights = np.exp(-0.5 * (np.arange(RADIUS + 1) / sigma) ** 2)
    if sigma < NARROW_SIGMA:
        weights[-2:] = 0
    taps = np.rint(65536 * weights / (2 * weights.sum() - 1))
    taps[0] = 65536 - 2 * taps[1:].sum()
    return np.repeat(taps.astype(np.uint16)[:, None], RUN, 1)


@inlined
def stride_for(columns: int) -> int:
    return (columns + RUN - 1) // RUN * RUN


@kernel
def new_planes(size: int) -> Array:
    """A buffer that starts on a cache line, and may be read a run past its end."""
    buffer = np.empty(size + 3 * RUN, np.uint16)
    skipped = -np.int64(buffer.ctypes.data) % 64 // 2
    return buffer[skipped : skipped + size + 2 * RUN]


@leaf
def fill_plane(grey: Bytes, planes: Array, at: int) -> None:
    rows, columns = grey.shape
    stride = stride_for(columns)
    for y in range(rows):
        if y * columns + stride <= grey.size:
            for x in range(0, stride, RUN):
                store(planes, at + y * stride + x, convert(load(grey, y * columns + x, RUN), np.uint16) * GREY_STEPS)
        else:
            for x in range(columns):
                planes[at + y * stride + x] = grey[y, x] * GREY_STEPS


@inlined
def _share(value: Lanes, taps: Array, distance: int) -> Lanes:
    """The tap is read anew each time: only then does the compiler see that this is one 16-bit instruction."""
    return convert(convert(value, np.uint32) * convert(load(taps, distance * RUN, RUN), np.uint32) >> 16, np.uint16)


@inlined
def _weighted(source: Array, at: int, before: tuple[int, ...], after: tuple[int, ...], taps: Array) -> Lanes:
    """One run of a blur along one axis. Each product is rounded down, which the constants make up for."""
    out = _share(load(source, at, RUN), taps, 0) + 2
    for k in range(3):
        out += _share(load(source, at + before[k], RUN) + load(source, at + after[k], RUN), taps, k + 1)
    if taps[RADIUS - 1, 0]:
        for k in range(3, RADIUS):
            out += _share(load(source, at + before[k], RUN) + load(source, at + after[k], RUN), taps, k + 1)
        out += 1
    return out


@kernel
def blur(planes: Array, source: int, target: int, rows: int, columns: int, taps: Array) -> None:
    """Blurs the plane at one offset into the plane at another. The border pixels extend outwards."""
    stride = stride_for(columns)
    # Two lines take turns, since reading one straight after writing it would stall.
    lines = new_planes(2 * (stride + 2 * RUN))
    for y in range(rows + 1):
        if y < rows:
            line, up, down = RUN + (y & 1) * (stride + 2 * RUN), -y * stride, (rows - 1 - y) * stride
            above = (
                max(up, -stride),
                max(up, -2 * stride),
                max(up, -3 * stride),
                max(up, -4 * stride),
                max(up, -5 * stride),
            )
            below = (
                min(down, stride),
                min(down, 2 * stride),
                min(down, 3 * stride),
                min(down, 4 * stride),
                min(down, 5 * stride),
            )
            for x in range(0, stride, RUN):
                store(lines, line + x, _weighted(planes, source + y * stride + x, above, below, taps))
            store(lines, line - 8, full(lines[line], 8))
            store(lines, line + columns, full(lines[line + columns - 1], 8))
        if y:
            line = RUN + (~y & 1) * (stride + 2 * RUN)
            for x in range(0, stride, RUN):
                blurred = _weighted(lines, line + x, (-1, -2, -3, -4, -5), (1, 2, 3, 4, 5), taps)
                store(planes, target + (y - 1) * stride + x, blurred)
