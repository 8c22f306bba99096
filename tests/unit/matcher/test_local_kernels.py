"""The local channel's kernels, each against plain NumPy."""

import numpy as np
import pytest
from scipy import ndimage

from ndr_core import blurs, codebook, context, descriptors, keypoints, poses, words
from ndr_core.features import work_features
from ndr_core.keypoints import ANGLE, POLARITY, SIZE, ScaleSpace, X, Y
from ndr_core.pyramid import Pyramid
from ndr_core.training.vocabulary import fit_context
from tests.unit.matcher.photos import grey

seeds = pytest.mark.parametrize("seed", range(4))


@pytest.mark.parametrize("sigma", [0.8, 2])
@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (37, 2), (50, 61), (9, 64)])
def test_blur(shape, sigma):
    pixels, (rows, columns) = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), shape
    size = rows * -(-columns // blurs.RUN) * blurs.RUN
    planes = blurs.new_planes(2 * size)
    blurs.fill_plane(pixels, planes, 0)
    blurs.blur(planes, 0, size, rows, columns, blurs.gaussian_taps(sigma))
    expected = ndimage.gaussian_filter(pixels.astype(float), sigma, mode="nearest", radius=blurs.RADIUS)
    assert planes[size : 2 * size].reshape(rows, -1)[:, :columns] / blurs.GREY_STEPS == pytest.approx(
        expected, abs=0.06
    )


@pytest.mark.parametrize(("sigma", "sign"), [(2.5, 1), (5, -1), (11, 1)])
def test_a_blob_is_found_at_its_place_and_size(sigma, sign):
    y, x = np.indices((160, 200)) + 0.5
    blob = 128 - sign * 100 * np.exp(-((x - 90.3) ** 2 + (y - 70.8) ** 2) / (2 * sigma**2))
    (point,) = keypoints.detect(ScaleSpace(*keypoints.scale_space(blob.round().astype(np.uint8), 6)), 1)
    assert (point[X], point[Y]) == pytest.approx((90.3, 70.8), abs=0.1 * sigma)
    assert point[SIZE] == pytest.approx(0.9 * sigma, rel=0.15)
    assert point[POLARITY] == sign


def test_extrema_are_the_pixels_that_no_neighbour_exceeds():
    pixels = grey("coins.png")[:, :300].copy()
    planes, octaves = keypoints.scale_space(pixels, 1)
    stack = planes[: 6 * len(pixels) * 320].reshape(6, -1, 320)[..., :300].astype(int)
    differences, faintest = np.diff(stack, axis=0), int(keypoints.FAINTEST * blurs.GREY_STEPS)
    expected = (differences >= np.maximum(faintest, ndimage.maximum_filter(differences, 3))) | (
        differences <= np.minimum(-faintest, ndimage.minimum_filter(differences, 3))
    )
    peaks = np.empty((9000, 4), np.int32)
    count = keypoints._extrema(planes, octaves, 0, peaks, 0)
    assert count > 200
    assert sorted(peaks[:count, 1:].tolist()) == (np.argwhere(expected[1:-1, 1:-1, 1:-1]) + 1).tolist()


@seeds
def test_patches_are_sampled_bilinearly_up_to_the_border(seed):
    rng, n = np.random.default_rng(seed), descriptors.N
    plane = rng.integers(30_000, size=(20, 32)).astype(np.uint16)
    x, y, cos, sin, gain = rng.uniform((0, 0, -2, -2, -1), (29, 19, 2, 2, 1), (n, 5)).T
    frames = np.array([x, y, cos, sin, gain, np.full(n, 28.99), np.full(n, 18.99)], np.float32)
    out = np.empty((25, n), np.float32)
    descriptors.sample(plane.ravel(), frames, np.array([[0] * n, [32] * n], np.int32), 5, out)
    row, column = np.indices((5, 5)).reshape(2, 25, 1) - 2
    places = (y + column * sin + row * cos).clip(0, 18.99), (x + column * cos - row * sin).clip(0, 28.99)
    assert out == pytest.approx(gain * ndimage.map_coordinates(plane.astype(float), places, order=1), abs=1)


def test_a_keypoint_turns_with_its_picture():
    pixels = grey("camera.png")[:257, :257]
    found = []
    for view in (pixels, np.rot90(pixels, -1)):
        space = ScaleSpace(*keypoints.scale_space(view.copy(), 3))
        points = keypoints.detect(space, 200)
        found.append((descriptors.describe(*space, points)[:, :200].T, points))
    (ours, points), (theirs, turned) = found
    partner = (ours @ theirs.T).argmax(1)
    assert np.median(np.abs(turned[partner, X] - (257 - points[:, Y]))) < 0.1
    assert np.median(np.sin(turned[partner, ANGLE] - points[:, ANGLE])) > 0.999


def histograms_of(*patches):
    lanes = np.resize(np.array(patches), (descriptors.N, descriptors.PATCH**2)).T.copy()
    out = np.empty((128, descriptors.N), np.float32)
    descriptors.histograms(lanes, np.empty((256, descriptors.N), np.float32), out, 0)
    return out.T[: len(patches)]


@seeds
def test_histograms(seed):
    patch = np.random.default_rng(seed).random((descriptors.PATCH,) * 2, np.float32)
    dx, dy = np.diff(patch[1:] + patch[:-1], axis=1), np.diff(patch[:, 1:] + patch[:, :-1], axis=0)
    off_axis = np.abs((np.arctan2(dy, dx)[..., None] - np.arange(8) * np.pi / 4 + np.pi) % (2 * np.pi) - np.pi)
    shares = np.hypot(dx, dy)[..., None] * np.sin(np.maximum(0, np.pi / 4 - off_axis))
    expected = np.einsum("ay,bx,yxk->abk", descriptors.POOLING, descriptors.POOLING, shares).ravel()
    assert histograms_of(patch)[0] == pytest.approx(np.sqrt(expected / expected.sum()), abs=1e-4)


@seeds
def test_a_mirrored_patch_has_the_same_word_and_signature(seed, model):
    patch = ndimage.gaussian_filter(np.random.default_rng(seed).random((descriptors.PATCH,) * 2, np.float32), 1)
    found = model.codebook.candidates(model.codebook.project(histograms_of(patch, patch[::-1])))
    assert found.keys[0, 0] == found.keys[1, 0]
    assert found.flipped[0, 0] != found.flipped[1, 0]


def test_nearest_words_and_signatures(model):
    book = model.codebook
    vectors = book.project(work_features(Pyramid(grey("chelsea.png"))).descriptors[:41])
    found, (even, odd) = book.candidates(vectors), book.centroids[..., :-1]
    even_costs = ((vectors[:, None, :12] - even) ** 2).sum(2)
    odd_costs = ((vectors[:, None, 12:24] - np.concatenate([odd, -odd])) ** 2).sum(2)
    first, second = np.divmod(found.keys.astype(np.int64) % 2**20, codebook.CENTROIDS)
    costs = np.take_along_axis(even_costs, first, 1) + np.take_along_axis(
        odd_costs, second + len(odd) * found.flipped.astype(int), 1
    )
    nearest = np.sort((np.sort(even_costs)[:, :16, None] + np.sort(odd_costs)[:, None, :16]).reshape(41, -1))[:, :16]
    assert costs[:, 0] == pytest.approx(nearest[:, 0], abs=1e-3)
    assert np.mean(np.abs(costs - nearest)[:, :5] < 1e-3) > 0.9
    assert np.mean(costs / nearest) < 1.03
    assert found.excess == pytest.approx(costs / costs[:, :1] - 1, abs=0.02)
    signs = 1 - 2.0 * found.flipped[..., None]
    offsets = np.dstack(
        [vectors[:, None, 24:46] - book.middles[0, first], signs * vectors[:, None, 46:] - book.middles[1, second]]
    )
    assert (found.keys >> 20 == (offsets > 0) @ 2 ** np.arange(44)).all()
    assert (found.sure >> 20 == (np.abs(offsets) > book.margin) @ 2 ** np.arange(44)).all()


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
    neighbours, closeness = context.context_graph(points := random_points(rng, 200))
    expected = np.zeros(200, int)
    for _ in range(context.ITERATIONS):
        related = table[candidates[:, :, None], candidates[np.arange(200), expected][neighbours][:, None]] / 255
        filtered = closeness[:, None] * np.exp(-(((1 - related) / context.FUSION_RATE) ** 2))
        expected = ((filtered * related).sum(2) - context.FIDELITY * excess).argmax(1)
    assert expected.any()
    keys = candidates.astype(np.uint64) << codebook.HALF_BITS
    chosen = context.Context(relatedness=table.astype(np.uint8)).denoise(points, keys, excess)
    assert chosen.tolist() == expected.tolist()


def test_only_pairs_that_beat_chance_are_related():
    chance = [(a, b) for a in range(10) for b in range(10)] * 5
    pairs = np.array(chance + [(20, 21), (21, 20)] * 5 + [(30, 31), (31, 30)])
    table = fit_context(pairs[:, 0] * codebook.CENTROIDS + pairs[:, 1])
    assert np.argwhere(table.relatedness).tolist() == [[20, 21], [21, 20]]


def test_denoising_changes_some_stored_words_to_others_that_are_looked_up(model):
    found = words.quantize(work_features(Pyramid(grey("astronaut.png"))), model.codebook)
    plain, denoised = (found.stored(table, 1.0, np.arange(len(found.points)))[0] for table in (None, model.context))
    assert 0 < (plain != denoised).mean() < 0.3
    assert (denoised[:, None] == found.candidates.keys).any(1).all()


@seeds
def test_places_survive_packing(seed):
    points = random_points(np.random.default_rng(seed), 50)
    packed = words.pack_places(points, np.zeros(50, np.uint8), 1.0)
    x, y, size, angle = np.array([words.unpack_place(int(place)) for place in packed]).T
    assert np.abs([x - points[:, X], y - points[:, Y]]).max() <= 0.5
    assert size == pytest.approx(points[:, SIZE], rel=0.06)
    assert np.cos(angle - points[:, ANGLE]).min() > 0.998


@pytest.mark.parametrize("mirror", [1, -1])
@seeds
def test_a_pose_is_found_among_wrong_hits(seed, mirror):
    rng = np.random.default_rng(seed)
    stored, seen = random_points(rng, 60), random_points(rng, 60)
    turn, scale, offset = rng.uniform(0, 6), rng.uniform(0.5, 2), rng.uniform(0, 300, 2)
    linear = scale * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) * [1, mirror]
    seen[::3, :2], seen[::3, SIZE] = stored[::3, :2] @ linear.T + offset, stored[::3, SIZE] * scale
    seen[::3, ANGLE] = mirror * stored[::3, ANGLE] + turn
    places = words.pack_places(stored, np.zeros(60, np.uint8), 1.0)
    hits = np.stack([np.full(60, 20 + 2 * (mirror < 0)), np.arange(60), places], axis=1)
    keys, matrices, scores = poses.best_poses(hits, np.ones(60, np.float32), seen, 4, 0.5)
    assert (keys[0] >> 2, scores[0, 1]) == (5, 20)
    assert matrices[0, :2, :2] == pytest.approx(linear, abs=0.01)
    assert matrices[0, :2, 2] == pytest.approx(offset, abs=2)
