import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from references import (
    FLOATS,
    HALVES,
    INTEGERS,
    LAYOUTS,
    all_patterns,
    assert_same_bits,
    random_bits,
    special_values,
)

import lanewise as lw

OPS = ["eq", "ne", "lt", "gt", "le", "ge"]


def reference(lhs, rhs, op, mode):
    with np.errstate(all="ignore"):
        if lhs.dtype in HALVES:  # Rounds a scalar to the dtype; widening then changes no result.
            lhs, rhs = (np.asarray(x, lhs.dtype).astype(np.float32) for x in (lhs, rhs))
        mask = np.asarray(getattr(operator, op)(lhs, rhs))
    return mask if mode == "bool" else np.packbits(mask, axis=-1, bitorder="little")


def check(lhs, rhs, ops=OPS):
    for op in ops:
        for mode in ("bool", "bit"):
            assert_same_bits(lw.compare(lhs, rhs, op, mode=mode), reference(lhs, rhs, op, mode))


def test_worked_examples():
    assert lw.compare(np.arange(8.0), 3, mode="bit").tolist() == [0x07]
    assert lw.compare(np.array([0.1], np.float16), 0.1, "eq").tolist() == [True]


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_every_half_pattern(isa, dtype):
    patterns = all_patterns(dtype)
    for other in (patterns, np.roll(patterns, 1), np.roll(patterns, 32768), patterns[::-1].copy()):
        check(patterns, other)
    for value in special_values(dtype):
        check(patterns, float(value))
        check(patterns, np.full_like(patterns, value), ["eq", "lt", "ge"])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_values(isa, dtype):
    values = special_values(dtype)
    check(values[:, None], values)
    for scalar in [*map(float, values), 0.1, 1e-50, -1e-50, 1e300, 65519.9, 65520, 2**70, True]:
        check(values, scalar)


def test_a_scalar_is_rounded_once_to_nearest_even():
    values = all_patterns(np.float16)[:0x7C00:37]
    above = np.nextafter(values, np.float16(np.inf))
    for middle, *pair in zip((values.astype(float) + above) / 2, values, above, strict=True):
        for scalar in (np.nextafter(middle, 0), middle, np.nextafter(middle, np.inf)):
            check(np.array(pair), float(scalar), ["eq"])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers(isa, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = [low, low + 1, 0, 1, 2, high // 2, high // 2 + 1, high - 1, high]
    values = np.array(edges, dtype)
    check(values[:, None], values)
    floats = [1.5, -0.5, -0.0, float(high), float(low), 1e30, np.inf, -np.inf, np.nan]
    for scalar in [*edges, low - 1, high + 1, -1, 10**30, -(10**400), *floats]:
        check(values, scalar)


def test_any_byte_but_zero_is_true(isa):
    values, clean = np.arange(256, dtype=np.uint8).view(bool), np.arange(256) != 0
    numbers = [(number, number) for number in (True, False, 0, 1, 2, 255, -1, 0.5, 1.0, 1.5)]
    for rhs, clean_rhs in [(values[:, None], clean[:, None]), *numbers]:
        for op in OPS:
            assert_same_bits(lw.compare(values, rhs, op), reference(clean, clean_rhs, op, "bool"))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_numpy_scalar_is_not_rounded(dtype):
    with np.errstate(all="ignore"):
        values = np.concatenate([special_values(dtype), random_bits((20,), dtype)])
        wide = values.astype(np.float64)
        near = [*wide, *np.nextafter(wide, np.inf), *np.nextafter(wide, -np.inf)]
    others = [np.float32(0.1), np.float16(0.1), np.int32(2**24 + 1), np.int16(2049), np.True_]
    for scalar in [*near, *np.float64([1e300, -1e300, 1e-300, 65505, 65520]), *others]:
        for op in OPS:
            expected = getattr(operator, op)(wide, float(scalar))
            assert_same_bits(lw.compare(values, scalar, op), expected)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_sizes_around_vector_edges(isa, dtype):
    for size in [*range(18), 31, 32, 33, 63, 64, 65, 127, 129, 255, 256, 257]:
        check(random_bits((3, size), dtype), random_bits((3, size), dtype, 1), ["lt", "ne"])


def test_larger_than_the_cache(isa, threads):
    lhs, rhs = (random_bits((1801, 1999), "float32", seed) for seed in (0, 1))
    check(lhs, rhs, ["le"])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    mutually_broadcastable_shapes(num_shapes=2, min_dims=1, max_dims=5, min_side=0, max_side=11),
    st.sampled_from(FLOATS + INTEGERS),
    st.sampled_from(OPS),
    st.sampled_from(["bool", "bit"]),
    st.lists(st.sampled_from(LAYOUTS), min_size=3, max_size=3),
)
def test_any_broadcast_and_layout(shapes, dtype, op, mode, layouts):
    lhs, rhs = (random_bits(shape, dtype, seed) for seed, shape in enumerate(shapes.input_shapes))
    expected = reference(lhs, rhs, op, mode)
    out = layouts[2](~expected)
    assert lw.compare(layouts[0](lhs), layouts[1](rhs), op, mode=mode, out=out) is out
    assert_same_bits(out, expected)


def test_no_axes_and_numpy_scalars():
    assert lw.compare(np.array(1.0), np.array(2.0)).shape == ()
    assert lw.compare(np.float32([4877455.5]), np.float64(4877455.7), "lt").all()
    assert lw.compare(np.array([2**62 + 1]), np.int64(2**62), "gt").all()


def test_in_place_on_bools():
    mask = np.arange(1000) % 3 == 0
    lw.compare(mask, False, "eq", out=mask)
    assert np.array_equal(mask, np.arange(1000) % 3 != 0)


X = np.zeros(8, np.float32)
BYTES = np.zeros(9, np.uint8)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((X, X, "less"), {}, ValueError, "op is 'less', expected one of 'eq', 'ne'"),
        ((X, X), {"mode": "bits"}, ValueError, "mode is 'bits'"),
        ((X, np.zeros(8)), {}, TypeError, "lhs has dtype float32 but rhs has dtype float64"),
        ((X, X[:3]), {}, ValueError, r"\[8\] and rhs has shape \[3\], which do not broadcast"),
        ((X.astype("complex64"), 1), {}, TypeError, "expected a real dtype"),
        ((X.astype(">f4"), 1), {}, TypeError, "byte order"),
        ((X, "1"), {}, TypeError, "rhs is of type str"),
        ((X, 1j), {}, TypeError, "rhs is of type complex"),
        ((1.0, X), {}, TypeError, "lhs is of type float"),
        ((np.float32(1), 1), {}, TypeError, "lhs is of type numpy.float32"),
        ((np.array(1.0), 1), {"mode": "bit"}, ValueError, "no axes"),
        ((X, X), {"out": BYTES[:8]}, TypeError, "out has dtype uint8, expected bool"),
        ((X, X), {"out": BYTES, "mode": "bit"}, ValueError, r"expected \[1\]"),
        ((BYTES[:8], 1), {"out": BYTES[1:].view(bool)}, ValueError, "out overlaps lhs"),
        ((BYTES[:8], 1), {"out": BYTES[:1], "mode": "bit"}, ValueError, "out overlaps lhs"),
    ],
)
def test_bad_arguments(arguments, options, error, message):
    with pytest.raises(error, match=f"^compare: .*{message}"):
        lw.compare(*arguments, **options)
    assert not BYTES.any()
