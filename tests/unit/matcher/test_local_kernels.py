"""The local channel's kernels, each against plain NumPy."""

import numpy as np
import pytest
from scipy import ndimage

from ndr_core import blurs, codebook, context, descriptors, keypoints, poses, votes, words
from ndr_core.arrays import popcount
from ndr_core.features import work_features
from ndr_core.keypoints import ANGLE, POLARITY, SIZE, X, Y
from ndr_core.pyramid import Pyramid
from ndr_core.training.vocabulary import fit_context
from tests.unit.matcher.photos import grey

seeds = pytest.mark.parametrize("seed", range(4))


def test_popcount():
    values = np.random.default_rng(0).integers(2**64, size=200, dtype=np.uint64)
    assert [popcount(value) for value in values] == np.bitwise_count(values).tolist()


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (37, 2), (50, 61)])
def test_blur(shape):
    pixels, out = np.random.default_rng(0).random(shape, np.float32), np.empty(shape, np.float32)
    blurs.blur(pixels, blurs.gaussian_taps(1.4), out)
    assert out == pytest.approx(ndimage.gaussian_filter(pixels, 1.4, mode="nearest", radius=blurs.RADIUS), abs=1e-5)


@pytest.mark.parametrize(("sigma", "sign"), [(2.5, 1), (5, -1), (11, 1)])
def test_a_blob_is_found_at_its_place_and_size(sigma, sign):
    y, x = np.indices((160, 200)) + 0.5
    blob = 128 - sign * 100 * np.exp(-((x - 90.3) ** 2 + (y - 70.8) ** 2) / (2 * sigma**2))
    (point,) = keypoints.detect(keypoints.scale_space(blob.round().astype(np.uint8), 6), 1)
    assert (point[X], point[Y]) == pytest.approx((90.3, 70.8), abs=0.1 * sigma)
    assert point[SIZE] == pytest.approx(0.9 * sigma, rel=0.15)
    assert point[POLARITY] == sign


def test_extrema_exceed_their_neighbours():
    stack = keypoints.scale_space(grey("coins.png"), 1)[0]
    differences = np.diff(stack, axis=0)
    peaks = (differences == ndimage.maximum_filter(differences, 3)) | (
        differences == ndimage.minimum_filter(differences, 3)
    )
    points = keypoints.extrema(stack, 0)
    layers, rows, columns = points[:, [keypoints.LAYER, Y, X]].astype(int).T
    assert len(points) > 200
    assert ndimage.maximum_filter(peaks, (1, 3, 3))[layers, rows, columns].all()


@seeds
def test_histograms(seed):
    patch = np.random.default_rng(seed).random((descriptors.PATCH,) * 2, np.float32)
    dx, dy = np.diff(patch[1:] + patch[:-1], axis=1), np.diff(patch[:, 1:] + patch[:, :-1], axis=0)
    off_axis = np.abs((np.arctan2(dy, dx)[..., None] - np.arange(8) * np.pi / 4 + np.pi) % (2 * np.pi) - np.pi)
    shares = np.hypot(dx, dy)[..., None] * np.sin(np.maximum(0, np.pi / 4 - off_axis))
    expected = np.einsum("ay,bx,yxk->abk", descriptors.POOLING, descriptors.POOLING, shares).ravel()
    assert descriptors.histograms(patch.reshape(-1, 1))[:, 0] == pytest.approx(
        np.sqrt(expected / expected.sum()), abs=1e-4
    )


@seeds
def test_a_mirrored_patch_has_the_same_word_and_signature(seed, model):
    patch = ndimage.gaussian_filter(np.random.default_rng(seed).random((descriptors.PATCH,) * 2, np.float32), 1)
    both = descriptors.histograms(np.stack([patch.ravel(), patch[::-1].ravel()], axis=1)).T
    vectors = model.codebook.project(both)
    found = model.codebook.candidates(vectors)
    signatures = model.codebook.signatures(vectors, found.words, found.flipped)
    assert (found.words[0, 0], signatures[0, 0]) == (found.words[1, 0], signatures[1, 0])
    assert found.flipped[0, 0] != found.flipped[1, 0]


