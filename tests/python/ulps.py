"""Measures the error of float64 exp and log against NumPy's extended precision."""

import numpy as np

import lanewise as lw


def _arguments(name, count, rng):
    """Covers the whole range, and more densely the places where the error is largest."""
    signs = rng.choice([-1, 1], count)
    tiny = signs * np.exp2(rng.uniform(-60, 0, count))
    if name == "exp":
        halfway = (rng.integers(-1075, 1024, count) + 0.5 + tiny / 64) * np.log(2)
        ranges = [(-746, 709.78), (-746, -707), (-2, 2)]
        parts = [tiny, halfway]
    else:
        patterns = rng.integers(1, 0x7FF << 52, count)
        subnormal = (patterns >> rng.integers(11, 63, count)) + 1
        ranges = [(0.5, 2), (0.69, 0.72), (1.39, 1.44)]
        parts = [1 + tiny / 2, patterns.view("float64"), subnormal.view("float64")]
    return np.concatenate(parts + [rng.uniform(*bounds, count) for bounds in ranges])


def worst_float64_error(name, count, seed):
    """Returns the largest error in ulps, on `count` arguments of each of several kinds."""
    assert np.finfo(np.longdouble).nmant >= 63
    x = _arguments(name, count, np.random.default_rng(seed))
    exact = getattr(np, name)(x.astype(np.longdouble))
    exponent = np.frexp(np.maximum(abs(exact), 2.0**-1022))[1]
    return float(np.ldexp(abs(getattr(lw, name)(x) - exact), 53 - exponent).max())
