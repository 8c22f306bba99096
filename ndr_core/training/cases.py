"""Stages a crawl from the training photos, and records the evidence of every proposal with its truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ndr_core.alignment import Alignment, Comparison
from ndr_core.arrays import Array, Bytes, Matrix
from ndr_core.blocks import ALONG, SEEN, SOFT, WORK_DETAIL
from ndr_core.evidence import AGREES, FLAT, Evidence
from ndr_core.files import read_picture
from ndr_core.fingerprints import describe_image, describe_work, work_columns, write_fingerprint
from ndr_core.geometry import mapped, scaling
from ndr_core.model import Model
from ndr_core.pictures import decode
from ndr_core.proposals import Channel, Proposal
from ndr_core.pyramid import Pyramid
from ndr_core.segments import SavedIndex
from ndr_core.shortlist import PATIENCE, hear_shortlist
from ndr_core.training import edits, recipes, subjects
from ndr_core.training.edits import Copy
from ndr_core.verification import Verdict, hearings
from ndr_core.views import picture_of
from ndr_core.work_pixels import VIEW_PIXELS, reduced

# An alignment is the true one if it misses by less than this share of the overlap's diagonal.
ALIGNED = 0.08
# If a smaller share of detailed blocks agrees at every stage, the case shows no copy, even though the image holds one.
LEAST_SUPPORT = 0.12
# Photos are duplicates if this share, and this number, of their detailed blocks agree. A plain outline has too few.
DUPLICATE, DUPLICATE_BLOCKS = 0.55, 60
# Longer than a matcher's, since the wrong proposals are what the judges learn from.
LONG_PATIENCE = {Channel.LOCAL: 6.0, Channel.GLOBAL: 6.0}
# Cases are collected down to far lower log-odds than a matcher goes on with.
HOPELESS = -7.0
# The share of copies that lack their work's mark, and how often a scene gives its next frame instead of a copy.
UNMARKED, NEXT_FRAME_EVERY = 0.25, 13
# With more than this share of one grey, a photo is of an object on a plain ground, and has no depth to show.
PLAIN_GROUND = 0.12
# One photo in this many is a print on a wall, whose work and copies are all separate photos of it.
PRINT_EVERY = 16
# One in this many gives way to a page of text, since any two such pages line up.
TEXT_EVERY = 19


@lru_cache(256)
def load(path: Path) -> Bytes:
    return reduced(decode(read_picture(path)).grey, VIEW_PIXELS)


@dataclass(frozen=True, kw_only=True)
class Case:
    photo: int
    repeat: int
    work: int
    is_copy: bool
    evidence: list[Evidence]  # After each stage that was heard.


@dataclass(frozen=True, kw_only=True)
class Studio:
    """Makes each photo's work and its edited copies, the same for the same seed. Scenery is never a work."""

    photos: Sequence[Path]
    scenery: Sequence[Path]
    backdrops: Sequence[Path]
    seed: int
    with_text: bool = False  # The judges need it. The codebook should not spend its words on one font.

    def work(self, photo: int) -> Bytes:
        return self._bare_and_marked(photo)[1].grey

    def copy(self, photo: int, repeat: int) -> Copy:
        """Its map is from the work's pixels, though some copies come from the picture before it was marked."""
        rng, (bare, marked) = np.random.default_rng([self.seed, photo, 1 + repeat]), self._bare_and_marked(photo)
        unmarked = Copy(bare.grey, np.asarray(np.linalg.inv(marked.matrix), np.float64))
        if photo % PRINT_EVERY == 0:
            again = edits.reshoot(unmarked, rng)
            return recipes.resaved(recipes.through_glass(again, rng, self._scenery), rng)
        if self.is_next_frame(photo, repeat):
            return recipes.resaved(subjects.next_frame(recipes.original(marked.grey), rng), rng)
        source = unmarked if rng.random() < UNMARKED else recipes.original(marked.grey)
        return recipes.edited(source, rng, self._scenery)

    def is_next_frame(self, photo: int, repeat: int) -> bool:
        """Whether this "copy" is really another photo from the same shoot, and so innocent."""
        grey = load(self.photos[photo])
        if (photo + repeat) % NEXT_FRAME_EVERY or np.bincount(grey.ravel() // 4).max() > PLAIN_GROUND * grey.size:
            return False
        return np.array_equal(self.work(photo), grey)

    def _bare_and_marked(self, photo: int) -> tuple[Copy, Copy]:
        rng = np.random.default_rng([self.seed, photo])
        if self.with_text and photo % TEXT_EVERY == 1:
            bare = recipes.original(subjects.text_page(rng))
        else:
            bare = recipes.subject(load(self.photos[photo]), rng)
        if photo % PRINT_EVERY:
            marked = recipes.studio_work(bare, rng, self._backdrop)
        else:
            bare = recipes.hung(bare, rng)
            marked = recipes.through_glass(bare, rng, self._backdrop)
        view = reduced(marked.grey, VIEW_PIXELS)
        return bare, marked.moved(view, scaling(*np.divide(view.shape, marked.grey.shape)[::-1]))

    def _scenery(self, rng: Generator) -> Copy:
        return recipes.original(load(recipes.pick(rng, self.scenery)))

    def _backdrop(self, rng: Generator) -> Copy:
        return recipes.original(load(recipes.pick(rng, self.backdrops)))


def register(studio: Studio, model: Model, photo: int, *, plain: bool) -> bytes:
    grey = load(studio.photos[photo]) if plain else studio.work(photo)
    return write_fingerprint([work_columns(describe_work(Pyramid(grey), model), model)])


def duplicates(model: Model, watchlist: SavedIndex, path: Path) -> set[int]:
    """The works that are the same photograph as this file. There are no judges yet, so a plain rule decides."""
    found = set()

    def hear(proposal: Proposal, alignment: Alignment) -> Verdict:
        for stage, (_, comparison) in enumerate(hearings(proposal, alignment)):
            blocks = _detailed(comparison)
            agreeing = (blocks[:, SOFT] > AGREES).sum()
            if agreeing < DUPLICATE * len(blocks) * (0.5 if stage < 2 else 1):
                break
            if stage == 2:
                if agreeing >= DUPLICATE_BLOCKS and (blocks[:, ALONG] > AGREES).mean() > DUPLICATE / 3:
                    found.add(picture_of(proposal.id))
                break
        return _dismissed(alignment)

    hear_shortlist(describe_image(Pyramid(load(path)), model), watchlist.index, model, hear)
    return found


def hear_copy(studio: Studio, model: Model, watchlist: SavedIndex, job: tuple[int, int]) -> list[Case]:
    """Each case goes on until one of the model's judges, if it has any, dismisses it."""
    photo, repeat = job
    copy, innocent, cases = studio.copy(photo, repeat), studio.is_next_frame(photo, repeat), list[Case]()

    def hear(proposal: Proposal, alignment: Alignment) -> Verdict:
        if picture_of(proposal.id) == photo and any(case.is_copy for case in cases):
            return _dismissed(alignment)
        heard: list[Evidence] = []
        support = 0.0
        for stage, (evidence, comparison) in enumerate(hearings(proposal, alignment)):
            heard.append(evidence)
            blocks = _detailed(comparison)
            support = max(support, (blocks[:, SOFT] > AGREES).sum() / (len(blocks) + 4))
            if model.judges and model.judges[stage].log_odds(evidence) < HOPELESS:
                break
        suspected = picture_of(proposal.id) == photo and not innocent and support >= LEAST_SUPPORT
        is_copy = suspected and _is_aligned(alignment, copy.matrix @ scaling(alignment.work.density))
        if heard and (is_copy or not suspected):
            cases.append(
                Case(photo=photo, repeat=repeat, work=picture_of(proposal.id), is_copy=is_copy, evidence=heard)
            )
        return _dismissed(alignment)

    patiences = LONG_PATIENCE if model.judges else PATIENCE
    hear_shortlist(describe_image(Pyramid(copy.grey), model), watchlist.index, model, hear, patiences)
    return cases


def _detailed(comparison: Comparison) -> Array:
    return np.asarray(
        comparison.blocks[(comparison.blocks[..., SEEN] > 0) & (comparison.blocks[..., WORK_DETAIL] > FLAT)]
    )


def _dismissed(alignment: Alignment) -> Verdict:
    """Nothing is proven in training, so every image is also heard as an innocent one would be."""
    return Verdict(proven=False, log_odds=0, stages=1, alignment=alignment, comparison=None)


def _is_aligned(alignment: Alignment, truth: Matrix) -> bool:
    if not alignment.plausible:
        return False
    corners = alignment.window.corners()
    inner = (corners + corners.mean(0)) / 2
    expected = mapped(truth, inner)
    miss = np.linalg.norm(mapped(alignment.matrix, inner) - expected, axis=1).mean()
    return bool(miss < ALIGNED * 2 * np.linalg.norm(expected[0] - expected[2]))
