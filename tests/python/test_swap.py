import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import LAYOUTS, assert_same_bits, random_bits

import lanewise as lw

WIDTHS = ["uint8", "float16", "float32", "complex64", "complex128"]
EDGES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 130]


def check(x):
    result = lw.swap_last2_axes(x)
    assert result.flags.c_contiguous
    assert_same_bits(result, x.swapaxes(-1, -2))


def test_worked_examples():
    assert lw.swap_last2_axes(np.array([[1, 2, 3]])).tolist() == [[1], [2], [3]]
    assert lw.swap_last2_axes(np.arange(12).reshape(2, 2, 3)).tolist() == [
        [[0, 3], [1, 4], [2, 5]],
        [[6, 9], [7, 10], [8, 11]],
    ]


@pytest.mark.parametrize("dtype", WIDTHS)
def test_sizes_around_vector_edges(isa, dtype):
    for rows in EDGES:
        for columns in EDGES:
            check(random_bits((2, rows, columns), dtype))


def test_larger_than_the_cache(isa, threads):
    # The number of tiles, and so of threads that get one, depends on the machine's caches.
    for shape in [(1411, 1409), (700_001, 3), (3, 700_001), (8001, 15, 17)]:
        check(random_bits(shape, "complex64"))


@pytest.mark.parametrize("shape", [(211, 2909), (70_001, 3), (3, 70_001), (801, 15, 17)])
def test_every_method_is_shared_among_threads(isa, threads, tiny_caches, shape):
    check(random_bits(shape, "complex64"))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.integers(0, 3), max_size=4),
    st.tuples(st.integers(0, 40), st.integers(0, 40)),
    st.sampled_from(WIDTHS),
    st.sampled_from(LAYOUTS),
    st.sampled_from(LAYOUTS),
)
def test_any_layout_in_and_out(batch, matrix, dtype, layout_in, layout_out):
    x = random_bits((*batch, *matrix), dtype)
    expected = x.swapaxes(-1, -2)
    out = layout_out(np.zeros(expected.shape, dtype))
    assert lw.swap_last2_axes(layout_in(x), out=out) is out
    assert_same_bits(out, expected)


@pytest.mark.parametrize("shape", [(1, 20, 30), (4, 1, 30), (4, 20, 1), (1, 1, 1)])
def test_broadcast_input(shape):
    check(np.broadcast_to(random_bits(shape, "float32"), (4, 20, 30)))


@pytest.mark.parametrize(
    "dtype", [bool, ">i4", np.longdouble, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
)
def test_rare_dtypes_are_kept(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    result = lw.swap_last2_axes(x)
    assert result.dtype == x.dtype
    assert np.array_equal(result, x.T)


def test_memory_mapped_files(tmp_path):
    x = random_bits((300, 200), "complex64")
    np.save(tmp_path / "in.npy", x)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", x.dtype, (200, 300))
    lw.swap_last2_axes(np.load(tmp_path / "in.npy", mmap_mode="r"), out=out)
    out.flush()
    assert_same_bits(np.load(tmp_path / "out.npy"), x.T)


SQUARE = np.ones((3, 3), np.float32)


@pytest.mark.parametrize(
    ("x", "out", "error", "message"),
    [
        (np.ones(3), None, ValueError, r"x has shape \[3\], expected at least two axes"),
        ([[1, 2]], None, TypeError, "x is of type list"),
        (np.empty((2, 2), object), None, TypeError, "x has dtype object"),
        (np.ma.masked_equal(SQUARE, 1), None, TypeError, "masked array"),
        (np.ones((2, 3)), np.zeros((2, 3)), ValueError, r"out has shape \[2, 3\], expected \[3, 2"),
        (SQUARE, np.zeros((3, 3), np.int32), TypeError, "out has dtype int32, expected float32"),
        (SQUARE, np.zeros((3, 3), ">f4"), TypeError, "out has dtype >f4, expected float32"),
        (SQUARE, np.broadcast_to(np.float32(0), (3, 3)), ValueError, "out is read-only"),
        (SQUARE, SQUARE, ValueError, "out overlaps x"),
    ],
)
def test_bad_arguments(x, out, error, message):
    before = None if out is None else out.copy()
    with pytest.raises(error, match=f"^swap_last2_axes: .*{message}"):
        lw.swap_last2_axes(x, out=out)
    assert np.array_equal(out, before)
