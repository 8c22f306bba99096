"""Synonym expansion: a query also counts the words that most often lie beside its own."""

import numpy as np

from ndr_core.arrays import Array
from ndr_core.methods.retrieval import InvertedFile
from ndr_core.methods.tf_idf import cosine, frequencies_in
from ndr_core.methods.vocabulary import Bag

# A word's synonyms together weigh this much of the word.
WEIGHT = 0.5


def expanded(file: InvertedFile, query: Bag) -> Array:
    frequencies = frequencies_in(file, query.words[:, 0])
    own = np.flatnonzero(frequencies)
    return cosine(file, frequencies + WEIGHT * (frequencies[own] @ file.relations().synonyms[own]))
