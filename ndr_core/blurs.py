"""A Gaussian blur for small pictures. A matcher blurs about sixty an image, and OpenCV takes longer to set each up."""

import numpy as np

from ndr_core.arrays import Floats, kernel

# Written out in `blur`, so that each direction compiles to one pass. Enough for a sigma of about 2.
RADIUS = 5


def gaussian_taps(sigma: float) -> Floats:
    """The weights of the centre, and of each distance up to RADIUS."""
    taps = np.exp(-0.5 * (np.arange(RADIUS + 1) / sigma) ** 2)
    normalised: Floats = (taps / (2 * taps.sum() - 1)).astype(np.float32)
    return normalised


@kernel
def blur(source: Floats, taps: Floats, out: Floats) -> None:
    """Blurs (rows, columns) pixels into `out`. The border pixels extend outwards."""
    rows, columns = source.shape
    line = np.empty(columns + 2 * RADIUS, np.float32)
    t0, t1, t2, t3, t4, t5 = taps
    last = rows - 1
    for y in range(rows):
        u1, u2, u3, u4, u5 = max(y - 1, 0), max(y - 2, 0), max(y - 3, 0), max(y - 4, 0), max(y - 5, 0)
        d1, d2, d3, d4, d5 = min(y + 1, last), min(y + 2, last), min(y + 3, last), min(y + 4, last), min(y + 5, last)
        for x in range(columns):
            line[x + RADIUS] = (
                t0 * source[y, x]
                + t1 * (source[u1, x] + source[d1, x])
                + t2 * (source[u2, x] + source[d2, x])
                + t3 * (source[u3, x] + source[d3, x])
                + t4 * (source[u4, x] + source[d4, x])
                + t5 * (source[u5, x] + source[d5, x])
            )
        for x in range(RADIUS):
            line[x], line[columns + RADIUS + x] = line[RADIUS], line[columns + RADIUS - 1]
        for x in range(columns):
            out[y, x] = (
                t0 * line[x + 5]
                + t1 * (line[x + 4] + line[x + 6])
                + t2 * (line[x + 3] + line[x + 7])
                + t3 * (line[x + 2] + line[x + 8])
                + t4 * (line[x + 1] + line[x + 9])
                + t5 * (line[x] + line[x + 10])
            )
