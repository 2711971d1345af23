import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from references import (
    FLOATS,
    HALVES,
    LAYOUTS,
    all_patterns,
    assert_same_bits,
    random_bits,
    special_values,
)

import lanewise as lw

ROUNDINGS = ["once", "stepwise"]


def reference(x1, x2, x3, scalar, rounding="once"):
    dtype = x1.dtype
    wide = np.float64 if dtype == np.float64 else np.float32

    def step(x):
        return x.astype(dtype).astype(wide) if rounding == "stepwise" else x

    with np.errstate(all="ignore"):
        x1, x2, x3 = (x.astype(wide) for x in (x1, x2, x3))
        return np.asarray((x1 + step(step(x2 / x3) * wide(scalar))).astype(dtype))


def check(x1, x2, x3, scalar, rounding="once"):
    results = lw.foreach_addcdiv(x1, x2, x3, scalar, rounding=rounding)
    for result, *operands in zip(results, x1, x2, x3, strict=True):
        assert_same_bits(result, reference(*operands, scalar, rounding), any_nan=True)


def random_lists(shapes, dtype):
    return [[random_bits(shape, dtype, seed) for shape in shapes] for seed in range(3)]


def test_worked_example():
    lists = [[np.array([value], np.float16)] for value in (60000, 60000, -1)]
    assert lw.foreach_addcdiv(*lists, 2)[0].tolist() == [-60000]
    assert lw.foreach_addcdiv(*lists, 2, rounding="stepwise")[0].tolist() == [-np.inf]
    assert lw.foreach_addcdiv([], [], [], 2) == []


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_every_half_pattern(isa, dtype, rounding):
    patterns = all_patterns(dtype)
    shuffled = [np.random.default_rng(seed).permutation(patterns) for seed in range(2)]
    ones, zeros = np.ones_like(patterns), np.zeros_like(patterns)
    x1 = [patterns, zeros, zeros, patterns, patterns]
    x2 = [zeros, patterns, ones, patterns, shuffled[0]]
    x3 = [ones, ones, patterns, ones, shuffled[1]]
    for scalar in (1, 0.37, -0.5, 2**-9, 1e5):
        check(x1, x2, x3, scalar, rounding)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_values(isa, dtype, rounding):
    grids = np.meshgrid(*[special_values(dtype)] * 3)
    all_ones_nan = np.array(-1).view(np.float64).item()
    for scalar in (1, 0, -1e-42, 3.4028235e38, np.inf, np.nan, all_ones_nan):
        check(*([grid] for grid in grids), scalar, rounding)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_thousands_of_awkward_sizes(isa, threads, dtype):
    shapes = [size % 131 for size in range(1000)] + [400_001]
    check(*random_lists(shapes, dtype), 0.37)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_scalar_for_each_tensor(isa, threads, tiny_caches, dtype):
    shapes = [0, 5, (0, 3), 70_001, (), (40, 300), 0, 17]
    scalars = [9, 0.37, 9, -2, 1e-3, 5.5, 9, -0.25]
    x1, x2, x3 = random_lists(shapes, dtype)
    x2[5] = np.asfortranarray(x2[5])
    results = lw.foreach_addcdiv(x1, x2, x3, scalars)
    for result, *operands in zip(results, x1, x2, x3, scalars, strict=True):
        assert_same_bits(result, reference(*operands), any_nan=True)


@pytest.mark.parametrize(
    "scalars",
    [(2, -3.0), np.array([2, -3]), np.float16([-3, 0, 2])[::-2], [np.float32(2), np.array([-3])]],
    ids=["tuple", "integers", "strided", "mixed"],
)
def test_the_forms_of_several_scalars(scalars):
    x = [np.ones(1), np.ones(1)]
    assert np.ravel(lw.foreach_addcdiv(x, x, x, scalars, out=x)).tolist() == [3, -2]


