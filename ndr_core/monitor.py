"""The matcher with a watchlist of its own, for programs that need no service."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ndr_core.errors import NdrError, UnreadablePicture
from ndr_core.files import read_picture
from ndr_core.matcher import Matcher
from ndr_core.matches import Match
from ndr_core.model import Model
from ndr_core.segments import Index, Segment

Source = bytes | str | os.PathLike[str]
_Result = TypeVar("_Result")


class Monitor:
    """Takes a picture as a path or as its file's bytes, and raises UnreadablePicture if it is none."""

    def __init__(self, model: Model | None = None) -> None:
        self.matcher = Matcher(model or Model.load())
        self.works: list[str] = []  # Each work's name, at its id.
        self._waiting: list[tuple[int, bytes]] = []
        self._index = Index()

    def register(self, picture: Source, name: str | None = None) -> int:
        """Returns the work's id, which its matches carry. Its name defaults to its path."""
        id, work = len(self.works), _on(picture, self.matcher.describe)
        if not work.protectable:
            raise NdrError("the picture has too little detail to protect: register a version with more in it.")
        self._waiting.append((id, work.fingerprint))
        self.works.append(name or (f"work {id}" if isinstance(picture, bytes) else os.fspath(picture)))
        return id

    def check(self, picture: Source) -> list[Match]:
        return _on(picture, lambda data: self.matcher.check(data, self.watchlist())).matches

    def watchlist(self) -> Index:
        if self._waiting:
            segments = [*self._index.segments, Segment.build(self._waiting)]
            # Sizes at least double from one segment to the one before, so there are few, and a work is seldom moved.
            while len(segments) > 1 and len(segments[-2]) < 2 * len(segments[-1]):
                segments[-2:] = [Segment.merge(segments[-2:])]
            self._index, self._waiting = Index(segments), []
        return self._index


def _on(picture: Source, act: Callable[[bytes], _Result]) -> _Result:
    """An error names the file, if there is one."""
    if isinstance(picture, bytes):
        return act(picture)
    try:
        return act(read_picture(Path(picture)))
    except UnreadablePicture as error:
        raise UnreadablePicture(f"{os.fspath(picture)}: {error}") from error
