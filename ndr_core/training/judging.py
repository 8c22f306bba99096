"""Fits one judge for each stage of verification, and calibrates it on photos that it did not see."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import optimize, special

from ndr_core.arrays import Array
from ndr_core.errors import NdrError
from ndr_core.evidence import Evidence
from ndr_core.judges import Judge
from ndr_core.training.cases import Case
from ndr_core.training.network import fit_judge

# Networks in each stage's judge. The first is asked most often, and proves nothing.
NETWORKS = (1, 2, 3, 4)
# One photo in this many is kept from the fit, for calibration.
HELD_OUT = 7
# A shared logo brings a dozen like cases at once. An image's cases of no copy together count as at most this many.
MOST_WEIGHT = 3


def screening_judge(cases: Sequence[Case], stage: int, rng: Generator) -> Judge:
    """A rough judge, which saves the time of hearing hopeless cases to the end."""
    return fit_judge(*_labelled(cases, stage), 1, 1, rng)


def final_judge(cases: Sequence[Case], stage: int, jobs: int, rng: Generator) -> Judge:
    judge = fit_judge(*_labelled([case for case in cases if case.photo % HELD_OUT], stage), NETWORKS[stage], jobs, rng)
    evidence, is_copy, weights = _labelled([case for case in cases if not case.photo % HELD_OUT], stage)
    scale, offset = calibration(np.array([judge.log_odds(each) for each in evidence]), is_copy, weights)
    return replace(judge, votes=judge.votes * scale, prior=judge.prior * scale + offset)


def calibration(log_odds: Array, is_copy: Array, weights: Array) -> tuple[float, float]:
    """Platt's scale and offset, which make the log-odds right on average. Few cases leave them near 1 and 0."""
    signs = np.where(is_copy, 1, -1)

    def loss(guess: Array) -> float:
        return float(
            -weights @ special.log_expit(signs * (guess[0] * log_odds + guess[1]))
            + 10 * (guess[0] - 1) ** 2
            + guess[1] ** 2
        )

    scale, offset = optimize.minimize(loss, [1, 0]).x.tolist()
    return scale, offset


def _labelled(cases: Sequence[Case], stage: int) -> tuple[list[Evidence], Array, Array]:
    heard = [case for case in cases if len(case.evidence) > stage]
    if not heard:
        raise NdrError("these photos are too few or too plain to train on: give more varied ones.")
    crowd = Counter((case.photo, case.repeat) for case in heard if not case.is_copy)
    weights = [1 if case.is_copy else min(1, MOST_WEIGHT / crowd[case.photo, case.repeat]) for case in heard]
    return (
        [case.evidence[stage] for case in heard],
        np.array([case.is_copy for case in heard]),
        np.array(weights, float),
    )
