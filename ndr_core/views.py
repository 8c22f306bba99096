"""A file can look several ways: an animation has frames, and a transparent picture a light or a dark ground.

Each such view is matched as a picture of its own. An index knows a view by its picture's id and its number.
"""

from collections.abc import Iterable
from typing import TypeVar

import cv2
import numpy as np

from ndr_core.arrays import Bytes
from ndr_core.errors import NdrError

_Item = TypeVar("_Item")

VIEW_BITS = 4
MOST_VIEWS = 1 << VIEW_BITS
# Hits are sorted by one 64-bit number, in which an id has this much room.
MOST_IDS = 1 << 36
# Views are compared at this many pixels a side, and are alike if they differ by fewer grey levels than this.
_SIDE, ALIKE = 24, 6.0


def view_id(picture: int, number: int) -> int:
    if not 0 <= picture < MOST_IDS:
        raise NdrError(f"the id {picture} is out of range: give one from 0 to {MOST_IDS - 1:,}.")
    return picture << VIEW_BITS | number


def picture_of(view: int) -> int:
    return view >> VIEW_BITS


def most_different(views: Iterable[tuple[Bytes, _Item]]) -> list[_Item]:
    """Of pixels and their items, the first, and those least like the others. Holds at most MOST_VIEWS + 1 at a time."""
    kept: list[_Item] = []
    looks = np.empty((0, _SIDE * _SIDE), np.float32)
    for grey, item in views:
        look = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel()
        if kept and np.abs(looks - look).mean(1).min() < ALIKE:
            continue
        kept.append(item)
        looks = np.vstack([looks, look])
        if len(kept) > MOST_VIEWS:
            apart = np.abs(looks[:, None] - looks).mean(2)
            apart[np.triu_indices(len(kept))] = np.inf
            later = int(apart.min(1).argmin())
            looks = np.delete(looks, later, 0)
            del kept[later]
    return kept
