"""The pictures that a benchmark runs on: a labelled set, or one that is made from any folder of photos."""

import csv
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import cv2
import numpy as np

from ndr_core import Index, Segment
from ndr_core.files import find_pictures
from ndr_core.training import recipes
from ndr_core.training.cases import load

HELP = (
    "a folder with works/, crawl/ and truth.csv (columns image, work, suite, edit; work is empty for an innocent"
    " image), or any folder of photos without duplicates, which the project's own edits turn into such a set"
)
# Of a set that is made from photos.
MOST_WORKS, IMAGES_A_WORK = 1000, 4


@dataclass(frozen=True)
class Labelled:
    works: list[bytes]
    images: list[bytes]
    copies: dict[tuple[int, int], tuple[str, str]]  # The suite and edit of each (image, work).
    unedited: set[int]

    @property
    def innocents(self):
        return sorted(set(range(len(self.images))) - {image for image, _ in self.copies})

    def recall(self, pairs):
        """By suite and edit."""
        found = defaultdict(lambda: defaultdict(list))
        for pair, (suite, edit) in self.copies.items():
            found[suite][edit].append(pair in pairs)
        return {suite: {edit: mean(hits) for edit, hits in edits.items()} for suite, edits in sorted(found.items())}

    def summary(self, pairs):
        parts = []
        for suite, edits in self.recall(pairs).items():
            worst = min(edits, key=edits.get)
            parts.append(f"{suite} {mean(edits.values()):.1%} (weakest: {worst}, {edits[worst]:.0%})")
        return f"{', '.join(parts)}; false alerts: {len(pairs - self.copies.keys())}"


def labelled(folder: Path) -> Labelled:
    return _read(folder) if (folder / "truth.csv").exists() else _made(find_pictures([folder]))


def _read(folder):
    works, images = (sorted((folder / name).iterdir()) for name in ("works", "crawl"))
    work_ids, image_ids = ({path.name: id for id, path in enumerate(paths)} for paths in (works, images))
    with (folder / "truth.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    return Labelled(
        works=[path.read_bytes() for path in works],
        images=[path.read_bytes() for path in images],
        copies={(image_ids[r["image"]], work_ids[r["work"]]): (r["suite"], r["edit"]) for r in rows if r["work"]},
        unedited={image_ids[row["image"]] for row in rows if row["edit"] == "plain"},
    )


def _made(paths):
    """A third of the photos become works. Half of the images are their copies, and a quarter are left unedited."""
    rng = np.random.default_rng(0)
    paths = [paths[i] for i in rng.permutation(len(paths))]
    count = min(MOST_WORKS, len(paths) // 3)
    if not count:
        raise SystemExit("Give at least three photos.")
    works, others = paths[:count], paths[count:]

    def scenery(rng):
        return recipes.original(load(recipes.pick(rng, others)))

    images, copies, unedited = [], {}, set()
    for image in range(IMAGES_A_WORK * count):
        work = int(rng.integers(count)) if image % 2 else None
        copy = scenery(rng) if work is None else recipes.original(load(works[work]))
        if work is not None:
            copies[image, work] = "edited", "mixed"
        if image % 4 == 0:
            unedited.add(image)
        images.append(as_jpeg(copy.grey if image in unedited else recipes.edited(copy, rng, scenery).grey))
    return Labelled([path.read_bytes() for path in works], images, copies, unedited)


def as_jpeg(pixels):
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def timed(function, items):
    """The results, and the CPU time in seconds."""
    start = time.process_time()
    return [function(item) for item in items], time.process_time() - start


def fingerprints_of(matcher, works):
    return {id: work.fingerprint for id, work in enumerate(map(matcher.describe, works)) if work.protectable}


def watchlist_of(matcher, works):
    return Index([Segment.build(fingerprints_of(matcher, works).items())])


def pairs_of(matches):
    """Each (image, work), from each image's matches."""
    return {(image, match.work) for image, found in enumerate(matches) for match in found}
