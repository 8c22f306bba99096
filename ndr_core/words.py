"""A picture's local features as visual words, and the 32 bits in which an index keeps each one's place."""

from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Array, Bits, Floats, kernel
from ndr_core.codebook import Codebook
from ndr_core.context import Context
from ndr_core.features import Features
from ndr_core.keypoints import ANGLE, POLARITY, SIZE, X, Y

# Stored places are in units of the picture's longer side over this.
SPAN = 512
# Stored sizes are this many to an octave, from the smallest, in the same units.
SIZE_STEPS, SMALLEST_SIZE = 7.0, 0.25
# A feature is indexed under one word, and looked up under this many.
LOOKUPS = 5


@dataclass(frozen=True)
class Words:
    """(n, 8) keypoints, and (n, LOOKUPS) arrays of their words, best first."""

    points: Floats
    words: Array
    flipped: Array
    signatures: Bits


def quantize(features: Features, codebook: Codebook, context: Context | None) -> Words:
    """Denoising reorders the candidates, so the nearest word is still looked up when it loses."""
    vectors = codebook.project(features.descriptors)
    candidates = codebook.candidates(vectors)
    if context is not None:
        context.denoise(features.points, candidates)
    words, flipped = (np.ascontiguousarray(field[:, :LOOKUPS]) for field in (candidates.words, candidates.flipped))
    return Words(features.points, words, flipped, codebook.signatures(vectors, words, flipped))


@kernel
def pack_places(points: Floats, flipped: Array, unit: float) -> Array:
    """From the lowest bit: x (9 bits), y (9), size (6), angle (6), flipped (1), light blob (1)."""
    out = np.empty(len(points), np.uint32)
    for i, point in enumerate(points):
        x, y = (min(max(int(point[X] / unit), 0), SPAN - 1), min(max(int(point[Y] / unit), 0), SPAN - 1))
        size = min(max(round(np.log2(point[SIZE] / unit / SMALLEST_SIZE) * SIZE_STEPS), 0), 63)
        angle = round(point[ANGLE] * (32 / np.pi)) % 64
        out[i] = x | y << 9 | size << 18 | angle << 24 | np.int64(flipped[i, 0]) << 30 | (point[POLARITY] < 0) << 31
    return out


@kernel
def unpack_place(place: int) -> tuple[float, float, float, float]:
    """X, y, size and angle."""
    size = SMALLEST_SIZE * 2 ** ((place >> 18 & 63) / SIZE_STEPS)
    return ((place & 511) + 0.5, (place >> 9 & 511) + 0.5, size, (place >> 24 & 63) * (np.pi / 32))