def test_larger_than_the_cache(isa, threads):
    check(*random_lists([1_700_003], "float32"), -1e-3)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=7), max_size=4),
    st.sampled_from(FLOATS),
    st.lists(st.sampled_from(LAYOUTS), min_size=4, max_size=4),
    st.integers(0, 3),
)
def test_any_layout_in_place_or_not(shapes, dtype, layouts, target):
    lists = random_lists(shapes, dtype)
    expected = [reference(*operands, 0.37) for operands in zip(*lists, strict=True)]
    lists = [list(map(layout, xs)) for layout, xs in zip(layouts, [*lists, lists[0]], strict=True)]
    results = lw.foreach_addcdiv(*lists[:3], 0.37, out=lists[target])
    for result, out, wanted in zip(results, lists[target], expected, strict=True):
        assert result is out
        assert_same_bits(out, wanted, any_nan=True)


def test_interleaved_columns_and_shared_inputs_are_no_overlap():
    table = np.arange(1.0, 301).reshape(100, 3)
    expected = table[:, :2] + 0.5
    x1, shared = [table[:, 0], table[:, 1]], [table[:, 2]] * 2
    lw.foreach_addcdiv(x1, shared, shared, 0.5, out=x1)
    assert np.array_equal(table[:, :2], expected)


def test_any_iterable_is_a_list():
    x = np.ones(3)
    x1 = iter([x])
    assert lw.foreach_addcdiv(x1, (x,), {"w": x}.values(), np.array([2.0]), out=x1)[0] is x
    assert x.tolist() == [3, 3, 3]


A, B, C = np.ones(4), np.ones(4), np.ones(5)
READ_ONLY = np.broadcast_to(np.ones(4), 4)
OVERLAPPING = np.lib.stride_tricks.as_strided(np.ones(1), (4,), (0,))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x2": [A]}, ValueError, "x2 has 1 tensors but x1 has 2"),
        ({"out": [A]}, ValueError, "out has 1 tensors but x1 has 2"),
        ({"x3": [A, C]}, ValueError, r"x3\[1\] has shape \[5\] but x1\[1\] has shape \[4\]"),
        ({"x2": [A, B.astype("f4")]}, TypeError, r"x2\[1\] has dtype float32 but x1\[0\]"),
        ({"x1": [A.astype(int), B]}, TypeError, r"x1\[0\] has dtype int64, expected float16"),
        ({"x1": A}, TypeError, "x1 is of type numpy.ndarray, expected a list"),
        ({"x2": [A, None]}, TypeError, r"x2\[1\] is of type NoneType"),
        ({"scalar": "2"}, TypeError, "scalar is of type str"),
        ({"scalar": A}, ValueError, "there are 4 scalars but x1 has 2 tensors"),
        ({"scalar": [2]}, ValueError, "there are 1 scalars but x1 has 2 tensors"),
        ({"scalar": np.ones((2, 1))}, ValueError, r"scalar has shape \[2, 1\]"),
        ({"scalar": [2, A]}, ValueError, r"scalar\[1\] has shape \[4\], expected one number$"),
        ({"scalar": [2, 1j]}, TypeError, r"scalar\[1\] is of type complex"),
        ({"rounding": "twice"}, ValueError, "rounding is 'twice'"),
        ({"out": [A, READ_ONLY]}, ValueError, r"out\[1\] is read-only"),
        ({"out": [A, OVERLAPPING]}, ValueError, r"out\[1\] overlaps itself"),
        ({"out": [A, A]}, ValueError, r"out\[1\] overlaps out\[0\]"),
        ({"out": [B, A]}, ValueError, r"out\[1\] overlaps x1\[0\]"),
        ({"out": [A, B[::-1]]}, ValueError, r"out\[1\] overlaps x1\[1\]"),
        ({"x3": [A, C[:4]], "out": [A, C[1:]]}, ValueError, r"out\[1\] overlaps x3\[1\]"),
    ],
)
def test_bad_arguments(changes, error, message):
    arguments = {"x1": [A, B], "x2": [A, B], "x3": [A, B], "scalar": 2, "out": [A, B]}
    with pytest.raises(error, match=f"^foreach_addcdiv: {message}"):
        lw.foreach_addcdiv(**arguments | changes)
    assert all((x == 1).all() for x in (A, B, C))


@pytest.mark.parametrize("scalar", [1e40, [-1e40]])
def test_a_scalar_does_not_become_infinite(scalar):
    with pytest.raises(ValueError, match="would be infinite in float32"):
        lw.foreach_addcdiv(*[[np.float32([1])]] * 3, scalar)
    assert abs(lw.foreach_addcdiv(*[[np.float64([1])]] * 3, scalar)[0]) == 1e40
