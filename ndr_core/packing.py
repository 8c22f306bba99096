"""Named arrays as one run of bytes: the format of fingerprints, and of the files of segments.

The bytes are MAGIC, the length of a JSON header as 4 little-endian bytes, the header, and each array's
values. The header maps each name to its type, shape and offset from the end of the header.
"""

import json
import math
from collections.abc import Iterator, Mapping

import numpy as np

from ndr_core.arrays import Array, Bytes

Columns = dict[str, Array]

MAGIC = b"NDR2"
ALIGNMENT = 8


def pack(arrays: Mapping[str, Array | list[Array]]) -> Iterator[bytes | memoryview]:
    """The pieces of the packed form, in order. A list of arrays is packed as one. Large arrays are not copied."""
    lists = {name: value if isinstance(value, list) else [value] for name, value in arrays.items()}
    entries, offset = {}, 0
    for name, parts in lists.items():
        entries[name] = parts[0].dtype.str, (sum(map(len, parts)), *parts[0].shape[1:]), offset
        offset += sum(part.nbytes for part in parts)
        offset += -offset % ALIGNMENT
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % ALIGNMENT)
    yield MAGIC + len(header).to_bytes(4, "little") + header
    for parts in lists.values():
        yield from (np.ascontiguousarray(part).reshape(-1).view(np.uint8).data for part in parts)
        yield bytes(-sum(part.nbytes for part in parts) % ALIGNMENT)


def unpack(data: Bytes) -> Columns:
    """Views into the data. Raises ValueError if they are not of this form, or are cut short."""
    if data[:4].tobytes() != MAGIC:
        raise ValueError("it has another format")
    start = 8 + int.from_bytes(data[4:8].tobytes(), "little")
    try:
        return {
            name: np.frombuffer(data, dtype, math.prod(shape), start + offset).reshape(shape)
            for name, (dtype, shape, offset) in json.loads(data[8:start].tobytes()).items()
        }
    except TypeError as error:
        raise ValueError(error) from error
