"""Turns a table of blocks into the traits from which a judge decides.

A copy agrees exactly wherever nothing was drawn over it: in faint detail as in strong, in the middle as
at the rim. A look-alike agrees roughly, and only across its outline. A shared logo or frame agrees
exactly, but only in loud blocks near the rim. The traits are chosen to show these differences.
"""

from typing import NamedTuple

import numpy as np

from ndr_core import blocks as b
from ndr_core.arrays import Array, Floats, Matrix, inlined, kernel, leaf
from ndr_core.motion import solve

# A block with less detail than this, in grey levels, is flat.
FLAT = 0.35
# A block agrees if its softened correlation is above this.
AGREES = 0.65
# It is telling if its correlation along its edge is above this.
TELLING = 0.5
TRAITS = 20
# A trait spreads over about -2 to 2, and is kept as a byte in steps of one over this.
STEPS = 24
# A work is smooth if nine blocks in ten have less detail than 1.5 grey levels. In over nine of ten training copies of
# such works, the median block is within 9 levels of the usual tone curve. Here are those two traits, and the limits.
_DETAIL, _OFF_CURVE = 1, 18
_SMOOTH, _FAR_OFF = STEPS * (0.8 * np.log(1.5 + 0.1) - 0.8), STEPS * (np.log(2 + 9) - 1.7)


class Evidence(NamedTuple):
    tables: tuple[Array, ...]  # (blocks, TRAITS) int8, for each comparison so far.
    facts: Floats  # About the proposal and the pose.


@leaf
def telling_blocks(blocks: Floats) -> int:
    """The number that agree in more than a plain edge."""
    count = 0
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            count += (blocks[row, column, b.WORK_DETAIL] > FLAT) & (blocks[row, column, b.ALONG] > TELLING)
    return count


def is_smooth_and_differs(table: Array) -> bool:
    """Whether a work has little but its tones to go by, and the image's do not follow them. Takes `block_traits`."""
    smooth = np.count_nonzero(table[:, _DETAIL] < _SMOOTH) > 0.9 * len(table)
    return bool(smooth and np.median(table[:, _OFF_CURVE]) > _FAR_OFF)


@kernel
def block_traits(blocks: Floats, left: float, top: float, width: float, height: float) -> Array:
    """The traits of each block that the image shows. The table covers this box of a work whose sides are 1."""
    rows, columns, _ = blocks.shape
    out, count = np.empty((rows * columns, TRAITS), np.int8), 0
    curve, usual_gain = _usual_change(blocks)
    for row in range(rows):
        for column in range(columns):
            block = blocks[row, column]
            ours, theirs = block[b.WORK_DETAIL], block[b.IMAGE_DETAIL]
            if not block[b.SEEN]:
                continue
            x, y = 2 * (left + width * (column + 0.5) / columns) - 1, 2 * (top + height * (row + 0.5) / rows) - 1
            gain, tone = np.log((theirs + 0.1) / (ours + 0.1)) - usual_gain, block[b.WORK_MEAN] / 128 - 1
            traits = (
                1.0,
                0.8 * np.log(ours + 0.1) - 0.8,
                0.8 * np.log(theirs + 0.1) - 0.8,
                # How much more the image amplifies this block than it does those that agree.
                1.1 * gain,
                1.3 * abs(gain) - 0.6,
                # Whether the work has detail in two directions, or just an edge.
                8 * np.sqrt(max(0.0, block[b.XX] * block[b.YY] - block[b.XY] ** 2)) - 3,
                2.5 * block[b.LINEAR] - 1.5,
                -0.7 * np.log(1.01 - min(1.0, block[b.LINEAR])) - 1.3,
                2.8 * block[b.SOFT] - 1.6,
                -np.log(1.02 - min(1.0, block[b.SOFT])) - 1.3,
                2.8 * block[b.ALONG] - 1.3,
                3.2 * block[b.PEAK] - 2,
                3.0 * min(1.0, block[b.SLIP]) - 1,
                3.5 * block[b.WORK_FLAT] - 0.8,
                3.5 * block[b.IMAGE_FLAT] - 0.8,
                3.2 * block[b.KEPT] - 1.8,
                4 * max(abs(x), abs(y)) - 2.3,
                3.3 * _agreement_around(blocks, row, column) - 2,
                # How far the image's grey is from the usual tone curve, and from no change at all.
                np.log(2 + abs(curve[0] + curve[1] * tone + curve[2] * tone * tone - block[b.IMAGE_MEAN])) - 1.7,
                0.8 * np.log(2 + abs(block[b.WORK_MEAN] - block[b.IMAGE_MEAN])) - 1.7,
            )
            for i, trait in enumerate(traits):
                out[count, i] = min(127, max(-127, np.rint(trait * STEPS)))
            count += 1
    return out[:count]


@kernel
def _usual_change(blocks: Floats) -> tuple[Matrix, float]:
    """Over the blocks that agree: the parabola from the work's grey to the image's, and the mean log gain of detail."""
    system, gain = np.zeros((3, 4)), 0.0
    for i in range(3):
        system[i, i] = 1e-3
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            block = blocks[row, column]
            if block[b.WORK_DETAIL] > FLAT and block[b.SOFT] > AGREES:
                x = block[b.WORK_MEAN] / 128 - 1
                for i, term in enumerate((1.0, x, x * x)):
                    for j, other in enumerate((1.0, x, x * x, np.float64(block[b.IMAGE_MEAN]))):
                        system[i, j] += term * other
                gain += np.log((block[b.IMAGE_DETAIL] + 0.1) / (block[b.WORK_DETAIL] + 0.1))
    gain /= system[0, 0]
    return solve(system), gain


@inlined
def _agreement_around(blocks: Floats, row: int, column: int) -> float:
    total, count = 0.0, 0.5
    for j in range(max(0, row - 1), min(blocks.shape[0], row + 2)):
        for i in range(max(0, column - 1), min(blocks.shape[1], column + 2)):
            if blocks[j, i, b.WORK_DETAIL] > FLAT:
                total, count = total + blocks[j, i, b.SOFT], count + 1
    return total / count
