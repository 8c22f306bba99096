"""Sums a table of blocks up in the numbers from which a judge decides.

A copy agrees exactly wherever nothing was drawn over it: in faint detail as in strong, in the middle as
at the rim. A look-alike agrees roughly, and only along its outline. A shared logo or frame agrees
exactly, but only in loud blocks near the rim. The sums are chosen to show these differences.
"""

import numpy as np

from ndr_core.arrays import Array, Floats, kernel
from ndr_core.blocks import (
    ALONG,
    IMAGE_DETAIL,
    IMAGE_MEAN,
    LINEAR,
    PEAK,
    SEEN,
    SLIP,
    SOFT,
    WORK_DETAIL,
    WORK_MEAN,
    XX,
    XY,
    YY,
)
from ndr_core.motion import solve

# Detail, in grey levels: a block below the first is flat, and one below the second is faint.
FLAT, FAINT = 0.35, 2.0
# A block whose structure tensor has a greater determinant has detail in two directions, not just an edge.
CORNERED = 0.16
# A block agrees if its softened correlation is above this.
AGREES = 0.65
# The middle of the work, and the ring around it, reach this far towards its sides.
MIDDLE, RING = 0.45, 0.75
# The correlations that are counted, and the thresholds for each.
_COUNTED = (SOFT, SOFT, SOFT, SOFT, ALONG, ALONG, ALONG, LINEAR)
STRICTNESS = (0.4, 0.65, 0.82, 0.93, 0.35, 0.6, 0.8, 0.985)

_CORNERS, _EDGES, _FAINT, _MIDDLE, _RING, _ALL = range(6)
_KIND_SUMS = 2 * len(STRICTNESS) + 4
SUMS = 6 * _KIND_SUMS + 24


@kernel
def summarise(blocks: Floats, left: float, top: float, width: float, height: float) -> Floats:
    """(SUMS,) numbers, for a table that covers this box of a work whose sides are 1."""
    rows, columns, _ = blocks.shape
    kinds, counts = np.zeros((6, len(STRICTNESS) + 4)), np.zeros(5)
    # For the blocks that disagree and agree: their number, then the sums of six quantities and of their squares.
    moments, state = np.zeros((2, 13)), np.zeros((rows, columns), np.int8)
    for row in range(rows):
        for column in range(columns):
            block = blocks[row, column]
            if not block[SEEN]:
                continue
            x, y = (2 * (left + width * (column + 0.5) / columns) - 1, 2 * (top + height * (row + 0.5) / rows) - 1)
            ours, theirs, radius = (block[WORK_DETAIL], block[IMAGE_DETAIL], max(abs(x), abs(y)))
            counts[0] += 1
            if ours < FLAT:
                counts[1 if theirs < FLAT else 2 if theirs < FAINT else 3] += 1
                continue
            counts[4] += theirs < 0.15 * ours
            cornered = block[XX] * block[YY] - block[XY] ** 2 > CORNERED
            _count(kinds[_FAINT if ours < FAINT else _CORNERS if cornered else _EDGES], block)
            _count(kinds[_ALL], block)
            if radius < RING:
                _count(kinds[_MIDDLE if radius < MIDDLE else _RING], block)
            agrees = int(block[SOFT] > AGREES)
            state[row, column] = 1 + agrees
            moments[agrees, 0] += 1
            for i, value in enumerate(
                (x, y, radius, np.log(np.float64(ours)), np.log((theirs + 0.1) / ours), np.float64(block[SLIP]))
            ):
                moments[agrees, 1 + i] += value
                moments[agrees, 7 + i] += value * value
    out = np.zeros(SUMS, np.float32)
    for kind in range(6):
        sums, total = out[kind * _KIND_SUMS :], kinds[kind, 0]
        sums[0] = np.log1p(total)
        for i in range(1, kinds.shape[1]):
            sums[i] = kinds[kind, i] / (total + 1)
        for i in range(len(STRICTNESS)):
            sums[kinds.shape[1] + i] = np.log1p(kinds[kind, 4 + i])
    rest = out[6 * _KIND_SUMS :]
    rest[0] = np.log1p(counts[0])
    for i in range(1, 5):
        rest[i] = counts[i] / (counts[0] + 1)
    for agrees in range(2):
        _spread(moments[agrees], rest[5 + 7 * agrees :])
    rest[19] = _raggedness(state)
    rest[20], rest[21], rest[22], rest[23] = _tone_agreement(blocks, state)
    return out


@kernel
def _count(sums: Array, block: Floats) -> None:
    sums[0] += 1
    sums[1] += block[LINEAR]
    sums[2] += block[ALONG]
    sums[3] += block[PEAK] > 0.75
    for i, strictness in enumerate(STRICTNESS):
        sums[4 + i] += block[_COUNTED[i]] > strictness


@kernel
def _spread(moments: Array, out: Floats) -> None:
    """Where some blocks lie, how loud they are, how evenly the image amplifies them, and how far they slip."""
    mean = moments[1:] / max(1.0, moments[0])
    across, down = (np.sqrt(max(0.0, mean[6] - mean[0] ** 2)), np.sqrt(max(0.0, mean[7] - mean[1] ** 2)))
    out[0], out[1], out[2], out[3] = (min(across, down), np.hypot(mean[0], mean[1]), mean[2], mean[3])
    out[4], out[5], out[6] = (mean[4], np.sqrt(max(0.0, mean[10] - mean[4] ** 2)), mean[5])


@kernel
def _raggedness(state: Array) -> float:
    """The share of neighbouring blocks of which just one agrees. An overlay is one patch, and noise is scattered."""
    pairs, differing = 1.0, 0.0
    for row in range(state.shape[0] - 1):
        for column in range(state.shape[1] - 1):
            for other in (state[row + 1, column], state[row, column + 1]):
                if state[row, column] and other:
                    pairs, differing = (pairs + 1, differing + (other != state[row, column]))
    return differing / pairs


@kernel
def _tone_agreement(blocks: Floats, state: Array) -> tuple[float, float, float, float]:
    """The shares of blocks whose mean grey lies close to, and near, the tone curve of those that agree.

    Then the same for the curve that changes nothing, since most copies keep their tones.
    """
    system = np.zeros((3, 4))
    for i in range(3):
        system[i, i] = 1e-3
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            if state[row, column] == 2:
                x = blocks[row, column, WORK_MEAN] / 128 - 1
                for i, term in enumerate((1.0, x, x * x)):
                    for j, other in enumerate((1.0, x, x * x, np.float64(blocks[row, column, IMAGE_MEAN]))):
                        system[i, j] += term * other
    curve, seen, close, near, same, similar = solve(system), 1.0, 0.0, 0.0, 0.0, 0.0
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            block = blocks[row, column]
            if block[SEEN]:
                x = block[WORK_MEAN] / 128 - 1
                miss = abs(curve[0] + curve[1] * x + curve[2] * x * x - block[IMAGE_MEAN])
                seen, close, near = seen + 1, close + (miss < 3), near + (miss < 12)
                if state[row, column]:
                    change = abs(block[WORK_MEAN] - block[IMAGE_MEAN])
                    same, similar = same + (change < 2.5), similar + (change < 10)
    detailed = 1 + np.count_nonzero(state)
    return close / seen, near / seen, same / detailed, similar / detailed
