"""Named arrays as one run of bytes: the format of fingerprints, and of the files of segments.

The bytes are MAGIC, the length of a JSON header as 4 little-endian bytes, the header, and each array's
values. The header maps each name to its type, shape and offset from the end of the header.
"""

import json
import math
from collections.abc import Iterator, Mapping

import numpy as np

from ndr_core.arrays import Array, Bytes

MAGIC = b"NDR1"
ALIGNMENT = 8


def pack(arrays: Mapping[str, Array]) -> Iterator[bytes | memoryview]:
    """The pieces of the packed form, in order. Large arrays are not copied."""
    entries, offset = {}, 0
    for name, array in arrays.items():
        entries[name] = array.dtype.str, array.shape, offset
        offset += array.nbytes + -array.nbytes % ALIGNMENT
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % ALIGNMENT)
    yield MAGIC + len(header).to_bytes(4, "little") + header
    for array in arrays.values():
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        yield bytes(-array.nbytes % ALIGNMENT)


def unpack(data: Bytes) -> dict[str, Array]:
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
