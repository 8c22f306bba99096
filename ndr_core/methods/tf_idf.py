"""The baseline: the cosine of tf-idf vectors. Also the control, which gives a query its other candidates too."""

import numpy as np

from ndr_core.arrays import Array
from ndr_core.methods.retrieval import InvertedFile
from ndr_core.methods.vocabulary import Bag


def cosine(file: InvertedFile, frequencies: Array) -> Array:
    """For a query with this frequency of each word."""
    words = np.flatnonzero(frequencies)
    vector = (frequencies[words] * file.idf[words]).astype(np.float32)
    dots: Array = (vector * file.idf[words]) @ file.counts[words]
    return np.asarray(dots / (file.lengths * (np.linalg.norm(vector) + 1e-9)))


def frequencies_in(file: InvertedFile, words: Array, weights: Array | None = None) -> Array:
    return np.bincount(words.ravel(), None if weights is None else weights.ravel(), len(file.idf))


def plain(file: InvertedFile, query: Bag) -> Array:
    return cosine(file, frequencies_in(file, query.words[:, 0], query.weights))


def with_nearest_words(sharpness: float, file: InvertedFile, query: Bag) -> Array:
    """Each candidate that a filter would choose among counts, less by this power of its squared distance."""
    return cosine(file, frequencies_in(file, query.words, (1 + query.excess) ** -sharpness))
