"""Compares two aligned grey pictures block by block, in one band of detail."""

import numpy as np

from ndr_core.arrays import Bytes, Floats, kernel
from ndr_core.blurs import blur, gaussian_taps

# Columns of a (rows, columns, COLUMNS) table of blocks. Shifts are in pixels, and say where the work's detail is
# found in the image. XX, XY and YY are the work's structure tensor, with a trace of 1.
(SEEN, XX, XY, YY, PEAK, SHIFT_X, SHIFT_Y, WORK_MEAN, IMAGE_MEAN, WORK_DETAIL, IMAGE_DETAIL, LINEAR, SOFT, SLIP) = (
    range(14)
)
COLUMNS = 14
# Planes of a band: the picture, its detail, and its detail with the loud parts turned down.
GREY, DETAIL, SOFTENED = range(3)
# A band has this border of zeros, so that a shifted block stays within it.
MARGIN = 5

# Detail is the difference between these blurs: the first hides noise and resampling, the second lighting.
_FINE, _COARSE = gaussian_taps(0.75), gaussian_taps(1.9)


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
    one, stride = np.uint32(1), np.uint32(work.shape[2])
    grey_a, detail_a, soft_a = (work[GREY].ravel(), work[DETAIL].ravel(), work[SOFTENED].ravel())
    grey_b, detail_b, soft_b = (image[GREY].ravel(), image[DETAIL].ravel(), image[SOFTENED].ravel())
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            block = blocks[row, column]
            if not block[SEEN]:
                continue
            dx = min(MARGIN - 1.0, max(1.0 - MARGIN, shifts[row, column, 0]))
            dy = min(MARGIN - 1.0, max(1.0 - MARGIN, shifts[row, column, 1]))
            ix, iy = int(np.floor(dx)), int(np.floor(dy))
            fx, fy = dx - ix, dy - iy
            w00, w01, w10, w11 = (
                np.float32((1 - fx) * (1 - fy)),
                np.float32(fx * (1 - fy)),
                np.float32((1 - fx) * fy),
                np.float32(fx * fy),
            )
            mean_a = mean_b = aa = ab = bb = pp = pq = qq = np.float32(0)
            for y in range(side):
                start = (row * side + y + MARGIN) * work.shape[2] + column * side + MARGIN
                first, second = (np.uint32(start), np.uint32(start + iy * work.shape[2] + ix))
                for x in range(np.uint32(side)):
                    i, j = first + np.uint32(x), second + np.uint32(x)
                    a, p = detail_a[i], soft_a[i]
                    b = (
                        w00 * detail_b[j]
                        + w01 * detail_b[j + one]
                        + w10 * detail_b[j + stride]
                        + w11 * detail_b[j + stride + one]
                    )
                    q = (
                        w00 * soft_b[j]
                        + w01 * soft_b[j + one]
                        + w10 * soft_b[j + stride]
                        + w11 * soft_b[j + stride + one]
                    )
                    mean_a, mean_b = mean_a + grey_a[i], mean_b + grey_b[i]
                    aa, ab, bb, pp, pq, qq = (aa + a * a, ab + a * b, bb + b * b, pp + p * p, pq + p * q, qq + q * q)
            pixels = side * side
            block[WORK_MEAN], block[IMAGE_MEAN] = mean_a / pixels, mean_b / pixels
            block[WORK_DETAIL], block[IMAGE_DETAIL] = (np.sqrt(aa / pixels), np.sqrt(bb / pixels))
            block[LINEAR], block[SOFT] = (ab / np.sqrt(aa * bb + 1e-2), pq / np.sqrt(pp * qq + 1e-2))
            block[SLIP] = np.sqrt(squared_miss(block, dx, dy))


@kernel
def squared_miss(block: Floats, dx: float, dy: float) -> float:
    """How far a shift is from the block's own, counting only directions in which the block has structure."""
    x, y = block[SHIFT_X] - dx, block[SHIFT_Y] - dy
    return float(max(0.0, block[XX] * x * x + 2 * block[XY] * x * y + block[YY] * y * y))
