"""The subspace-shifting paper's equations, each on a case that is worked out in its comments."""

import math

import numpy as np
import pytest

from ndr_core.methods.global_features import GREY, TEXTURE, Projection, relative_histogram
from ndr_core.methods.printed_qoss import detect
from ndr_core.qoss import shift_subspaces
from ndr_core.training.clusters import principal_axes

# It keeps the first 32 of 40 dimensions as they are.
STATIC = Projection(mean=np.zeros(40, np.float32), axes=np.eye(32, 40, dtype=np.float32))


def test_eq_1_to_6_on_a_slope():
    # Each pixel has dx = -3 and dy = -4, so m = 5, and its direction is the dominant one: all falls in one bin.
    rows, columns = np.indices((160, 240), np.float32)
    histogram = relative_histogram(3 * rows + 4 * columns).reshape(8, 8, 8)
    assert histogram[0, 0].tolist() == [5 * 20 * 30] + [0] * 7
    assert histogram[7, 7].tolist() == [5 * 19 * 29] + [0] * 7  # The last row and column have no gradient.


@pytest.mark.parametrize("seed", range(3))
def test_eq_1_to_6_pixel_by_pixel(seed):
    pixels = np.random.default_rng(seed).uniform(0, 255, (16, 24)).astype(np.float32)
    gradients = {
        (i, j): (pixels[i, j] - pixels[i + 1, j], pixels[i, j] - pixels[i, j + 1]) for i, j in np.ndindex(15, 23)
    }
    dominant = math.atan(sum(dy for _, dy in gradients.values()) / sum(dx for dx, _ in gradients.values()))
    expected = np.zeros((8, 8, 8))
    for (i, j), (dx, dy) in gradients.items():
        degrees = math.degrees(math.atan(dy / dx) - dominant) % 180
        expected[i // 2, j // 3, int(degrees // 22.5)] += math.hypot(dx, dy)
    assert relative_histogram(pixels) == pytest.approx(expected.ravel(), rel=1e-4)


def test_a_picture_is_normalised_and_cut_into_64_patches():
    greys = np.random.default_rng(0).integers(256, size=(8, 8), dtype=np.uint8)
    for patch in ((20, 30), (30, 20)):
        assert GREY.of_grey(np.kron(greys, np.ones(patch, np.uint8))) == pytest.approx(greys.ravel(), rel=1e-5)
    assert TEXTURE.of_grey(np.kron(greys, np.ones((77, 50), np.uint8))).shape == (512,)


def test_eq_7_a_bit_is_0_above_the_mean():
    projection = Projection(mean=np.full(40, 10, np.float32), axes=STATIC.axes)
    vector = np.full((1, 40), 11, np.float32)
    vector[0, [0, 3, 35]] = 9, 10, 0
    assert projection.codes(vector).tolist() == [0b1001]


def flipping(bits, beyond=0):
    """The query is all ones. This differs from it in so many bits, each by 2, and in a dimension that P drops."""
    return np.float32([-1] * bits + [1] * (39 - bits) + [1 + beyond])


def test_eq_8_and_9_the_rough_filter_passes_what_is_nearer_than_the_farthest_transformation():
    vectors, own = np.array([flipping(bits) for bits in range(8)]), np.array([flipping(2), flipping(5), flipping(1)])
    answer = detect(STATIC, vectors, STATIC.codes(vectors), flipping(0), own)
    assert answer.survivors[0].tolist() == [0, 1, 2, 3, 4]
    # Eq. 10: b bits are a distance of 2 * sqrt(b), against a threshold of 2 * sqrt(5).
    assert answer.scores == pytest.approx([1 - math.sqrt(bits / 5) for bits in range(5)])


def test_the_subspace_shifts_to_where_the_survivors_differ():
    # The static projection cannot tell these 50 from the query. They vary in the last dimension, so P shifts to it.
    crowd = [flipping(0, beyond=10 + i) for i in range(50)]
    vectors = np.array([*crowd, flipping(1)])
    answer = detect(STATIC, vectors, STATIC.codes(vectors), flipping(0), np.array([flipping(1, beyond=1), flipping(2)]))
    assert [len(left) for left in answer.survivors] == [51, 1, 1]
    assert (answer.items[0], answer.alerts) == (50, 1)


def test_eq_10_to_12_to_the_fixed_point():
    # The surroundings first spread along x, where the threshold is 2. Those that remain spread along y: there it is 1.
    own = np.float32([(2, 0), (0, 1)])
    others = np.float32([(30, 0), (-30, 0), (0, 5), (0, -5), (0, 0.5), (0, -0.5)])
    shifts = list(shift_subspaces(own, others, lambda rest: principal_axes(rest, 1), spare=1))
    assert [(abs(axes[0]).tolist(), limit) for axes, limit, _ in shifts] == [([1, 0], 2), ([0, 1], 1), ([0, 1], 1)]
    assert [shift.distances.tolist() for shift in shifts] == [[30, 30, 0, 0, 0, 0], [5, 5, 0.5, 0.5], [0.5, 0.5]]


@pytest.mark.parametrize("samples", [12, 200])
def test_eq_11_the_eigenvectors_are_sorted(samples):
    points = np.random.default_rng(samples).normal(5, np.linspace(1, 9, 30), (samples, 30)).astype(np.float32)
    expected = np.linalg.eigh(np.cov(points, rowvar=False))[1][:, :-5:-1]
    assert abs(principal_axes(points, 4) @ expected) == pytest.approx(np.eye(4), abs=1e-3)
