"""Quantizes descriptors to visual words, each with a signature that places the descriptor within its word.

A descriptor is projected onto 32 axes that mirroring leaves alone and 32 whose sign it changes. A word
is a centroid of each half. The second half's centroids count in both signs, so a patch and its mirror
image get one word and one signature, and differ only in the bit `flipped`.
"""

from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Array, Bits, Floats, kernel

HALF = 32
EVEN_WORDS, ODD_WORDS = 256, 128
WORDS = EVEN_WORDS * ODD_WORDS
# Candidate words for each descriptor, drawn from this many nearest centroids of each half.
CANDIDATES, NEAREST = 6, 3


@dataclass(frozen=True)
class Candidates:
    """(n, CANDIDATES) arrays, best first. `excess` is the squared distance over the nearest word's, less 1."""

    words: Array
    flipped: Array
    excess: Floats


@dataclass(frozen=True, kw_only=True)
class Codebook:
    mean: Floats  # (128,)
    axes: Floats  # (128, 2 * HALF)
    even: Floats  # (EVEN_WORDS, HALF)
    odd: Floats  # (ODD_WORDS, HALF)

    def project(self, descriptors: Floats) -> Floats:
        return unit_rows((descriptors - self.mean) @ self.axes)

    def candidates(self, vectors: Floats) -> Candidates:
        even_dots, odd_dots = (vectors[:, :HALF] @ self.even.T, vectors[:, HALF:] @ self.odd.T)
        return Candidates(*nearest_words(even_dots, odd_dots, self.even, self.odd))

    def signatures(self, vectors: Floats, words: Array, flipped: Array) -> Bits:
        return residual_signs(vectors, words, flipped, self.even, self.odd)


def unit_rows(vectors: Floats) -> Floats:
    scaled: Floats = vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + np.float32(1e-12))[:, None]
    return scaled


@kernel
def nearest_words(even_dots: Floats, odd_dots: Floats, even: Floats, odd: Floats) -> tuple[Array, Array, Floats]:
    """The fields of Candidates for unit vectors, from their halves' dot products with the centroids."""
    n = len(even_dots)
    words, flipped = (np.empty((n, CANDIDATES), np.uint16), np.empty((n, CANDIDATES), np.uint8))
    excess = np.empty((n, CANDIDATES), np.float32)
    even_norms, odd_norms = (even * even).sum(1), (odd * odd).sum(1)
    costs, keys = np.empty(EVEN_WORDS, np.float32), np.empty(EVEN_WORDS, np.int32)
    at, least = (np.empty((3, CANDIDATES), np.int64), np.empty((3, CANDIDATES), np.float32))
    for i in range(n):
        for j in range(EVEN_WORDS):
            costs[j] = even_norms[j] - np.float32(2) * even_dots[i, j]
        _smallest(costs, EVEN_WORDS, NEAREST, keys, at[0], least[0])
        for j in range(ODD_WORDS):
            costs[j] = odd_norms[j] - np.float32(2) * odd_dots[i, j]
        for j in range(ODD_WORDS):
            costs[ODD_WORDS + j] = odd_norms[j] + np.float32(2) * odd_dots[i, j]
        _smallest(costs, 2 * ODD_WORDS, NEAREST, keys, at[1], least[1])
        for j in range(NEAREST * NEAREST):
            costs[j] = 1 + least[0, j // NEAREST] + least[1, j % NEAREST]
        _smallest(costs, NEAREST * NEAREST, CANDIDATES, keys, at[2], least[2])
        for k in range(CANDIDATES):
            first, second = at[0, at[2, k] // NEAREST], at[1, at[2, k] % NEAREST]
            words[i, k], flipped[i, k] = (first * ODD_WORDS + second % ODD_WORDS, second // ODD_WORDS)
            excess[i, k] = (least[2, k] - least[2, 0]) / max(least[2, 0], 1e-3)
    return words, flipped, excess


@kernel
def _smallest(costs: Floats, n: int, wanted: int, keys: Array, at: Array, least: Floats) -> None:
    """The places and values of the smallest of n <= 256 costs. Both share one integer, so the search vectorises."""
    for j in range(n):
        keys[j] = np.int32(np.int32(costs[j] * np.float32(2**19)) * np.int32(256) + np.int32(j))
    for k in range(wanted):
        best = np.int32(2**31 - 1)
        for j in range(n):
            best = min(best, keys[j])
        at[k] = best & 255
        least[k], keys[at[k]] = costs[at[k]], 2**31 - 1


@kernel
def residual_signs(vectors: Floats, words: Array, flipped: Array, even: Floats, odd: Floats) -> Bits:
    """(n, k) Hamming signatures: bit j says whether the vector exceeds the word's centroid on axis j."""
    out = np.empty(words.shape, np.uint64)
    for i in range(words.shape[0]):
        for k in range(words.shape[1]):
            first, second = words[i, k] // ODD_WORDS, words[i, k] % ODD_WORDS
            sign, bits = np.float32(-1 if flipped[i, k] else 1), np.uint64(0)
            for j in range(HALF):
                bits |= np.uint64(vectors[i, j] > even[first, j]) << np.uint64(j)
                bits |= np.uint64(sign * vectors[i, HALF + j] > odd[second, j]) << np.uint64(HALF + j)
            out[i, k] = bits
    return out
