"""Looks a picture's words up in the inverted file, and weighs the features that answer."""

import numpy as np

from ndr_core.arrays import Array, Bits, Floats, Ints, inlined, kernel, signed
from ndr_core.codebook import LOOKUPS, SIGNATURE_AXES, WORD_BITS
from ndr_core.keypoints import POLARITY
from ndr_core.lanes import Lanes, bits, load, lowest_bit, popcount, prefetch
from ndr_core.postings import RUN, SIGNATURE, bucket_bits, locate
from ndr_core.segments import Index
from ndr_core.words import Words

# Columns of a hit. KEY is the view's id times 4, plus 2 if it is mirrored and 1 if it is a negative.
KEY, FEATURE, PLACE = range(3)

# Distances between signatures run from 0 to 64. Unrelated features in one word are about 30 apart.
MOST_DISTANCE = 16
# A word holds a feature's match this much less often, the later it is among the feature's lookups.
_RARITY = (np.arange(1, LOOKUPS + 1) ** 1.3).astype(np.float32)
_WEIGHTS = np.exp(-((np.arange(MOST_DISTANCE + 1) / 12) ** 2)).astype(np.float32)
# Columns of a feature's tally, after its number of hits at each distance: the distance up to which it still keeps
# them, and how many those are.
_LIMIT, _KEPT = MOST_DISTANCE + 1, MOST_DISTANCE + 2
# Lookups whose memory is asked for ahead of their turn.
_AHEAD = 12


def collect_hits(words: Words, index: Index, budget: int, most: int) -> tuple[Ints, Floats]:
    """(n, 3) hits in order of KEY, and their weights. Neither depends on how the index is cut into segments.

    At most about `budget` stored features are compared, however many there are. A feature keeps its `most` nearest
    hits, and all that tie with them.
    """
    keys, sure, flipped, _ = words.candidates
    files = [(each.columns["starts"], each.columns["keys"]) for each in index.segments]
    found = [find_buckets(keys, starts) for starts, _ in files]
    if sum(size for _, size in found) > budget:
        lengths = [list_lengths(keys, spans, *file) for (spans, _), file in zip(found, files, strict=True)]
        skipped = too_dear(np.sum(lengths, axis=0), budget)
        for spans, _ in found:
            spans[skipped] = 0
    tallies = np.zeros((len(keys), _KEPT + 1), np.int32)
    tallies[:, _LIMIT] = MOST_DISTANCE
    near = [
        probe(keys, sure, spans, *file, alive, tallies, most)
        for (spans, _), file, alive in zip(found, files, index.alive, strict=True)
    ]
    totals = total_weights(tallies)
    parts = [
        resolve(each, tallies, totals, words.points, flipped, *file, segment.columns["places"], segment.ids)
        for each, file, segment in zip(near, files, index.segments, strict=True)
    ]
    hits, weights, ranks = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(ranks)
    return hits.take(order, axis=0), weights[order]


@kernel
def find_buckets(keys: Bits, starts: Array) -> tuple[Array, int]:
    """The (n * LOOKUPS, 2) start and end of each lookup's bucket in one segment, and the sum of their lengths."""
    spans, size, flat, width = np.empty((keys.size, 2), np.uint32), 0, keys.ravel(), bucket_bits(starts)
    for i in range(len(flat)):
        prefetch(starts, locate(flat[min(i + 4 * _AHEAD, len(flat) - 1)], width)[0])
        bucket = locate(flat[i], width)[0]
        spans[i, 0], spans[i, 1] = starts[bucket], starts[bucket + 1]
        size += signed(spans[i, 1]) - signed(spans[i, 0])
    return spans, size


@kernel
def list_lengths(keys: Bits, spans: Array, starts: Array, stored: Bits) -> Ints:
    """How many features of each lookup's bucket have its very word."""
    lengths, flat, width = np.zeros(len(spans), np.int64), keys.ravel(), bucket_bits(starts)
    rest = (1 << WORD_BITS) - (1 << width)
    for i in range(len(spans)):
        start, end, key = signed(spans[i, 0]), signed(spans[i, 1]), locate(flat[i], width)[1]
        if not rest:
            lengths[i] = end - start
            continue
        prefetch(stored, spans[min(i + _AHEAD, len(spans) - 1), 0])
        for at in range(start, end, RUN):
            lengths[i] += popcount(bits((load(stored, at, RUN) ^ key) & rest <= 0) & _within(at, end))
    return lengths


@kernel
def too_dear(lengths: Ints, budget: int) -> Array:
    """The lookups to leave out: long lists, which hold what many pictures share, and unlikely words."""
    prices = np.empty(len(lengths), np.float32)
    for i in range(len(lengths)):
        prices[i] = lengths[i] * _RARITY[i % LOOKUPS]
    # A float's top bits rank it to within a fifth.
    classes, spent = prices.view(np.int32) >> 21, np.zeros(1024, np.int64)
    for i in range(len(lengths)):
        spent[classes[i]] += lengths[i]
    dearest = 0
    while dearest < len(spent) and spent[dearest] <= budget:
        budget, dearest = budget - spent[dearest], dearest + 1
    skipped: Array = classes >= dearest
    return skipped


