"""The one matcher that scans, workers and archive searches all call."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from ndr_core.alignment import Alignment
from ndr_core.errors import NdrError
from ndr_core.fingerprints import (
    Description,
    describe_image,
    describe_work,
    image_fingerprint,
    read_fingerprint,
    sketch,
    work_fingerprint,
)
from ndr_core.matches import Match, match_from
from ndr_core.model import Model
from ndr_core.pictures import Picture, decode
from ndr_core.proposals import Channel, Proposal, global_proposals, local_proposals
from ndr_core.pyramid import Pyramid
from ndr_core.segments import Index
from ndr_core.shortlist import MOST_GLOBAL, PATIENCE, Heard, hear_shortlist
from ndr_core.verification import verify
from ndr_core.work_pixels import VIEW_PIXELS, WorkPixels, reduced

# An archive search returns every image with this many votes for a work, and this many more from each channel.
SURE_VOTES, DOUBTFUL_SUSPECTS = 1.5, 24
# The rough filter's threshold in an archive, whose images have none of their own.
ARCHIVE_BITS = 22
# Duplicates have texture vectors this close, and each covers this much of the other.
DUPLICATE_DISTANCE, DUPLICATE_SHARE = 0.35, 0.9


@dataclass(frozen=True, kw_only=True)
class DescribedWork:
    fingerprint: bytes
    width: int
    height: int
    protectable: bool  # False if it has so little detail that even an exact copy would not match.


@dataclass(frozen=True, kw_only=True)
class CheckedImage:
    fingerprint: bytes
    width: int
    height: int
    matches: list[Match]  # Surest first.


class Matcher:
    """Methods that take a picture's bytes raise UnreadablePicture. `channels` is for measuring one alone."""

    def __init__(self, model: Model, channels: tuple[Channel, ...] = tuple(Channel)) -> None:
        self.model = model
        self._patiences = {channel: patience for channel, patience in PATIENCE.items() if channel in channels}
        self._verify = partial(verify, judges=model.judges)

    def describe(self, data: bytes) -> DescribedWork:
        picture = decode(data)
        work = describe_work(Pyramid(reduced(picture.grey, VIEW_PIXELS)), self.model)
        fingerprint = work_fingerprint(work, self.model)
        pixels = _pixels_of(fingerprint)
        matrix, inliers = work.picture.box.grid(*pixels.box[2:]), len(work.words.points) // 3
        itself = Proposal(id=0, channel=Channel.LOCAL, matrix=matrix, inliers=inliers)
        protectable = self._verify(itself, Alignment(pixels, work.picture, matrix, negative=False)).proven
        return DescribedWork(
            fingerprint=fingerprint, width=picture.width, height=picture.height, protectable=protectable
        )

    def check(self, data: bytes, watchlist: Index) -> CheckedImage:
        picture = decode(data)
        image, heard = self.hear(picture, watchlist)
        matches = [
            match_from(id, verdict, channels, picture) for id, (verdict, channels) in heard.items() if verdict.proven
        ]
        return CheckedImage(
            fingerprint=image_fingerprint(image, self.model),
            width=picture.width,
            height=picture.height,
            matches=sorted(matches, key=lambda match: (-match.score, match.work)),
        )

    def hear(self, picture: Picture, watchlist: Index) -> tuple[Description, Heard]:
        """The verdicts behind `check`, those that fell short too."""
        self._require_own(watchlist)
        image = describe_image(Pyramid(picture.grey), self.model)
        return image, hear_shortlist(image, watchlist, self.model, self._verify, self._patiences)

    def suspects(self, work_fingerprints: Sequence[bytes], archive: Index) -> list[int]:
        """The archived images that may hold one of these works, and so are worth a `check`."""
        self._require_own(archive)
        found: set[int] = set()
        for fingerprint in work_fingerprints if archive.segments else ():
            found.update(self._suspects_of(describe_work(_pixels_of(fingerprint).view, self.model), archive))
        return sorted(found)

    def duplicates(self, data: bytes, watchlist: Index) -> list[int]:
        """The works that are this same picture, perhaps at another size or quality."""
        self._require_own(watchlist)
        picture, found = Pyramid(decode(data).grey), set()
        for proposal in global_proposals(sketch(picture, [], self.model), watchlist, self.model.texture, MOST_GLOBAL):
            if proposal.distance < DUPLICATE_DISTANCE:
                alignment = Alignment(watchlist.pixels(proposal.id), picture, proposal.matrix, negative=False)
                if (
                    self._verify(proposal, alignment).proven
                    and min(alignment.work_share, alignment.image_share) > DUPLICATE_SHARE
                ):
                    found.add(proposal.id)
        return sorted(found)

    def _suspects_of(self, work: Description, archive: Index) -> set[int]:
        found = {
            p.id for p in global_proposals(work.sketches, archive, self.model.texture, DOUBTFUL_SUSPECTS, ARCHIVE_BITS)
        }
        proposals = local_proposals(work.words, archive)
        for proposal in proposals:
            found.add(proposal.id)
            if proposal.votes < SURE_VOTES:
                break
        return found | {proposal.id for proposal in islice(proposals, DOUBTFUL_SUSPECTS)}

    def _require_own(self, index: Index) -> None:
        if any(segment.model != self.model.id for segment in index.segments):
            raise NdrError("the index was made with another model: describe its pictures again with this one.")


def _pixels_of(work_fingerprint: bytes) -> WorkPixels:
    columns = read_fingerprint(work_fingerprint)
    return WorkPixels(columns["sizes"][0], columns["pixels"])
