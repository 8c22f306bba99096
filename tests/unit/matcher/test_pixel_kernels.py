"""Verification's kernels, each against plain NumPy or a case whose answer is known."""

import numpy as np
import pytest
from scipy import ndimage

from ndr_core import blocks, evidence, geometry, motion
from ndr_core.geometry import Box
from ndr_core.pyramid import Pyramid
from tests.unit.matcher.photos import clouds, grey

seeds = pytest.mark.parametrize("seed", range(4))


def table(work, image, reach=3):
    found = np.zeros((work.shape[0] // 12, work.shape[1] // 12, blocks.COLUMNS), np.float32)
    found[..., blocks.SEEN] = 1
    bands = blocks.band(np.ascontiguousarray(work), False), blocks.band(np.ascontiguousarray(image), False)
    blocks.find_shifts(*bands, 12, reach, found)
    blocks.correlate(*bands, 12, np.zeros((*found.shape[:2], 2), np.float32), found)
    return found


@seeds
def test_overlap_agrees_with_counting_points(seed):
    rng = np.random.default_rng(seed)
    matrix = np.eye(3) + rng.normal(0, 1, (3, 3)) * [[0.3, 0.3, 20], [0.3, 0.3, 20], [1e-3, 1e-3, 0]]
    points = np.c_[rng.uniform(0, (100, 80), (40_000, 2)), np.ones(40_000)]
    moved = (points @ matrix.T)[:, :2] / (points @ matrix.T)[:, 2:]
    assert geometry.mapped(matrix, points[:, :2].copy()) == pytest.approx(moved)
    inside = ((moved >= 0) & (moved <= (90, 70))).all(1).mean()
    assert geometry.area_of(geometry.overlap(matrix, 100.0, 80.0, 90.0, 70.0)) / 8000 == pytest.approx(inside, abs=0.01)


@pytest.mark.parametrize("step", [1, 2, 4, 8])
def test_sampling_keeps_pixels_in_place_at_every_level(step):
    pixels = grey("camera.png")
    sampled = Pyramid(pixels).sample(Box(64, 128, 256, 256).grid(256 // step, 256 // step), 256 // step, 256 // step)
    expected = pixels[128:384, 64:320].reshape(256 // step, step, -1, step).mean((1, 3))
    assert np.abs(sampled - expected).max() < 1.5


def test_block_correlations():
    work, image = grey("gravel.png")[:48, :60], grey("gravel.png")[1:49, :60] // 2
    found, inner = table(work, image), np.s_[blocks.MARGIN : -blocks.MARGIN]
    for column, plane in ((blocks.LINEAR, blocks.DETAIL), (blocks.SOFT, blocks.SOFTENED)):
        a, b = (blocks.band(p.copy(), False)[plane, :-1][inner, inner].reshape(4, 12, 5, 12) for p in (work, image))
        expected = (a * b).sum((1, 3)) / np.sqrt((a * a).sum((1, 3)) * (b * b).sum((1, 3)))
        assert found[..., column] == pytest.approx(expected, abs=1e-3)


def test_a_shared_edge_correlates_but_not_along_itself():
    rng = np.random.default_rng(0)
    stripes = np.tile(np.repeat([60, 190], 6), (48, 5))
    work, image = (
        (stripes + ndimage.gaussian_filter(rng.normal(0, 25, stripes.shape), 1)).astype(np.uint8) for _ in "ab"
    )
    assert table(work, image)[..., blocks.LINEAR].min() > 0.9
    assert table(work, image)[..., blocks.ALONG].mean() < 0.3
    assert table(work, work)[..., blocks.ALONG].mean() > 0.9


@seeds
def test_a_small_homography_is_recovered_past_an_overlay(seed):
    noise = np.random.default_rng(seed).uniform(-1, 1, (3, 3))
    truth = np.eye(3) + noise * [[0.005, 0.005, 1], [0.005, 0.005, 1], [3e-5, 3e-5, 0]]
    work = grey("gravel.png")[:120, :144].copy()
    image = Pyramid(work).sample(np.linalg.inv(truth), 144, 120)
    image[:50, :70] = grey("grass.png")[:50, :70]
    matrix, _ = motion.fit_homography(table(work, image), 12)
    corners = Box(12, 12, 120, 96).corners()
    assert geometry.mapped(matrix, corners) == pytest.approx(geometry.mapped(truth, corners), abs=0.35)


def test_a_field_follows_a_bend():
    work = grey("gravel.png")[:144, :144]
    y, x = np.indices(work.shape, float)
    field = motion.fit_field(
        table(work, ndimage.map_coordinates(work, (y, x - 2 * np.sin(y / 30)), order=1, mode="nearest"))
    )
    assert field[:, 6, 0] == pytest.approx(2 * np.sin((np.arange(12) + 0.5) * 12 / 30), abs=0.6)
    assert np.abs(field[..., 1]).max() < 0.4


@seeds
def test_solve(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(12, 8)), rng.normal(size=8)
    assert motion.solve(np.c_[a.T @ a, b]) == pytest.approx(np.linalg.solve(a.T @ a, b))


def test_traits_say_where_a_block_lies_and_how_it_differs_from_the_rest():
    work = grey("gravel.png")[:96, :96]
    image = work // 2 + 20
    image[:24, 72:] = 250
    found = table(work, image)
    traits = evidence.block_traits(found, 0.5, 0.0, 0.5, 1.0).reshape(8, 8, -1) / evidence.STEPS
    y, x = (np.indices((8, 8)) + 0.5) / 8
    assert traits[..., 8] == pytest.approx(2.8 * found[..., blocks.SOFT] - 1.6, abs=0.03)
    assert traits[..., 16] == pytest.approx(4 * np.maximum(x, np.abs(2 * y - 1)) - 2.3, abs=0.03)
    gain, off_curve = traits[..., 3], traits[..., 18]
    assert np.abs(gain[3:]).max() < 0.3 < -gain[0, 7]
    assert off_curve[3:].max() < 0 < off_curve[0, 7]


def test_neither_blank_pictures_nor_plain_edges_are_telling():
    for plain in (np.full((48, 48), 255, np.uint8), np.tile(np.repeat(np.uint8([60, 190]), 6), (48, 4))):
        assert evidence.telling_blocks(table(plain, plain)) == 0
    assert evidence.telling_blocks(table(grey("gravel.png")[:48, :48], grey("gravel.png")[:48, :48])) == 16


def test_a_smooth_work_must_agree_in_its_tones_and_a_detailed_one_need_not():
    def differs(work, image):
        return evidence.is_smooth_and_differs(evidence.block_traits(table(work, image), 0.0, 0.0, 1.0, 1.0))

    smooth, other = (np.array(clouds(seed, (192, 192), 4).convert("L")) for seed in (0, 1))
    detailed = grey("gravel.png")[:192, :192]
    assert not differs(smooth, smooth // 2 + 30)
    assert differs(smooth, other)
    assert not differs(detailed, detailed // 2 + other // 2)
