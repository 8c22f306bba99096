import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import ndimage

from ndr_core import patches, qoss, rough_filter, texture
from ndr_core.panels import find_panels
from ndr_core.pyramid import Pyramid
from tests.unit.matcher.photos import grey, page, photo


def vector_of(pixels, model):
    picture = Pyramid(np.ascontiguousarray(pixels))
    return model.texture.project(texture.histogram_of(picture, picture.box)[None])


@pytest.mark.parametrize("seed", range(3))
def test_texture_histogram(seed):
    pixels = np.random.default_rng(seed).uniform(0, 255, (texture.SIDE + 1,) * 2).astype(np.float32)
    dx, dy = np.diff(pixels[1:] + pixels[:-1], axis=1), np.diff(pixels[:, 1:] + pixels[:, :-1], axis=0)
    off_axis = np.abs((np.arctan2(dy, dx)[..., None] - np.arange(8) * np.pi / 4 + np.pi) % (2 * np.pi) - np.pi)
    shares = np.hypot(dx, dy)[..., None] * np.sin(np.maximum(0, np.pi / 4 - off_axis))
    tents = np.maximum(0, 1 - np.abs((np.arange(texture.SIDE) + 0.5) * 8 / texture.SIDE - 0.5 - np.arange(8)[:, None]))
    expected = np.einsum("ay,bx,yxk->abk", tents, tents, shares).ravel()
    assert texture.texture_histogram(pixels) == pytest.approx(np.sqrt(expected / expected.sum()), abs=1e-4)


@pytest.mark.parametrize("view", range(8))
def test_each_turn_and_mirror_is_one_view(view, model):
    work = grey("chelsea.png")
    copy = work[:: -1 if view & 2 else 1, :: -1 if view & 1 else 1]
    views = model.texture.all_views(vector_of(copy.T if view & 4 else copy, model))
    distances = np.linalg.norm(views - vector_of(work, model), axis=1)
    assert distances.argmin() == view
    assert distances.min() < 0.2


@pytest.mark.parametrize(("free", "most"), [(10, 10_000), (10, 5), (7, 10_000), (0, 10_000)])
def test_rough_filter(free, most):
    rng = np.random.default_rng(free)
    queries = rng.normal(size=(16, 64)).astype(np.float32)
    vectors = queries[rng.integers(16, size=3000)] + rng.normal(size=(3000, 64)) * rng.uniform(0, 3, (3000, 1))
    limits, alive, counts = rng.integers(10, 26, 3000), rng.random(3000) < 0.9, np.zeros(65, np.int64)
    table, owners = rough_filter.table(vectors, limits), np.arange(3000, dtype=np.int32)
    rows = rough_filter.survivors(queries, free, most, counts, owners, alive.view(np.uint8), *table)
    differing = (vectors[:, None] <= 0) != (queries <= 0)
    surest = np.abs(queries[:, -rough_filter.PREFIX_BITS :]).argsort(1).argsort(1) >= free
    passing = (
        (differing.sum(2) <= limits[:, None])
        & alive[:, None]
        & ~(differing[..., -rough_filter.PREFIX_BITS :] & surest).any(2)
    )
    expected = np.c_[np.argwhere(passing), differing.sum(2)[passing]]
    farthest = np.sort(expected[:, 2])[:most][-1]
    assert (
        sorted(rows[rows[:, 2] <= rough_filter.cutoff(counts, most)].tolist())
        == expected[expected[:, 2] <= farthest].tolist()
    )


def test_the_rough_filter_reads_a_share_that_shrinks_as_the_index_grows():
    for pictures in (1, 8000, 8001, 100_000, 1_000_000):
        read = pictures * 2 ** (rough_filter.free_bits(pictures, 8000) - rough_filter.PREFIX_BITS)
        assert min(pictures, 4000) <= read <= 8000


@pytest.mark.parametrize("shape", [(1, 1), (40, 60), (33, 64), (70, 131)])
def test_solid_patches(shape):
    pixels = (
        (ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 300, shape), 3) + 128).clip(0, 255).astype(np.uint8)
    )
    square = np.ones((patches.SOLID,) * 2)
    expected = ndimage.binary_dilation(
        ndimage.binary_erosion((pixels < 120) | (pixels > 135), square, border_value=1), square
    )
    solid = patches.solid_ink(pixels, 120, 135)
    assert (solid[:, : shape[1]] == expected).all()
    labels, _ = ndimage.label(expected, np.ones((3, 3)))
    assert patches.patch_boxes(solid).tolist() == [
        [x.start, y.start, x.stop - x.start, y.stop - y.start, (labels == i).sum()]
        for i, (y, x) in enumerate(ndimage.find_objects(labels), 1)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_shifting_ends_at_a_fixed_point_that_keeps_the_transformations(seed):
    rng = np.random.default_rng(seed)
    own, others = rng.normal(0, 0.3, (16, 64)), rng.normal(0, rng.uniform(0.2, 1.5, 64), (800, 64))
    steps, survivors = qoss.shift_subspaces(own, others, lambda rest: np.linalg.svd(rest)[2][:8]), [len(others)]
    for axes, limit, _ in steps:
        assert np.linalg.norm(own @ axes.T, axis=1).max() <= limit
        others = others[np.linalg.norm(others @ axes.T, axis=1) <= limit]
        survivors.append(len(others))
    assert survivors[0] > survivors[1] >= survivors[-2] == survivors[-1]


def test_a_gate_passes_a_trimmed_copy_and_stops_unrelated_pictures(model):
    work = grey("coffee.png")
    (vector,), picture = vector_of(work, model), Pyramid(work)
    gate = qoss.build_gate(
        model.texture, vector, model.texture.project(qoss.transformed_histograms(picture, picture.box))
    )

    def passes(other):
        return qoss.passes_gate(other - vector, gate.axes, gate.limits)

    assert passes(vector_of(work[12:-12, 20:-10], model)[0])
    assert sum(not passes(other) for other in model.texture.background / np.float32(127)) > 1000


def test_panels_are_the_photos_on_a_page():
    sheet = page(1200, 800)
    sheet.paste(photo("coffee.png").resize((300, 200)), (700, 300))
    sheet.paste(photo("chelsea.png").resize((180, 120)), (200, 500))
    first, second = find_panels(np.array(sheet.convert("L")))
    assert first == pytest.approx((700, 300, 300, 200), abs=10)
    assert second == pytest.approx((200, 500, 180, 120), abs=10)


def test_panels_are_found_within_a_frame():
    sheet = Image.new("RGB", (500, 400), "white")
    sheet.paste(photo("coffee.png").resize((240, 160)), (100, 120))
    inside, picture = find_panels(np.array(ImageOps.expand(sheet, 30, "navy").convert("L")))
    assert inside == pytest.approx((30, 30, 500, 400), abs=5)
    assert picture == pytest.approx((130, 150, 240, 160), abs=5)
