"""Fits the two channels: the codebook, the context table and the texture space."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg, sparse, spatial

from ndr_core.arrays import Array, Floats, Matrix
from ndr_core.codebook import EVEN_WORDS, HALF, ODD_WORDS, WORDS, Codebook, unit_rows
from ndr_core.context import Context, context_graph
from ndr_core.descriptors import MIRROR
from ndr_core.errors import NdrError
from ndr_core.features import Features, image_features, work_features
from ndr_core.geometry import jacobian, mapped
from ndr_core.keypoints import ANGLE, SIZE, X, Y
from ndr_core.panels import find_panels
from ndr_core.pyramid import Pyramid
from ndr_core.texture import DIMENSIONS, REORDERINGS, TextureSpace, as_bytes, histogram_of
from ndr_core.training.cases import Studio, load

# Keeps the whitening from amplifying directions in which copies happen not to differ.
SHRINKAGE = 0.15
# From one photo, so that the easiest copies do not outweigh the rest.
MOST_DIFFERENCES = 60
KMEANS_SAMPLE, KMEANS_ROUNDS = 200_000, 20
# Chi-square with one degree of freedom at p = 0.001.
CHI_SQUARE = 10.83
# The test passes any rare pair that is seen once, so a pair must also occur in this many photos.
LEAST_PHOTOS = 3
# A word keeps this many partners, which bounds the cost of denoising.
MOST_PARTNERS = 48
BACKGROUND = 4000


class Sample(NamedTuple):
    """What one photo gives."""

    descriptors: Floats
    differences: Floats
    histogram: Floats


def sample_photo(studio: Studio, photo: int) -> Sample:
    work, copy = Pyramid(studio.work(photo)), studio.copy(photo, 0)
    features, image = work_features(work), Pyramid(copy.grey)
    changes = differences(features, image_features(image, find_panels(image.grey)), copy.matrix)
    every = 1 + len(features.points) * len(studio.photos) // (3 * KMEANS_SAMPLE)
    return Sample(features.descriptors[::every].copy(), changes[:MOST_DIFFERENCES].copy(), histogram_of(work, work.box))


def word_pairs(codebook: Codebook, path: Path) -> Array:
    """Word * WORDS + neighbour's word, for each pair in a photo: once, in both orders."""
    features = work_features(Pyramid(load(path)))
    words = codebook.candidates(codebook.project(features.descriptors)).words[:, 0].astype(np.uint32)
    neighbours, _ = context_graph(features.points)
    own, other = (words[np.nonzero(neighbours >= 0)[0]], words[neighbours[neighbours >= 0]])
    return np.union1d(own * WORDS + other, other * WORDS + own)


def differences(work: Features, copy: Features, matrix: Matrix) -> Floats:
    """Between the descriptors of the keypoints that the map, from work to copy, lays on one another."""
    if not (len(work.points) and len(copy.points)):
        return np.empty((0, 128), np.float32)
    a, b, c, d = jacobian(matrix, *work.points[:, [X, Y]].mean(0).tolist())
    distance, nearest = spatial.KDTree(mapped(matrix, work.points[:, [X, Y]].astype(np.float64, order="C"))).query(
        copy.points[:, [X, Y]]
    )
    source, target = work.points[nearest], copy.points
    cos, sin = np.cos(source[:, ANGLE]), np.sin(source[:, ANGLE])
    turn = np.arctan2(c * cos + d * sin, a * cos + b * sin) - target[:, ANGLE]
    growth = target[:, SIZE] / (source[:, SIZE] * abs(a * d - b * c) ** 0.5)
    same = (distance < target[:, SIZE]) & (np.abs(np.log(growth)) < 0.3) & (np.cos(turn) > 0.9) & (a * d > b * c)
    change: Floats = work.descriptors[nearest[same]] - copy.descriptors[same]
    return change


