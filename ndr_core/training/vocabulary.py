"""Fits the two channels: the codebook, the context table and the texture space."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg, sparse, spatial

from ndr_core.arrays import Array, Floats, Matrix
from ndr_core.codebook import CENTROIDS, FIRST_SIGNATURE_AXIS, SIGNATURE_AXES, WORD_AXES, Codebook, normalised
from ndr_core.context import Context, context_graph, context_words
from ndr_core.descriptors import MIRROR
from ndr_core.errors import NdrError
from ndr_core.features import Features, image_features, work_features
from ndr_core.geometry import jacobian, mapped
from ndr_core.keypoints import ANGLE, SIZE, X, Y
from ndr_core.panels import find_panels
from ndr_core.pyramid import Pyramid
from ndr_core.texture import DIMENSIONS, REORDERINGS, TextureSpace, as_bytes, histogram_of, unit_rows
from ndr_core.training.cases import Studio, load

# Keeps the whitening from amplifying directions in which copies happen not to differ.
SHRINKAGE = 0.15
# From one photo, so that the easiest copies do not outweigh the rest.
MOST_DIFFERENCES = 60
KMEANS_SAMPLE, KMEANS_ROUNDS = 300_000, 15
# Vectors that meet the centroids at once, so that their products stay in the cache.
KMEANS_STEP = 256
# Chi-square with one degree of freedom at p = 0.001.
CHI_SQUARE = 10.83
# The test passes any rare pair that is seen once, so a pair must also occur in this many photos.
LEAST_PHOTOS = 3
# A bit of a signature is sure beyond this many standard deviations, as about half are.
SURE = 0.7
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
    """Word * CENTROIDS + neighbour's word, for each pair in a photo: once, in both orders."""
    features = work_features(Pyramid(load(path)))
    words = context_words(codebook.candidates(codebook.project(features.descriptors)).keys[:, 0]).astype(np.uint32)
    neighbours, _ = context_graph(features.points)
    own, other = (words[np.nonzero(neighbours >= 0)[0]], words[neighbours[neighbours >= 0]])
    return np.union1d(own * CENTROIDS + other, other * CENTROIDS + own)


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
    if len(changes) < 128 or len(descriptors) < CENTROIDS:
        raise NdrError("these photos have too little detail to train on: give more varied ones.")
    noise = (changes.T @ changes).astype(np.float64) / len(changes)
    mean = descriptors.mean(0)
    mean = (mean + mean[MIRROR]) / 2
    centred = descriptors - mean
    spread = (centred.T @ centred).astype(np.float64) / len(centred)
    noise = noise + SHRINKAGE * np.trace(noise) / 128 * np.eye(128)
    for_words, for_signatures = [], []
    for sign in (1, -1):
        basis = (np.eye(128) + sign * np.eye(128)[MIRROR])[:, np.arange(128) < MIRROR]
        best = basis @ linalg.eigh(basis.T @ spread @ basis, basis.T @ noise @ basis)[1]
        for_words.append(best[:, -WORD_AXES:])
        # A random rotation spreads the variance over the signature's bits.
        for_signatures.append(best[:, -SIGNATURE_AXES:] @ np.linalg.qr(rng.standard_normal((SIGNATURE_AXES,) * 2))[0])
    axes = np.hstack(for_words + for_signatures).astype(np.float32, order="C")
    vectors = normalised(rng.permutation(descriptors)[:KMEANS_SAMPLE] @ axes, mean @ axes)
    heads, tails = np.hsplit(vectors[:, :FIRST_SIGNATURE_AXIS], 2), np.hsplit(vectors[:, FIRST_SIGNATURE_AXIS:], 2)
    centroids, middles, offsets = [], [], []
    for odd, (head, tail) in enumerate(zip(heads, tails, strict=True)):
        centres = kmeans(head, CENTROIDS, either_sign=bool(odd))
        nearest, signs = _assign(head, centres, either_sign=bool(odd))
        centroids.append(np.column_stack([centres, (centres**2).sum(1) / 2]))
        middles.append(_means(tail, nearest, signs, CENTROIDS))
        offsets.append(tail * signs[:, None] - middles[-1][nearest])
    margin = np.asarray(SURE * np.std(offsets), np.float32)
    return Codebook(mean=mean, axes=axes, centroids=np.array(centroids), middles=np.array(middles), margin=margin)


def kmeans(vectors: Floats, k: int, *, either_sign: bool) -> Floats:
    """Lloyd's algorithm from the first k vectors. With `either_sign`, a centroid stands for its negative too."""
    centroids = vectors[:k].copy()
    for _ in range(KMEANS_ROUNDS):
        nearest, signs = _assign(vectors, centroids, either_sign=either_sign)
        used = np.unique(nearest)
        centroids[used] = _means(vectors, nearest, signs, k)[used]
    return centroids


def _assign(vectors: Floats, centroids: Floats, *, either_sign: bool) -> tuple[Array, Floats]:
    """Each vector's nearest centroid, and the sign in which it is nearest."""
    costs, found = (centroids**2).sum(1) / 2, []
    for start in range(0, len(vectors), KMEANS_STEP):
        dots = vectors[start : start + KMEANS_STEP] @ centroids.T
        found.append(np.subtract(np.abs(dots, out=dots) if either_sign else dots, costs, out=dots).argmax(1))
    nearest = np.concatenate(found)
    flipped = either_sign & (np.einsum("ij,ij->i", vectors, centroids[nearest]) < 0)
    return nearest, np.where(flipped, np.float32(-1), np.float32(1))


def _means(vectors: Floats, nearest: Array, signs: Floats, k: int) -> Floats:
    sums = sparse.coo_array((signs, (nearest, np.arange(len(vectors)))), (k, len(vectors))) @ vectors
    return np.asarray(sums / np.maximum(1, np.bincount(nearest, minlength=k))[:, None], np.float32)


def fit_context(pairs: Array) -> Context:
    """From the `word_pairs` of all photos."""
    keys, together = np.unique(pairs, return_counts=True)
    word, partner = np.divmod(keys.astype(np.int64), CENTROIDS)
    alone, total = np.bincount(word, together, CENTROIDS), float(len(pairs))
    first, second = alone[word], alone[partner]
    chi_square = (
        total * (together * total - first * second) ** 2 / (first * second * (total - first) * (total - second))
    )
    information = np.log(together * total / (first * second))  # Eq. 1
    kept = np.flatnonzero((together >= LEAST_PHOTOS) & (chi_square > CHI_SQUARE) & (information > 0))
    # Eq. 6 needs a scale of 0 to 1.
    scale = np.quantile(information[kept], 0.95) if len(kept) else 1
    relatedness = np.zeros((CENTROIDS, CENTROIDS), np.uint8)
    relatedness[word[kept], partner[kept]] = np.rint(255 * np.minimum(1, information[kept] / scale))
    return Context(relatedness=relatedness)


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
