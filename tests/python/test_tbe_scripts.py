"""Whole operator scripts in TBE's style, and the checks and helpers around the DSL."""

import importlib
import itertools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lanewise.compat
from lanewise.compat import tbe
from lanewise.compat.tbe.common import platform, register
from lanewise.compat.tbe.common.utils import para_check, shape_util

rng = np.random.default_rng(0)
X = rng.integers(-4, 5, (2, 3, 1, 5)).astype("float32")
DESCRIPTION = {"shape": (2, 5), "dtype": "float32"}


@pytest.fixture(scope="module")
def ops():
    assert {"tbe", "te", "topi"} <= set(lanewise.compat.install())
    scripts = (Path(__file__).parent / "tbe_scripts").glob("*.py")
    return SimpleNamespace(**{k: v for s in scripts for k, v in runpy.run_path(str(s)).items()})


def softmax(x, axis):
    weights = np.exp(x.astype("float64"))
    return weights / weights.sum(axis, keepdims=True)


@pytest.mark.parametrize("axis", [-1, 0, 2, (1, 3), (0, 1)], ids=str)
@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-6), ("float16", 1e-3)])
def test_softmax(ops, axis, dtype, error):
    y = tbe.run(ops.softmax, X.astype(dtype), axis=axis)
    assert (y.dtype, y.shape) == (dtype, X.shape)
    np.testing.assert_allclose(y, softmax(X, axis), rtol=error, atol=1e-7)


def test_pytorch_tensors_give_pytorch_tensors(ops, torch):
    x = torch.from_numpy(X).bfloat16()
    torch.testing.assert_close(tbe.run(ops.softmax, x, axis=1), x.softmax(1))


def test_kernel_gives_the_last_one_built_under_a_name(ops):
    ops.softmax({"shape": (7,), "dtype": "float16"}, {}, 0, "mine")
    assert ops.softmax(DESCRIPTION, {}, 1, kernel_name="mine") is None
    x, y = X[:, 0, 0], np.empty((2, 5), "float32")
    tbe.kernel("mine")(x, y)
    np.testing.assert_allclose(y, softmax(x, 1), rtol=1e-6)
    with pytest.raises(KeyError, match=r"'yours' .* 'mine'"):
        tbe.kernel("yours")


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32", "int8"])
def test_a_comparison_by_arithmetic_broadcasts_and_gives_int8(ops, dtype):
    a, b = X.astype(dtype), rng.integers(-4, 5, (3, 4, 1)).astype(dtype)
    np.testing.assert_array_equal(tbe.run(ops.differ, a, b), (a != b).astype("int8"), strict=True)


def test_bools_as_int8_and_an_integer_output_that_met_a_fraction(ops):
    x = X.astype("int32").T
    flags = ((x > 0) * 130).astype("uint8").view(bool)  # Any byte but 0 is true.
    y, negative = tbe.run(ops.scale_positive, x, flags, factor=1.5)
    np.testing.assert_array_equal(y, (x.clip(0) * 1.5).astype("int32"), strict=True)
    np.testing.assert_array_equal(negative, x < 0, strict=True)


def test_lists_optional_inputs_formats_and_output_shapes(ops):
    assert np.array_equal(tbe.run(ops.total, [X, X]), 2 * X)
    y = tbe.run(ops.total, [X, X], X, {"shape": (2, 3, 1)}, [-1])
    assert np.array_equal(y, 3 * X.sum(-1))
    blocked = {"value": X[None], "format": "NC1HWC0"}
    assert np.array_equal(tbe.run(ops.total, [blocked]), X.sum((1, 2)))
    assert register.get_op_compute("Total") is ops.total_compute


@pytest.mark.parametrize(
    ("name", "expected"), [("vmod", [1, 1, -1, 0]), ("vdiv", [41152263, -3, -3, 2**31 - 1])]
)
def test_the_quotient_and_remainder_of_integers_are_exact(ops, name, expected):
    cce = importlib.import_module("te.lang.cce")
    x, y = tbe.tvm.placeholder((4,), "int32"), tbe.tvm.placeholder((4,), "int32")
    result, out = getattr(cce, name)(x, y), np.empty(4, "int32")
    kernel = cce.build(cce.auto_schedule(result), {"tensor_list": [x, y, result]})
    kernel(np.int32([123456790, -7, 7, 5]), np.int32([3, 2, -2, 0]), out)
    assert out.tolist() == expected