def fit_codebook(samples: Sequence[Sample], rng: Generator) -> Codebook:
    """Its axes are those on which pictures differ most and copies least."""
    descriptors = np.concatenate([sample.descriptors for sample in samples])
    changes = np.concatenate([sample.differences for sample in samples])
    if len(changes) < EVEN_WORDS or len(descriptors) < EVEN_WORDS:
        raise NdrError("these photos have too little detail to train on: give more varied ones.")
    noise = (changes.T @ changes).astype(np.float64) / len(changes)
    mean = descriptors.mean(0)
    mean = (mean + mean[MIRROR]) / 2
    centred = descriptors - mean
    spread = (centred.T @ centred).astype(np.float64) / len(centred)
    noise = noise + SHRINKAGE * np.trace(noise) / 128 * np.eye(128)
    halves = []
    for sign in (1, -1):
        basis = (np.eye(128) + sign * np.eye(128)[MIRROR])[:, np.arange(128) < MIRROR]
        _, axes = linalg.eigh(basis.T @ spread @ basis, basis.T @ noise @ basis)
        # A random rotation spreads the variance over the signature's bits.
        halves.append(basis @ axes[:, -HALF:] @ np.linalg.qr(rng.standard_normal((HALF, HALF)))[0])
    axes = np.hstack(halves).astype(np.float32)
    vectors = unit_rows(rng.permutation(centred)[:KMEANS_SAMPLE] @ axes)
    even, odd = (
        kmeans(vectors[:, :HALF], EVEN_WORDS, either_sign=False),
        kmeans(vectors[:, HALF:], ODD_WORDS, either_sign=True),
    )
    return Codebook(mean=mean, axes=axes, even=even, odd=odd)


def kmeans(vectors: Floats, k: int, *, either_sign: bool) -> Floats:
    """Lloyd's algorithm from the first k vectors. With `either_sign`, a centroid stands for its negative too."""
    centroids, everyone = vectors[:k].copy(), np.arange(len(vectors))
    for _ in range(KMEANS_ROUNDS):
        dots = vectors @ centroids.T
        nearest = ((np.abs(dots) if either_sign else dots) - (centroids**2).sum(1) / 2).argmax(1)
        signs = np.sign(dots[everyone, nearest]) if either_sign else np.ones(len(vectors), np.float32)
        sums = sparse.coo_array((signs, (nearest, everyone)), (k, len(vectors))) @ vectors
        counts = np.bincount(nearest, minlength=k)
        centroids[counts > 0] = sums[counts > 0] / counts[counts > 0, None]
    return centroids


def fit_context(pairs: Array) -> Context:
    """From the `word_pairs` of all photos."""
    keys, together = np.unique(pairs, return_counts=True)
    word, partner = np.divmod(keys.astype(np.int64), WORDS)
    alone, total = np.bincount(word, together, WORDS), float(len(pairs))
    first, second = alone[word], alone[partner]
    chi_square = (
        total * (together * total - first * second) ** 2 / (first * second * (total - first) * (total - second))
    )
    information = np.log(together * total / (first * second))  # Eq. 1
    kept = np.flatnonzero((together >= LEAST_PHOTOS) & (chi_square > CHI_SQUARE) & (information > 0))
    kept = kept[np.lexsort((-together[kept] * information[kept], word[kept]))]
    kept = np.sort(kept[np.arange(len(kept)) - np.searchsorted(word[kept], word[kept]) < MOST_PARTNERS])
    # Eq. 6 needs a scale of 0 to 1.
    scale = np.quantile(information[kept], 0.95) if len(kept) else 1
    return Context(
        starts=np.searchsorted(word[kept], np.arange(WORDS + 1)).astype(np.int32),
        partners=partner[kept].astype(np.uint16),
        relatedness=np.rint(255 * np.minimum(1, information[kept] / scale)).astype(np.uint8),
    )


def fit_texture_space(histograms: Floats, rng: Generator) -> TextureSpace:
    """The static PCA, over all eight views, so that turning a picture keeps its vector within the subspace."""
    every_view = histograms[:, REORDERINGS].reshape(-1, 512)
    mean = every_view.mean(0)
    variances, axes = np.linalg.eigh(np.cov(every_view, rowvar=False))
    # Half-whitened, or the few axes of overall layout would decide everything.
    scales = np.maximum(variances[-DIMENSIONS:], 1e-12) ** -0.25
    axes = axes[:, -DIMENSIONS:]
    views = np.hstack([(axes / scales).T @ (axes * scales)[np.argsort(order)] for order in REORDERINGS])
    axes = (axes * scales).astype(np.float32)
    background = unit_rows((rng.permutation(every_view)[:BACKGROUND] - mean) @ axes)
    return TextureSpace(mean=mean, axes=axes, views=views.astype(np.float32), background=as_bytes(background))
