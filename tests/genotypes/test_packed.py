import numpy as np
import pytest

from pipeline.genotypes.packed import HAS_ALT, HAS_REF, pack, unpack


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(0, 3), (5, 0), (1, 1), (64, 2), (65, 7), (9001, 130)])
def test_calls_survive_packing(shape, order):
    calls = np.random.default_rng(0).integers(-2, 3, shape, dtype=np.int8).copy(order)
    bits = pack(calls)
    assert bits.shape == (shape[1], 2, -(-shape[0] // 64))
    np.testing.assert_array_equal(unpack(bits, shape[0]), np.maximum(calls, -1))


def test_the_layout_is_as_documented():
    calls = np.random.default_rng(1).integers(-1, 3, (150, 3), dtype=np.int8)
    bits = pack(calls)
    for (variant, sample), call in np.ndenumerate(calls):
        word, bit = divmod(variant, 64)
        assert int(bits[sample, HAS_ALT, word]) >> bit & 1 == (call in (1, 2))
        assert int(bits[sample, HAS_REF, word]) >> bit & 1 == (call in (0, 1))


def test_padding_is_no_call():
    bits = pack(np.ones((70, 2), dtype=np.int8))
    assert (unpack(bits, 128)[70:] == -1).all()


def test_exchanging_the_planes_exchanges_the_alleles():
    calls = np.array([[0], [1], [2], [-1]], dtype=np.int8)
    assert unpack(pack(calls)[:, ::-1], 4).ravel().tolist() == [2, 1, 0, -1]
