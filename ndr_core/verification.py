"""Decides a proposal from the pixels. Evidence is gathered in stages, and only while the case is in doubt."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ndr_core.alignment import COARSE, FINE, MIDDLE, Alignment, Comparison
from ndr_core.arrays import Array
from ndr_core.evidence import Evidence, block_traits, is_smooth_and_differs, telling_blocks
from ndr_core.judges import Judge
from ndr_core.proposals import Proposal

# A match needs this confidence.
CONFIDENCE = 0.9
# Calibration has too few cases to confirm more than this.
MOST_CONFIDENCE = 0.999
_NEEDED = math.log(CONFIDENCE / (1 - CONFIDENCE))
# For each stage, the log-odds below which a case is dismissed, and from which it is proven. An early stage
# has seen less, so it must be surer.
BOUNDS = ((-4.5, math.inf), (-4.0, 6.0), (-3.0, _NEEDED + 2), (_NEEDED, _NEEDED))
STAGES = len(BOUNDS)
# Judges never see blank pictures, so nothing is proven without this many telling blocks in some stage.
LEAST_SUBSTANCE = 4
# In all but one training copy in 1,400, this much of one picture lies within the other. Two pictures that only
# meet at a corner show the same floor or wall.
LEAST_CONTAINED = 0.5
# With less than this within, 3 of 10 narrow verdicts on training photos are wrong, against 4 in 100 otherwise. So such
# a case loses this much of its log-odds, which costs one training copy in 2,000.
WELL_CONTAINED, PARTIAL_DOUBT = 0.75, 2.0


@dataclass(frozen=True, kw_only=True)
class Verdict:
    proven: bool
    log_odds: float
    stages: int  # How many were heard.
    alignment: Alignment
    comparison: Comparison | None  # The last one made.

    @property
    def confidence(self) -> float:
        return min(MOST_CONFIDENCE, (1 + math.tanh(self.log_odds / 2)) / 2)

    @property
    def rank(self) -> tuple[bool, int, float]:
        """Higher is better. A proven verdict is the surer for its log-odds, however soon it came."""
        return self.proven, 0 if self.proven else self.stages, self.log_odds


def hearings(proposal: Proposal, alignment: Alignment) -> Iterator[tuple[Evidence, Comparison]]:
    """All the evidence so far, after each stage. It ends early if the alignment becomes implausible."""
    tables: tuple[Array, ...] = ()
    for level in (COARSE, MIDDLE, FINE):
        if (comparison := alignment.compare(level)) is None:
            return
        tables += (_traits(comparison, alignment),)
        yield Evidence(tables, np.array(_facts(proposal, alignment), np.float32)), comparison
    comparison, bend = alignment.compare_bent()
    facts = [*_facts(proposal, alignment), math.log(0.002 + bend)]
    yield Evidence((*tables, _traits(comparison, alignment)), np.array(facts, np.float32)), comparison


def verify(proposal: Proposal, alignment: Alignment, judges: Sequence[Judge]) -> Verdict:
    verdict = Verdict(proven=False, log_odds=-math.inf, stages=0, alignment=alignment, comparison=None)
    substance = 0
    for stage, (evidence, comparison) in enumerate(hearings(proposal, alignment)):
        log_odds, (low, high) = judges[stage].log_odds(evidence), BOUNDS[stage]
        substance = max(substance, telling_blocks(comparison.blocks))
        if log_odds > 0:
            log_odds = max(0, log_odds - _doubt(substance, evidence, alignment))
        verdict = Verdict(
            proven=log_odds >= high, log_odds=log_odds, stages=stage + 1, alignment=alignment, comparison=comparison
        )
        if not low <= log_odds < high:
            break
    return verdict


def _doubt(substance: int, evidence: Evidence, alignment: Alignment) -> float:
    """The log-odds to take from a judge's, for a kind of case on which the judges are too sure."""
    contained = max(alignment.work_share, alignment.image_share)
    if (
        substance < LEAST_SUBSTANCE
        or contained < LEAST_CONTAINED
        or (len(evidence.tables) > 1 and is_smooth_and_differs(evidence.tables[-1]))
    ):
        return math.inf
    return PARTIAL_DOUBT if contained < WELL_CONTAINED else 0


def _traits(comparison: Comparison, alignment: Alignment) -> Array:
    (x, y, width, height), work = comparison.window, alignment.work.box
    return block_traits(comparison.blocks, x / work.width, y / work.height, width / work.width, height / work.height)


def _facts(proposal: Proposal, alignment: Alignment) -> list[float]:
    """A plain pose needs less proof than a free one, which can lay any simple shape on any other."""
    mirrored, degrees = alignment.bearing()
    off_square = abs((degrees + 45) % 90 - 45) / 90
    return [
        math.log1p(proposal.inliers),
        proposal.distance,
        math.sqrt(alignment.work_share),
        math.sqrt(alignment.image_share),
        math.log(min(alignment.pixels, 200_000)),
        *(math.log(0.004 + change) for change in (alignment.stretch - 1, alignment.tilt, off_square)),
        math.log(alignment.stretch),
        alignment.tilt,
        abs(degrees) > 50,
        mirrored,
        alignment.negative,
    ]
