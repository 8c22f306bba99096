"""False alerts on a crawl that holds no copy at all.

    python -m benchmarks.innocents PHOTOS [--images 50000] [--works 1000] [--marks]

The photos must hold no duplicates. Some become works, and the crawl is made from the others by the project's own
edits. With --marks, a quarter of both carry a logo, watermark, frame, template or backdrop that others share, and
some become smooth pictures, drawings or patterns.
"""

import argparse
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ndr_core import Matcher, Model
from ndr_core.files import find_pictures
from ndr_core.pool import Pool
from ndr_core.runtime import warm_up
from ndr_core.segments import SavedIndex
from ndr_core.training import recipes
from ndr_core.training.cases import Studio, load

SCENERY = 100


def work(studio, marks, photo):
    return studio.work(photo) if marks else load(studio.photos[photo])


def image(studio, marks, photo, repeat):
    def scenery(rng):
        return recipes.original(load(recipes.pick(rng, studio.scenery)))

    rng = np.random.default_rng([studio.seed, photo, 1 + repeat])
    return recipes.edited(recipes.original(work(studio, marks, photo)), rng, scenery).grey


def as_file(grey):
    return cv2.imencode(".png", grey)[1].tobytes()


def describe(matcher, studio, marks, photo):
    return matcher.describe(as_file(work(studio, marks, photo)))


def check(matcher, studio, marks, watchlist, job):
    return matcher.check(as_file(image(studio, marks, *job)), watchlist.index).matches


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--images", type=int, default=50_000)
    parser.add_argument("--works", type=int, default=1000)
    parser.add_argument("--marks", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    found = find_pictures([args.photos])
    photos = [found[i] for i in np.random.default_rng(args.seed).permutation(len(found))]
    innocents = len(photos) - SCENERY - args.works
    if innocents < 1:
        parser.error(f"{len(photos)} photos are too few for {args.works} works and {SCENERY} of scenery")
    matcher = Matcher(Model.load())
    studio = Studio(photos=photos[SCENERY:], scenery=photos[20:SCENERY], backdrops=photos[:20], seed=args.seed)
    jobs = [(args.works + i % innocents, i // innocents) for i in range(args.images)]
    warm_up(matcher)
    pairs = []
    with Pool(None, args.images) as pool:
        works = enumerate(pool.map(partial(describe, matcher, studio, args.marks), range(args.works)))
        entries = ((id, each.fingerprint) for id, each in works if each.protectable)
        task = partial(check, matcher, studio, args.marks, SavedIndex(entries, pool.folder / "watchlist"))
        for (photo, repeat), matches in zip(jobs, pool.map(task, jobs), strict=True):
            for match in matches:
                print(f"{match.score:.3f} edit {repeat} of {studio.photos[photo]} ~ {studio.photos[match.work]}")
                pairs.append((photo, match.work))
    print(f"{len(pairs)} false alerts in {args.images:,} images, from {len(set(pairs))} pairs of photos:", end=" ")
    print(f"{1e5 * len(pairs) / args.images:.0f} per 100,000")


if __name__ == "__main__":
    main()
