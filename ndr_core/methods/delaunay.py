"""Delaunay triangulation with burstiness: matched features should have the same neighbours in both pictures."""

import numpy as np
from scipy import spatial

from ndr_core.arrays import Array
from ndr_core.keypoints import X, Y
from ndr_core.methods.hamming_embedding import Votes, votes_for
from ndr_core.methods.retrieval import InvertedFile
from ndr_core.methods.vocabulary import Bag

# Only the best pictures are triangulated: as many as Eq. 9 looks at.
SHORTLIST = 100


def triangulated(file: InvertedFile, query: Bag) -> Array:
    """A picture's votes, times log2(2 + the edges that its triangulation shares with the query's)."""
    votes = without_bursts(votes_for(file, query))
    scores = np.bincount(votes.owners, votes.weights, file.pictures).astype(np.float64)
    best = np.argsort(-scores, kind="stable")[:SHORTLIST]
    rows = np.flatnonzero(np.isin(votes.owners, best))
    rows = rows[np.argsort(-votes.weights[rows], kind="stable")]
    # Each feature of either picture keeps its heaviest vote.
    for ends in (votes.features * file.pictures + votes.owners, votes.stored):
        rows = rows[np.sort(np.unique(ends[rows], return_index=True)[1])]
    for picture in best:
        own = rows[votes.owners[rows] == picture]
        here, there = query.points[votes.features[own]], file.points[votes.stored[own]]
        scores[picture] *= np.log2(2 + len(edges(here[:, [X, Y]]) & edges(there[:, [X, Y]])))
    return scores


def without_bursts(votes: Votes) -> Votes:
    """A feature that matches many, in one picture or in many, gives less to each: the root of that vote's share."""
    weights = votes.weights
    for burst in (
        np.unique(votes.owners.astype(np.int64) << 32 | votes.features, return_inverse=True)[1],
        votes.features,
    ):
        weights = weights * np.sqrt(weights / np.bincount(burst, weights)[burst])
    return votes._replace(weights=weights)


def edges(places: Array) -> set[tuple[int, int]]:
    """Of the triangulation of (n, 2) places. Three points always form the same triangle, so they prove nothing."""
    if len(places) <= 3:
        return set()
    corners = np.sort(spatial.Delaunay(places, qhull_options="QJ").simplices)
    return set(map(tuple, corners[:, [0, 1, 0, 2, 1, 2]].reshape(-1, 2).tolist()))
