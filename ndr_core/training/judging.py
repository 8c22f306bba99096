"""Fits one judge for each stage of verification, and sets its bounds on cases that it did not see."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ndr_core.arrays import Array, Floats
from ndr_core.errors import NdrError
from ndr_core.judges import Judge
from ndr_core.training.cases import Case
from ndr_core.training.network import fit_judge
from ndr_core.verification import STAGES

HIDDEN = (12, 12, 24, 24)
FOLDS = 3
# A match needs this confidence.
CONFIDENCE = 0.9
# A stage before the last proves a case only with these further log-odds. The first never does.
EARLY_MARGINS = (math.inf, 4.5, 2.0)
# Each stage may dismiss this share of the copies that the last would prove.
DISMISSED_COPIES = 0.0005
# While cases are being collected, only those with lower log-odds than this are dropped.
HOPELESS = -8.0
# A shared logo brings a dozen like cases at once. An image's cases of no copy together count as at most this many.
MOST_WEIGHT = 3


def screening_judges(cases: Sequence[Case], rng: Generator) -> tuple[Judge, ...]:
    """Rough judges, which save the time of hearing hopeless cases to the end."""
    bounds = np.array([HOPELESS, math.inf], np.float32)
    return tuple(replace(_fit(cases, stage, rng), bounds=bounds) for stage in range(STAGES))


def final_judges(cases: Sequence[Case], rng: Generator) -> tuple[Judge, ...]:
    odds, threshold = held_out_odds(cases, rng), math.log(CONFIDENCE / (1 - CONFIDENCE))
    proven = odds[np.array([case.is_copy for case in cases]) & (odds[:, -1] >= threshold)]
    if not len(proven):
        raise NdrError("these photos have too little detail to train on: give more varied ones.")
    lows = [*np.quantile(proven[:, :-1], DISMISSED_COPIES, axis=0).clip(HOPELESS + 3, 0), threshold]
    highs = [*(threshold + margin for margin in EARLY_MARGINS), threshold]
    return tuple(
        replace(_fit(cases, stage, rng), bounds=np.array([lows[stage], highs[stage]], np.float32))
        for stage in range(STAGES)
    )


def held_out_odds(cases: Sequence[Case], rng: Generator) -> Array:
    """(cases, STAGES) log-odds, each from judges that saw no copy of its photo."""
    odds = np.full((len(cases), STAGES), -math.inf)
    for fold in range(FOLDS):
        others = [case for case in cases if case.photo % FOLDS != fold]
        for stage in range(STAGES):
            if own := [i for i, case in enumerate(cases) if case.photo % FOLDS == fold and len(case.evidence) > stage]:
                odds[own, stage] = _fit(others, stage, rng).log_odds(_evidence([cases[i] for i in own], stage))
    return odds


def _fit(cases: Sequence[Case], stage: int, rng: Generator) -> Judge:
    heard = [case for case in cases if len(case.evidence) > stage]
    if len({case.is_copy for case in heard}) < 2:
        raise NdrError("these photos are too few or too plain to train on: give more varied ones.")
    crowd = Counter((case.photo, case.repeat) for case in heard if not case.is_copy)
    weights = np.array(
        [1 if case.is_copy else min(1, MOST_WEIGHT / crowd[case.photo, case.repeat]) for case in heard], float
    )
    return fit_judge(_evidence(heard, stage), np.array([case.is_copy for case in heard]), weights, HIDDEN[stage], rng)


def _evidence(cases: Sequence[Case], stage: int) -> Floats:
    return np.array([case.evidence[stage] for case in cases], np.float32)
