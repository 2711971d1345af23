"""Sample inputs and exact comparison for the tests of fused kernels."""

import ml_dtypes
import numpy as np

FLOATS = ["float16", "bfloat16", "float32", "float64"]
NUMBERS = [*FLOATS, "int32"]
DTYPES = [*NUMBERS, "bool"]


def sample(dtype, shape, seed):
    """Ordinary values, with ties, extremes and special values among them."""
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if dtype == "int32":
        special = [0, 1, -1, 2**31 - 1, -(2**31), 2**24 + 1, 65520]
        ordinary = rng.integers(-50, 50, shape)
    else:
        info = ml_dtypes.finfo(dtype)
        special = [0.0, -0.0, 1, 0.5, -0.5, 2.5, -3.5, np.inf, -np.inf, np.nan, 2**31, -(2**31)]
        special += [float(info.max), float(info.smallest_subnormal), 2**23 - 0.5, 0.49999997]
        special += [2**52 - 0.5, 2**52 + 1, 0.5 - 2**-54, 2**31 - 0.5]
        ordinary = rng.standard_normal(shape) * 4
    return np.where(rng.random(shape) < 0.25, rng.choice(special, shape), ordinary).astype(dtype)


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    unsigned = f"u{actual.itemsize}"
    both_nan = (actual != actual) & (expected != expected)
    wrong = (actual.view(unsigned) != expected.view(unsigned)) & ~both_nan
    assert not wrong.any(), f"{actual[wrong][:5]} should be {expected[wrong][:5]}"


def pack(mask):
    return np.packbits(mask, axis=-1, bitorder="little")
