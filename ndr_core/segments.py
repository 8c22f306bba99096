"""The inverted file: immutable segments of fingerprints, and the index that joins them."""

import mmap
import os
import tempfile
import weakref
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from ndr_core.arrays import Array, Bytes, Ints
from ndr_core.errors import NdrError
from ndr_core.fingerprints import read_fingerprint
from ndr_core.merging import as_segment, merged
from ndr_core.packing import Columns, pack, unpack
from ndr_core.views import MOST_VIEWS, VIEW_BITS, view_id
from ndr_core.work_pixels import WorkPixels

# Fingerprints that are unpacked at once, while a segment is built.
STEP = 2000
_CHUNK = 1 << 20


class Segment:
    """The fingerprints of some works, or of some images, with their features sorted by word."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.ids: Ints = columns["ids"]  # Of views.
        self._pictures = int(np.count_nonzero(self.ids % MOST_VIEWS == 0))
        self.model = columns["model"].tobytes().decode() if len(self.ids) else None

    def __len__(self) -> int:
        return self._pictures

    @classmethod
    def build(cls, entries: Iterable[tuple[int, bytes]], into: Path | None = None) -> "Segment":
        """With `into`, the segment is saved there and opened, and the works' pixels are never all in memory."""
        singles = (
            as_segment(view_id(id, number), view)
            for id, fingerprint in entries
            for number, view in enumerate(read_fingerprint(fingerprint))
        )
        steps = iter(lambda: list(islice(singles, STEP)), [])
        if into is None:
            return _joined(list(singles))
        with tempfile.TemporaryDirectory(dir=into.parent, prefix=".") as folder:
            return cls.merge([_joined(step, into=Path(folder, str(i))) for i, step in enumerate(steps)], into=into)

    @classmethod
    def merge(cls, segments: Sequence["Segment"], removed: Collection[int] = (), into: Path | None = None) -> "Segment":
        return _joined([segment.columns for segment in segments if len(segment.ids)], removed, into)

    @classmethod
    def open(cls, path: Path, *, verify: bool = True) -> "Segment":
        """Maps a saved segment into memory, which the processes of a machine then share."""
        try:
            return _SavedSegment(path, verify)
        except ValueError as error:
            raise NdrError(f"{path} is damaged ({error}): delete it, and build it again.") from error

    def save(self, path: Path) -> None:
        _save(self.columns, path)

    def pixels(self, slot: int) -> WorkPixels:
        ends = self.columns["pixel_ends"]
        return WorkPixels(self.columns["sizes"][slot], self._read(int(ends[slot - 1]) if slot else 0, int(ends[slot])))

    def _read(self, start: int, end: int) -> Bytes:
        return self.columns["pixels"][start:end]


class _SavedSegment(Segment):
    """Reads pixels from the file, not through the map, so they take no room in the process."""

    def __init__(self, path: Path, verify: bool) -> None:
        self._file = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        # Copy-on-write, though nothing writes: numba would compile each kernel again for read-only arrays.
        data = np.frombuffer(mmap.mmap(self._file, 0, access=mmap.ACCESS_COPY), np.uint8)
        if verify and self._checksum(len(data) - 4) != int.from_bytes(data[-4:].tobytes(), "little"):
            raise ValueError("its checksum is wrong")
        super().__init__(unpack(data))
        self._first_pixel = self.columns.get("pixels", data).ctypes.data - data.ctypes.data

    def _checksum(self, size: int) -> int:
        checksum = 0
        for at in range(0, size, _CHUNK):
            checksum = zlib.crc32(os.pread(self._file, min(_CHUNK, size - at), at), checksum)
        return checksum

    def _read(self, start: int, end: int) -> Bytes:
        return np.frombuffer(os.pread(self._file, end - start, self._first_pixel + start), np.uint8)


def _joined(parts: Sequence[Columns], removed: Collection[int] = (), into: Path | None = None) -> Segment:
    columns, pixels = merged(parts, removed)
    if into is None:
        return Segment(columns | {"pixels": np.concatenate(pixels)} if pixels else columns)
    _save({**columns, "pixels": pixels} if pixels else columns, into)
    return Segment.open(into, verify=False)


def _save(columns: Mapping[str, Array | list[Array]], path: Path) -> None:
    """Writes the packed columns and their CRC-32. The file appears whole or not at all."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        partial, checksum = Path(folder, path.name), 0
        with partial.open("wb", buffering=_CHUNK) as file:
            for piece in pack(columns):
                file.write(piece)
                checksum = zlib.crc32(piece, checksum)
            file.write(checksum.to_bytes(4, "little"))
        os.replace(partial, path)


class Index:
    """Segments searched as one, less the ids in `removed`."""

    def __init__(self, segments: Sequence[Segment] = (), removed: Collection[int] = ()) -> None:
        self.segments = [segment for segment in segments if len(segment)]
        self.removed: Ints = np.sort(np.fromiter(removed, np.int64))

    @cached_property
    def alive(self) -> list[Bytes]:
        """For each segment, 1 for each slot that is not removed."""
        return [
            np.isin(segment.ids >> VIEW_BITS, self.removed, invert=True).view(np.uint8) for segment in self.segments
        ]

    @cached_property
    def size(self) -> int:
        return sum(int(np.count_nonzero(alive)) for alive in self.alive)

    def pixels(self, id: int) -> WorkPixels:
        """Of the view with this id."""
        for segment in self.segments:
            order = segment.columns["by_id"]
            at = segment.ids.searchsorted(id, sorter=order)
            if at < len(order) and segment.ids[order[at]] == id:
                return segment.pixels(int(order[at]))
        raise KeyError(id)


class SavedIndex:
    """An index that pickles as the path of its one segment, so that processes share its memory."""

    def __init__(self, entries: Iterable[tuple[int, bytes]], path: Path) -> None:
        Segment.build(entries, into=path)
        self.path = path

    @cached_property
    def index(self) -> Index:
        return Index([Segment.open(self.path, verify=False)])

    def __getstate__(self) -> dict[str, Path]:
        return {"path": self.path}
