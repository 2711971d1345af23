"""exp and log on every float32, and on many float64."""

import numpy as np
import pytest

import lanewise as lw
from tests.python.ulps import worst_float64_error

CHUNK = 1 << 16


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("ours", "theirs"), [(lw.exp, np.exp), (lw.log, np.log)])
def test_every_float32_is_within_one_ulp(ours, theirs):
    worst = 0.0
    offsets = np.arange(CHUNK, dtype="uint32")
    for start in range(0, 1 << 32, CHUNK):
        x = (offsets + np.uint32(start)).view("float32")
        exact, actual = theirs(x.astype("float64")), ours(x)
        nearest = exact.astype("float32")
        # The nearest float32 is within half an ulp, so only the others need measuring.
        differs = (actual != nearest) & ~(np.isnan(actual) & np.isnan(nearest))
        if differs.any():
            exact, actual = exact[differs], actual[differs]
            exponent = np.frexp(np.maximum(abs(exact), 2.0**-126))[1]
            error = np.ldexp(abs(actual - exact), 24 - exponent).max()
            assert error < 1, f"in the chunk at {start:#x}"
            worst = max(worst, error)
    print(f"{theirs.__name__}: at most {worst:.3f} ulp")


@pytest.mark.parametrize("name", ["exp", "log"])
def test_a_hundred_million_float64_are_within_one_ulp(name):
    worst = max(worst_float64_error(name, 100_000, seed) for seed in range(200))
    print(f"{name}: at most {worst:.3f} ulp")
    assert worst < 1
