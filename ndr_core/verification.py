"""Decides a proposal from the pixels. Evidence is gathered in stages, and only while the case is in doubt."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ndr_core.alignment import COARSE, FINE, MIDDLE, Alignment, Comparison
from ndr_core.arrays import Floats
from ndr_core.evidence import summarise
from ndr_core.judges import Judge
from ndr_core.proposals import Proposal

STAGES = 4


@dataclass(frozen=True, kw_only=True)
class Verdict:
    proven: bool
    log_odds: float
    stages: int  # How many were heard.
    alignment: Alignment
    comparison: Comparison | None  # The last one made.

    @property
    def confidence(self) -> float:
        return (1 + math.tanh(self.log_odds / 2)) / 2

    @property
    def rank(self) -> tuple[bool, int, float]:
        return self.proven, self.stages, self.log_odds


def hearings(proposal: Proposal, alignment: Alignment) -> Iterator[tuple[Floats, Comparison]]:
    """All the evidence so far, after each stage. It ends early if the alignment becomes implausible.

    Nothing in it depends on what else is registered.
    """
    evidence = np.array([math.log1p(proposal.inliers), proposal.distance], np.float32)
    for level in (COARSE, MIDDLE, FINE):
        if (comparison := alignment.compare(level)) is None:
            return
        evidence = np.concatenate([evidence, _sums(comparison, alignment)])
        yield np.concatenate([evidence, _pose(alignment)], dtype=np.float32), comparison
    comparison, bend = alignment.compare_bent()
    yield (
        np.concatenate([evidence, _sums(comparison, alignment), _pose(alignment), [bend]], dtype=np.float32),
        comparison,
    )


def verify(proposal: Proposal, alignment: Alignment, judges: Sequence[Judge]) -> Verdict:
    proven, log_odds, stages, comparison = False, -math.inf, 0, None
    for judge, (evidence, comparison) in zip(judges, hearings(proposal, alignment), strict=False):
        log_odds, stages = float(judge.log_odds(evidence)), stages + 1
        proven = log_odds >= judge.bounds[1]
        if proven or log_odds < judge.bounds[0]:
            break
    return Verdict(proven=bool(proven), log_odds=log_odds, stages=stages, alignment=alignment, comparison=comparison)


def _sums(comparison: Comparison, alignment: Alignment) -> Floats:
    (x, y, width, height), work = comparison.window, alignment.work.box
    return summarise(comparison.blocks, x / work.width, y / work.height, width / work.width, height / work.height)


def _pose(alignment: Alignment) -> list[float]:
    """A plain pose needs less proof: a free one can lay any simple shape on any other."""
    mirrored, degrees = alignment.bearing()
    return [
        math.sqrt(alignment.work_share),
        math.sqrt(alignment.image_share),
        math.log(min(alignment.pixels, 200_000)),
        *(
            math.log(0.004 + change)
            for change in (alignment.stretch - 1, alignment.tilt, abs((degrees + 45) % 90 - 45) / 90)
        ),
        math.log(alignment.stretch),
        alignment.tilt,
        abs(degrees) > 50,
        mirrored,
        alignment.negative,
    ]
