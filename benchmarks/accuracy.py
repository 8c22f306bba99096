"""Recall and false alerts, for the default matcher and with parts of it turned off.

python -m benchmarks.accuracy SET [--parts]
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks import sets
from ndr_core import Matcher, Model
from ndr_core.proposals import Channel
from ndr_core.runtime import single_threaded


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path, help=sets.HELP)
    parser.add_argument("--parts", action="store_true", help="also each channel alone, and without denoising")
    args = parser.parse_args()
    single_threaded()
    pictures, model = sets.labelled(args.set), Model.load()
    matchers = {"default": Matcher(model)}
    if args.parts:
        matchers |= {f"{channel} channel alone": Matcher(model, (channel,)) for channel in Channel}
        matchers["without denoising"] = Matcher(replace(model, context=None))
    for name, matcher in matchers.items():
        watchlist = sets.watchlist_of(matcher, pictures.works)
        pairs = sets.pairs_of(matcher.check(data, watchlist).matches for data in pictures.images)
        print(f"{name}: {pictures.summary(pairs)}", flush=True)


if __name__ == "__main__":
    main()