def test_nearest_words_and_signatures(model):
    book = model.codebook
    vectors = book.project(work_features(Pyramid(grey("chelsea.png"))).descriptors[:40])
    odd = np.concatenate([book.odd, -book.odd])
    costs = ((vectors[:, None, :32] - book.even) ** 2).sum(2)[:, :, None] + ((vectors[:, None, 32:] - odd) ** 2).sum(2)[
        :, None
    ]
    first, second = np.divmod(costs.reshape(40, -1).argsort(1)[:, :3], len(odd))
    found = book.candidates(vectors)
    assert (found.words[:, :3] == first * codebook.ODD_WORDS + second % codebook.ODD_WORDS).all()
    assert (found.flipped[:, :3] == second // codebook.ODD_WORDS).all()
    upright = np.hstack([vectors[:, :32], vectors[:, 32:] * (1 - 2.0 * found.flipped[:, :1])])
    above = upright > np.hstack([book.even[first[:, 0]], book.odd[second[:, 0] % codebook.ODD_WORDS]])
    expected = np.packbits(above, axis=1, bitorder="little").view(np.uint64)[:, 0]
    assert (book.signatures(vectors, found.words, found.flipped)[:, 0] == expected).all()
    assert codebook.WORDS >= 20_000


def random_points(rng, n):
    points = np.zeros((n, 8), np.float32)
    points[:, [X, Y, SIZE, ANGLE]] = rng.uniform((0, 0, 2, 0), (500, 500, 12, 2 * np.pi), (n, 4))
    return points


@seeds
def test_context_graph(seed):
    points = random_points(np.random.default_rng(seed), 150)
    neighbours, closeness = context.context_graph(points)
    distances = np.linalg.norm(points[:, None, :2] - points[:, :2], axis=2) + np.diag(np.full(150, np.inf))
    for i in range(150):
        near = np.flatnonzero(distances[i] < context.RADIUS * np.minimum(points[i, SIZE], points[:, SIZE]))
        near = near[: context.MOST_NEIGHBOURS]
        weights = 1 / np.maximum(points[i, SIZE], distances[i, near])
        assert neighbours[i][neighbours[i] >= 0].tolist() == near.tolist()
        assert closeness[i, : len(near)] == pytest.approx(weights / weights.sum(), rel=1e-4)


@seeds
def test_denoising_follows_algorithm_1(seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(256, size=(30, 30)) * (rng.random((30, 30)) < 0.4)
    candidates = rng.integers(30, size=(200, 6)).astype(np.uint16)
    excess = np.sort(rng.uniform(0, 0.2, (200, 6)) * (np.arange(6) > 0)).astype(np.float32)
    neighbours, closeness = context.context_graph(random_points(rng, 200))
    expected = np.zeros(200, int)
    for _ in range(context.ITERATIONS):
        related = table[candidates[:, :, None], candidates[np.arange(200), expected][neighbours][:, None]] / 255
        filtered = closeness[:, None] * np.exp(-(((1 - related) / context.FUSION_RATE) ** 2))
        expected = ((filtered * related).sum(2) - context.FIDELITY * excess).argmax(1)
    rows, partners = np.nonzero(table)
    sparse = (
        np.searchsorted(rows, np.arange(31)).astype(np.int32),
        partners.astype(np.uint16),
        table[table > 0].astype(np.uint8),
    )
    assert expected.any()
    assert context.choose_words(candidates, excess, neighbours, closeness, *sparse).tolist() == expected.tolist()


def test_only_pairs_that_beat_chance_are_related():
    chance = [(a, b) for a in range(10) for b in range(10)] * 5
    pairs = np.array(chance + [(20, 21), (21, 20)] * 5 + [(30, 31), (31, 30)])
    table = fit_context(pairs[:, 0] * codebook.WORDS + pairs[:, 1])
    assert np.flatnonzero(np.diff(table.starts)).tolist() == [20, 21]
    assert table.partners.tolist() == [21, 20]


def test_denoising_changes_words_but_still_looks_up_the_nearest(model):
    features = work_features(Pyramid(grey("astronaut.png")))
    plain, denoised = (words.quantize(features, model.codebook, table).words for table in (None, model.context))
    assert 0 < (plain[:, 0] != denoised[:, 0]).mean() < 0.3
    assert (denoised == plain[:, :1]).any(1).mean() > 0.99


@seeds
def test_places_survive_packing(seed):
    points = random_points(np.random.default_rng(seed), 50)
    packed = words.pack_places(points, np.zeros((50, 4), np.uint8), 1.0)
    x, y, size, angle = np.array([words.unpack_place(int(place)) for place in packed]).T
    assert np.abs([x - points[:, X], y - points[:, Y]]).max() <= 0.5
    assert size == pytest.approx(points[:, SIZE], rel=0.06)
    assert np.cos(angle - points[:, ANGLE]).min() > 0.998


@seeds
def test_probe(seed):
    rng = np.random.default_rng(seed)
    stored_words, asked = np.sort(rng.integers(6, size=900)), rng.integers(8, size=(20, 4)).astype(np.uint16)
    stored, signatures = (rng.integers(2**44, size=size, dtype=np.uint64) for size in (900, (20, 4)))
    starts, places = np.searchsorted(stored_words, np.arange(9)).astype(np.uint32), np.arange(900, dtype=np.uint32)
    zeros = np.zeros((20, 4), np.uint8), np.zeros(20, np.uint8)
    hits = votes.probe(asked, signatures, *zeros, starts, stored, places, np.zeros(900, np.int32), np.array([7]))
    distances = np.bitwise_count(signatures[..., None] ^ stored)
    feature, k, at = np.nonzero((asked[..., None] == stored_words) & (distances <= votes.MOST_BITS))
    assert hits.tolist() == np.stack([np.full(len(at), 28), feature, at, distances[feature, k, at]], axis=1).tolist()


def test_a_feature_with_many_hits_keeps_the_nearest_and_gives_less_to_each():
    hits = np.array([[0, 0, 0, 4], *[[4 * i, 1, 0, 4] for i in range(25)], [400, 1, 0, 20]])
    kept, weights = votes.weigh(hits, 2)
    assert kept.tolist() == hits[:-1].tolist()
    assert weights[1:] == pytest.approx(weights[0] / 5, rel=0.01)


@pytest.mark.parametrize("mirror", [1, -1])
@seeds
def test_a_pose_is_found_among_wrong_hits(seed, mirror):
    rng = np.random.default_rng(seed)
    stored, seen = random_points(rng, 60), random_points(rng, 60)
    turn, scale, offset = rng.uniform(0, 6), rng.uniform(0.5, 2), rng.uniform(0, 300, 2)
    linear = scale * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * [1, mirror]
    seen[::3, :2], seen[::3, SIZE] = stored[::3, :2] @ linear.T + offset, stored[::3, SIZE] * scale
    seen[::3, ANGLE] = mirror * stored[::3, ANGLE] + turn
    places = words.pack_places(stored, np.zeros((60, 4), np.uint8), 1.0)
    hits = np.stack([np.full(60, 20 + 2 * (mirror < 0)), np.arange(60), places, np.zeros(60, int)], axis=1)
    keys, matrices, scores = poses.best_poses(hits, np.ones(60, np.float32), seen, 4)
    assert (keys[0] >> 2, scores[0, 1]) == (5, 20)
    assert matrices[0, :2, :2] == pytest.approx(linear, abs=0.01)
    assert matrices[0, :2, 2] == pytest.approx(offset, abs=2)
