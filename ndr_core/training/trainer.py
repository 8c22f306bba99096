"""The steps of training, in order."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ndr_core.errors import NdrError, UnreadablePicture
from ndr_core.files import read_picture
from ndr_core.judges import Judge
from ndr_core.model import Model
from ndr_core.pool import Pool, Progress
from ndr_core.runtime import single_threaded
from ndr_core.segments import SavedIndex
from ndr_core.training import cases, judging, vocabulary
from ndr_core.training.cases import Case, Studio
from ndr_core.training.edits import LEAST_SIDE
from ndr_core.verification import STAGES

# Fewer photos cannot fill the codebook, and more add time and memory but little accuracy.
LEAST_PHOTOS, MOST_PHOTOS = 50, 10_000
# One photo in this many is kept aside as scenery.
SCENERY_EVERY = 25
# Edited copies of each photo, and more for the share of photos that is most often mistaken for others.
COPIES, HARD_COPIES, HARD_SHARE = 9, 12, 0.25
SCREENING_COPIES = 2000


def train(photos: Sequence[Path], *, seed: int = 0, jobs: int | None = None, progress: Progress | None = None) -> Model:
    """Unreadable and tiny files are left out."""
    single_threaded()
    rng = np.random.default_rng(seed)
    with Pool(jobs, len(photos) * COPIES, progress) as pool:
        chosen = _choose(pool, photos, rng)
        aside = max(4, len(chosen) // SCENERY_EVERY)
        backdrops = max(1, aside // 6)
        studio = Studio(photos=chosen[aside:], scenery=chosen[backdrops:aside], backdrops=chosen[:backdrops], seed=seed)
        model = _fit_channels(pool, studio, rng)
        return replace(model, judges=_fit_judges(pool, studio, model, rng))


def _choose(pool: Pool, photos: Sequence[Path], rng: Generator) -> list[Path]:
    """Ordered by content, so that the files' names and places do not change the model."""
    by_digest = dict(zip(pool.map(_digest, photos, "Reading photos"), photos, strict=True))
    usable = [path for digest, path in sorted(by_digest.items()) if digest]
    if len(usable) < LEAST_PHOTOS:
        raise NdrError(
            f"training needs {LEAST_PHOTOS} different photos, not {len(usable)}: give more, at best thousands."
        )
    return [usable[i] for i in rng.permutation(len(usable))[:MOST_PHOTOS]]


def _digest(path: Path) -> bytes:
    try:
        return hashlib.sha256(read_picture(path)).digest() if min(cases.load(path).shape) >= LEAST_SIDE else b""
    except UnreadablePicture:
        return b""


def _fit_channels(pool: Pool, studio: Studio, rng: Generator) -> Model:
    photos = range(len(studio.photos))
    samples = list(pool.map(partial(vocabulary.sample_photo, studio), photos, "Describing photos"))
    codebook = vocabulary.fit_codebook(samples, rng)
    pairs = list(pool.map(partial(vocabulary.word_pairs, codebook), studio.photos, "Counting neighbouring words"))
    texture = vocabulary.fit_texture_space(np.array([sample.histogram for sample in samples]), rng)
    return Model(codebook=codebook, context=vocabulary.fit_context(np.concatenate(pairs)), texture=texture, judges=())


def _fit_judges(pool: Pool, studio: Studio, model: Model, rng: Generator) -> tuple[Judge, ...]:
    photos = range(len(studio.photos))

    def registered(stage: str, *, plain: bool) -> SavedIndex:
        works = pool.map(partial(cases.register, studio, model, plain=plain), photos, stage)
        return SavedIndex(enumerate(works), pool.folder / stage)

    finder = partial(cases.duplicates, model, registered("Registering photos", plain=True))
    twins = list(pool.map(finder, [*studio.photos, *studio.scenery], "Finding duplicates"))
    unlike = [path for path, found in zip(studio.scenery, twins[len(photos) :], strict=True) if not found]
    studio = replace(studio, scenery=unlike or studio.backdrops, with_text=True)
    watchlist = registered("Registering works", plain=False)

    def hear(stage: str, model: Model, jobs: Sequence[tuple[int, int]]) -> list[Case]:
        """A photo's duplicates are neither its copies nor innocent, so their cases are left out."""
        return [
            case
            for heard in pool.map(partial(cases.hear_copy, studio, model, watchlist), jobs, stage)
            for case in heard
            if case.work == case.photo or not (case.work in twins[case.photo] or case.photo in twins[case.work])
        ]

    jobs = list(product(photos, range(COPIES)))
    first = hear("Hearing first cases", model, jobs[:: max(1, len(jobs) // SCREENING_COPIES)])
    model = replace(model, judges=tuple(judging.screening_judge(first, stage, rng) for stage in range(STAGES)))
    heard = hear("Hearing cases", model, jobs)
    near_misses = Counter(case.photo for case in heard if case.work != case.photo and len(case.evidence) > 2)
    hardest = sorted(photo for photo, _ in near_misses.most_common(round(len(photos) * HARD_SHARE)))
    heard += hear("Hearing hard cases", model, list(product(hardest, range(COPIES, COPIES + HARD_COPIES))))
    judges = []
    for stage in range(STAGES):
        pool.progress("Fitting judges", stage, STAGES)
        judges.append(judging.final_judge(heard, stage, pool.jobs, rng))
    pool.progress("Fitting judges", STAGES, STAGES)
    return tuple(judges)
