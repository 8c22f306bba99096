"""Looks a picture's words up in the inverted file, and weighs the features that answer."""

import numpy as np

from ndr_core.arrays import Array, Bits, Floats, Ints, kernel, popcount
from ndr_core.keypoints import POLARITY
from ndr_core.segments import Index
from ndr_core.words import Words

# Columns of a hit. KEY is the picture's id times 4, plus 2 if it is mirrored and 1 if it is a negative.
KEY, FEATURE, PLACE, DISTANCE = range(4)

# Signatures of unrelated features in one word differ in about 30 of their 64 bits.
MOST_BITS = 20
# A feature keeps about this many of its nearest hits, and all that tie with them.
MOST_HITS = 12

_WEIGHTS = np.exp(-((np.arange(MOST_BITS + 1) / 14) ** 2)).astype(np.float32)


def collect_hits(words: Words, index: Index) -> tuple[Ints, Floats]:
    """(n, 4) hits in order of KEY, and their weights. Neither depends on how the index is cut into segments."""
    light = (words.points[:, POLARITY] < 0).view(np.uint8)
    found = [np.empty((0, 4), np.int64)]
    for segment in index.segments:
        postings = (segment.columns[name] for name in ("starts", "signatures", "places", "slots", "ids"))
        found.append(probe(words.words, words.signatures, words.flipped, light, *postings))
    hits = np.concatenate(found)
    if len(index.removed):
        hits = hits[~np.isin(hits[:, KEY] >> 2, index.removed)]
    hits, weights = weigh(hits, len(light))
    order = np.argsort(hits[:, KEY] << 24 | hits[:, FEATURE] << 12 | hits[:, PLACE] & 0xFFF)
    return hits[order], weights[order]


@kernel
def probe(
    words: Array,
    signatures: Bits,
    flipped: Array,
    light: Array,
    starts: Array,
    stored: Bits,
    places: Array,
    slots: Array,
    ids: Ints,
) -> Ints:
    """The hits of (n, k) words in one segment."""
    total = touched = 0
    for word in words.ravel():
        total += starts[word + 1] - starts[word]
        # Reading the head of every list first lets the waits for memory overlap.
        touched += starts[word] < starts[word + 1] and stored[starts[word]] == 0
    near, count = np.empty(total + touched + 1, np.int64), 0
    for i, signature in enumerate(signatures.ravel()):
        word = words[i // words.shape[1], i % words.shape[1]]
        first, end = int(np.int64(starts[word])), int(np.int64(starts[word + 1]))
        for start in range(first, end, 64):
            passed = np.uint64(0)
            for j in range(min(64, end - start)):
                passed |= np.uint64(popcount(stored[np.uint64(start + j)] ^ signature) <= MOST_BITS) << np.uint64(j)
            while passed:
                at = start + popcount(~passed & (passed - np.uint64(1)))
                near[count] = at << 24 | i << 8 | popcount(stored[at] ^ signature)
                passed, count = passed & (passed - np.uint64(1)), count + 1
    hits = np.empty((count, 4), np.int64)
    for n in range(count):
        at, (feature, k) = near[n] >> 24, divmod(near[n] >> 8 & 0xFFFF, words.shape[1])
        place = np.int64(places[at])
        mirrored, negative = ((place >> 30 & 1) ^ flipped[feature, k], (place >> 31) ^ light[feature])
        hits[n, KEY] = ids[slots[at]] * 4 + mirrored * 2 + negative
        hits[n, FEATURE], hits[n, PLACE], hits[n, DISTANCE] = (feature, place, near[n] & 255)
    return hits


@kernel
def weigh(hits: Ints, features: int) -> tuple[Ints, Floats]:
    """Keeps each feature's nearest hits. A feature with many (a letter, a shared logo) gives less to each."""
    counts = np.zeros((features, MOST_BITS + 1), np.int32)
    for hit in hits:
        counts[hit[FEATURE], hit[DISTANCE]] += 1
    limits, totals = np.zeros(features, np.int64), np.zeros(features, np.float32)
    for feature in range(features):
        seen = 0
        for distance in range(MOST_BITS + 1):
            if seen < MOST_HITS:
                limits[feature] = distance
            seen += counts[feature, distance]
            totals[feature] += counts[feature, distance] * _WEIGHTS[distance]
    kept, weights, count = np.empty_like(hits), np.empty(len(hits), np.float32), 0
    for hit in hits:
        if hit[DISTANCE] <= limits[hit[FEATURE]]:
            weight = _WEIGHTS[hit[DISTANCE]]
            weights[count] = weight * np.sqrt(weight / totals[hit[FEATURE]])
            for column in range(4):
                kept[count, column] = hit[column]
            count += 1
    return kept[:count], weights[:count]
