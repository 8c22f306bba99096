"""The noise-reduction paper's equations, each on a case that is worked out in its comments."""

import math
from statistics import median_high

import numpy as np
import pytest
from scipy import stats

from ndr_core.evaluation.metrics import average_precision
from ndr_core.methods import context_weights, filters
from ndr_core.methods.relations import STEPS, closeness_of
from ndr_core.training.relatedness import mutual_information, neighbouring_pairs
from tests.unit.methods.cases import WORDS, bag, relations

# A pair that no case holds. It is the strongest, so 4 nats are a relatedness of 1.
TOP = {(30, 31): 4.0, (32, 33): 4.0}


def first_choice(filter, neighbours, nats):
    """The word that a feature at the origin takes, of 0 and 1, beside these words at these distances."""
    words = [(0, 1), *([word] * 10 for word in neighbours)]
    points = [(0, 0), *((distance, 0) for distance in neighbours.values())]
    return filter(bag(words, points), relations(nats | TOP), 1)[0]


def test_eq_1_mutual_information():
    # Of 100 pairs, 40 are (0, 0), 40 are (1, 1) and 20 are mixed. Each word has p = 1/2, so r = log(0.4 / 0.25).
    word, partner, nats = mutual_information(np.repeat([0, 1, 2, 3], [40, 10, 10, 40]), 2)
    assert (word.tolist(), partner.tolist()) == ([0, 1], [0, 1])
    assert nats == pytest.approx([math.log(1.6)] * 2)


@pytest.mark.parametrize("same", range(26, 41))
def test_a_pair_is_related_only_if_it_passes_the_chi_square_test(same):
    counts = [same, 50 - same, 50 - same, same]
    chance = stats.chi2_contingency(np.reshape(counts, (2, 2)), correction=False).pvalue
    assert len(mutual_information(np.repeat([0, 1, 2, 3], counts), 2)[0]) == (2 if chance < 0.001 else 0)


def test_neighbours_lie_within_30_pixels():
    features = bag([1, 2, 3], [(0, 0), (29, 0), (29, 31)])
    pairs = neighbouring_pairs(features.words[:, 0], closeness_of(features.points)[0], WORDS)
    assert [divmod(pair, WORDS) for pair in pairs.tolist()] == [(1, 2), (2, 1)]


@pytest.mark.parametrize(("nats", "chosen"), [(2.9375, 0), (3.0625, 1)])
def test_eq_2_and_3_take_the_largest_sum(nats, chosen):
    # All neighbours are equally far, so word 0 has 1 + 2 = 3.
    table = {(0, 2): 1, (0, 3): 2, (1, 4): nats}
    assert first_choice(filters.gaussian, {2: 10, 3: 10, 4: -10}, table) == chosen


@pytest.mark.parametrize(("nats", "chosen"), [(2.1875, 0), (2.25, 1)])
def test_eq_4_the_gaussian_filter(nats, chosen):
    # With sigma = 10: 0.5 * exp(-100 / 200) = r * exp(-400 / 200) at r = 0.5 * exp(1.5) = 2.241.
    assert first_choice(filters.gaussian, {2: 10, 3: 20}, {(0, 2): 0.5, (1, 3): nats}) == chosen


@pytest.mark.parametrize(("distance", "chosen"), [(12.8, 0), (12.6, 1)])
def test_eq_5_to_7_the_anisotropic_filter(distance, chosen):
    # Word 0: relatedness 0.75 at 2 pixels gives 1/2 * exp(-(0.25 / 0.2) ** 2) * 0.75 = 0.0786.
    # Word 1: relatedness 1 has no gradient, and gives 1 / D, which is as much at D = 12.72.
    assert first_choice(filters.anisotropic, {2: 2, 3: distance}, {(0, 2): 3, (1, 3): 4}) == chosen


@pytest.mark.parametrize(("middle", "chosen"), [(1.9375, 0), (2.0625, 1)])
def test_eq_8_the_median_filter(middle, chosen):
    # Word 0 has 1.5, 2 and 4, so H = 2 * 2, however large its sum is and however near its best neighbour.
    table = {(0, 2): 4, (0, 3): 2, (0, 4): 1.5, (1, 3): 2.25, (1, 4): middle}
    assert first_choice(filters.median, {2: 1, 3: 10, 4: 25}, table) == chosen


