"""The one matcher that scans, workers and archive searches all call."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from ndr_core.alignment import Alignment
from ndr_core.errors import NdrError
from ndr_core.fingerprints import (
    Description,
    describe_image,
    describe_work,
    image_columns,
    read_fingerprint,
    sketch,
    work_columns,
    write_fingerprint,
)
from ndr_core.matches import Match, match_from
from ndr_core.model import Model
from ndr_core.packing import Columns
from ndr_core.pictures import Picture, decode, decode_views
from ndr_core.proposals import Channel, Proposal, global_proposals
from ndr_core.pyramid import Pyramid
from ndr_core.segments import Index
from ndr_core.shortlist import MOST_GLOBAL, PATIENCE, hear_shortlist
from ndr_core.suspects import suspects_of
from ndr_core.verification import Verdict, verify
from ndr_core.views import picture_of
from ndr_core.work_pixels import VIEW_PIXELS, WorkPixels, reduced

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
    width: int
    height: int
    matches: list[Match]  # Surest first.
    views: list[Description] = field(repr=False, compare=False)
    model: Model = field(repr=False, compare=False)

    @cached_property
    def fingerprint(self) -> bytes:
        """For an archive. It is made when first asked for."""
        return write_fingerprint([image_columns(view, self.model) for view in self.views])


@dataclass(frozen=True, kw_only=True)
class Hearing:
    """The best verdict on one work, over its views and the image's."""

    work: int
    verdict: Verdict
    channels: set[Channel]
    picture: Picture

    @property
    def match(self) -> Match:
        return match_from(self.work, self.verdict, self.channels, self.picture)


class Matcher:
    """Methods that take a picture's bytes raise UnreadablePicture. `channels` is for measuring one alone."""

    def __init__(self, model: Model, channels: tuple[Channel, ...] = tuple(Channel)) -> None:
        self.model = model
        self._patiences = {channel: patience for channel, patience in PATIENCE.items() if channel in channels}
        self._verify = partial(verify, judges=model.judges)

    def describe(self, data: bytes) -> DescribedWork:
        pictures = decode_views(data)
        views = [self._work_view(picture) for picture in pictures]
        telling = [columns for columns, protectable in views if protectable]
        return DescribedWork(
            fingerprint=write_fingerprint(telling or [views[0][0]]),
            width=pictures[0].width,
            height=pictures[0].height,
            protectable=bool(telling),
        )

    def check(self, data: bytes, watchlist: Index) -> CheckedImage:
        pictures = decode_views(data)
        views, hearings = self.hear(pictures, watchlist)
        matches = [hearing.match for hearing in hearings if hearing.verdict.proven]
        return CheckedImage(
            width=pictures[0].width,
            height=pictures[0].height,
            matches=sorted(matches, key=lambda match: (-match.score, match.work)),
            views=views,
            model=self.model,
        )

    def hear(self, pictures: Sequence[Picture], watchlist: Index) -> tuple[list[Description], list[Hearing]]:
        """The verdicts behind `check`, those that fell short too, for the views of one image."""
        self._require_own(watchlist)
        views, best = [describe_image(Pyramid(picture.grey), self.model) for picture in pictures], dict[int, Hearing]()
        for picture, view in zip(pictures, views, strict=True):
            heard = hear_shortlist(view, watchlist, self.model, self._verify, self._patiences)
            for id, (verdict, channels) in heard.items():
                work = picture_of(id)
                if work not in best or verdict.rank > best[work].verdict.rank:
                    best[work] = Hearing(work=work, verdict=verdict, channels=channels, picture=picture)
        return views, list(best.values())

    def suspects(self, work_fingerprints: Sequence[bytes], archive: Index) -> list[int]:
        """The archived images that may hold one of these works, and so are worth a `check`."""
        self._require_own(archive)
        found: set[int] = set()
        for fingerprint in work_fingerprints if archive.segments else ():
            for view in read_fingerprint(fingerprint):
                found |= suspects_of(describe_work(_pixels_of(view).view, self.model), archive, self.model.texture)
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
                    found.add(picture_of(proposal.id))
        return sorted(found)

    def _work_view(self, picture: Picture) -> tuple[Columns, bool]:
        """What is stored of one view, and whether it would match itself."""
        work = describe_work(Pyramid(reduced(picture.grey, VIEW_PIXELS)), self.model)
        columns = work_columns(work, self.model)
        pixels = _pixels_of(columns)
        matrix, inliers = work.picture.box.grid(*pixels.box[2:]), len(work.words.points) // 3
        itself = Proposal(id=0, channel=Channel.LOCAL, matrix=matrix, inliers=inliers)
        return columns, self._verify(itself, Alignment(pixels, work.picture, matrix, negative=False)).proven

    def _require_own(self, index: Index) -> None:
        if any(segment.model != self.model.id for segment in index.segments):
            raise NdrError("the index was made with another model: describe its pictures again with this one.")


def _pixels_of(columns: Columns) -> WorkPixels:
    return WorkPixels(columns["sizes"][0], columns["pixels"])
