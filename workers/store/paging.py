"""Cursors. One names a place by a time and a random id, so it outlives its row and tells nothing of other rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Generic, NamedTuple, Self, TypeVar
from uuid import UUID

from ndr_core.errors import NdrError

T = TypeVar("T")

_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class Cursor(NamedTuple):
    time: datetime
    id: UUID

    def __str__(self) -> str:
        return f"{(self.time - _EPOCH) // _TICK:x}.{self.id.hex}"

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        if not text:
            return None
        ticks, _, id = text.partition(".")
        try:
            return cls(_EPOCH + int(ticks, 16) * _TICK, UUID(id))
        except (ValueError, OverflowError):
            raise NdrError("The cursor is not valid: pass the `next` of an earlier answer as it is.") from None


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    next: Cursor | None  # None on the last page

    @classmethod
    def cut(cls, fetched: Sequence[T], limit: int, place: Callable[[T], Cursor]) -> "Page[T]":
        """A page from up to `limit` + 1 items, of which the last only shows that there are more."""
        return cls(fetched[:limit], place(fetched[limit - 1]) if len(fetched) > limit else None)
