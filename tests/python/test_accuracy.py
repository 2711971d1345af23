import ml_dtypes
import numpy as np
import pytest

from lanewise.testing import check_accuracy

EXPONENTS = {
    "float32": -13,
    "HiFloat32": -11,
    "float16": -10,
    "bfloat16": -7,
    "float8_e4m3": -3,
    "float8_e5m2": -2,
}


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(("dtype", "exponent"), EXPONENTS.items())
def test_both_bounds_of_each_threshold(dtype, exponent):
    t = 2.0**exponent
    golden = np.ones(100)
    one_hot = np.eye(100)[0]
    assert check_accuracy(golden + 0.99 * t, golden, dtype=dtype)
    assert not check_accuracy(golden + 1.01 * t, golden, dtype=dtype)
    assert check_accuracy(golden + 9.9 * t * one_hot, golden, dtype=dtype)
    assert not check_accuracy(golden + 10.1 * t * one_hot, golden, dtype=dtype)


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_the_dtype_of_actual_picks_the_threshold(name, library):
    if library == "torch":
        torch = pytest.importorskip("torch")
        dtype = getattr(torch, name)
        actual = torch.tensor([1.0, 3.0], requires_grad=True).to(dtype)
    else:
        dtype = getattr(ml_dtypes, name, None) or getattr(np, name)
        actual = f32(1, 3).astype(dtype)
    report = check_accuracy(actual, np.array([1.0, 2.0]))
    assert report.threshold == 2.0 ** EXPONENTS[name.removesuffix("fn")]
    assert (report.mere, report.mare) == pytest.approx((0.25, 0.5))
    assert check_accuracy(f32(1), f32(1), dtype=dtype).threshold == report.threshold


def test_the_worst_element_is_named_and_a_large_tensor_hides_no_small_one():
    large = np.ones((700, 900), np.float32).T
    off = large.copy()
    off[800, 5] = 1.5
    report = check_accuracy([f32(1), off], [f32(1), large])
    assert (report.worst_tensor, report.worst_index) == (1, (800, 5))
    assert report.mere == pytest.approx(0.5 / large.size)
    assert str(report).startswith("FAILED")
    assert str(report).endswith("worst at (800, 5) of tensor 1: 1.5, golden 1.0")
    assert not check_accuracy([large, f32(1.0005)], [large, f32(1)])


def test_a_zero_golden_is_judged_against_1e_7():
    assert check_accuracy(np.float32(1e-8), np.float32(0)).mare == pytest.approx(0.1)


def test_values_that_are_not_finite_must_agree():
    values = [np.nan, np.inf, -np.inf, 0, 3e38]
    for i, actual in enumerate(values):
        for j, golden in enumerate(values):
            report = check_accuracy(f32(1, actual), f32(1, golden))
            assert report.passed == (i == j)
            assert report.worst_index == (int(i != j),)
    nans = [np.nan] * 99
    assert not check_accuracy(f32(1.0005, *nans), f32(1, *nans))


def test_nothing_to_compare_passes():
    for empty in ([], f32(), [f32()]):
        report = check_accuracy(empty, empty)
        assert report.passed
        assert report.worst_index is None


@pytest.mark.parametrize(
    ("actual", "golden", "error", "words"),
    [
        (f32(1, 1), f32(1), ValueError, r"shape \(2,\) but golden has shape \(1,\)"),
        ([f32(1)], [], ValueError, "1 tensors but golden has 0"),
        ([f32(1)], f32(1), TypeError, "two tensors or two lists"),
        ([1.0], [1.0], TypeError, r"actual\[0\] is a float"),
        (np.ones(1), np.ones(1), TypeError, "no threshold for float64"),
        ([f32(1), np.float16([1])], [f32(1)] * 2, TypeError, "float16 with float32"),
        (f32(1), np.complex64([1 + 1j]), TypeError, "golden has dtype complex64"),
    ],
)
def test_bad_arguments(actual, golden, error, words):
    with pytest.raises(error, match=words):
        check_accuracy(actual, golden)
