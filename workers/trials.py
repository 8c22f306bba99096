"""Tells what kind of set a folder holds, and makes a trial of its readable pictures."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from ndr_core import scanning
from ndr_core.errors import NdrError, UnreadablePicture
from ndr_core.evaluation.metrics import TOP
from ndr_core.evaluation.staging import MOST_PHOTOS, staged_trial
from ndr_core.evaluation.trials import Trial, by_folder, groups_trial
from ndr_core.files import find_pictures, read_picture
from ndr_core.pictures import decode_views
from ndr_core.pool import Pool
from workers import truth

# Folders that typically hold more pictures than this are albums, and no groups of near-duplicates.
LARGEST_GROUP = TOP // 2

Remark = Callable[[str], None]


def kind_of(folder: Path, pictures: Sequence[Path]) -> str:
    parts = truth.parts_in(folder)
    if "truth.csv" in parts or len(parts) > 1:
        return "labelled"
    sizes = [len(group) for group in by_folder(pictures, folder).values()]
    if len(sizes) < 2 or not 2 <= median(sizes) <= LARGEST_GROUP:
        return "photos"
    if sum(sizes) < len(pictures):
        raise NdrError(
            f"{folder} holds both pictures and folders of them: say --as groups if each folder holds near-duplicates,"
            " or else --as photos."
        )
    return "groups"


def trial_of(folder: Path, kind: str | None, distractors: Sequence[Path], pool: Pool, remark: Remark) -> Trial:
    # Either folder may lie within the other. The inner one decides.
    pictures = find_pictures([folder])
    pictures = _apart_from(distractors, pictures) or pictures
    match kind or kind_of(folder, pictures):
        case "labelled":
            trial = truth.read_set(folder)
        case "groups":
            trial = groups_trial(pictures, folder)
        case _:
            trial = staged_trial(_distinct(pictures, pool, remark), pool)
    extra = _apart_from([*pictures, *trial.copies, *trial.collection], distractors)
    trial = replace(trial, collection=[*trial.collection, *extra])
    given = [path for path in dict.fromkeys([*trial.copies, *trial.collection]) if path not in trial.origins]
    return trial.without(set(given) - set(readable(given, pool, remark))).shuffled()


def _apart_from(taken: Sequence[Path], paths: Sequence[Path]) -> list[Path]:
    real = {path.resolve() for path in taken} if paths else set()
    return [path for path in paths if not real or path.resolve() not in real]


def readable(paths: Sequence[Path], pool: Pool, remark: Remark) -> list[Path]:
    faults = list(pool.map(_fault, paths, "Reading pictures"))
    for path, fault in zip(paths, faults, strict=True):
        if fault:
            remark(f"Skipped {path}: {fault}")
    return [path for path, fault in zip(paths, faults, strict=True) if not fault]


def _fault(path: Path) -> str | None:
    try:
        decode_views(read_picture(path))
    except UnreadablePicture as error:
        return str(error)
    return None


def _distinct(photos: Sequence[Path], pool: Pool, remark: Remark) -> list[Path]:
    """A photo's duplicate would be taken for an innocent picture, and its alerts for false ones."""
    if len(photos) > MOST_PHOTOS:
        remark(f"Taking {MOST_PHOTOS:,} of the {len(photos):,} photos, at random.")
        photos = random.Random(0).sample(photos, MOST_PHOTOS)
    kept = []
    for done, event in enumerate(scanning.scan(photos, [], jobs=pool.jobs), 1):
        pool.progress("Looking for duplicates", done, len(photos))
        match event:
            case scanning.Registered(protectable=True, duplicate_of=None):
                kept.append(event.path)
            case scanning.Registered(duplicate_of=twin):
                remark(f"Skipped {event.path}: {f'the same picture as {twin}' if twin else 'too little detail'}")
            case scanning.Skipped():
                remark(f"Skipped {event.path}: {event.reason}")
    return kept
