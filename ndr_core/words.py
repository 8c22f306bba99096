"""A picture's local features as visual words, and the 32 bits in which an index keeps each one's place."""

from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Array, Bits, Floats, Ints, kernel, leaf
from ndr_core.codebook import Candidates, Codebook
from ndr_core.context import Context
from ndr_core.features import Features
from ndr_core.keypoints import ANGLE, POLARITY, SIZE, X, Y

# Stored places are in units of the picture's longer side over this.
SPAN = 512
# Stored sizes are this many to an octave, from the smallest, in the same units.
SIZE_STEPS, SMALLEST_SIZE = 7.0, 0.25

_SIZES = SMALLEST_SIZE * 2 ** (np.arange(64) / SIZE_STEPS)


@dataclass(frozen=True)
class Words:
    """(n, 8) keypoints, and the words under which each is looked up."""

    points: Floats
    candidates: Candidates

    def stored(self, context: Context | None, unit: float, rows: Ints) -> tuple[Bits, Array]:
        """The keys and places under which these features are indexed.

        Only these are denoised: a lookup tries every candidate, whichever of them denoising would choose.
        """
        points, (keys, _, flipped, excess) = self.points[rows], self.candidates
        chosen = 0 if context is None else context.denoise(points, keys[rows], excess[rows])
        return keys[rows, chosen], pack_places(points, flipped[rows, chosen], unit)


def quantize(features: Features, codebook: Codebook) -> Words:
    return Words(features.points, codebook.candidates(codebook.project(features.descriptors)))


@kernel
def pack_places(points: Floats, flipped: Array, unit: float) -> Array:
    """From the lowest bit: x (9 bits), y (9), size (6), angle (6), flipped (1), light blob (1)."""
    out = np.empty(len(points), np.uint32)
    for i in range(len(points)):
        x, y = min(max(int(points[i, X] / unit), 0), SPAN - 1), min(max(int(points[i, Y] / unit), 0), SPAN - 1)
        size = min(max(round(np.log2(points[i, SIZE] / unit / SMALLEST_SIZE) * SIZE_STEPS), 0), 63)
        angle = round(points[i, ANGLE] * (32 / np.pi)) % 64
        out[i] = x | y << 9 | size << 18 | angle << 24 | np.int64(flipped[i]) << 30 | (points[i, POLARITY] < 0) << 31
    return out


@leaf
def unpack_place(place: int) -> tuple[float, float, float, float]:
    """X, y, size and angle."""
    return (place & 511) + 0.5, (place >> 9 & 511) + 0.5, _SIZES[place >> 18 & 63], (place >> 24 & 63) * (np.pi / 32)
