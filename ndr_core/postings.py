"""The layout of an inverted file, and how several are joined.

It has 2 ** width buckets, one for each value of a word's top bits, and `starts` says where each begins. A stored
feature is a key and a place. The key holds, from the top: the signature, the rest of the word, and the slot of its
picture in `width` bits. So a fingerprint is an inverted file of width 0, and the table grows with what it indexes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ndr_core.arrays import Array, Bits, Ints, inlined, leaf, signed
from ndr_core.codebook import WORD_BITS
from ndr_core.lanes import lowest_bit

MOST_SLOTS = 1 << WORD_BITS
SIGNATURE = np.uint64(2**64 - 2**WORD_BITS)
# Keys are read this many at a time, so as many spare ones follow the last.
RUN = 8
# A bucket holds at least this many features on average: a cache line costs the same, full or not.
FILL = 3


class Postings(NamedTuple):
    starts: Array  # uint32
    keys: Bits
    places: Array  # uint32


def joined(parts: Sequence[tuple[Postings, Ints]], slots: int) -> Postings:
    """One file from several. Each comes with the new number of each of its slots, or -1 to leave it out."""
    most = sum(int(part.starts[-1]) for part, _ in parts)
    width = min(WORD_BITS, max((most // FILL // 2).bit_length(), max(0, slots - 1).bit_length()))
    # Shifted by one place twice over: placing the features turns the counts' sums into the starts.
    cursors = np.zeros((1 << width) + 2, np.uint32)
    for part, renumbered in parts:
        _count(part.starts, part.keys, renumbered, width, cursors[2:])
    np.cumsum(cursors, out=cursors)
    keys, places = np.zeros(int(cursors[-1]) + RUN, np.uint64), np.empty(int(cursors[-1]), np.uint32)
    for part, renumbered in parts:
        _place(*part, renumbered, width, cursors[1:], keys, places)
    return Postings(cursors[:-1], keys, places)


@inlined
def bucket_bits(starts: Array) -> int:
    return int(lowest_bit(len(starts) - 1))


@inlined
def locate(key: np.uint64, width: int) -> tuple[int, np.uint64]:
    """The bucket of a fingerprint's key in a file of this width, and its form there with a slot of 0."""
    word = signed(key) & MOST_SLOTS - 1
    return int(word >> WORD_BITS - width), key & SIGNATURE | np.uint64(word << width & MOST_SLOTS - 1)


@inlined
def _restored(stored: np.uint64, bucket: int, width: int) -> tuple[np.uint64, int]:
    """The fingerprint's key and the slot: the inverse of `locate`."""
    low = signed(stored) & MOST_SLOTS - 1
    return stored & SIGNATURE | np.uint64(bucket << WORD_BITS - width | low >> width), int(low & (1 << width) - 1)


@leaf
def _count(starts: Array, keys: Bits, renumbered: Ints, width: int, counts: Array) -> None:
    for bucket in range(len(starts) - 1):
        for at in range(starts[bucket], starts[bucket + 1]):
            key, slot = _restored(keys[at], bucket, bucket_bits(starts))
            counts[locate(key, width)[0]] += renumbered[slot] >= 0


@leaf
def _place(
    starts: Array,
    keys: Bits,
    places: Array,
    renumbered: Ints,
    width: int,
    cursors: Array,
    new_keys: Bits,
    new_places: Array,
) -> None:
    for bucket in range(len(starts) - 1):
        for at in range(starts[bucket], starts[bucket + 1]):
            key, slot = _restored(keys[at], bucket, bucket_bits(starts))
            if renumbered[slot] >= 0:
                target, stored = locate(key, width)
                to = cursors[target]
                new_keys[to], new_places[to], cursors[target] = stored | np.uint64(renumbered[slot]), places[at], to + 1
