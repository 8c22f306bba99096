"""Boxes and 3x3 maps of the plane. Pixel i covers the coordinates from i to i + 1."""

from typing import NamedTuple

import numpy as np

from ndr_core.arrays import Matrix, kernel, leaf


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def area(self) -> float:
        return self.width * self.height

    def grid(self, columns: float = 1, rows: float = 1) -> Matrix:
        """The map from a grid of this many pixels onto the box."""
        return np.array([[self.width / columns, 0, self.x], [0, self.height / rows, self.y], [0, 0, 1.0]])

    def onto_unit(self) -> Matrix:
        """The inverse of `grid()`."""
        return Box(-self.x / self.width, -self.y / self.height, 1 / self.width, 1 / self.height).grid()

    def corners(self) -> Matrix:
        """Clockwise from the top left."""
        x, y, right, bottom = self.x, self.y, self.x + self.width, self.y + self.height
        return np.array([[x, y], [right, y], [right, bottom], [x, bottom]], np.float64)


def scaling(x: float, y: float | None = None) -> Matrix:
    return np.array([[x, 0, 0], [0, x if y is None else y, 0], [0, 0, 1.0]])


@leaf
def project(matrix: Matrix, x: float, y: float) -> tuple[float, float]:
    w = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
    return (matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2]) / w, (
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2]
    ) / w


@kernel
def mapped(matrix: Matrix, points: Matrix) -> Matrix:
    """(n, 2) points, moved by the map."""
    out = np.empty_like(points)
    for i in range(len(points)):
        out[i, 0], out[i, 1] = project(matrix, points[i, 0], points[i, 1])
    return out


@leaf
def jacobian(matrix: Matrix, x: float, y: float) -> tuple[float, float, float, float]:
    """The map's linear part (a, b, c, d) near a point: (dx, dy) goes to (a dx + b dy, c dx + d dy)."""
    w = matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2]
    u, v = project(matrix, x, y)
    return (
        (matrix[0, 0] - u * matrix[2, 0]) / w,
        (matrix[0, 1] - u * matrix[2, 1]) / w,
        (matrix[1, 0] - v * matrix[2, 0]) / w,
        (matrix[1, 1] - v * matrix[2, 1]) / w,
    )


@leaf
def magnification(matrix: Matrix, x: float, y: float) -> float:
    """The factor by which the map stretches lengths near a point, over both directions."""
    a, b, c, d = jacobian(matrix, x, y)
    return float(np.sqrt(abs(a * d - b * c)))


@kernel
def overlap(matrix: Matrix, width: float, height: float, target_width: float, target_height: float) -> Matrix:
    """The (n, 2) polygon of the part of one picture that the map lays within another. Both start at (0, 0)."""
    polygon, clipped, count = np.zeros((9, 2)), np.empty((9, 2)), 4
    polygon[1, 0], polygon[2, 0], polygon[2, 1], polygon[3, 1] = (width, width, height, height)
    for side in range(4):
        row, far = side % 2, side // 2
        edge = far * (target_height if row else target_width)
        a, b, c = (edge * matrix[2] - matrix[row]) * (2 * far - 1)
        kept = 0
        for i in range(count):
            (x, y), (next_x, next_y) = polygon[i], polygon[(i + 1) % count]
            here, there = a * x + b * y + c, a * next_x + b * next_y + c
            if here >= 0 and kept < 9:
                clipped[kept, 0], clipped[kept, 1], kept = x, y, kept + 1
            if (here >= 0) != (there >= 0) and kept < 9:
                t = here / (here - there)
                clipped[kept, 0], clipped[kept, 1], kept = (x + t * (next_x - x), y + t * (next_y - y), kept + 1)
        polygon, clipped, count = clipped, polygon, kept
    return polygon[:count]


@leaf
def area_of(polygon: Matrix) -> float:
    total = 0.0
    for i in range(len(polygon)):
        total += polygon[i - 1, 0] * polygon[i, 1] - polygon[i, 0] * polygon[i - 1, 1]
    return abs(total) / 2
