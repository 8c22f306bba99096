"""What contextual noise reduction gains over plain tf-idf, in each form that was tried, with its controls.

python -m benchmarks.denoising DIR [--train PHOTOS [--edited N]] [--words N]

DIR is a set as `ndr evaluate` reads it. A gain is in mean average precision at 100, with the standard error of the
differences between queries.
"""

import argparse
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from ndr_core import Matcher, Model
from ndr_core.context import conducted
from ndr_core.evaluation import staging
from ndr_core.evaluation.measuring import measure
from ndr_core.files import find_pictures
from ndr_core.methods import filters
from ndr_core.methods.catalogue import METHODS
from ndr_core.methods.lab import WORDS, Lab
from ndr_core.methods.relations import NATS, closeness_of, relations_of
from ndr_core.pool import Pool
from ndr_core.runtime import prepared
from workers.trials import trial_of

# Other readings of the relatedness in Eq. 6, as functions of a table's steps.
SCALES = {
    "unscaled": lambda steps: NATS,
    "over the largest": lambda steps: np.minimum(1, NATS / NATS[steps.max()]),
    "by rank": lambda steps: np.bincount(steps, minlength=len(NATS)).cumsum() / len(steps),
}


def anisotropic(scale, bag, relations, iterations):
    support = conducted(scale, filters.FUSION_RATE)
    return filters.printed(bag, closeness_of(bag.points), relations.table, support, iterations)


def root_frequency(bag, _):
    """The control for -w: it discounts a picture's repeated words, with no context table."""
    return np.bincount(bag.words[:, 0])[bag.words[:, 0]] ** -0.5


def forms(name, steps):
    plain = METHODS[name]
    return {
        **{f"{name}-{form}": METHODS[f"{name}-{form}"] for form in ("g", "a", "m", "r", "soft", "w")},
        **{f"{name}-a, {how}": replace(plain, filter=partial(anisotropic, to(steps))) for how, to in SCALES.items()},
        f"{name}-r, fidelity 0.3": replace(plain, filter=partial(filters.repaired, fidelity=0.3)),
        f"{name}, root frequency": replace(plain, weighing=root_frequency),
    }


def with_edits(photos, count, pool):
    jobs = [
        (pool.folder / f"training-{number}.jpg", photo, staging.MIXED)
        for number, (photo, _) in enumerate(product(photos, range(count)))
    ]
    return photos + list(pool.map(partial(staging.make_copy, photos), list(enumerate(jobs))))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", type=Path, metavar="DIR")
    parser.add_argument("--train", type=Path, metavar="PHOTOS", help="fit the vocabularies and context on these")
    parser.add_argument("--edited", type=int, default=0, metavar="N", help="and on N edited copies of each")
    parser.add_argument("--words", type=int, default=WORDS[0])
    args = parser.parse_args()
    model = prepared(Matcher(Model.load())).model
    with Pool(None, 10_000) as pool:
        training = args.train and with_edits(find_pictures([args.train]), args.edited, pool)
        with Lab(pool, model, words=args.words, training=training) as lab:
            trial = trial_of(args.set, None, [], pool, lambda remark: None)
            print(f"{len(trial.copies):,} queries, {len(trial.collection):,} pictures")
            for name in ("sift", "cm"):
                plain, steps = measure(lab, METHODS[name], trial), relations_of(lab, METHODS[name].feature).steps
                print(f"{name:28} {plain.map:6.3f}         {plain.ms_per_query:5.1f} ms  {len(steps):,} related pairs")
                for form, method in forms(name, steps).items():
                    result = measure(lab, method, trial)
                    gains = np.subtract(result.precisions, plain.precisions)
                    error = gains.std(ddof=1) / len(gains) ** 0.5
                    print(f"{form:28} {gains.mean():+.3f} ± {error:.3f} {result.ms_per_query:5.1f} ms", flush=True)


if __name__ == "__main__":
    main()
