"""The ways of scoring, the vocabulary and the colour moments."""

import math

import numpy as np
import pytest
from scipy import spatial, stats

from ndr_core.errors import NdrError
from ndr_core.methods import delaunay, hamming_embedding, synonyms, tf_idf, weak_geometry
from ndr_core.methods.interface import DEPTH, ranked
from ndr_core.methods.local_features import colour_moments, dense_moments
from ndr_core.methods.vocabulary import fit_vocabulary
from tests.unit.matcher.photos import photo
from tests.unit.methods.cases import bag, indexed

# Four points, each with its own word. One lies inside the triangle of the others.
PLACES = np.array([(300.0, 300), (500, 300), (400, 500), (400, 370)])


def test_tf_idf():
    file = indexed(bag([0, 0, 1]), bag([1, 2]), bag([3]))
    rare, common = math.log(4 / 1), math.log(4 / 2)  # So the first is twice the second.
    assert file.idf[:3] == pytest.approx([rare, common, rare])
    # In units of the second, the query is (2, 1, 0), and the pictures are (4, 1, 0) and (0, 1, 2).
    assert tf_idf.plain(file, bag([0, 1])) == pytest.approx([9 / math.sqrt(5 * 17), 1 / 5, 0])


def test_the_control_counts_each_candidate_by_its_fit():
    query = bag([(0, 1)], excess=[0, 1] + [1e9] * 8)
    scores = tf_idf.with_nearest_words(2, indexed(bag([0]), bag([1])), query)
    assert scores == pytest.approx(np.array([1, 1 / 4]) / math.hypot(1, 1 / 4))


def test_synonyms_share_half_a_word_by_their_relatedness():
    nats = {(0, 0): 9, (0, 1): 3, (0, 2): 3, (0, 3): 2, (0, 4): 1, (0, 5): 1, (0, 6): 0.5}
    scores = synonyms.expanded(indexed(*(bag([word]) for word in range(7)), nats=nats), bag([0]))
    assert scores / scores[0] == pytest.approx([1, 0.15, 0.15, 0.1, 0.05, 0.05, 0])


def test_hamming_embedding_weighs_by_distance_and_by_the_rank_of_the_word():
    distances = [bag([0], signatures=2**bits - 1) for bits in (0, 16, 24, 25)]
    scores = hamming_embedding.embedded(indexed(*distances), bag([0]))
    assert scores == pytest.approx([1, math.exp(-1), math.exp(-2.25), 0])
    scores = hamming_embedding.embedded(indexed(*(bag([word]) for word in range(5))), bag([range(5)]))
    assert scores == pytest.approx([1, 1 / 2, 1 / 4, 1 / 8, 0])


def moved(degrees=0, scale=1, shift=0):
    """The four features, each turned and scaled about the middle of the box and then shifted, alike or not."""
    turn = np.radians(np.broadcast_to(degrees, 4))
    places = ((PLACES - 400) @ [1, 1j]) * scale * np.exp(1j * turn) + shift + 400 + 400j
    return bag(range(4), np.column_stack([places.real, places.imag, 5 * np.broadcast_to(scale, 4), turn]))


def test_wgc_counts_the_votes_that_agree_on_turn_and_on_scale():
    pictures = [moved(40, 2), moved([-5, 5, 355, 90]), moved([0, 0, 90, 180]), moved(0, np.array([0.25, 1, 3, 9]))]
    scores = weak_geometry.by_turn_and_scale(indexed(*pictures), moved())
    assert scores == pytest.approx([1, 3 / 4, 2 / 4, 1 / 4])


def test_ewgc_counts_the_votes_that_agree_on_the_shift():
    pictures = [moved(120, 0.5, 70j), moved(shift=np.array([0, 0, 0, 200])), moved(shift=np.arange(4) * 100)]
    file = indexed(*pictures)
    assert weak_geometry.by_translation(file, moved()) == pytest.approx([1, 3 / 4, 1 / 4])
    assert weak_geometry.by_turn_and_scale(file, moved()) == pytest.approx([1, 1, 1])