def test_a_rule_for_a_parameter_that_is_absent_is_refused():
    with pytest.raises(RuntimeError, match="no parameter 'axes'"):
        para_check.check_input_type(axes=list)(lambda axis: None)


def test_the_spellings_share_one_implementation(ops):
    def module(name):
        return importlib.import_module(name)

    assert module("te.lang.cce").vadd is module("tbe.dsl").vadd is tbe.dsl.vadd
    assert module("te").tvm.api.placeholder is tbe.tvm.placeholder
    assert module("te.utils.op_utils").check_shape is para_check.check_shape
    assert module("topi").cce.util.produce_shapes is shape_util.produce_shapes
    assert module("te.platform.cce_conf").get_soc_spec is platform.get_soc_spec


@pytest.mark.parametrize(
    ("statement", "error", "words"),
    [
        ("from te import tik", ImportError, "tik"),
        ("import te.lang.dynamic", ImportError, "te.lang.dynamic"),
        ("import tbe.tvm.topi.nn", ImportError, "tbe.tvm.topi.nn"),
        ("import te; te.tvm.compute", AttributeError, "te.tvm.compute is not part"),
        ("import te; te.lang.cce.conv", AttributeError, "te.lang.cce.conv is not part"),
    ],
)
def test_a_name_that_is_absent_is_named(ops, statement, error, words):
    with pytest.raises(error, match=words):
        exec(statement, {})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda o: o.softmax([2], {}, 0), "softmax: x is of type list, expected a dict"),
        (lambda o: o.softmax({"shape": (2,)}, {}, 0), "x lacks the key 'dtype'"),
        (lambda o: o.softmax({**DESCRIPTION, "format": "NHW"}, {}, 0), "format of x is 'NHW'"),
        (lambda o: o.softmax({**DESCRIPTION, "shape": (-1,)}, {}, 0), "dynamic shapes"),
        (lambda o: o.softmax({**DESCRIPTION, "shape": (2.0,)}, {}, 0), "tuple of ints"),
        (lambda o: o.softmax({**DESCRIPTION, "shape": (1,) * 9}, {}, 0), "rank .* is 9"),
        (lambda o: o.softmax({**DESCRIPTION, "shape": (2**16,) * 2}, {}, 0), "size .* 4294967296"),
        (lambda o: o.softmax(DESCRIPTION, None, 0), "y is of type NoneType"),
        (lambda o: o.softmax(DESCRIPTION, {}, axis=[0.5]), "expected int; or .* list of int"),
        (lambda o: o.softmax(DESCRIPTION, {}, 2), "axis is 2, expected an int from -2 to 1"),
        (lambda o: o.softmax(DESCRIPTION, {}, 0, "soft max"), "kernel_name is 'soft max'"),
        (lambda o: o.total(DESCRIPTION, None, {}), "terms is .* expected a list of dicts"),
        (lambda o: tbe.run(o.softmax, X.astype("int32"), axis=0), "dtype of x is 'int32'"),
        (lambda o: tbe.run(o.differ, X, X.astype("float16")), "one dtype, got float32 and float16"),
        (lambda o: tbe.run(o.differ, X, X.T), r"\[2, 3, 1, 5\] and .* do not broadcast"),
        (lambda o: tbe.run(o.differ, X, 1), "differ: x2 is of type int, expected dict"),
        (lambda o: tbe.run(o.scale_positive, X, X, factor=1), "not supported: flags, bool"),
        (lambda o: para_check.check_dtype("int8", "uint8"), "expected one of uint8"),
        (lambda o: para_check.check_shape_rule((2, 0)), "axis 1 of .* is 0"),
        (lambda o: para_check.check_shape_rule((2, 2), max_dim=1), "rank .* is 2"),
        (lambda o: para_check.check_shape_size((3, 4), 11), "size .* is 12"),
        (lambda o: para_check.check_op_params("INPUT"), "'INPUT' is not a kind"),
        (lambda o: platform.get_soc_spec("COLOUR"), "key is 'COLOUR'"),
    ],
)
def test_checks_name_what_is_wrong(ops, call, words):
    with pytest.raises(RuntimeError, match=words):
        call(ops)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda o: tbe.run(o.softmax, X), TypeError, "'axis' is missing"),
        (lambda o: tbe.run(o.scale_positive, X, X[0] > 0, factor=1), ValueError, "flags has shape"),
        (lambda o: tbe.run(o.softmax, X, {"shape": (7,)}, 0), ValueError, "output 0 has shape"),
        (lambda o: tbe.run(o.softmax, DESCRIPTION, {}, 0), TypeError, "got 0 arrays"),
        (lambda o: tbe.run(lambda x, y: None, X), ValueError, "built no kernel"),
        (lambda o: tbe.run(lambda x, y, a: o.softmax(x, y, 0), X), TypeError, "missing among y, a"),
    ],
)
def test_run_refuses_what_does_not_fit(ops, call, error, words):
    with pytest.raises(error, match=words):
        call(ops)


