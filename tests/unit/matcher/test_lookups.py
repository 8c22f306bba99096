"""The inverted file, against a comparison of every feature with every other."""

import numpy as np
import pytest

from ndr_core import Index, Segment, votes
from ndr_core.codebook import LOOKUPS, Candidates
from ndr_core.fingerprints import write_fingerprint
from ndr_core.words import Words

UNLIMITED, MOST_HITS = 10**9, 12


def fingerprint(keys, first_place):
    sketch = {"boxes": np.zeros((1, 4), np.float32), "vectors": np.zeros((1, 64), np.int8)}
    places = np.arange(first_place, first_place + len(keys), dtype=np.uint32)
    return write_fingerprint([{"model": np.zeros(1, np.uint8), "keys": keys, "places": places, **sketch}])


def asking(keys, sure=None):
    sure = np.zeros_like(keys) if sure is None else sure
    return Words(np.zeros((len(keys), 8), np.float32), Candidates(keys, sure, np.zeros(keys.shape, np.uint8), None))


def random_keys(rng, vocabulary, shape):
    """Half of the signatures' bits are 0, so that many are near."""
    return rng.integers(2**26, size=shape, dtype=np.uint64) << 20 | rng.choice(vocabulary, shape).astype(np.uint64)


def index_of(stored, cuts=(), removed=()):
    entries = [(id, fingerprint(keys, id * stored.shape[1])) for id, keys in enumerate(stored)]
    return Index([Segment.build(entries[i] for i in part) for part in np.split(np.arange(len(stored)), cuts)], removed)


@pytest.mark.parametrize("seed", range(6))
def test_hits_are_the_nearest_signatures_of_the_same_word(seed):
    rng = np.random.default_rng(seed)
    vocabulary = np.r_[0, 2**20 - 1, rng.integers(2**20, size=30), np.arange(5000, 5030)]
    stored, asked = random_keys(rng, vocabulary, (rng.integers(1, 40), 50)), random_keys(rng, vocabulary, (20, LOOKUPS))
    sure = rng.integers(2**44, size=asked.shape, dtype=np.uint64) << 20
    index = index_of(stored, np.sort(rng.integers(len(stored), size=2)), {3})
    hits, _ = votes.collect_hits(asking(asked, sure), index, UNLIMITED, MOST_HITS)

    differing, whole = asked[..., None] ^ stored.ravel(), 44 + 2 * np.bitwise_count(sure).astype(int)[..., None]
    apart = np.bitwise_count(differing >> 20).astype(int) + 2 * np.bitwise_count(differing & sure[..., None])
    near = (differing % 2**20 == 0) & (64 * apart // whole <= votes.MOST_DISTANCE) & (np.arange(stored.size) // 50 != 3)
    distances = np.where(near, 64 * apart // whole, 99)
    limits = np.sort(distances.reshape(20, -1))[:, MOST_HITS - 1]
    feature, _, place = np.nonzero(near & (distances <= limits[:, None, None]))
    assert len(hits)
    assert sorted(hits.tolist()) == sorted(np.c_[place // 50 * 64, feature, place].tolist())
    assert (np.diff(hits[:, votes.KEY]) >= 0).all()


def test_a_feature_that_many_pictures_share_gives_less_to_each():
    stored = np.array([[1, 100 + id] for id in range(25)], np.uint64)
    asked = np.full((2, LOOKUPS), 7, np.uint64)
    asked[:, 0] = 1, 100
    hits, weights = votes.collect_hits(asking(asked), index_of(stored), UNLIMITED, MOST_HITS)
    assert weights[hits[:, votes.FEATURE] == 0] == pytest.approx([0.2] * 25)
    assert weights[hits[:, votes.FEATURE] == 1] == pytest.approx([1])


@pytest.mark.parametrize("seed", range(3))
def test_a_budget_drops_the_longest_lists_however_the_index_is_cut(seed):
    rng = np.random.default_rng(seed)
    vocabulary = np.r_[np.arange(500), [600] * 200]
    stored, asked = random_keys(rng, vocabulary, (40, 100)), random_keys(rng, vocabulary, (30, LOOKUPS))
    whole, cut = (
        votes.collect_hits(asking(asked), index_of(stored, cuts), 5000, MOST_HITS)[0] for cuts in ((), (1, 30))
    )
    assert len(whole) > 100
    assert sorted(whole.tolist()) == sorted(cut.tolist())
    assert 600 not in stored.ravel()[whole[:, votes.PLACE]] % 2**20


@pytest.mark.parametrize("seed", range(3))
def test_a_budget_is_kept(seed):
    lengths = np.random.default_rng(seed).geometric(0.01, 300 * LOOKUPS)
    assert 80_000 < lengths[~votes.too_dear(lengths, 100_000)].sum() <= 100_000