def test_dt_rewards_the_edges_that_both_triangulations_hold():
    # The query has all 6 edges. A square has 5. Three points count for nothing.
    square = bag(range(4), [(0, 0), (100, 0), (100, 110), (0, 100)])
    for picture, edges, share in ((moved(70, 1.5), 6, 1), (square, 5, 1), (bag(range(3), PLACES[:3]), 0, 3**0.5 / 2)):
        assert delaunay.triangulated(indexed(picture), moved()) == pytest.approx([share * math.log2(2 + edges)])


def test_bursts_give_less_to_each_vote():
    # One feature has 4 votes in one picture, and 1 in another. The first step halves the four; the sum is then 3.
    votes = hamming_embedding.Votes(np.zeros(5, int), np.arange(5), np.array([0, 0, 0, 0, 1]), np.ones(5))
    assert delaunay.without_bursts(votes).weights == pytest.approx([0.5 * (0.5 / 3) ** 0.5] * 4 + [(1 / 3) ** 0.5])


@pytest.mark.parametrize("seed", range(3))
def test_colour_moments(seed):
    pixels = np.random.default_rng(seed).integers(256, size=(40, 60, 3), dtype=np.uint8)
    pixels[:20, :20] = 255
    patches = pixels.reshape(2, 20, 3, 20, 3).swapaxes(1, 2).reshape(6, 400, 3).astype(float)
    third = ((patches - patches.mean(1, keepdims=True)) ** 3).mean(1)
    expected = np.hstack([patches.mean(1), patches.std(1), np.cbrt(third)])
    assert colour_moments(pixels) == pytest.approx(expected, rel=1e-5)


def test_patches_of_20_pixels_tile_the_picture_in_a_box_of_800(tmp_path):
    photo("coffee.png").resize((400, 300)).save(tmp_path / "a.png")
    points = dense_moments(tmp_path / "a.png").points
    assert points[:, :2].tolist() == [[x, y] for y in range(10, 600, 20) for x in range(10, 800, 20)]


@pytest.mark.parametrize("seed", range(3))
def test_candidates_are_the_nearest_words(seed):
    descriptors = np.random.default_rng(seed).normal(size=(2000, 9)).astype(np.float32)
    vocabulary = fit_vocabulary(descriptors, 64)  # Few enough cells that all are searched.
    words, excess, signatures = vocabulary.nearest(descriptors[:100])
    vectors, centroids = (descriptors[:100] - vocabulary.mean) @ vocabulary.axes, vocabulary.centroids.astype(float)
    squares = spatial.distance.cdist(vectors, centroids, "sqeuclidean")
    assert len(vocabulary) == 64
    assert np.take_along_axis(squares, words, 1) == pytest.approx(np.sort(squares)[:, :10], abs=1e-4)
    assert excess == pytest.approx(np.sort(squares)[:, :10] / squares.min(1, keepdims=True) - 1, abs=1e-3)
    assert signatures.tolist() == ((vectors[:, None] > centroids[words]) @ 2 ** np.arange(9)).tolist()


def test_a_vocabulary_needs_distinct_features():
    with pytest.raises(NdrError, match="features for 25 words, not 100"):
        fit_vocabulary(np.tile(np.random.default_rng(0).random((100, 9), np.float32), (50, 1)), 100)


@pytest.mark.parametrize("alerts", [None, DEPTH + 200])
def test_a_ranking_is_cut_short_but_keeps_every_alert(alerts):
    scores = np.random.default_rng(0).integers(50, size=3000)
    expected = np.argsort(stats.rankdata(-scores, "ordinal"))[: alerts or DEPTH]
    assert ranked(np.arange(3000), scores, alerts=alerts).items.tolist() == expected.tolist()
