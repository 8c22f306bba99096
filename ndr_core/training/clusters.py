"""K-means, and principal axes."""

import numpy as np
from scipy import linalg, sparse

from ndr_core.arrays import Array, Floats

# More hardly move the centroids.
ROUNDS = 15
# Vectors that meet the centroids at once, so that their products stay in the cache.
STEP = 256


def kmeans(vectors: Floats, k: int, *, either_sign: bool = False) -> Floats:
    """Lloyd's algorithm from the first k vectors. With `either_sign`, a centroid stands for its negative too."""
    centroids = vectors[:k].copy()
    for _ in range(ROUNDS):
        nearest, signs = assign(vectors, centroids, either_sign=either_sign)
        used = np.unique(nearest)
        centroids[used] = means(vectors, nearest, signs, k)[used]
    return centroids


def assign(vectors: Floats, centroids: Floats, *, either_sign: bool = False) -> tuple[Array, Floats]:
    """Each vector's nearest centroid, and the sign in which it is nearest."""
    costs, found = (centroids**2).sum(1) / 2, []
    for start in range(0, len(vectors), STEP):
        dots = vectors[start : start + STEP] @ centroids.T
        found.append(np.subtract(np.abs(dots, out=dots) if either_sign else dots, costs, out=dots).argmax(1))
    nearest = np.concatenate(found)
    flipped = either_sign & (np.einsum("ij,ij->i", vectors, centroids[nearest]) < 0)
    return nearest, np.where(flipped, np.float32(-1), np.float32(1))


def means(vectors: Floats, nearest: Array, signs: Floats, k: int) -> Floats:
    sums = sparse.coo_array((signs, (nearest, np.arange(len(vectors)))), (k, len(vectors))) @ vectors
    return np.asarray(sums / np.maximum(1, np.bincount(nearest, minlength=k))[:, None], np.float32)


def principal_axes(samples: Floats, count: int) -> Floats:
    """(count, d): the eigenvectors of the samples' covariance, strongest first."""
    centred = samples - samples.mean(0)
    # Few samples give the same axes far sooner by their products with one another.
    few = count < len(centred) < centred.shape[1]
    products = centred @ centred.T if few else centred.T @ centred
    size = len(products)
    vectors = linalg.eigh(products, subset_by_index=(size - count, size - 1), check_finite=False)[1][:, ::-1]
    return np.asarray((np.linalg.qr(centred.T @ vectors)[0] if few else vectors).T, np.float32, order="C")
