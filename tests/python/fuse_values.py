"""Sample inputs and exact comparison for the tests of fused kernels."""

import functools

import ml_dtypes
import numpy as np
import references

FLOATS = ["float16", "bfloat16", "float32", "float64"]
NUMBERS = [*FLOATS, "int32"]
DTYPES = [*NUMBERS, "bool"]

assert_same_bits = functools.partial(references.assert_same_bits, any_nan=True)


def sample(dtype, shape, seed):
    """Ordinary values, with ties, extremes and special values among them."""
    return _sample(dtype, shape, seed).copy()


@functools.cache  # Each instruction set asks for the same ones.
def _sample(dtype, shape, seed):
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


def numpy_cast(x, dtype):
    if "int" in dtype and x.dtype.kind in "iu":
        return x.astype(dtype)
    if "int" in dtype:
        limits = np.iinfo(dtype)
        return np.clip(np.nan_to_num(x.astype("float64")), limits.min, limits.max).astype(dtype)
    x = x.astype("float64")
    if dtype == "bfloat16":  # ml_dtypes would round to float32 first.
        step = np.maximum(np.frexp(x)[1], -125) - 8
        return np.ldexp(np.rint(np.ldexp(x, -step)), step).astype(dtype)
    return x.astype(dtype)


def pack(mask):
    return np.packbits(mask, axis=-1, bitorder="little")
