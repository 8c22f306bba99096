"""Compares two aligned grey pictures block by block, in one band of detail."""

import numpy as np

from ndr_core.arrays import Bytes, Floats, inlined, kernel
from ndr_core.blurs import GREY_STEPS, blur, fill_plane, gaussian_taps, new_planes, stride_for
from ndr_core.lanes import Lanes, convert, full, load, store, total, where

# Columns of a (rows, columns, COLUMNS) table of blocks. XX, XY and YY are the work's structure tensor, with a
# trace of 1. Shifts are in pixels, and say where the work's detail is found in the image.
SEEN, XX, XY, YY, PEAK, SHIFT_X, SHIFT_Y = range(7)
# Mean greys and amounts of detail; three correlations; and the block's distance from the fitted motion. ALONG
# correlates the changes along the block's main edge: any two edges look alike, but not what lies along them.
WORK_MEAN, IMAGE_MEAN, WORK_DETAIL, IMAGE_DETAIL, LINEAR, SOFT, ALONG, SLIP = range(7, 15)
# The shares of pixels that are flat, as a sticker's are and a photo's seldom; and of the work's detailed pixels,
# the share that the image has too, which a thin overlay hardly lowers.
WORK_FLAT, IMAGE_FLAT, KEPT = range(15, 18)
COLUMNS = 18
# Planes of a band: the picture, its detail, and its detail with the loud parts turned down.
GREY, DETAIL, SOFTENED = range(3)
# A band has this border of zeros, so that a shifted block stays within it.
MARGIN = 5

# Detail is the difference between these blurs: the first hides noise and resampling, the second lighting.
_FINE, _COARSE = gaussian_taps(0.75), gaussian_taps(1.9)
# A pixel with less detail than the first is flat. The second is a clear amount of softened detail.
_STILL, _CLEAR = np.float32(0.2), np.float32(0.25)
# A row of a block fits these lanes.
_N = 16
_PLACES = np.arange(_N, dtype=np.float32)


@kernel
def band(grey: Bytes, negative: bool) -> Floats:
    """(3, rows + 2 MARGIN + 1, columns + 2 MARGIN) planes, with a spare row to read into. A negative is turned back."""
    rows, columns = grey.shape
    stride = stride_for(columns)
    size, sign = rows * stride, -1 if negative else 1
    blurred = new_planes(3 * size)
    fill_plane(grey, blurred, 0)
    blur(blurred, 0, size, rows, columns, _FINE)
    blur(blurred, 0, 2 * size, rows, columns, _COARSE)
    planes, amounts = np.zeros((3, rows + 2 * MARGIN + 1, columns + 2 * MARGIN), np.float32), full(np.float32(0), _N)
    plane = planes.size // 3
    for y in range(rows):
        for x in range(0, columns, _N):
            fine = convert(load(blurred, size + y * stride + x, _N), np.float32) * (sign / GREY_STEPS)
            coarse = convert(load(blurred, 2 * size + y * stride + x, _N), np.float32) * (sign / GREY_STEPS)
            inside, at = load(_PLACES, 0, _N) < columns - x, _offset(planes, x, y)
            detail = where(inside, fine - coarse, 0)
            store(planes, GREY * plane + at, where(inside, fine + 255 * negative, 0))
            store(planes, DETAIL * plane + at, detail)
            amounts += abs(detail)
    # Without this, one silhouette or caption would outweigh all the faint detail that tells photos apart.
    knee = 0.25 + 0.35 * total(amounts) / grey.size
    for at in range(0, plane - _N, _N):
        detail = load(planes, DETAIL * plane + at, _N)
        store(planes, SOFTENED * plane + at, detail / (abs(detail) + knee))
    return planes


@inlined
def _offset(planes: Floats, x: int, y: int) -> int:
    """Of a pixel within a plane."""
    return int((y + MARGIN) * planes.shape[2] + x + MARGIN)


@inlined
def _first(count: int, value: Lanes) -> Lanes:
    return where(load(_PLACES, 0, _N) < count, value, 0)


