"""What each channel suspects: an indexed picture, and roughly where it lies in the one being checked."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from ndr_core.arrays import Matrix
from ndr_core.fingerprints import Sketches
from ndr_core.geometry import Box
from ndr_core.poses import best_poses
from ndr_core.qoss import passes_gate, rough_filter
from ndr_core.segments import Index
from ndr_core.texture import VIEWS, TextureSpace, hash_codes
from ndr_core.votes import collect_hits
from ndr_core.words import Words

# An arrival that passes the rough filter for more works of a segment goes on with the nearest, to bound the cost.
MOST_SURVIVORS = 48
# Unit vectors farther apart than this are unrelated, however wide a work's own thresholds are.
FARTHEST = 0.85
# Nearly every image is settled within this many poses.
FIRST_POSES = 16


class Channel(StrEnum):
    GLOBAL = "global"
    LOCAL = "local"


@dataclass(frozen=True, kw_only=True)
class Proposal:
    id: int
    channel: Channel
    matrix: Matrix  # From the indexed picture's stored units to the checked one's pixels.
    negative: bool = False
    votes: float = 0.0  # The weight of the agreeing features, less for those that many pictures share.
    inliers: int = 0
    distance: float = FARTHEST  # Between the texture vectors.


def local_proposals(words: Words, index: Index) -> Iterator[Proposal]:
    """Best first. Further ones are worked out only if they are asked for."""
    hits, weights = collect_hits(words, index)
    given, most = 0, FIRST_POSES
    while True:
        keys, matrices, scores = best_poses(hits, weights, words.points, most)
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


def global_proposals(query: Sketches, index: Index, space: TextureSpace, most: int, bits: int = 0) -> list[Proposal]:
    """Nearest first. Images have no gates, so an archive is filtered by `bits` alone."""
    views = space.all_views(query.vectors)
    codes, found = hash_codes(views), []
    for segment in index.segments:
        columns, gated = segment.columns, "bits" in segment.columns
        passed = rough_filter(
            codes, segment.codes, columns["bits"] if gated else np.full(len(segment.codes), bits, np.int32)
        )
        ids = segment.ids[columns["sketch_slots"][passed[:, 0]]]
        order = np.argsort(passed[:, 2], kind="stable")
        if len(index.removed):
            order = order[~np.isin(ids[order], index.removed)]
        order = order[: max(most, MOST_SURVIVORS)]
        sketches, queries = passed[order, 0], passed[order, 1]
        offsets = views[queries] - columns["vectors"][sketches] / np.float32(127)
        distances = np.sqrt((offsets * offsets).sum(1))
        for i in np.flatnonzero(distances < FARTHEST).tolist():
            sketch = sketches[i]
            if not gated or passes_gate(offsets[i], columns["axes"][sketch], columns["limits"][sketch]):
                found.append(
                    (float(distances[i]), int(ids[order[i]]), int(queries[i]), columns["boxes"][sketch].tolist())
                )
    return [
        Proposal(
            id=id,
            channel=Channel.GLOBAL,
            matrix=query.boxes[view // 8].grid() @ VIEWS[view % 8] @ Box(*box).onto_unit(),
            distance=distance,
        )
        for distance, id, view, box in sorted(found)[:most]
    ]
