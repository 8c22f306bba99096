"""Makes a detection trial from plain photos, with the edits that training uses."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image

from ndr_core.errors import NdrError
from ndr_core.evaluation.trials import Label, Trial
from ndr_core.files import read_picture
from ndr_core.pictures import preview
from ndr_core.pool import Pool
from ndr_core.training import edits, overlays, recipes
from ndr_core.training.edits import LEAST_SIDE, Copy

# One photo in three is a work, so this gives 1,000.
MOST_PHOTOS = 3000
# So that a collage can be made of innocent photos.
LEAST_PHOTOS = 4
# Each edit is applied to this many works, if there are so many, and to as many innocent photos.
REPEATS = 50
# Photos are edited at about the size at which the web shows them.
SIDE = 480


def _alone(edit: edits.Edit, copy: Copy, rng: Generator, _: recipes.Scenery) -> Copy:
    return edit(copy, rng)


MIXED = Label("mixed", "mixed")
_SUITES = {"shape": edits.SHAPES, "tone": edits.TONES, "overlay": overlays.OVERLAYS}
EDITS: dict[Label, recipes.Setting] = {
    **{Label(suite, edit.__name__): partial(_alone, edit) for suite, members in _SUITES.items() for edit in members},
    **{Label("setting", setting.__name__): setting for setting in recipes.SETTINGS},
    MIXED: recipes.edited,
}


def staged_trial(photos: Sequence[Path], pool: Pool) -> Trial:
    """The photos must be readable, and hold no duplicates. The trial's files go with the pool."""
    if len(photos) < LEAST_PHOTOS:
        raise NdrError(f"A set is made from at least {LEAST_PHOTOS} different photos, not {len(photos)}: give more.")
    rng = np.random.default_rng(0)
    photos = [photos[i] for i in rng.permutation(len(photos))]
    works, others = photos[: len(photos) // 3], photos[len(photos) // 3 :]
    jobs = [
        (pool.folder / f"staged-{side}-{turn}.jpg", group[turn % len(group)], label)
        for side, group in enumerate((works, others))
        for turn, (label, _) in enumerate(product(EDITS, range(min(REPEATS, len(works)))))
    ]
    made = list(pool.map(partial(make_copy, others), list(enumerate(jobs)), "Editing photos"))
    copies: dict[Path, dict[Path, Label]] = {work: {} for work in works}
    for path, photo, label in jobs:
        copies.get(photo, {})[path] = label
    origins = {path: f"{photo} ({label.edit})" for path, photo, label in jobs}
    return Trial(copies=copies, collection=made + others, detection=True, origins=origins)


def make_copy(others: Sequence[Path], job: tuple[int, tuple[Path, Path, Label]]) -> Path:
    """The edits work in grey, so each is applied to every channel with the same random numbers."""
    seed, (path, photo, label) = job
    read = cache(_channels)

    def edited(channel: int) -> Image.Image:
        def scenery(rng: Generator) -> Copy:
            return read(recipes.pick(rng, others))[channel]

        return Image.fromarray(EDITS[label](read(photo)[channel], np.random.default_rng(seed), scenery).grey)

    Image.merge("RGB", [edited(channel) for channel in range(3)]).save(path, quality=85)
    return path


def _channels(path: Path) -> list[Copy]:
    picture = preview(read_picture(path), SIDE)[0]
    picture = picture.resize([min(max(side, LEAST_SIDE), SIDE) for side in picture.size])  # Edits fail on a strip.
    return [recipes.original(np.array(channel)) for channel in picture.split()]
