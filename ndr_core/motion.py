"""Fits one motion to the shifts of many blocks: a homography, or a smooth field."""

import numpy as np

from ndr_core.arrays import Floats, Matrix, inlined, kernel
from ndr_core.blocks import PEAK, SEEN, SHIFT_X, SHIFT_Y, XX, XY, YY, squared_miss

# A block whose best correlation is below this has found nothing.
CHANCE = 0.35
# In pixels, for each round: a block that misses the motion by more than this loses its say.
TOLERANCES = (2.5, 1.2, 0.6, 0.4)
# The pull towards no change, which holds whatever the blocks leave undecided.
INERTIA = 0.01
# In blocks: the reach of one block's shift in the smooth field.
SMOOTHNESS = 0.9


@inlined
def _trust(block: Floats, dx: float, dy: float, tolerance: float) -> float:
    return float(
        block[SEEN] * max(0.0, block[PEAK] - CHANCE) ** 2 / (1 + squared_miss(block, dx, dy) / tolerance**2) ** 2
    )


@kernel
def fit_homography(blocks: Floats, side: int) -> tuple[Matrix, Floats]:
    """The map, in pixels, from the blocks to where their detail lies, and its (rows, columns, 2) shifts."""
    rows, columns, _ = blocks.shape
    half = max(rows, columns) / 2
    shifts, p, along = (np.zeros((rows, columns, 2), np.float32), np.zeros(8), np.zeros((2, 8)))
    along[0, 2] = along[1, 5] = 1
    for tolerance in TOLERANCES:
        system = np.zeros((8, 9))
        for i in range(8):
            system[i, i] = INERTIA
        for row in range(rows):
            for column in range(columns):
                block = blocks[row, column]
                trust = _trust(block, shifts[row, column, 0], shifts[row, column, 1], tolerance)
                if not trust:
                    continue
                x, y = ((column + 0.5 - columns / 2) / half, (row + 0.5 - rows / 2) / half)
                along[0, 0], along[0, 1], along[0, 6], along[0, 7] = x, y, x * x, x * y
                along[1, 3], along[1, 4], along[1, 6], along[1, 7] = x, y, x * y, y * y
                for i in range(8):
                    u = trust * (block[XX] * along[0, i] + block[XY] * along[1, i])
                    v = trust * (block[XY] * along[0, i] + block[YY] * along[1, i])
                    for j in range(8):
                        system[i, j] += u * along[0, j] + v * along[1, j]
                    system[i, 8] += u * block[SHIFT_X] + v * block[SHIFT_Y]
        p = solve(system)
        for row in range(rows):
            for column in range(columns):
                x, y = ((column + 0.5 - columns / 2) / half, (row + 0.5 - rows / 2) / half)
                tilt = p[6] * x + p[7] * y
                shifts[row, column, 0] = p[0] * x + p[1] * y + p[2] + tilt * x
                shifts[row, column, 1] = p[3] * x + p[4] * y + p[5] + tilt * y
    # From the centred units of the fit back to pixels.
    radius, centre, matrix = (half * side, (columns * side / 2, rows * side / 2), np.eye(3))
    matrix[2, 0], matrix[2, 1] = -p[6] / radius**2, -p[7] / radius**2
    for row in range(2):
        matrix[row, 2] = p[3 * row + 2] + centre[row]
        for column in range(2):
            matrix[row, column] += p[3 * row + column] / radius + centre[row] * matrix[2, column]
    for row in range(3):
        matrix[row, 2] -= matrix[row, 0] * centre[0] + matrix[row, 1] * centre[1]
    return matrix, shifts


@kernel
def solve(system: Matrix) -> Matrix:
    """The x of A x = b, from the (n, n + 1) array [A b], which is used up. A is positive definite."""
    n = len(system)
    for i in range(n):
        for row in range(n):
            if row != i:
                factor = system[row, i] / system[i, i]
                for column in range(n + 1):
                    system[row, column] -= factor * system[i, column]
    x = np.empty(n)
    for i in range(n):
        x[i] = system[i, n] / system[i, i]
    return x


@kernel
def fit_field(blocks: Floats) -> Floats:
    """(rows, columns, 2) shifts, each the weighted mean of those around it."""
    rows, columns, _ = blocks.shape
    shifts, trust = np.zeros((rows, columns, 2), np.float32), np.empty((rows, columns))
    falloff = np.exp(-(np.arange(3) ** 2) / (2 * SMOOTHNESS**2))
    for tolerance in (4.0, 1.5):
        for row in range(rows):
            for column in range(columns):
                trust[row, column] = _trust(
                    blocks[row, column], shifts[row, column, 0], shifts[row, column, 1], tolerance
                )
        for row in range(rows):
            for column in range(columns):
                xx, xy, yy, u, v = 2 * INERTIA, 0.0, 2 * INERTIA, 0.0, 0.0
                for j in range(max(0, row - 2), min(rows, row + 3)):
                    for i in range(max(0, column - 2), min(columns, column + 3)):
                        block, w = (blocks[j, i], trust[j, i] * falloff[abs(j - row)] * falloff[abs(i - column)])
                        xx, xy, yy = (xx + w * block[XX], xy + w * block[XY], yy + w * block[YY])
                        u += w * (block[XX] * block[SHIFT_X] + block[XY] * block[SHIFT_Y])
                        v += w * (block[XY] * block[SHIFT_X] + block[YY] * block[SHIFT_Y])
                shifts[row, column, 0] = (u * yy - v * xy) / (xx * yy - xy * xy)
                shifts[row, column, 1] = (v * xx - u * xy) / (xx * yy - xy * xy)
    return shifts
