"""Makes a labelled set of the kinds of picture that a folder of photos lacks, for `ndr evaluate`.

    python -m benchmarks.kinds PHOTOS SET [--works 100]

Each kind is a suite. Each work has six copies, by the project's own edits, and as many images are innocent pictures
of its kind.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from PIL import Image

from ndr_core.files import find_pictures
from ndr_core.training import recipes, subjects
from ndr_core.training.cases import load

KINDS = {
    "smooth": subjects.smooth,
    "pattern": subjects.pattern,
    "drawing": subjects.line_drawing,
    "text": lambda _, rng: recipes.original(subjects.text_page(rng)),
}
COPIES, SCENERY = 6, 100


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("set", type=Path)
    parser.add_argument("--works", type=int, default=100, help="of each kind")
    args = parser.parse_args()
    rng, found = np.random.default_rng(1), find_pictures([args.photos])
    if len(found) < (needed := SCENERY + 2 * args.works * len(KINDS)):
        parser.error(f"{args.works} works of each kind need {needed} photos")
    photos = [found[i] for i in rng.permutation(len(found))]

    def scenery(rng):
        return recipes.original(load(recipes.pick(rng, photos[:SCENERY])))

    for part in ("works", "crawl"):
        (args.set / part).mkdir(parents=True)
    rows = [("image", "work", "suite")]
    for kind, make in KINDS.items():
        for number in range(2 * args.works):
            picture = recipes.original(make(recipes.original(load(photos.pop())), rng).grey)
            work = f"{kind}-{number}.png" if number < args.works else ""
            if work:
                Image.fromarray(picture.grey).save(args.set / "works" / work)
            for repeat in range(COPIES):
                rows.append((f"{kind}-{number}-{repeat}.png", work, kind))
                Image.fromarray(recipes.edited(picture, rng, scenery).grey).save(args.set / "crawl" / rows[-1][0])
    with (args.set / "truth.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main()
