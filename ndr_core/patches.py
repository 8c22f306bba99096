"""Finds the solid patches of a picture that differ from its ground."""

import numpy as np

from ndr_core.arrays import Array, Bytes, Ints, inlined, kernel
from ndr_core.lanes import bits, full, load, lowest_bit, store, where

# Ink that is thinner than this many pixels is text or a rule.
SOLID = 5
_N, _EDGE = 64, SOLID // 2
# Columns of a run of ink within a row. PARENT leads to the first run of its patch.
_START, _END, _ROW, _PARENT = range(4)


@kernel
def solid_ink(grey: Bytes, darkest: int, lightest: int) -> Bytes:
    """1 where squares of SOLID pixels a side fit within the greys outside this range. Rows are padded with 0."""
    rows, columns = grey.shape
    stride = (columns + 2 * _EDGE + _N - 1) // _N * _N
    first, size = (_EDGE + 1) * stride, rows * stride
    ink, scratch = np.ones(size + 2 * first, np.uint8), np.empty(size + 2 * first, np.uint8)
    for y in range(rows):
        pixels, line = grey[y], ink[first + y * stride :]
        for x in range(columns):
            line[x] = (pixels[x] < darkest) | (pixels[x] > lightest)
    _sweep(ink, scratch, stride, True)
    _clear_around(ink, first, rows, columns, stride)
    _sweep(ink, scratch, stride, False)
    _clear_around(ink, first, rows, columns, stride)
    return ink[first : first + size].reshape(rows, stride)


@inlined
def _sweep(ink: Bytes, scratch: Bytes, stride: int, shrink: bool) -> None:
    """Erodes or dilates by a square: down the columns, then along the rows."""
    for source, target, step, spare in ((ink, scratch, stride, _EDGE), (scratch, ink, 1, _EDGE + 1)):
        for at in range(spare * stride, len(ink) - spare * stride, _N):
            count = full(np.uint8(0), _N)
            for k in range(-_EDGE, _EDGE + 1):
                count += load(source, at + k * step, _N)
            store(target, at, where(count >= (SOLID if shrink else 1), full(np.uint8(1), _N), 0))


@inlined
def _clear_around(ink: Bytes, first: int, rows: int, columns: int, stride: int) -> None:
    for at in range(0, first, _N):
        store(ink, at, full(np.uint8(0), _N))
        store(ink, first + rows * stride + at, full(np.uint8(0), _N))
    for y in range(rows):
        for at in range(first + y * stride + columns, first + (y + 1) * stride):
            ink[np.uint64(at)] = 0


@kernel
def patch_boxes(mask: Bytes) -> Ints:
    """The (n, 5) left, top, width, height and area of each connected patch. Rows are padded with 0 to 64 pixels."""
    runs, count, above, here = np.empty((mask.size // 2 + 1, 4), np.int32), 0, 0, 0
    for y in range(mask.shape[0]):
        above, here, inside = here, count, 0
        for x in range(0, mask.shape[1], _N):
            row = bits(load(mask, y * mask.shape[1] + x, _N) > 0)
            edges = row ^ (row << 1 | inside)
            while edges:
                column, edges, inside = x + lowest_bit(edges), edges & (edges - 1), 1 - inside
                if inside:
                    runs[count, _START], runs[count, _ROW], runs[count, _PARENT] = column, y, count
                    continue
                runs[count, _END] = column
                while above < here and runs[above, _END] < runs[count, _START]:
                    above += 1
                for other in range(above, here):
                    if runs[other, _START] > column:
                        break
                    a, b = _root(runs, other), _root(runs, count)
                    runs[max(a, b), _PARENT] = min(a, b)
                count += 1
    boxes, numbers, found = np.empty((count, 5), np.int64), np.empty(count, np.int64), 0
    for run in range(count):
        start, end, y, root = runs[run, _START], runs[run, _END], runs[run, _ROW], _root(runs, run)
        if root == run:
            numbers[run], found = found, found + 1
            boxes[found - 1, 0], boxes[found - 1, 1], boxes[found - 1, 2], boxes[found - 1, 4] = start, y, 0, 0
        n = numbers[root]
        left, right = min(boxes[n, 0], start), max(boxes[n, 0] + boxes[n, 2], end)
        boxes[n, 0], boxes[n, 2], boxes[n, 3] = left, right - left, y + 1 - boxes[n, 1]
        boxes[n, 4] += end - start
    return boxes[:found]


@inlined
def _root(runs: Array, run: int) -> int:
    while runs[run, _PARENT] != run:
        runs[run, _PARENT] = runs[runs[run, _PARENT], _PARENT]
        run = runs[run, _PARENT]
    return run
