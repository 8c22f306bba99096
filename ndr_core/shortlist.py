"""Puts an image's proposals to the judges, best first, until it is no longer worth it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from ndr_core.alignment import Alignment
from ndr_core.fingerprints import Description
from ndr_core.model import Model
from ndr_core.poses import UNUSUAL
from ndr_core.proposals import CHECKING, Channel, Proposal, global_proposals, local_proposals
from ndr_core.segments import Index
from ndr_core.verification import Verdict
from ndr_core.work_pixels import WorkPixels

# A channel is given up after this many of its proposals are dismissed at a glance. Proven ones do not count,
# so a picture alerts for every registration, and near misses count little, so a series cannot hide the true work.
PATIENCE = {Channel.LOCAL: 3.0, Channel.GLOBAL: 2.0}
NEAR_MISS = 0.25
MOST_GLOBAL = 48
# In all but a few copies, this much of one picture lies within the other.
USUALLY_CONTAINED = 0.75
# Once a match covers this much of an image, weak proposals are no longer heard.
EXPLAINED, WEAK_VOTES, WEAK_DISTANCE = 0.7, 1.0, 0.5

Hear = Callable[[Proposal, Alignment], Verdict]
# For each work that was heard, its best verdict and the channels that proposed it.
Heard = dict[int, tuple[Verdict, set[Channel]]]


def hear_shortlist(
    image: Description, watchlist: Index, model: Model, hear: Hear, patiences: Mapping[Channel, float] = PATIENCE
) -> Heard:
    verdicts: dict[int, Verdict] = {}
    proposers: defaultdict[int, set[Channel]] = defaultdict(set)
    pixels: dict[int, WorkPixels] = {}
    proof: Proposal | None = None
    for channel, patience in patiences.items():
        for proposal in _proposals(channel, image, watchlist, model):
            proposers[proposal.id].add(channel)
            earlier = verdicts.get(proposal.id)
            if earlier and earlier.proven:
                continue
            if patience <= 0 or (proof and _outweighed(proposal, proof)):
                break
            if proposal.id not in pixels:
                pixels[proposal.id] = watchlist.pixels(proposal.id)
            alignment = Alignment(pixels[proposal.id], image.picture, proposal.matrix, negative=proposal.negative)
            if channel is Channel.LOCAL and proposal.votes < UNUSUAL * CHECKING.votes and not _is_usual(alignment):
                patience -= NEAR_MISS
                continue
            verdict = hear(proposal, alignment)
            if not earlier or verdict.rank > earlier.rank:
                verdicts[proposal.id] = verdict
            if verdict.proven and alignment.image_share > EXPLAINED:
                proof = proposal
            patience -= 0 if verdict.proven else NEAR_MISS if verdict.stages > 1 else 1
    return {id: (verdict, proposers[id]) for id, verdict in verdicts.items()}


def _is_usual(alignment: Alignment) -> bool:
    return max(alignment.work_share, alignment.image_share) >= USUALLY_CONTAINED


def _outweighed(proposal: Proposal, proof: Proposal) -> bool:
    """Whether a proposal is weak, and clearly weaker than a proven one: it could be that work's second registration."""
    if proposal.channel is Channel.LOCAL:
        return proposal.votes < min(WEAK_VOTES, proof.votes / 2)
    return proposal.distance > WEAK_DISTANCE and (
        proof.channel is Channel.LOCAL or proposal.distance > 1.2 * proof.distance
    )


def _proposals(channel: Channel, image: Description, watchlist: Index, model: Model) -> Iterable[Proposal]:
    if channel is Channel.LOCAL:
        return local_proposals(image.words, watchlist)
    return global_proposals(image.sketches, watchlist, model.texture, MOST_GLOBAL)
