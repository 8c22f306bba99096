"""Fits the two channels: the codebook, the context table and the texture space."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg, spatial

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
from ndr_core.training.clusters import assign, kmeans, means
from ndr_core.training.relatedness import full_relatedness, mutual_information, neighbouring_pairs

# Keeps the whitening from amplifying directions in which copies happen not to differ.
SHRINKAGE = 0.15
# From one photo, so that the easiest copies do not outweigh the rest.
MOST_DIFFERENCES = 60
KMEANS_SAMPLE = 300_000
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
    features = work_features(Pyramid(load(path)))
    words = context_words(codebook.candidates(codebook.project(features.descriptors)).keys[:, 0])
    return neighbouring_pairs(words, context_graph(features.points)[0], CENTROIDS)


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
        nearest, signs = assign(head, centres, either_sign=bool(odd))
        centroids.append(np.column_stack([centres, (centres**2).sum(1) / 2]))
        middles.append(means(tail, nearest, signs, CENTROIDS))
        offsets.append(tail * signs[:, None] - middles[-1][nearest])
    margin = np.asarray(SURE * np.std(offsets), np.float32)
    return Codebook(mean=mean, axes=axes, centroids=np.array(centroids), middles=np.array(middles), margin=margin)


def fit_context(pairs: Array) -> Context:
    """From the `word_pairs` of all photos."""
    word, partner, information = mutual_information(pairs, CENTROIDS)
    relatedness = np.zeros((CENTROIDS, CENTROIDS), np.uint8)
    relatedness[word, partner] = np.rint(255 * np.minimum(1, information / full_relatedness(information)))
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
