"""Compares two pictures, and says why one is or is not a copy of the other."""

from dataclasses import dataclass

import numpy as np

from ndr_core.arrays import Array, Matrix
from ndr_core.blocks import SEEN, SOFT, WORK_DETAIL
from ndr_core.evidence import AGREES, FLAT
from ndr_core.geometry import Box, mapped
from ndr_core.matcher import Matcher
from ndr_core.matches import Match
from ndr_core.pictures import decode_views
from ndr_core.segments import Index, Segment
from ndr_core.verification import Verdict

# Below this share of agreeing regions, an alignment is chance, and is not shown.
WORTH_SHOWING = 0.15


@dataclass(frozen=True, kw_only=True)
class Region:
    """One compared block that has detail. Its four corners are given as shares of each picture's sides."""

    in_work: Matrix
    in_image: Matrix
    agrees: bool


@dataclass(frozen=True, kw_only=True)
class Explanation:
    is_copy: bool
    reason: str  # A sentence.
    closest: Match | None = None  # The match or, for what is not a copy, the nearest miss.
    regions: tuple[Region, ...] = ()


def explain(matcher: Matcher, work: bytes, image: bytes) -> Explanation:
    """The verdict is that of a scan of this image against this work."""
    described, pictures = matcher.describe(work), decode_views(image)
    if not described.protectable:
        return Explanation(is_copy=False, reason="The work has too little detail to protect.")
    _, heard = matcher.hear(pictures, Index([Segment.build([(0, described.fingerprint)])]))
    unrelated = Explanation(is_copy=False, reason="No part of the image lines up with the work.")
    if not heard:
        return unrelated
    verdict = heard[0].verdict
    regions = _regions(verdict)
    agreeing = sum(region.agrees for region in regions)
    if not verdict.proven and agreeing <= WORTH_SHOWING * len(regions):
        return unrelated
    reason = f"Where they overlap, {agreeing} of the work's {len(regions)} detailed regions agree."
    if not verdict.proven:
        reason += " A look-alike, or a shared logo, frame or backdrop, would agree as well as that."
    return Explanation(is_copy=verdict.proven, reason=reason, closest=heard[0].match, regions=regions)


def _regions(verdict: Verdict) -> tuple[Region, ...]:
    alignment = verdict.alignment
    if verdict.comparison is None or not alignment.plausible:
        return ()
    blocks: Array = verdict.comparison.blocks
    grid = verdict.comparison.window.grid(blocks.shape[1], blocks.shape[0])
    onto_work, onto_image = (
        alignment.work.box.onto_unit() @ grid,
        alignment.image.box.onto_unit() @ alignment.matrix @ grid,
    )
    return tuple(
        Region(
            in_work=mapped(onto_work, corners := Box(column, row, 1, 1).corners()),
            in_image=mapped(onto_image, corners),
            agrees=bool(blocks[row, column, SOFT] > AGREES),
        )
        for row, column in np.argwhere((blocks[..., SEEN] > 0) & (blocks[..., WORK_DETAIL] > FLAT)).tolist()
    )
