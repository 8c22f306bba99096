"""Compares two aligned grey pictures block by block, in one band of detail."""

import numpy as np

from ndr_core.arrays import Bytes, Floats, kernel
from ndr_core.blurs import blur, gaussian_taps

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


@kernel
def band(grey: Bytes, negative: bool) -> Floats:
    """(3, rows + 2 MARGIN, columns + 2 MARGIN) planes. A negative is turned back."""
    rows, columns = grey.shape
    scratch = np.empty((3, rows, columns), np.float32)
    pixels, fine, coarse = scratch[0], scratch[1], scratch[2]
    for y in range(rows):
        for x in range(columns):
            pixels[y, x] = grey[y, x] ^ (255 if negative else 0)
    blur(pixels, _FINE, fine)
    blur(pixels, _COARSE, coarse)
    planes, total = (np.zeros((3, rows + 2 * MARGIN, columns + 2 * MARGIN), np.float32), np.float32(0))
    for y in range(rows):
        tones, detail = (planes[GREY, y + MARGIN, MARGIN:], planes[DETAIL, y + MARGIN, MARGIN:])
        for x in range(columns):
            tones[x], detail[x] = fine[y, x], fine[y, x] - coarse[y, x]
            total += abs(detail[x])
    # Without this, one silhouette or caption would outweigh all the faint detail that tells photos apart.
    knee = np.float32(0.25 + 0.35 * total / fine.size)
    detail, softened = planes[DETAIL].ravel(), planes[SOFTENED].ravel()
    for i in range(len(detail)):
        softened[i] = detail[i] / (abs(detail[i]) + knee)
    return planes


@kernel
def _block_products(a: Floats, b: Floats, top: int, dx: int, dy: int, side: int, sums: Floats, out: Floats) -> None:
    """For one row of blocks, each block's sum of a times b shifted. `sums` is scratch, one value a pixel."""
    sums[:] = 0
    for y in range(top + MARGIN, top + MARGIN + side):
        first, second = a[y, MARGIN:], b[y + dy, MARGIN + dx :]
        for x in range(len(sums)):
            sums[x] += first[x] * second[x]
    for column in range(len(out)):
        total = np.float32(0)
        for x in range(side):
            total += sums[np.uint32(column * side + x)]
        out[column] = total


@kernel
def find_shifts(work: Floats, image: Floats, side: int, reach: int, blocks: Floats) -> None:
    """Sets each block's tensor, its PEAK correlation within `reach` pixels, and the SHIFT of that peak."""
    a, b = work[SOFTENED], image[SOFTENED]
    rows, columns, _ = blocks.shape
    span = 2 * reach + 1
    sums, products = (np.empty(columns * side, np.float32), np.empty((span, span, columns), np.float32))
    own, near = np.empty(columns, np.float32), np.empty(columns, np.float32)
    for row in range(rows):
        top = row * side
        _block_products(a, a, top, 0, 0, side, sums, own)
        _block_products(b, b, top, 0, 0, side, sums, near)
        _tensors(a, top, side, blocks[row])
        for j in range(span):
            for i in range(span):
                _block_products(a, b, top, i - reach, j - reach, side, sums, products[j, i])
        for column in range(columns):
            best_i, best_j, best = reach, reach, np.float32(-np.inf)
            for j in range(span):
                for i in range(span):
                    # Along an edge every shift fits alike, and the smallest should win.
                    value = products[j, i, column] * np.float32(1 - 0.006 * ((i - reach) ** 2 + (j - reach) ** 2))
                    if value > best:
                        best_i, best_j, best = i, j, value
            block = blocks[row, column]
            block[PEAK] = min(1, products[best_j, best_i, column] / np.sqrt(own[column] * near[column] + 1))
            block[SHIFT_X] = _summit(products[best_j, :, column], best_i) - reach
            block[SHIFT_Y] = _summit(products[:, best_i, column], best_j) - reach


@kernel
def _summit(values: Floats, at: int) -> float:
    if at == 0 or at == len(values) - 1:
        return float(at)
    bend = values[at - 1] + values[at + 1] - 2 * values[at]
    return float(at + (min(0.5, max(-0.5, 0.5 * (values[at - 1] - values[at + 1]) / bend)) if bend < 0 else 0.0))


@kernel
def _tensors(a: Floats, top: int, side: int, blocks: Floats) -> None:
    width = len(blocks) * side
    xx, xy, yy = (np.zeros(width, np.float32), np.zeros(width, np.float32), np.zeros(width, np.float32))
    for y in range(top + MARGIN, top + MARGIN + side - 1):
        upper, lower = a[y, MARGIN:], a[y + 1, MARGIN:]
        for x in range(width - 1):
            falling, rising = lower[x + 1] - upper[x], upper[x + 1] - lower[x]
            dx, dy = falling + rising, falling - rising
            xx[x] += dx * dx
            xy[x] += dx * dy
            yy[x] += dy * dy
    for column in range(len(blocks)):
        p = q = r = np.float32(0)
        for x in range(column * side, column * side + side):
            p, q, r = p + xx[x], q + xy[x], r + yy[x]
        trace = p + r + np.float32(1e-6)
        blocks[column, XX], blocks[column, XY], blocks[column, YY] = (p / trace, q / trace, r / trace)


