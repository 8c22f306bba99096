"""How time, recall and size change as the watchlist and the archive grow tenfold, again and again.

    python -m benchmarks.scale SET PHOTOS [--works 100000] [--images 1000000] [--keep FOLDER]

Both are padded with pictures that are synthesised from PHOTOS, which must share no photo with SET. Past 100,000 images,
the archive is padded with resampled fingerprints. The full run needs 15 GB of disk and 10 GB of memory.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

from benchmarks import sets
from benchmarks.padding import padding, resampled
from ndr_core import Index, Matcher, Model, Segment
from ndr_core.files import find_pictures
from ndr_core.proposals import global_proposals
from ndr_core.runtime import single_threaded, warm_up
from ndr_core.shortlist import MOST_GLOBAL

MOST_SYNTHESISED = 100_000
# Padding has ids from here, and a set's pictures have lower ones.
FIRST_ID = 10**7
# Images that each watchlist checks in a turn, so that all meet the same load.
TURN = 200


def steps(first, last):
    """Each range of padding that brings the count to the next power of ten."""
    sizes = [first, *(10**power for power in range(8) if first < 10**power < last), *([last] if last > first else [])]
    return [range(FIRST_ID + start, FIRST_ID + end) for start, end in pairwise(sizes)]


def size_of(segment, *left_out):
    return sum(array.nbytes for name, array in segment.columns.items() if name not in left_out) / len(segment)


def watchlists(matcher, pictures, fingerprints, photos, most, kept, scratch):
    parts, indexes = [Segment.build(fingerprints.items())], []
    for ids in [None, *steps(len(pictures.works), most)]:
        if ids:
            parts.append(padding(matcher, photos, ids, kept / f"works-{ids.start}-{ids.stop}", works=True))
        indexes.append(Index([Segment.merge(parts, into=scratch / f"watchlist-{len(parts)}")]))
    matches, seconds = [[] for _ in indexes], np.zeros(len(indexes))
    for index in indexes:
        index.segments[0].columns["keys"].sum(), index.segments[0].columns["places"].sum()  # Warm, as in a worker.
    for start in range(0, len(pictures.images), TURN):
        for i, index in enumerate(indexes):
            found, spent = sets.timed(
                lambda data, index=index: matcher.check(data, index).matches, pictures.images[start : start + TURN]
            )
            matches[i] += found
            seconds[i] += spent
    sketches = [matcher.check(data, Index()).views[0].sketches for data in pictures.images[:1000]]
    for index, found, spent in zip(indexes, matches, seconds, strict=True):
        (segment,), pairs = index.segments, sets.pairs_of(found)
        _, qoss = sets.timed(
            lambda each, index=index: global_proposals(each, index, matcher.model.texture, MOST_GLOBAL), sketches
        )
        cost = f"{1e3 * spent / len(found):.2f} ms an image ({spent / seconds[0]:.2f} times the first)"
        sizes = f"{size_of(segment, 'pixels') / 1000:.1f} KB a work in memory, {size_of(segment) / 1000:.1f} KB on disk"
        print(f"{len(segment):,} works: {cost}, of which QOSS {1e3 * qoss / len(sketches):.2f} ms; {sizes}")
        print(f"  {pictures.summary(pairs)}", flush=True)
        for image, work in sorted(pairs - pictures.copies.keys())[:10]:
            print(f"  false: image {image} and work {work}", flush=True)
    return sets.pairs_of(matches[0])


def archives(matcher, pictures, fingerprints, live, photos, most, kept, scratch):
    images = [matcher.check(data, Index()).fingerprint for data in pictures.images]
    parts, own_size = [Segment.build(enumerate(images))], np.mean([len(image) for image in images])
    print(f"An archived image: {own_size / 1000:.2f} KB of fingerprint and {size_of(parts[0]) / 1000:.2f} KB of index")
    for ids in [None, *steps(len(images), most)]:
        if ids and ids.stop - FIRST_ID <= MOST_SYNTHESISED:
            parts.append(padding(matcher, photos, ids, kept / f"images-{ids.start}-{ids.stop}", works=False))
        elif ids:
            source = Segment.merge(parts)
            for first in range(ids.start, ids.stop, len(source)):
                parts.append(Segment.merge([resampled(source, first)], into=scratch / f"resampled-{first}"))
        archive = Index([Segment.merge(parts, into=scratch / "archive")])
        archive.segments[0].columns["keys"].sum(), archive.segments[0].columns["places"].sum()
        shortlists, spent = sets.timed(
            lambda work, archive=archive: matcher.suspects([work], archive), fingerprints.values()
        )
        named = {(image, work) for work, found in zip(fingerprints, shortlists, strict=True) for image in found}
        cost = f"{1e3 * spent / len(shortlists):.1f} ms and {len(named) / len(shortlists):.0f} suspects a work"
        print(f"{len(archive.segments[0]):,} images: {cost},", end=" ")
        print(f"which hold {len(live & named) / max(1, len(live)):.1%} of the {len(live):,} live matches", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path, help=sets.HELP)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--works", type=int, default=100_000)
    parser.add_argument("--images", type=int, default=1_000_000, help="0 leaves the archive out")
    parser.add_argument("--keep", type=Path, help="keep the padding here, for the next run with these photos")
    args = parser.parse_args()
    single_threaded()
    pictures, photos, matcher = sets.labelled(args.set), find_pictures([args.photos]), Matcher(Model.load())
    warm_up(matcher)
    fingerprints = sets.fingerprints_of(matcher, pictures.works)
    with tempfile.TemporaryDirectory() as scratch:
        kept = (args.keep or Path(scratch)) / matcher.model.id
        kept.mkdir(parents=True, exist_ok=True)
        live = watchlists(matcher, pictures, fingerprints, photos, args.works, kept, Path(scratch))
        if args.images:
            archives(matcher, pictures, fingerprints, live, photos, args.images, kept, Path(scratch))


if __name__ == "__main__":
    main()
