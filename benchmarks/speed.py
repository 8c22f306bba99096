"""CPU time for an image on one core, decoding included, beside PDQ and an OpenCV SIFT pipeline.

    python -m benchmarks.speed SET [--chart recall-and-cost.svg] [--without-sift]

It needs the extra `benchmarks`. The methods take turns, so that all meet the same load.
"""

import argparse
import io
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import mean

import numpy as np
from PIL import Image, ImageOps

from benchmarks import sets
from benchmarks.chart import draw_chart
from benchmarks.peers import Pdq, Sift, alerts_of
from ndr_core import Matcher, Model
from ndr_core.runtime import single_threaded, warm_up
from ndr_core.training.overlays import lettered_page

# Images in each turn: enough that a method does not lose its caches to the others.
TURN = 100
# SIFT is slow, so it checks every image of only one turn in this many.
SIFT_EVERY = 4


def race(methods, images, sparing=()):
    """Each method's results by image, and its milliseconds an image."""
    results, seconds = defaultdict(dict), Counter()
    for turn, start in enumerate(range(0, len(images), TURN)):
        for name, method in methods.items():
            if name not in sparing or turn % SIFT_EVERY == 0:
                found, spent = sets.timed(method, images[start : start + TURN])
                results[name] |= dict(enumerate(found, start))
                seconds[name] += spent
    return results, {name: 1e3 * seconds[name] / len(results[name]) for name in methods}


def saved(image, format="JPEG", **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def other_kinds(images):
    """The same pictures as the web also sends them."""
    rng, photos = np.random.default_rng(0), [Image.open(io.BytesIO(data)).convert("RGB") for data in images[:200]]

    def from_a_camera(photo):
        """Enlarged, with the grain that makes a camera's file a few megabytes."""
        grain = rng.normal(0, 4, (3000, 4000, 1)).astype(np.int16)
        return Image.fromarray((np.asarray(ImageOps.fit(photo, (4000, 3000))) + grain).clip(0, 255).astype(np.uint8))

    def on_a_tall_page(first):
        page = Image.fromarray(lettered_page(rng, 1080, 6000)).convert("RGB")
        for i in range(4):
            page.paste(ImageOps.contain(photos[(first + i) % len(photos)], (900, 700)), (90, 300 + 1400 * i))
        return page

    yield "12-megapixel JPEG", [saved(from_a_camera(photo), quality=90) for photo in photos[:10]]
    yield "PNG", [saved(photo, "PNG") for photo in photos]
    yield "WebP", [saved(photo, "WEBP") for photo in photos]
    yield "150-pixel thumbnail", [saved(ImageOps.contain(photo, (150, 150))) for photo in photos]
    yield "1080 x 6000 screenshot, PNG", [saved(on_a_tall_page(4 * i), "PNG", compress_level=3) for i in range(10)]


def report(kind, costs):
    ratios = ", ".join(
        f"{name} {ms:.2f} ms (ndr takes {costs['ndr'] / ms:.3f} of that)" for name, ms in costs.items() if name != "ndr"
    )
    print(f"{kind}: ndr {costs['ndr']:.2f} ms, {ratios}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path, help=sets.HELP)
    parser.add_argument("--chart", type=Path, help="draw recall against cost here")
    parser.add_argument("--without-sift", action="store_true", help="it takes most of the time")
    args = parser.parse_args()
    single_threaded()
    pictures, matcher = sets.labelled(args.set), Matcher(Model.load())
    warm_up(matcher)
    (watchlist,), seconds = sets.timed(lambda works: sets.watchlist_of(matcher, works), [pictures.works])
    print(f"Registering: {len(pictures.works) / seconds:.0f} works a second")
    quick = {"ndr": lambda data: matcher.check(data, watchlist).matches, Pdq.name: Pdq(pictures.works)}
    slow = {} if args.without_sift else {Sift.name: Sift(pictures.works)}

    results, costs = race(quick | slow, pictures.images, slow)
    report("The whole set", costs)
    recalls = {}
    for name, found in results.items():
        seen = replace(pictures, copies={pair: edit for pair, edit in pictures.copies.items() if pair[0] in found})
        pairs = sets.pairs_of(found.values()) if name == "ndr" else alerts_of(found, seen.copies, len(found) // 1000)
        print(f"  {name}, on {len(found):,} images: {seen.summary(pairs)}")
        recalls[name] = {suite: mean(edits.values()) for suite, edits in seen.recall(pairs).items()}
    if args.chart:
        draw_chart(costs, recalls, args.chart)

    innocents = [pictures.images[i] for i in pictures.innocents]
    unedited = [pictures.images[i] for i in sorted(pictures.unedited)] or innocents
    archiving = {"ndr with the archive's fingerprint": lambda data: matcher.check(data, watchlist).fingerprint}
    report("Innocent images", race(quick | archiving, innocents)[1])
    report("Unedited innocent images", race(quick, unedited)[1])
    for kind, images in other_kinds(unedited):
        report(f"{kind} ({mean(map(len, images)) / 1000:,.0f} KB)", race(quick, images)[1])


if __name__ == "__main__":
    main()