@kernel
def find_shifts(work: Floats, image: Floats, side: int, reach: int, blocks: Floats) -> None:
    """Sets each block's tensor, its PEAK correlation within `reach` pixels, and the SHIFT of that peak."""
    (rows, columns, _), stride, span = blocks.shape, work.shape[2], 2 * reach + 1
    products, zero = np.empty((span, span), np.float32), full(np.float32(0), _N)
    for row in range(rows):
        for column in range(columns):
            corner, own, near = SOFTENED * work.size // 3 + _offset(work, column * side, row * side), zero, zero
            for y in range(side):
                a, b = load(work, corner + y * stride, _N), load(image, corner + y * stride, _N)
                own, near = own + a * a, near + b * b
            best_i, best_j, best = reach, reach, np.float32(-1e30)
            for i in range(span):
                for j in range(span):
                    sums, shifted = zero, corner + (j - reach) * stride + i - reach
                    for y in range(side):
                        sums += load(work, corner + y * stride, _N) * load(image, shifted + y * stride, _N)
                    products[j, i] = total(_first(side, sums))
            for j in range(span):
                for i in range(span):
                    # Along an edge every shift fits alike, and the smallest should win.
                    value = products[j, i] * np.float32(1 - 0.006 * ((i - reach) ** 2 + (j - reach) ** 2))
                    if value > best:
                        best_i, best_j, best = i, j, value
            energy = total(_first(side, own)) * total(_first(side, near))
            blocks[row, column, PEAK] = min(1, products[best_j, best_i] / np.sqrt(energy + 1))
            blocks[row, column, SHIFT_X] = _summit(products, best_j, best_i, 0, 1) - reach
            blocks[row, column, SHIFT_Y] = _summit(products, best_j, best_i, 1, 0) - reach
            xx, xy, yy = _tensor(work, corner, side, side - (column == columns - 1))
            blocks[row, column, XX], blocks[row, column, XY], blocks[row, column, YY] = xx, xy, yy


@inlined
def _summit(values: Floats, j: int, i: int, down: int, across: int) -> float:
    """The place of a peak along one axis, between the samples."""
    at = j * down + i * across
    if at == 0 or at == len(values) - 1:
        return float(at)
    before, after = values[j - down, i - across], values[j + down, i + across]
    bend = before + after - 2 * values[j, i]
    return float(at + (min(0.5, max(-0.5, 0.5 * (before - after) / bend)) if bend < 0 else 0.0))


@inlined
def _slopes(values: Floats, at: int, stride: int) -> tuple[Lanes, Lanes]:
    """Along the falling and the rising diagonal."""
    falling = load(values, at + stride + 1, _N) - load(values, at, _N)
    return falling, load(values, at + 1, _N) - load(values, at + stride, _N)


@inlined
def _tensor(planes: Floats, corner: int, side: int, width: int) -> tuple[float, float, float]:
    xx = xy = yy = full(np.float32(0), _N)
    for y in range(side - 1):
        falling, rising = _slopes(planes, corner + y * planes.shape[2], planes.shape[2])
        dx, dy = _first(width, falling + rising), _first(width, falling - rising)
        xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
    trace = total(xx + yy) + np.float32(1e-6)
    return total(xx) / trace, total(xy) / trace, total(yy) / trace


