"""The matcher, whole or in part. As in the service, the queries are registered and the collection streams past."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ndr_core.files import read_picture
from ndr_core.fingerprints import sketch
from ndr_core.matcher import Matcher
from ndr_core.methods.interface import Answer, Search, ranked
from ndr_core.methods.lab import Lab
from ndr_core.panels import find_panels
from ndr_core.pictures import decode, decode_views
from ndr_core.proposals import Channel, global_proposals
from ndr_core.pyramid import Pyramid
from ndr_core.segments import SavedIndex
from ndr_core.shortlist import MOST_GLOBAL
from ndr_core.views import picture_of

# The score of each work that an image brings to mind. It is positive for an alert.
Check = Callable[[Matcher, SavedIndex, Path], dict[int, float]]


def verified(matcher: Matcher, watchlist: SavedIndex, path: Path) -> dict[int, float]:
    """What `ndr scan` reports, and below that the near misses."""
    hearings = matcher.hear(decode_views(read_picture(path)), watchlist.index)[1]
    verdicts = {hearing.work: hearing.verdict for hearing in hearings}
    return {work: each.log_odds if each.proven else each.confidence - 1 for work, each in verdicts.items()}


def proposed(matcher: Matcher, watchlist: SavedIndex, path: Path) -> dict[int, float]:
    """The repaired QOSS: whatever passes a work's rough filter and gates, with no look at the pixels."""
    picture = Pyramid(decode(read_picture(path)).grey)
    sketches = sketch(picture, find_panels(picture.grey), matcher.model)
    proposals = global_proposals(sketches, watchlist.index, matcher.model.texture, MOST_GLOBAL)
    return {picture_of(proposal.id): 1 - proposal.distance for proposal in reversed(proposals)}


@dataclass(frozen=True)
class Streaming:
    check: Check = verified
    channels: tuple[Channel, ...] = tuple(Channel)
    denoised: bool = True

    def index(self, lab: Lab, collection: Sequence[Path]) -> Search:
        matcher = Matcher(lab.model if self.denoised else replace(lab.model, context=None), self.channels)

        def search(queries: Sequence[Path]) -> Iterator[Answer]:
            works = lab.described(f"model {matcher.model.id}", partial(_fingerprint, matcher), queries)
            found: list[dict[int, float]] = [{} for _ in queries]
            with TemporaryDirectory(dir=lab.pool.folder) as folder:
                watchlist = SavedIndex((each for each in enumerate(works) if each[1]), Path(folder, "watchlist"))
                for item, scores in enumerate(lab.map("Checking", partial(self.check, matcher, watchlist), collection)):
                    for work, score in scores.items():
                        found[work][item] = score
            for each in found:
                items, values = np.array(list(each), np.int64), np.array(list(each.values()))
                yield ranked(items, values, alerts=int(np.count_nonzero(values > 0)))

        return search


def _fingerprint(matcher: Matcher, path: Path) -> bytes:
    """Empty for a work that is too plain to protect."""
    work = matcher.describe(read_picture(path))
    return work.fingerprint if work.protectable else b""
