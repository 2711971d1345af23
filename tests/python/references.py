"""Data and layouts that the operator tests share."""

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
HALVES = [np.dtype("float16"), BFLOAT16]
FLOATS = [*HALVES, np.dtype("float32"), np.dtype("float64")]
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]


def random_bits(shape, dtype, seed=0):
    """Any bit pattern, so floats include NaN, infinities and subnormals."""
    dtype = np.dtype(dtype)
    count = int(np.prod(shape)) * dtype.itemsize
    return np.random.default_rng(seed).integers(0, 256, count, np.uint8).view(dtype).reshape(shape)


def all_patterns(dtype):
    return np.arange(65536, dtype=np.uint16).view(dtype)


def special_values(dtype):
    info = ml_dtypes.finfo(dtype)
    values = [0, 1, 0.1, 3, info.max, info.tiny, info.smallest_subnormal, np.inf, np.nan]
    return np.array(values + [-float(value) for value in values], np.float64).astype(dtype)


def assert_same_bits(actual, expected, any_nan=False):
    """With `any_nan`, a NaN's sign and payload may differ."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() == expected.tobytes():
        return
    actual, expected = actual.ravel(), expected.ravel()
    wrong = actual.view(f"V{actual.itemsize}") != expected.view(f"V{actual.itemsize}")
    if any_nan:
        with np.errstate(invalid="ignore"):
            wrong &= ~(np.isnan(actual) & np.isnan(expected))
    assert not wrong.any(), (
        f"at {np.flatnonzero(wrong)[:5]}, {actual[wrong][:5]} should be {expected[wrong][:5]}"
    )


def _filled(view, values):
    view[...] = values
    return view


def unaligned(x):
    memory = np.zeros(x.nbytes + 1, np.uint8)
    return _filled(memory[1:].view(x.dtype).reshape(x.shape), x)


def stepped(x):
    memory = np.zeros([2 * length for length in x.shape], x.dtype)
    return _filled(memory[(..., *[slice(None, None, 2)] * x.ndim)], x)


def padded(x):
    memory = np.zeros([length + 3 for length in x.shape], x.dtype)
    return _filled(memory[(..., *[slice(1, -2)] * x.ndim)], x)


def backwards(x):
    return _filled(np.zeros_like(x)[(..., *[slice(None, None, -1)] * x.ndim)], x)


def record_field(x):
    return _filled(np.zeros(x.shape, [("tag", np.uint8), ("value", x.dtype)])["value"], x)


def fortran(x):
    return np.array(x, order="F")


# Each returns a writable copy of its argument with other strides.
LAYOUTS = [np.array, unaligned, stepped, padded, backwards, record_field, fortran]