@inlined
def _within(at: int, end: int) -> int:
    return (1 << min(RUN, end - at)) - 1


@kernel
def probe(
    keys: Bits, sure: Bits, spans: Array, starts: Array, stored: Bits, alive: Array, tallies: Array, most: int
) -> Ints:
    """The near signatures of one segment, each as position << 26 | lookup << 6 | distance. Adds them to `tallies`.

    A sure bit counts three times as much as another.
    """
    busy, size = np.empty(len(spans) + _AHEAD, np.int64), 0
    total, flat, masks, width = 0, keys.ravel(), sure.ravel(), bucket_bits(starts)
    for i in range(len(spans)):
        busy[size], length = i, signed(spans[i, 1]) - signed(spans[i, 0])
        size, total = size + (length > 0), total + length
    busy[size:] = 0
    near, count, rest = np.empty(total + 1, np.int64), 0, (1 << WORD_BITS) - (1 << width)
    for turn in range(size):
        i, later = busy[turn], busy[turn + _AHEAD]
        for line in range(min(8, (signed(spans[later, 1]) - signed(spans[later, 0]) + 15) // 8)):
            prefetch(stored, spans[later, 0] + 8 * line)
        key, mask, end = locate(flat[i], width)[1], masks[i], signed(spans[i, 1])
        whole, feature = 2 * SIGNATURE_AXES + 2 * signed(popcount(mask)), i // LOOKUPS
        for at in range(signed(spans[i, 0]), end, RUN):
            prefetch(stored, at + 64)
            differing, farthest = load(stored, at, RUN) ^ key, whole * (tallies[feature, _LIMIT] + 1) - 1 >> 6
            passed = bits((_apart(differing, mask) <= farthest) & (differing & rest <= 0)) & _within(at, end)
            while passed:
                position, passed = at + lowest_bit(passed), passed & (passed - 1)
                distance = signed(np.uint32(signed(_apart(stored[position] ^ key, mask)) << 6) // np.uint32(whole))
                if alive[signed(stored[position]) & (1 << width) - 1] and _keeps(tallies, feature, distance, most):
                    near[count], count = position << 26 | i << 6 | distance, count + 1
    return near[:count]


@inlined
def _apart(differing: Lanes, sure: np.uint64) -> Lanes:
    return popcount(differing & SIGNATURE) + popcount(differing & sure) * np.uint64(2)


@inlined
def _keeps(tallies: Array, feature: int, distance: int, most: int) -> bool:
    """Counts a hit if it is within the feature's limit. The limit falls once enough hits are nearer."""
    if distance > tallies[feature, _LIMIT]:
        return False
    tallies[feature, distance] += 1
    tallies[feature, _KEPT] += 1
    while tallies[feature, _KEPT] - tallies[feature, tallies[feature, _LIMIT]] >= most:
        tallies[feature, _KEPT] -= tallies[feature, tallies[feature, _LIMIT]]
        tallies[feature, _LIMIT] -= 1
    return True


@kernel
def total_weights(tallies: Array) -> Floats:
    """Of the hits that each feature keeps."""
    totals = np.zeros(len(tallies), np.float32)
    for feature in range(len(tallies)):
        for distance in range(MOST_DISTANCE + 1):
            totals[feature] += (distance <= tallies[feature, _LIMIT]) * tallies[feature, distance] * _WEIGHTS[distance]
    return totals


@kernel
def resolve(
    near: Ints,
    tallies: Array,
    totals: Floats,
    points: Floats,
    flipped: Array,
    starts: Array,
    stored: Bits,
    places: Array,
    ids: Ints,
) -> tuple[Ints, Floats, Ints]:
    """The hits that are kept, their weights, and numbers that put them in order.

    A feature with many hits (a letter, a shared logo) gives less to each.
    """
    count, slot_mask = 0, (1 << bucket_bits(starts)) - 1
    for each in near:
        near[count] = each
        count += each & 63 <= tallies[(each >> 6 & 0xFFFFF) // LOOKUPS, _LIMIT]
    hits, weights, ranks = np.empty((count, 3), np.int64), np.empty(count, np.float32), np.empty(count, np.int64)
    for n in range(count):
        prefetch(places, near[min(n + 2 * _AHEAD, count - 1)] >> 26)
        prefetch(stored, near[min(n + 2 * _AHEAD, count - 1)] >> 26)
        position, (feature, k) = near[n] >> 26, divmod(near[n] >> 6 & 0xFFFFF, LOOKUPS)
        place, weight = signed(places[position]), _WEIGHTS[near[n] & 63]
        mirrored, negative = (place >> 30 & 1) ^ flipped[feature, k], (place >> 31) ^ (points[feature, POLARITY] < 0)
        key = ids[signed(stored[position]) & slot_mask] * 4 + mirrored * 2 + negative
        hits[n, KEY], hits[n, FEATURE], hits[n, PLACE] = key, feature, place
        weights[n], ranks[n] = weight * np.sqrt(weight / totals[feature]), key << 21 | feature << 7 | place % 127
    return hits, weights, ranks
