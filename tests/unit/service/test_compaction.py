import math

from hypothesis import given, settings
from hypothesis import strategies as st

from workers.matching.compaction import DEAD_SECONDS, RATIO, TINY_BYTES, Piece, plan

MB = 1 << 20


def pieces(*sizes, age=0, dead_share=0):
    return [Piece(size=size, age=age, dead_share=dead_share) for size in sizes]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 100 * MB), min_size=1, max_size=300))
def test_files_stay_few_and_rewriting_stays_cheap(arrivals):
    sizes, written = [], 0
    for arrival in arrivals:
        sizes.append(arrival)
        if chosen := plan(pieces(*sizes), math.inf):
            sizes[chosen.start : chosen.stop] = [merged := sum(sizes[place] for place in chosen)]
            written += merged
        assert not plan(pieces(*sizes), math.inf)
        assert len(sizes) <= 2 + math.log(max(1, sum(sizes) / TINY_BYTES), RATIO + 1)
    assert sum(sizes) == sum(arrivals)
    assert written <= 30 * sum(arrivals) + TINY_BYTES * len(arrivals)


def test_the_watchlist_is_merged_further_after_a_pause():
    assert not plan(pieces(35 * MB, MB), math.inf, eager=True)
    assert not plan(pieces(35 * MB, MB, age=10), math.inf)
    assert plan(pieces(35 * MB, MB, age=10), math.inf, eager=True) == range(2)
    assert plan(pieces(3500 * MB, 35 * MB, MB, age=10), math.inf, eager=True) == range(1, 3)


def test_a_full_shard_becomes_one_file_if_there_is_room():
    assert plan(pieces(3000 * MB, 90 * MB, 2 * MB), math.inf, final=True) == range(3)
    assert plan(pieces(3000 * MB, 90 * MB, 2 * MB), 100 * MB, final=True) == range(1, 3)


def test_many_files_become_as_few_as_the_limit_allows():
    sizes = [60 * MB] * 50
    while chosen := plan(pieces(*sizes), 1000 * MB):
        sizes[chosen.start : chosen.stop] = [sum(sizes[place] for place in chosen)]
    assert sizes == [960 * MB] * 3 + [120 * MB]


def test_removed_entries_go_when_they_are_many_or_old():
    assert not plan(pieces(3500 * MB, dead_share=0.01), math.inf)
    assert plan(pieces(3500 * MB, dead_share=0.2), math.inf) == range(1)
    assert plan(pieces(3500 * MB, dead_share=0.01, age=DEAD_SECONDS), math.inf) == range(1)
    assert not plan(pieces(3500 * MB, age=DEAD_SECONDS), math.inf)
