"""The inverted file: immutable segments of fingerprints, and the index that joins them."""

import mmap
import os
import tempfile
import zlib
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from ndr_core.arrays import Array, Bits, Ints
from ndr_core.codebook import WORDS
from ndr_core.errors import NdrError
from ndr_core.fingerprints import read_fingerprint
from ndr_core.packing import pack, unpack
from ndr_core.texture import hash_codes
from ndr_core.work_pixels import WorkPixels

Columns = dict[str, Array]

# Each table's column of entry numbers, and its other columns.
TABLES = {"slots": ("words", "signatures", "places"), "sketch_slots": ("boxes", "vectors", "bits", "limits", "axes")}


class Segment:
    """The fingerprints of some works, or of some images, with their features sorted by word.

    `starts` says where each word's features begin, and `pixel_ends` where each work's pixels end.
    """

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.ids: Ints = columns["ids"]
        self.model = columns["model"].tobytes().decode() if len(self.ids) else None

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def build(cls, entries: Iterable[tuple[int, bytes]]) -> "Segment":
        return cls(_joined([_single(id, read_fingerprint(fingerprint)) for id, fingerprint in entries]))

    @classmethod
    def merge(cls, segments: Sequence["Segment"], removed: Collection[int] = ()) -> "Segment":
        gone = np.fromiter(removed, np.int64)
        return cls(_joined([_without(segment.columns, gone) for segment in segments if len(segment)]))

    @classmethod
    def open(cls, path: Path) -> "Segment":
        """Maps a saved segment into memory, which the processes of a machine then share."""
        try:
            with path.open("rb") as file:
                # Copy-on-write, though nothing writes: numba would compile each kernel again for read-only arrays.
                data = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
            if zlib.crc32(data[:-4].data) != int.from_bytes(data[-4:].tobytes(), "little"):
                raise ValueError("its checksum is wrong")
            return cls(unpack(data))
        except ValueError as error:
            raise NdrError(f"{path} is damaged ({error}): delete it, and build it again.") from error

    def save(self, path: Path) -> None:
        """Writes the packed columns and their CRC-32. The file appears whole or not at all."""
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
            partial, checksum = Path(folder, path.name), 0
            with partial.open("wb") as file:
                for piece in pack(self.columns):
                    file.write(piece)
                    checksum = zlib.crc32(piece, checksum)
                file.write(checksum.to_bytes(4, "little"))
            os.replace(partial, path)

    @cached_property
    def codes(self) -> Bits:
        return hash_codes(self.columns["vectors"])

    def pixels(self, slot: int) -> WorkPixels:
        ends = self.columns["pixel_ends"]
        return WorkPixels(
            self.columns["sizes"][slot], self.columns["pixels"][ends[slot - 1] if slot else 0 : ends[slot]]
        )


class Index:
    """Segments searched as one, less the ids in `removed`."""

    def __init__(self, segments: Sequence[Segment] = (), removed: Collection[int] = ()) -> None:
        self.segments = [segment for segment in segments if len(segment)]
        self.removed: Ints = np.sort(np.fromiter(removed, np.int64))

    def pixels(self, id: int) -> WorkPixels:
        for segment in self.segments:
            slot = int(segment.ids.searchsorted(id))
            if slot < len(segment) and segment.ids[slot] == id:
                return segment.pixels(slot)
        raise KeyError(id)


class SavedIndex:
    """An index that pickles as the path of its one segment, so that processes share its memory."""

    def __init__(self, segment: Segment, path: Path) -> None:
        segment.save(path)
        self.path = path

    @cached_property
    def index(self) -> Index:
        return Index([Segment.open(self.path)])

    def __getstate__(self) -> dict[str, Path]:
        return {"path": self.path}


def _single(id: int, columns: Columns) -> Columns:
    slots = {slot: np.zeros(len(columns[names[0]]), np.int32) for slot, names in TABLES.items()}
    ends = {"pixel_ends": np.array([len(columns["pixels"])])} if "pixels" in columns else {}
    return columns | slots | ends | {"ids": np.array([id], np.int64)}


def _without(columns: Columns, gone: Ints) -> Columns:
    """A segment's columns with the word of each feature, and without some ids."""
    columns = columns | {"words": np.repeat(np.arange(WORDS, dtype=np.uint16), np.diff(columns["starts"]))}
    kept = np.flatnonzero(~np.isin(columns["ids"], gone))
    return columns if len(kept) == len(columns["ids"]) else _taken(columns, kept)


def _taken(columns: Columns, entries: Ints) -> Columns:
    """The columns of these entries alone, in this order."""
    renumbered = np.full(len(columns["ids"]), -1, np.int32)
    renumbered[entries] = np.arange(len(entries))
    taken = {"model": columns["model"], "ids": columns["ids"][entries]}
    for slot, names in TABLES.items():
        slots = renumbered[columns[slot]]
        kept = slots >= 0
        taken |= {slot: slots[kept]} | {name: columns[name][kept] for name in names if name in columns}
    if "pixels" in columns:
        each = np.split(columns["pixels"], columns["pixel_ends"])
        taken["sizes"] = columns["sizes"][entries]
        taken["pixels"] = np.concatenate([each[-1], *(each[entry] for entry in entries)])
        taken["pixel_ends"] = np.cumsum([len(each[entry]) for entry in entries], dtype=np.int64)
    return taken


def _joined(parts: list[Columns]) -> Columns:
    """One segment's columns, with entries in order of id and features in order of word."""
    if not parts:
        return {"ids": np.empty(0, np.int64)}
    if len({(part["model"].tobytes(), "pixels" in part) for part in parts}) > 1:
        raise NdrError("a segment holds works or images of one model: describe them all with the same model.")
    entries = np.cumsum([0] + [len(part["ids"]) for part in parts], dtype=np.int32)
    offsets = dict.fromkeys(TABLES, entries)
    if "pixels" in parts[0]:
        offsets["pixel_ends"] = np.cumsum([0] + [len(part["pixels"]) for part in parts])
    columns = {"model": parts[0]["model"]} | {
        name: np.concatenate(
            [part[name] + offsets[name][i] if name in offsets else part[name] for i, part in enumerate(parts)]
        )
        for name in sorted(parts[0].keys() - {"model", "starts"})
    }
    if (np.diff(columns["ids"]) < 0).any():
        columns = _taken(columns, np.argsort(columns["ids"], kind="stable"))
    words = columns.pop("words")
    order = np.argsort(words, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(words, minlength=WORDS))]).astype(np.uint32)
    return columns | {name: columns[name][order] for name in ("slots", "signatures", "places")} | {"starts": starts}
