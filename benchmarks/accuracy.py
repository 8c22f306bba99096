"""Recall, false alerts and CPU time on a labelled set, for the default matcher and with parts of it turned off.

    python benchmarks/accuracy.py SET [--parts] [--archive]

SET holds works/, crawl/ and truth.csv, whose columns are image, work (empty if innocent), suite and edit.
It runs on one core. PDQ is timed beside it, image by image, if pdqhash is installed.
"""

import argparse
import csv
import io
import time
from collections import defaultdict
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import mean

import numpy as np
from PIL import Image

from ndr_core import Index, Matcher, Model, Segment
from ndr_core.proposals import Channel
from ndr_core.runtime import single_threaded, warm_up

# Each method checks this many images in turn, so that both meet the same load and neither loses its caches.
TURN = 100


def pdq_of(works):
    import pdqhash

    def pixels(data):
        return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))

    table = np.concatenate([pdqhash.compute_dihedral(pixels(data))[0] for data in works]).astype("f4") * 2 - 1
    return lambda data: (table @ (pdqhash.compute(pixels(data))[0].astype("f4") * 2 - 1)).argmax()


def timed(function, items):
    start = time.process_time()
    return [function(item) for item in items], time.process_time() - start


def report(truth, alerts):
    found = defaultdict(lambda: defaultdict(list))
    for row in truth:
        if row["work"]:
            found[row["suite"]][row["edit"]].append((row["image"], row["work"]) in alerts)
    for suite, edits in sorted(found.items()):
        worst = min(edits, key=lambda edit: mean(edits[edit]))
        print(f"  {suite}: {mean(map(mean, edits.values())):.1%} (weakest: {worst}, {mean(edits[worst]):.0%})")
    print(f"  false alerts: {len(alerts - {(row['image'], row['work']) for row in truth})}")


def measure(matcher, works, images, truth, peer=None, archive=False):
    described, registering = timed(matcher.describe, works.values())
    fingerprints = {id: work.fingerprint for id, work in enumerate(described) if work.protectable}
    watchlist, data = Index([Segment.build(fingerprints.items())]), list(images.values())
    results, ours, theirs = [], 0, 0
    for start in range(0, len(data), TURN):
        checked, seconds = timed(lambda each: matcher.check(each, watchlist), data[start : start + TURN])
        results, ours = results + checked, ours + seconds
        theirs += timed(peer, data[start : start + TURN])[1] if peer else 0
    pairs = {(image, match.work) for image, result in enumerate(results) for match in result.matches}
    image_names, work_names = list(images), list(works)
    report(truth, {(image_names[image], work_names[work]) for image, work in pairs})
    print(f"  {1e3 * registering / len(works):.1f} ms a work, {1e3 * ours / len(data):.2f} ms an image")
    if peer:
        print(f"  PDQ: {1e3 * theirs / len(data):.2f} ms an image, so {ours / theirs:.2f} times PDQ")
    if archive:
        index = Index([Segment.build((id, result.fingerprint) for id, result in enumerate(results))])
        shortlists, seconds = timed(lambda fingerprint: matcher.suspects([fingerprint], index), fingerprints.values())
        suspected = {(image, work) for work, found in zip(fingerprints, shortlists, strict=True) for image in found}
        print(f"  the archive search names {len(pairs & suspected)} of these {len(pairs)} matches,", end=" ")
        print(f"in {1e3 * seconds / len(works):.1f} ms and {len(suspected) / len(works):.0f} suspects a work")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path)
    parser.add_argument("--parts", action="store_true", help="also each channel alone, and without denoising")
    parser.add_argument("--archive", action="store_true", help="also search the images for each work")
    args = parser.parse_args()
    works, images = ({p.name: p.read_bytes() for p in sorted((args.set / f).iterdir())} for f in ("works", "crawl"))
    with (args.set / "truth.csv").open(newline="", encoding="utf-8-sig") as file:
        truth = list(csv.DictReader(file))
    single_threaded()
    model = Model.load()
    warm_up(Matcher(model))
    print("default")
    measure(Matcher(model), works, images, truth, find_spec("pdqhash") and pdq_of(works.values()), args.archive)
    parts = {f"{channel} channel alone": Matcher(model, (channel,)) for channel in Channel}
    parts["without denoising"] = Matcher(replace(model, context=None))
    for name, matcher in parts.items() if args.parts else ():
        print(name)
        measure(matcher, works, images, truth)


if __name__ == "__main__":
    main()
