"""What each channel suspects: an indexed picture, and roughly where it lies in the one being checked."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ndr_core.arrays import Array, Floats, Ints, Matrix, kernel
from ndr_core.fingerprints import Sketches
from ndr_core.geometry import Box
from ndr_core.lanes import convert, load, store, total
from ndr_core.poses import best_poses
from ndr_core.qoss import passes_gate
from ndr_core.rough_filter import Table, cutoff, free_bits, survivors
from ndr_core.segments import Index
from ndr_core.texture import DIMENSIONS, VIEWS, TextureSpace
from ndr_core.votes import collect_hits
from ndr_core.words import Words

# An arrival that passes the rough filter for more works goes on with the nearest, to bound the cost.
MOST_SURVIVORS = 48
# Unit vectors farther apart than this are unrelated, however wide a work's own thresholds are.
FARTHEST = 0.85
# Nearly every image is settled within this many poses.
FIRST_POSES = 16

_NO_AXES, _NO_LIMITS = np.empty((0, 0, 0, 0), np.int8), np.empty((0, 0), np.float32)


class Budget(NamedTuple):
    """What one search may read, however large the index is."""

    features: int  # Stored features whose signatures are compared.
    hits: int  # The nearest that each feature keeps, with all that tie with them.
    pictures: int  # Pictures whose hash codes each view of a sketch is compared with.
    votes: float  # A lighter pose is too common among unrelated pictures to be worth a look.


# A check must stay about as cheap as describing the image. An archive is searched once for each work.
CHECKING, SEARCHING = Budget(600_000, 16, 8000, 0.45), Budget(12_000_000, 64, 1_000_000, 0.15)


class Channel(StrEnum):
    GLOBAL = "global"
    LOCAL = "local"


@dataclass(frozen=True, kw_only=True)
class Proposal:
    id: int  # Of a view (see views.py).
    channel: Channel
    matrix: Matrix  # From the indexed picture's stored units to the checked one's pixels.
    negative: bool = False
    votes: float = 0.0  # The weight of the agreeing features, less for those that many pictures share.
    inliers: int = 0
    distance: float = FARTHEST  # Between the texture vectors.


def local_proposals(words: Words, index: Index, budget: Budget = CHECKING) -> Iterator[Proposal]:
    """Best first. Further ones are worked out only if they are asked for."""
    if not index.segments:
        return
    hits, weights = collect_hits(words, index, budget.features, budget.hits)
    given, most = 0, FIRST_POSES
    while True:
        keys, matrices, scores = best_poses(hits, weights, words.points, most, budget.votes)
        for i in range(given, len(keys)):
            key, (votes, inliers) = int(keys[i]), scores[i].tolist()
            yield Proposal(
                id=key >> 2,
                channel=Channel.LOCAL,
                matrix=matrices[i],
                negative=bool(key & 1),
                votes=votes,
                inliers=int(inliers),
            )
        if len(keys) < most:
            return
        given, most = most, most * 8


def global_proposals(
    query: Sketches, index: Index, space: TextureSpace, most: int, budget: Budget = CHECKING
) -> list[Proposal]:
    """Nearest first. Images have no gates, so an archive is filtered by its hash codes alone."""
    views, counts = space.all_views(query.vectors), np.zeros(DIMENSIONS + 1, np.int64)
    free, wanted = free_bits(index.size, budget.pictures), max(most, MOST_SURVIVORS)
    passed = [
        survivors(
            views,
            free,
            wanted,
            counts,
            each.columns["sketch_slots"],
            alive,
            *(each.columns[name] for name in Table._fields),
        )
        for each, alive in zip(index.segments, index.alive, strict=True)
    ]
    found = []
    for segment, rows in zip(index.segments, passed, strict=True):
        columns = segment.columns
        gates = columns.get("axes", _NO_AXES), columns.get("limits", _NO_LIMITS)
        nearest = {}
        for distance, sketch, view in sorted(
            _gated(rows, cutoff(counts, wanted), views, columns["vectors"], *gates), reverse=True
        ):
            nearest[sketch] = distance, view
        for sketch, (distance, view) in nearest.items():
            id = int(segment.ids[columns["sketch_slots"][sketch]])
            found.append((distance, id, view, columns["boxes"][sketch].tolist()))
    return [
        Proposal(
            id=id,
            channel=Channel.GLOBAL,
            matrix=query.boxes[view // 8].grid() @ VIEWS[view % 8] @ Box(*box).onto_unit(),
            distance=distance,
        )
        for distance, id, view, box in sorted(found)[:most]
    ]


@kernel
def _gated(
    rows: Ints, farthest: int, views: Floats, vectors: Array, axes: Array, limits: Floats
) -> list[tuple[float, int, int]]:
    """The distance, sketch and view of those of the rough filter's survivors that are near, and pass their gates."""
    found, offset = [(0.0, 0, 0)][:0], np.empty(DIMENSIONS, np.float32)
    for i in range(len(rows)):
        sketch, view = rows[i, 0], rows[i, 1]
        if rows[i, 2] <= farthest:
            stored = convert(load(vectors, sketch * DIMENSIONS, DIMENSIONS), np.float32)
            apart = load(views, view * DIMENSIONS, DIMENSIONS) - stored * (1 / 127)
            store(offset, 0, apart)
            distance = np.sqrt(np.float64(total(apart * apart)))
            if distance < FARTHEST and (not len(axes) or passes_gate(offset, axes[sketch], limits[sketch])):
                found.append((distance, sketch, view))
    return found