def test_an_input_may_stay_out_of_the_kernel(ops):
    import te.lang.cce as cce
    from topi.cce import util

    def subtract(x, spare, y, z, names=("data_x", "data_y"), kernel_name="subtract"):
        assert not util.check_and_init_5hdc_reduce_support(x, [0], kernel_name)
        a, b = (tbe.tvm.placeholder(x["shape"], x["dtype"], name) for name in names)
        result = cce.vsub(a, b)
        cce.cce_build_code(tbe.dsl.auto_schedule(result), {"tensor_list": [a, b, result]})

    unnamed = {"names": ("a", "b")}
    assert np.array_equal(tbe.run(subtract, 3 * X, X + 1, X), 2 * X)
    assert np.array_equal(tbe.run(subtract, 3 * X, X[0], X, **unnamed), 2 * X)
    with pytest.raises(TypeError, match="unclear which of x, spare, y"):
        tbe.run(subtract, 3 * X, X + 1, X, **unnamed)
    spare = {"value": X + 1, "unused": True}
    assert np.array_equal(tbe.run(subtract, 3 * X, spare, X, **unnamed), 2 * X)


def test_refined_shapes_pair_the_same_elements():
    for lengths in itertools.product([(1, 1), (1, 2), (3, 1), (2, 2)], repeat=3):
        shapes = list(zip(*lengths, strict=True))
        a, b = (rng.random(shape) for shape in shapes)
        first, second = shape_util.refine_shapes_for_broadcast(*shapes)
        assert np.array_equal((a.reshape(first) - b.reshape(second)).ravel(), (a - b).ravel())
    assert shape_util.refine_shapes_for_broadcast((2, 3, 1, 4), (4,)) == ([6, 4], [1, 4])


@pytest.mark.parametrize(
    ("refine", "example"),
    [
        (shape_util.refine_shape_axes, ([6, 20], [1])),
        (shape_util.simplify_axis_shape, ([2, 1, 3, 20], [3])),
        (shape_util.shape_refine, ([2, 3, 4, 5], [2, 3])),
    ],
)
def test_refined_axes_make_the_same_reduction(refine, example):
    assert refine((2, 1, 3, 4, 5), [3, -1]) == example
    for shape in itertools.product([1, 2, 3], repeat=3):
        x = rng.integers(0, 99, shape)
        for axes in [(0,), (1,), (-1,), (0, 1), (0, 2), (2, 1), (0, 1, 2)]:
            lengths, reduced = refine(shape, axes)
            assert reduced
            assert np.array_equal(
                x.reshape(lengths).sum(tuple(reduced)).ravel(), x.sum(axes).ravel()
            )


def test_the_platform_answers_for_the_stand_in():
    supported = platform.api_check_support
    assert supported("tbe.dsl.vexp", "float32")
    assert supported("te.lang.cce.cast_to", "s82f16")
    assert platform.intrinsic_check_support("Intrinsic_vln", "float32")
    assert not supported("te.lang.cce.vexp", "int32")
    assert not supported("te.lang.cce.cast_to", "s642f32")
    assert not supported("tik.vadd", "float16")
    assert [shape_util.axis_transform_5d(axis, "NHWC") for axis in (0, 1, 2, -1)] == [0, 2, 3, 1]
    try:
        platform.set_current_compile_soc_info("Ascend310")
        assert platform.get_soc_spec(platform.SOC_VERSION) == "Ascend310"
        single, short = (tbe.tvm.placeholder((8,), dtype=x) for x in ("float32", "float16"))
        with pytest.raises(TypeError, match="Atlas 200/300/500"):
            tbe.dsl.vcmp(single, 0)
        assert tbe.dsl.vcmp(short, 0).dtype == "bool"
        assert supported("tbe.dsl.vcmp", "float16") and not supported("tbe.dsl.vcmp", "float32")
    finally:
        platform.set_current_compile_soc_info("Ascend910")
