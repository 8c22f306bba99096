"""Stages a crawl from the training photos, and records the evidence of every proposal with its truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ndr_core.alignment import Alignment
from ndr_core.arrays import Bytes, Floats, Matrix
from ndr_core.blocks import SEEN, SOFT, WORK_DETAIL
from ndr_core.evidence import AGREES, FLAT
from ndr_core.files import read_picture
from ndr_core.fingerprints import describe_image, describe_work, work_fingerprint
from ndr_core.geometry import mapped, scaling
from ndr_core.model import Model
from ndr_core.pictures import decode
from ndr_core.proposals import Proposal
from ndr_core.pyramid import Pyramid
from ndr_core.segments import SavedIndex
from ndr_core.shortlist import hear_shortlist
from ndr_core.training import recipes
from ndr_core.training.edits import Copy
from ndr_core.verification import STAGES, Verdict, hearings
from ndr_core.work_pixels import VIEW_PIXELS, reduced

# An alignment is the true one if it misses by less than this share of the overlap's diagonal.
ALIGNED = 0.08
# Photos look alike, or are duplicates, if this share of their detailed blocks agree. A plain outline has too few.
LOOK_ALIKE, DUPLICATE, DUPLICATE_BLOCKS = 0.28, 0.65, 80


@lru_cache(256)
def load(path: Path) -> Bytes:
    return reduced(decode(read_picture(path)).grey, VIEW_PIXELS)


@dataclass(frozen=True, kw_only=True)
class Case:
    photo: int
    repeat: int
    work: int
    is_copy: bool
    evidence: list[Floats]  # After each stage that was heard.


@dataclass(frozen=True, kw_only=True)
class Studio:
    """Makes each photo's work and its edited copies, the same for the same seed. Scenery is never a work."""

    photos: Sequence[Path]
    scenery: Sequence[Path]
    backdrops: Sequence[Path]
    seed: int

    def work(self, photo: int) -> Bytes:
        rng = np.random.default_rng([self.seed, photo])
        marked = recipes.studio_work(recipes.original(load(self.photos[photo])), rng, self._backdrop)
        return reduced(marked.grey, VIEW_PIXELS)

    def copy(self, photo: int, repeat: int) -> Copy:
        rng = np.random.default_rng([self.seed, photo, 1 + repeat])
        return recipes.edited(recipes.original(self.work(photo)), rng, self._scenery)

    def _scenery(self, rng: Generator) -> Copy:
        return recipes.original(load(recipes.pick(rng, self.scenery)))

    def _backdrop(self, rng: Generator) -> Copy:
        return recipes.original(load(recipes.pick(rng, self.backdrops)))


def register(studio: Studio, model: Model, photo: int) -> bytes:
    return work_fingerprint(describe_work(Pyramid(studio.work(photo)), model), model)


class Likeness(NamedTuple):
    look_alikes: set[int]
    duplicates: set[int]


def likeness(model: Model, watchlist: SavedIndex, path: Path) -> Likeness:
    """The works that resemble an unedited photo. There are no judges yet, so a plain rule decides."""
    found = Likeness(set(), set())

    def hear(proposal: Proposal, alignment: Alignment) -> Verdict:
        share, stages = 0.0, 0
        for stages, (_, comparison) in enumerate(hearings(proposal, alignment), 1):
            blocks = comparison.blocks[
                (comparison.blocks[..., SEEN] > 0) & (comparison.blocks[..., WORK_DETAIL] > FLAT)
            ]
            agreeing = float((blocks[:, SOFT] > AGREES).sum())
            share = agreeing / (len(blocks) + 4)
            if share < LOOK_ALIKE:
                break
            if stages == 3:
                found.look_alikes.add(proposal.id)
                if share > DUPLICATE and agreeing >= DUPLICATE_BLOCKS:
                    found.duplicates.add(proposal.id)
                break
        return Verdict(proven=share > DUPLICATE, log_odds=share, stages=stages, alignment=alignment, comparison=None)

    hear_shortlist(describe_image(Pyramid(load(path)), model), watchlist.index, model, hear)
    return found


def hear_copy(studio: Studio, model: Model, watchlist: SavedIndex, job: tuple[int, int]) -> list[Case]:
    """Each case goes on until one of the model's judges, if it has any, dismisses it."""
    (photo, repeat), cases = job, []
    copy = studio.copy(photo, repeat)

    def hear(proposal: Proposal, alignment: Alignment) -> Verdict:
        heard: list[Floats] = []
        for stage, (evidence, _) in enumerate(hearings(proposal, alignment)):
            heard.append(evidence)
            if model.judges and model.judges[stage].log_odds(evidence) < model.judges[stage].bounds[0]:
                break
        is_copy = proposal.id == photo and _is_aligned(alignment, copy.matrix @ scaling(alignment.work.density))
        if heard and (is_copy or proposal.id != photo):
            cases.append(Case(photo=photo, repeat=repeat, work=proposal.id, is_copy=is_copy, evidence=heard))
        return Verdict(
            proven=is_copy and len(heard) == STAGES, log_odds=0, stages=len(heard) if model.judges else 1, alignment=alignment, comparison=None
        )

    hear_shortlist(describe_image(Pyramid(copy.grey), model), watchlist.index, model, hear)
    return cases


def _is_aligned(alignment: Alignment, truth: Matrix) -> bool:
    if not alignment.plausible:
        return False
    corners = alignment.window.corners()
    inner = (corners + corners.mean(0)) / 2
    expected = mapped(truth, inner)
    miss = np.linalg.norm(mapped(alignment.matrix, inner) - expected, axis=1).mean()
    return bool(miss < ALIGNED * 2 * np.linalg.norm(expected[0] - expected[2]))
