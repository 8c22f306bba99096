"""Bags and context tables that are small enough to work out on paper."""

import numpy as np

from ndr_core.methods.relations import as_relations
from ndr_core.methods.retrieval import InvertedFile
from ndr_core.methods.vocabulary import CANDIDATES, Bag

WORDS = 40
# It fills the candidates that a case does not name. No picture holds it, and it is related to nothing.
SPARE = WORDS - 1


def bag(words, points=None, signatures=0, excess=0):
    """Each of `words` is a word or a feature's first candidates. A point is x and y, and perhaps size and angle."""
    rows = [list(np.atleast_1d(each)) for each in words]
    table = np.array([row + [SPARE] * (CANDIDATES - len(row)) for row in rows], np.uint16).reshape(-1, CANDIDATES)
    places = np.tile(np.float32([0, 0, 5, 0]), (len(rows), 1))
    if points is not None:
        places[:, : len(points[0])] = points
    signatures = np.zeros(table.shape, np.uint64) + np.array(signatures, np.uint64).reshape(-1, 1)
    return Bag(places, table, np.zeros(table.shape, np.float32) + np.float32(excess), signatures, np.ones(len(rows)))


def relations(nats):
    """From the information of each (word, partner)."""
    pairs = sorted((min(pair), max(pair), value) for pair, value in nats.items())
    return as_relations(*map(np.array, zip(*pairs, strict=True)), WORDS)


def indexed(*bags, nats=None):
    return InvertedFile.of(bags, WORDS, lambda: relations(nats))
