"""Joins the columns of fingerprints or of segments into those of one segment.

Beside a fingerprint's columns (see fingerprints.py), a segment has:

- `ids`, the id of the view in each slot (see views.py), and `by_id`, the slots in order of id;
- `starts`, which makes its features an inverted file (see postings.py);
- `sketch_slots`, the slot of each sketch, and the rough filter's table (see rough_filter.py);
- for works, `pixel_ends`, where each one's pixels end.
"""

from collections.abc import Collection, Sequence

import numpy as np

from ndr_core import postings, rough_filter
from ndr_core.arrays import Array, Bytes, Ints
from ndr_core.errors import NdrError
from ndr_core.packing import Columns
from ndr_core.postings import MOST_SLOTS, Postings
from ndr_core.views import VIEW_BITS

_OF_SKETCHES = ("boxes", "vectors", "bits", "limits", "axes")


def as_segment(id: int, fingerprint: Columns) -> Columns:
    """A view's columns, with what `merged` needs of a segment's."""
    return fingerprint | {
        "ids": np.array([id], np.int64),
        "starts": np.array([0, len(fingerprint["keys"])], np.uint32),
        "sketch_slots": np.zeros(len(fingerprint["boxes"]), np.int32),
        "pixel_ends": np.array([len(fingerprint.get("pixels", ()))], np.int64),
    }


def merged(parts: Sequence[Columns], removed: Collection[int] = ()) -> tuple[Columns, list[Bytes]]:
    """The columns but `pixels`, and the pieces of that one: it is the largest, and need not be in memory."""
    if not parts:
        return {"ids": np.empty(0, np.int64)}, []
    if len({(part["model"].tobytes(), "pixels" in part) for part in parts}) > 1:
        raise NdrError("a segment holds works or images of one model: describe them all with the same model.")

    def column(name: str) -> Array:
        return np.concatenate([part[name] for part in parts])

    ids, firsts = column("ids"), np.cumsum([0] + [len(part["ids"]) for part in parts])
    kept = ~np.isin(ids >> VIEW_BITS, np.fromiter(removed, np.int64))
    if kept.sum() > MOST_SLOTS:
        raise NdrError(f"a segment holds at most {MOST_SLOTS:,} pictures: put several segments in an Index.")
    renumbered = np.where(kept, np.cumsum(kept) - 1, -1)
    numbers = [(part, renumbered[first:end]) for part, first, end in zip(parts, firsts, firsts[1:], strict=False)]
    files = [(Postings(part["starts"], part["keys"], part["places"]), slots) for part, slots in numbers]
    owners = np.concatenate([slots[part["sketch_slots"]] for part, slots in numbers])
    columns = {"model": parts[0]["model"], "ids": ids[kept], "by_id": np.argsort(ids[kept])}
    columns |= postings.joined(files, int(kept.sum()))._asdict()
    columns |= {name: column(name)[owners >= 0] for name in _OF_SKETCHES if name in parts[0]}
    columns |= rough_filter.table(columns["vectors"], columns.get("bits"))._asdict()
    columns["sketch_slots"] = owners[owners >= 0].astype(np.int32)
    if "pixels" not in parts[0]:
        return columns, []
    pieces = [piece for part, slots in numbers for piece in _pixels_of(part, slots)]
    ends = np.cumsum([len(piece) for piece in pieces], dtype=np.int64)
    return columns | {"sizes": column("sizes")[kept], "pixel_ends": ends}, pieces or [np.empty(0, np.uint8)]


def _pixels_of(part: Columns, slots: Ints) -> list[Bytes]:
    ends = part["pixel_ends"].tolist()
    return [part["pixels"][start:end] for start, end, slot in zip([0, *ends], ends, slots, strict=False) if slot >= 0]
