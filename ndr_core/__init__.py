"""Finds copies of registered works in images. See docs/library.md.

The names below are imported when first used, because numba and OpenCV are slow to import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ndr_core.errors import NdrError, UnreadablePicture

if TYPE_CHECKING:
    from ndr_core.matcher import Matcher
    from ndr_core.matches import Match
    from ndr_core.model import Model
    from ndr_core.monitor import Monitor
    from ndr_core.segments import Index, Segment

__all__ = ["Index", "Match", "Matcher", "Model", "Monitor", "NdrError", "Segment", "UnreadablePicture"]

_HOMES = {
    "Index": "segments",
    "Match": "matches",
    "Matcher": "matcher",
    "Model": "model",
    "Monitor": "monitor",
    "Segment": "segments",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
