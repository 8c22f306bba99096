"""Shortlists the archived images that may hold a work.

A feature keeps only its nearest hits, so a work's many close copies would hide its faint ones. The search therefore
sets aside those that it is sure of and looks again, until it finds few.
"""

from collections.abc import Iterator
from itertools import islice

from ndr_core.fingerprints import Description
from ndr_core.proposals import SEARCHING, Budget, Proposal, global_proposals, local_proposals
from ndr_core.segments import Index
from ndr_core.texture import TextureSpace
from ndr_core.views import picture_of

# A round names every image with this many votes, or this near a texture vector, and this many more from each channel.
SURE_VOTES, SURE_DISTANCE, DOUBTFUL = 1.5, 0.35, 32
# With fewer sure images than this, none has been crowded out.
CROWD = 24
# A round keeps this many hits a feature for each sure image of the round before, up to a limit that bounds its memory.
GROWTH, MOST_HITS = 4, 2048
# A shared logo could bring a new crowd for ever. So many rounds still reach tens of thousands of copies.
MOST_ROUNDS = 20


def suspects_of(work: Description, archive: Index, space: TextureSpace) -> set[int]:
    found: set[int] = set()
    budget = SEARCHING
    for _ in range(MOST_ROUNDS):
        proposals = list(_proposals(work, archive, space, budget))
        found.update(picture_of(proposal.id) for proposal in proposals)
        sure = {picture_of(proposal.id) for proposal in proposals if _is_sure(proposal)}
        if len(sure) < CROWD and budget == SEARCHING:
            break
        archive = Index(archive.segments, [*archive.removed.tolist(), *sure])
        budget = SEARCHING._replace(hits=min(MOST_HITS, GROWTH * len(sure))) if len(sure) >= CROWD else SEARCHING
    return found


def _is_sure(proposal: Proposal) -> bool:
    return proposal.votes >= SURE_VOTES or proposal.distance <= SURE_DISTANCE


def _proposals(work: Description, archive: Index, space: TextureSpace, budget: Budget) -> Iterator[Proposal]:
    for channel in (
        iter(global_proposals(work.sketches, archive, space, DOUBTFUL + budget.hits, budget)),
        local_proposals(work.words, archive, budget),
    ):
        for proposal in channel:
            yield proposal
            if not _is_sure(proposal):
                break
        yield from islice(channel, DOUBTFUL - 1)