@pytest.mark.parametrize("filter", [filters.gaussian, filters.anisotropic, filters.median, filters.repaired])
def test_without_evidence_the_nearest_word_stays(filter):
    assert first_choice(filter, {2: 5, 3: 10}, {}) == 0


def test_the_repaired_filter_keeps_a_word_that_fits_far_better():
    table = relations({(1, 2): 4} | TOP)

    def choice(excess):
        return filters.repaired(bag([(0, 1), 2], [(0, 0), (5, 0)], excess=[0] + [excess] * 9), table, 5)[0]

    # A harmony of 1 pays for an excess of 1 / 4.
    assert (choice(0.24), choice(0.26)) == (1, 0)


def test_a_choice_spreads_one_neighbour_an_iteration_and_then_the_iterations_stop():
    chain = bag([[1] * 10, (0, 1), (0, 1), (0, 1)], [(20 * i, 0) for i in range(4)])
    table = relations({(1, 1): 4} | TOP)
    steps = [filters.anisotropic(chain, table, count).tolist() for count in (0, 1, 2, 3, 10**15)]
    assert steps == [[0, 0, 0, 0], [0, 1, 0, 0], [0, 1, 1, 0], [0, 1, 1, 1], [0, 1, 1, 1]]


def harmony(name, around, full):
    """Eq. 3 to 8 as they stand on the page, for each neighbour's (distance, information)."""

    def weight(distance, nats):
        if name == "gaussian":
            return math.exp(-(distance**2) / 200) / (200 * math.pi)
        if name == "median":
            return nats if nats == median_high(nats for _, nats in around) else 0
        return math.exp(-((abs(1 - min(1, nats / full)) / 0.2) ** 2)) / max(1, distance)

    return sum(weight(d, nats) * (min(1, nats / full) if name == "anisotropic" else nats) for d, nats in around)


@pytest.mark.parametrize("name", ["gaussian", "anisotropic", "median"])
@pytest.mark.parametrize("seed", range(3))
def test_algorithm_1(name, seed):
    rng = np.random.default_rng(seed)
    nats = {(a, b): rng.integers(1, 80) / STEPS for a in range(30) for b in range(a, 30) if rng.random() < 0.7}
    table, full = relations(nats), np.quantile(list(nats.values()), 0.95)
    features = bag([rng.permutation(30)[:10] for _ in range(50)], rng.uniform(0, 130, (50, 2)))
    places, chosen = features.points[:, :2], np.zeros(50, int)
    for iterations in range(1, 6):
        words, chosen = features.words[range(50), chosen], getattr(filters, name)(features, table, iterations)
        for i, candidates in enumerate(features.words):
            near = [(d, words[j]) for j in range(50) if j != i and (d := math.dist(places[i], places[j])) < 30]
            sums = [
                harmony(name, [(d, nats.get((min(w, v), max(w, v)), 0)) for d, v in near], full) for w in candidates
            ]
            assert sums[chosen[i]] == pytest.approx(max(sums), rel=1e-4)
    assert chosen.any()


def test_choosing_puts_a_word_first_and_keeps_the_others_in_order():
    chosen = bag([range(10), range(10, 20)], excess=np.arange(10)).choosing(np.array([3, 0]))
    assert chosen.words.tolist() == [[3, 0, 1, 2, *range(4, 10)], list(range(10, 20))]
    assert chosen.excess[0, :5].tolist() == [3, 0, 1, 2, 4]


def test_a_word_that_its_neighbours_predict_counts_less():
    features = bag([0, 1, 2, 3], [(0, 0), (5, 0), (-15, 0), (200, 0)])
    weights = context_weights.unpredictability(features, relations({(0, 1): 2, (0, 2): 4} | TOP))
    # The first has neighbours of relatedness 1/2 and 1, with shares of 3/4 and 1/4. The last has none.
    assert weights[[0, 3]] == pytest.approx([math.exp(-2 * 5 / 8), 1])


@pytest.mark.parametrize(
    ("ranks", "relevant", "expected"),
    [
        ([1, 3, 6], 4, (1 / 1 + 2 / 3 + 3 / 6) / 4),
        ([100, 101], 2, 1 / 100 / 2),
        (range(1, 151), 150, 1),
        ([], 3, 0),
    ],
)
def test_eq_9_average_precision(ranks, relevant, expected):
    assert average_precision(np.isin(np.arange(1, 200), ranks), relevant) == pytest.approx(expected)
