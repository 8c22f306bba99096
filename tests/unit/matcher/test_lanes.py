import numba
import numpy as np
import pytest

from ndr_core.lanes import bits, convert, full, gather, load, lowest_bit, popcount, sqrt, store, total, where


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.uint64])
def test_whole_numbers_keep_their_type_and_sign(dtype):
    @numba.njit
    def run(values, out):
        a, b = load(values, 0, 24), load(values, 25, 24)
        store(out, 0, (a + b * 3 - 1 ^ a << 2) >> 1 | a & 5)
        store(out, 24, where(a <= b, max(a, 9), min(a, b)))
        return bits(a > b)

    values, out = np.random.default_rng(0).integers(-(2**62), 2**62, 49).astype(dtype), np.empty((2, 24), dtype)
    a, b = values[:24], values[25:]
    assert run(values, out) == (a > b) @ 2 ** np.arange(24)
    assert (out[0] == (a + b * 3 - 1 ^ a << 2) >> 1 | a & 5).all()
    assert (out[1] == np.where(a <= b, np.maximum(a, 9), np.minimum(a, b))).all()


def test_floats_and_gathering():
    @numba.njit
    def run(values, places):
        picked = gather(values, load(places, 0, 16), np.float32)
        return total(sqrt(abs(1 - picked / full(np.float32(2), 16))) + convert(convert(picked, np.int32), np.float32))

    rng = np.random.default_rng(0)
    values, places = rng.normal(0, 9, 99).astype(np.float32), rng.integers(99, size=16, dtype=np.int32)
    assert run(values, places) == pytest.approx((np.sqrt(abs(1 - values / 2)) + np.trunc(values))[places].sum())


def test_counting_bits():
    assert numba.njit(lambda number: (popcount(number), lowest_bit(number)))(-(2**63) + 0b10100) == (3, 2)


def test_an_array_with_gaps_is_refused():
    with pytest.raises(TypeError, match="not contiguous"):
        numba.njit(lambda values: total(load(values, 0, 4)))(np.zeros(8)[::2])
