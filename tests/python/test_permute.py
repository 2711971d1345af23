from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import LAYOUTS, assert_same_bits, random_bits

import lanewise as lw

WIDTHS = ["uint8", "float16", "float32", "complex64", "complex128"]


def check(x, axes):
    result = lw.permute(x, axes)
    assert result.flags.c_contiguous and not np.shares_memory(result, x)
    assert_same_bits(result, x.transpose(axes))


@pytest.mark.parametrize("dtype", WIDTHS)
def test_every_order_of_four_axes(isa, dtype):
    for shape in [(2, 3, 33, 18), (17, 5, 4, 3), (1, 40, 1, 2), (2, 0, 3, 4)]:
        for axes in permutations(range(4)):
            check(random_bits(shape, dtype), axes)


@pytest.mark.parametrize("shape", [(70, 67, 130), (3, 400, 500), (400, 500, 3), (300, 4, 500)])
def test_cubes_are_shared_among_threads(isa, threads, tiny_caches, shape):
    x = random_bits(shape, "float32")
    for axes in permutations(range(3)):
        check(x, axes)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.data(), st.sampled_from(WIDTHS), st.sampled_from(LAYOUTS), st.sampled_from(LAYOUTS))
def test_any_layout_in_and_out(data, dtype, layout_in, layout_out):
    x = random_bits(data.draw(st.lists(st.integers(1, 9), min_size=2, max_size=6)), dtype)
    axes = data.draw(st.permutations(range(x.ndim)))
    expected = x.transpose(axes)
    out = layout_out(np.zeros(expected.shape, dtype))
    assert lw.permute(layout_in(x), axes, out=out) is out
    assert_same_bits(out, expected)


def test_swap_of_a_permuted_view(isa, tiny_caches):
    x = random_bits((70, 67, 130), "complex64")
    for axes in permutations(range(3)):
        view = x.transpose(axes)
        assert_same_bits(lw.swap_last2_axes(view), view.swapaxes(-1, -2))


@pytest.mark.parametrize(
    "axes", [[2, 0, 1], (-1, -3, 1), np.array([2, 0, 1]), (np.int8(2), 0, 1), range(-1, 2)]
)
def test_forms_of_axes(axes):
    x = np.arange(24).reshape(2, 3, 4)
    assert_same_bits(lw.permute(x, axes), x.transpose(2, 0, 1))


def test_extreme_ranks():
    assert lw.permute(np.array(2.5), ()).tolist() == 2.5
    check(np.arange(5)[::-1], [0])
    check(random_bits((2,) * 14, "float16"), range(13, -1, -1))


def test_the_byte_order_is_kept():
    check(np.arange(24, dtype=">i4").reshape(2, 3, 4), (2, 1, 0))


CUBE = np.ones((2, 2, 2), np.float32)


@pytest.mark.parametrize(
    ("axes", "out", "error", "message"),
    [
        ((0, 1), None, ValueError, r"axes is \[0, 1\], expected one entry for each axis of x"),
        ((0, 1, 3), None, ValueError, r"axes is \[0, 1, 3\], expected entries from -3 to 2"),
        ((0, 1, -(2**80)), None, ValueError, "expected entries from -3 to 2"),
        ((0, 2, -1), None, ValueError, "names axis 2 twice"),
        (None, None, TypeError, "axes is of type NoneType, expected a sequence of integers"),
        ({0, 1, 2}, None, TypeError, "axes is of type set"),
        ((0, 1.0, 2), None, TypeError, r"axes\[1\] is of type float, expected an integer"),
        ((True, False, 2), None, TypeError, r"axes\[0\] is of type bool"),
        ((2, 1, 0), np.zeros((2, 4), np.float32), ValueError, r"out has shape \[2, 4\]"),
        ((2, 1, 0), np.zeros((2, 2, 2)), TypeError, "out has dtype float64, expected float32"),
        ((0, 1, 2), CUBE, ValueError, "out overlaps x"),
    ],
)
def test_bad_arguments(axes, out, error, message):
    before = None if out is None else out.copy()
    with pytest.raises(error, match=f"^permute: .*{message}"):
        lw.permute(CUBE, axes, out=out)
    assert np.array_equal(out, before)
