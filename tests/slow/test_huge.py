"""More than 2^32 elements. Needs about 10 GB of memory."""

import numpy as np
import pytest

import lanewise as lw

PERIOD = 251  # A prime, so an offset that wraps at a power of two reads another value.


def counting(size):
    """0, 1, ..., 250, 0, 1, ..."""
    return np.tile(np.arange(PERIOD, dtype=np.uint8), size // PERIOD + 1)[:size]


@pytest.mark.parametrize(
    "shape", [(1, 66_000, 65_537), (1, 1_440_000_000, 3), (17_000_000, 16, 16)]
)
def test_swap(shape):
    x = counting(np.prod(shape)).reshape(shape)
    assert x.size > 2**32
    result = lw.swap_last2_axes(x)
    axis = int(np.argmax(shape))
    step = shape[axis] // 500
    for start in range(0, shape[axis], step):
        part = (*[slice(None)] * axis, slice(start, start + step))
        assert np.array_equal(result.swapaxes(1, 2)[part], x[part])


@pytest.mark.parametrize("mode", ["bool", "bit"])
@pytest.mark.parametrize("scalar", [True, False], ids=["scalar", "tensor"])
def test_compare(mode, scalar):
    memory = counting(2**32 + 1_000_003 + 100)
    lhs, rhs = memory[:-100], 100 if scalar else memory[100:]
    result = lw.compare(lhs, rhs, mode=mode)
    step = 1 << 26
    for start in range(0, lhs.size, step):
        part = slice(start, start + step)
        expected = lhs[part] < (rhs if scalar else rhs[part])
        if mode == "bit":
            part, expected = (
                slice(start // 8, part.stop // 8),
                np.packbits(expected, bitorder="little"),
            )
        assert np.array_equal(result[part], expected)