@kernel
def correlate(work: Floats, image: Floats, side: int, shifts: Floats, blocks: Floats) -> None:
    """Fills the rest of the table, with each block of the image moved by its (rows, columns, 2) shift."""
    ours, theirs = np.empty((3, side * side), np.float32), np.empty((3, side * side), np.float32)
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            block = blocks[row, column]
            if not block[SEEN]:
                continue
            dx = min(MARGIN - 1.0, max(1.0 - MARGIN, shifts[row, column, 0]))
            dy = min(MARGIN - 1.0, max(1.0 - MARGIN, shifts[row, column, 1]))
            _cut(work, column * side + 0.0, row * side + 0.0, side, ours)
            _cut(image, column * side + dx, row * side + dy, side, theirs)
            mean_a = mean_b = aa = ab = bb = pp = pq = qq = np.float32(0)
            flat_a = flat_b = detailed = kept = np.float32(0)
            for i in range(side * side):
                a, b, p, q = ours[DETAIL, i], theirs[DETAIL, i], ours[SOFTENED, i], theirs[SOFTENED, i]
                mean_a, mean_b = mean_a + ours[GREY, i], mean_b + theirs[GREY, i]
                aa, ab, bb, pp, pq, qq = aa + a * a, ab + a * b, bb + b * b, pp + p * p, pq + p * q, qq + q * q
                flat_a, flat_b = flat_a + np.float32(abs(a) < _STILL), flat_b + np.float32(abs(b) < _STILL)
                detailed += np.float32(abs(p) > _CLEAR)
                kept += np.float32((abs(p) > _CLEAR) & (abs(p - q) < _CLEAR))
            block[WORK_FLAT], block[IMAGE_FLAT], block[KEPT] = flat_a / side**2, flat_b / side**2, kept / (detailed + 2)
            block[WORK_MEAN], block[IMAGE_MEAN] = mean_a / side**2, mean_b / side**2
            block[WORK_DETAIL], block[IMAGE_DETAIL] = np.sqrt(aa) / side, np.sqrt(bb) / side
            block[LINEAR], block[SOFT] = ab / np.sqrt(aa * bb + 1e-2), pq / np.sqrt(pp * qq + 1e-2)
            block[ALONG] = _along_edge(ours[SOFTENED], theirs[SOFTENED], side, block)
            block[SLIP] = np.sqrt(squared_miss(block, dx, dy))


@kernel
def _cut(planes: Floats, x: float, y: float, side: int, out: Floats) -> None:
    """Fills (3, side * side) with the square at (x, y) of a band, between its pixels if need be."""
    left, top, one = np.uint64(x + MARGIN), np.uint64(y + MARGIN), np.uint64(1)
    fx, fy = np.float32(x + MARGIN - left), np.float32(y + MARGIN - top)
    for plane in range(3):
        for row in range(side):
            v = top + np.uint64(row)
            for column in range(side):
                u = left + np.uint64(column)
                upper = planes[plane, v, u] + fx * (planes[plane, v, u + one] - planes[plane, v, u])
                lower = planes[plane, v + one, u] + fx * (planes[plane, v + one, u + one] - planes[plane, v + one, u])
                out[plane, np.uint64(row * side + column)] = upper + fy * (lower - upper)


@kernel
def _along_edge(a: Floats, b: Floats, side: int, block: Floats) -> float:
    """The correlation of two flattened squares' slopes, in the direction in which the work changes least."""
    angle = 0.5 * np.arctan2(2 * block[XY], block[XX] - block[YY])
    falling, rising = np.float32(np.cos(angle) - np.sin(angle)), np.float32(-np.cos(angle) - np.sin(angle))
    aa = ab = bb = np.float32(0)
    below, one = np.uint64(side), np.uint64(1)
    for row in range(side - 1):
        for column in range(side - 1):
            i = np.uint64(row * side + column)
            p = falling * (a[i + below + one] - a[i]) + rising * (a[i + one] - a[i + below])
            q = falling * (b[i + below + one] - b[i]) + rising * (b[i + one] - b[i + below])
            aa, ab, bb = aa + p * p, ab + p * q, bb + q * q
    return float(ab / np.sqrt(aa * bb + 1e-2))


@kernel
def squared_miss(block: Floats, dx: float, dy: float) -> float:
    """How far a shift is from the block's own, counting only directions in which the block has structure."""
    x, y = block[SHIFT_X] - dx, block[SHIFT_Y] - dy
    return float(max(0.0, block[XX] * x * x + 2 * block[XY] * x * y + block[YY] * y * y))
