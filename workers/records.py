"""The records that pass between the parts of the service."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from io import BufferedIOBase
from typing import TYPE_CHECKING

from workers.details import Details

if TYPE_CHECKING:
    from ndr_core import Match
    from workers.store.schema import ImageState, WorkState

# Opens an input file's content, from its start each time.
Opener = Callable[[], AbstractContextManager[BufferedIOBase]]


@dataclass(frozen=True, kw_only=True)
class Sighting:
    """Where and when the crawl saw an image."""

    url: str
    page: str | None = None
    seen_at: datetime

    def __post_init__(self) -> None:
        if self.seen_at.utcoffset() is None:
            raise ValueError("seen_at needs a time zone")


@dataclass(frozen=True, kw_only=True)
class Blob:
    """Bytes that are in the blob store."""

    sha256: str
    size: int


@dataclass(frozen=True, kw_only=True)
class Arrival:
    """A crawled image: its bytes, a reference to them, or None if they are to be fetched from the sighting's URL."""

    content: bytes | Blob | None
    sighting: Sighting


@dataclass(frozen=True, kw_only=True)
class Original:
    """A file to register as a work."""

    data: bytes
    name: str
    source: str
    details: Details = field(default_factory=Details)


@dataclass(frozen=True, kw_only=True)
class Likeness:
    """How an image holds a picture: what is stored of an `ndr_core.Match`, which explains the fields."""

    score: float
    channels: list[str]
    outline: list[list[float]]
    work_share: float
    image_share: float
    mirrored: bool
    changes: list[str]
    frame: int


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What the matcher made of a work or an image. A match names its work by watchlist position."""

    state: "WorkState | ImageState"
    problem: str | None = None
    width: int | None = None
    height: int | None = None
    fingerprint: bytes = b""
    matches: Sequence["Match"] = ()


@dataclass(frozen=True, kw_only=True)
class Skipped:
    """Input that was left out. It is `grave` if images may be missing because of it, as after damage in an archive."""

    source: str
    reason: str
    grave: bool = False