@kernel
def correlate(work: Floats, image: Floats, side: int, shifts: Floats, blocks: Floats) -> None:
    """Fills the rest of each seen block's columns, with the image moved by the (rows, columns, 2) shifts."""
    stride, plane, area = work.shape[2], work.size // 3, side * side
    moved = np.zeros((side + 1, _N), np.float32)
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            if not blocks[row, column, SEEN]:
                continue
            dx = min(MARGIN - 1.0, max(1.0 - MARGIN, shifts[row, column, 0]))
            dy = min(MARGIN - 1.0, max(1.0 - MARGIN, shifts[row, column, 1]))
            left, top = int(dx + MARGIN) - MARGIN, int(dy + MARGIN) - MARGIN
            corner, fx, fy = _offset(work, column * side, row * side), dx - left, dy - top
            mean_a = mean_b = aa = ab = bb = pp = pq = qq = flat_a = flat_b = detailed = kept = full(np.float32(0), _N)
            for y in range(side):
                ours, theirs = corner + y * stride, corner + (y + top) * stride + left
                a, b = load(work, DETAIL * plane + ours, _N), _between(image, DETAIL * plane + theirs, fx, fy)
                p, q = load(work, SOFTENED * plane + ours, _N), _between(image, SOFTENED * plane + theirs, fx, fy)
                store(moved, y * _N, q)
                mean_a, mean_b = mean_a + load(work, ours, _N), mean_b + _between(image, theirs, fx, fy)
                aa, ab, bb, pp, pq, qq = aa + a * a, ab + a * b, bb + b * b, pp + p * p, pq + p * q, qq + q * q
                flat_a, flat_b = where(abs(a) < _STILL, flat_a + 1, flat_a), where(abs(b) < _STILL, flat_b + 1, flat_b)
                detailed = where(abs(p) > _CLEAR, detailed + 1, detailed)
                kept = where((abs(p) > _CLEAR) & (abs(p - q) < _CLEAR), kept + 1, kept)
            block = blocks[row, column]
            block[WORK_FLAT], block[IMAGE_FLAT] = _sum(side, flat_a) / area, _sum(side, flat_b) / area
            block[WORK_MEAN], block[IMAGE_MEAN] = _sum(side, mean_a) / area, _sum(side, mean_b) / area
            block[WORK_DETAIL], block[IMAGE_DETAIL] = np.sqrt(_sum(side, aa)) / side, np.sqrt(_sum(side, bb)) / side
            block[LINEAR], block[SOFT] = _correlation(side, aa, ab, bb), _correlation(side, pp, pq, qq)
            block[KEPT] = _sum(side, kept) / (_sum(side, detailed) + 2)
            block[ALONG] = _along_edge(work, SOFTENED * plane + corner, moved, side, block)
            block[SLIP] = np.sqrt(squared_miss(block, dx, dy))


@inlined
def _sum(count: int, value: Lanes) -> float:
    return float(total(_first(count, value)))


@inlined
def _correlation(count: int, aa: Lanes, ab: Lanes, bb: Lanes) -> float:
    return float(_sum(count, ab) / np.sqrt(_sum(count, aa) * _sum(count, bb) + 1e-2))


@inlined
def _between(planes: Floats, at: int, fx: float, fy: float) -> Lanes:
    """A row of pixels, moved on by fractions of one."""
    upper, lower = load(planes, at, _N), load(planes, at + planes.shape[2], _N)
    upper += (load(planes, at + 1, _N) - upper) * fx
    lower += (load(planes, at + planes.shape[2] + 1, _N) - lower) * fx
    return upper + (lower - upper) * fy


@inlined
def _along_edge(work: Floats, corner: int, moved: Floats, side: int, block: Floats) -> float:
    """The correlation of two squares' slopes, in the direction in which the work changes least."""
    # The cosine and sine of half the tensor's angle.
    twice = (block[XX] - block[YY]) / (np.sqrt((block[XX] - block[YY]) ** 2 + 4 * block[XY] ** 2) + 1e-12)
    cos, sin = np.sqrt(max(0, 1 + twice) / 2), np.copysign(np.sqrt(max(0, 1 - twice) / 2), block[XY])
    aa = ab = bb = full(np.float32(0), _N)
    for y in range(side - 1):
        falling, rising = _slopes(work, corner + y * work.shape[2], work.shape[2])
        p = falling * (cos - sin) - rising * (cos + sin)
        falling, rising = _slopes(moved, y * _N, _N)
        q = falling * (cos - sin) - rising * (cos + sin)
        aa, ab, bb = aa + p * p, ab + p * q, bb + q * q
    return _correlation(side - 1, aa, ab, bb)


@inlined
def squared_miss(block: Floats, dx: float, dy: float) -> float:
    """How far a shift is from the block's own, counting only directions in which the block has structure."""
    x, y = block[SHIFT_X] - dx, block[SHIFT_Y] - dy
    return float(max(0.0, block[XX] * x * x + 2 * block[XY] * x * y + block[YY] * y * y))
