import operator
import os
import subprocess
import sys

import numpy as np
import pytest
from voxel_reference import blocked_sum

from lanewise.compat.tbe import dsl, tvm

SHAPE = (3, 16)
A, B, C = (tvm.placeholder(SHAPE, name=name, dtype="float16") for name in "abc")
N = tvm.placeholder(SHAPE, name="n", dtype="int32")
rng = np.random.default_rng(0)
a, b, c = (rng.integers(1, 17, (3, *SHAPE)) * rng.choice([0.25, -0.25], SHAPE)).astype("float16")
n = rng.integers(-9, 9, SHAPE, dtype="int32")

SCRIPT = """
from tbe import tvm, dsl
import sys
import numpy as np

rng = np.random.default_rng(0)
a_array, b_array = rng.choice([-1, -0.0, 0, 0.1, 2, np.inf, np.nan], (2, 1024, 1024)).astype("f2")
for mode in ("bit", "bool"):
    for op in sys.argv[1:]:
        a = tvm.placeholder((1024, 1024), name="a", dtype="float16")
        b = tvm.placeholder((1024, 1024), name="b", dtype="float16")
        mask = dsl.vcmp(a, b, op, mode)
        with tvm.target.cce():
            schedule = dsl.auto_schedule(mask)
        config = {"name": "less", "tensor_list": [a, b, mask], "bool_storage_as_1bit": False}
        kernel = dsl.build(schedule, config)
        mask_array = np.empty(mask.shape, mask.dtype)
        kernel(a_array, b_array, mask_array)
        expected = getattr(a_array, f"__{op}__")(b_array)
        if mode == "bit":
            expected = np.packbits(expected, axis=-1, bitorder="little")
        print(np.array_equal(mask_array, expected))

import tbe.dsl
from tbe.common.utils.shape_util import shape_to_list
import lanewise.compat.tbe.dsl
print(tbe.dsl is lanewise.compat.tbe.dsl, shape_to_list(a.shape), __name__)
"""


def run_script(folder, text, *arguments):
    (folder / "script.py").write_text(text)
    command = [sys.executable, "-m", "lanewise.compat", os.fspath(folder / "script.py")]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


def test_a_script_runs_unchanged_in_both_modes_and_all_operations(tmp_path):
    (tmp_path / "tbe").mkdir()  # A folder of kernels is not the real package.
    result = run_script(tmp_path, SCRIPT, "eq", "ne", "lt", "gt", "le", "ge")
    assert result.stdout == "True\n" * 12 + "True [1024, 1024] __main__\n", result.stderr


def test_the_runner_keeps_a_real_package_the_arguments_and_the_exit_status(tmp_path):
    (tmp_path / "tbe.py").write_text("real = True")
    text = "import sys, tbe; print(tbe.real, sys.argv[1:]); sys.exit(3)"
    result = run_script(tmp_path, text, "-h", "--")
    assert (result.stdout, result.returncode) == ("True ['-h', '--']\n", 3)


def build(outputs, inputs=(A, B, C, N), **config):
    return dsl.build(dsl.auto_schedule(outputs), {"tensor_list": [*inputs, *outputs], **config})


def compute(*outputs, inputs=None):
    inputs = inputs or {A: a, B: b, C: c, N: n}
    arrays = [np.empty(x.shape, x.dtype) for x in outputs]
    build(outputs, inputs, bool_storage_as_1bit=False)(*inputs.values(), *arrays)
    return arrays


def check(cases, inputs=None):
    arrays = compute(*(tensor for tensor, _ in cases), inputs=inputs)
    for (tensor, expected), array in zip(cases, arrays, strict=True):
        np.testing.assert_array_equal(array, expected, err_msg=tensor.name, strict=True)


def pack(mask):
    return np.packbits(mask, axis=-1, bitorder="little")


def unpack(bits):
    return np.unpackbits(bits, axis=-1, bitorder="little")


def test_every_function_in_one_kernel():
    tenth = np.float16(0.1)
    less, bits = dsl.vcmp(A, B), dsl.vcmp(A, 0.5, "ge", "bit")
    positive = dsl.vabs(A)
    cases = [
        (dsl.vadd(A, B), a + b),
        (dsl.vsub(N, B), n.astype("float16") - b),
        (dsl.vmul(N, N), n * n),
        (dsl.vdiv(A, B), a / b),
        (dsl.vmax(A, B), np.maximum(a, b)),
        (dsl.vmin(A, B), np.minimum(a, b)),
        (dsl.vadds(A, 0.1), a + tenth),
        (dsl.vadds(N, 2.7), n + 2),
        (dsl.vmuls(dsl.cast_to(A, "float32"), tvm.const(0.1, "float16")), a.astype("f4") * tenth),
        (dsl.vmaxs(A, tvm.const(0.1, "bfloat16")), np.maximum(a, 0.10009765625)),
        (dsl.vmins(A, tvm.const(1)), np.minimum(a, 1)),
        (dsl.vrelu(A), np.maximum(a, 0)),
        (dsl.vexp(A), np.exp(a.astype("f8")).astype("f2")),
        (dsl.vlog(positive), np.log(abs(a).astype("f8")).astype("f2")),
        (dsl.vrec(A, impl_mode="high_precision"), 1 / a),
        (dsl.vsqrt(positive), np.sqrt(abs(a))),
        (dsl.vrsqrt(positive), 1 / np.sqrt(abs(a))),
        (dsl.vaxpy(A, B, 0.1), tenth * a + b),
        (dsl.vmla(A, B, C), a * b + c),
        (dsl.vmadd(A, B, C), a * c + b),
        (dsl.vsel(less, C, 7), np.where(a < b, c, 7)),
        (dsl.vsel(bits, -1, N), np.where(a >= 0.5, -1, n)),
        (dsl.vsel(bits, 1, 0), (a >= 0.5).astype("float16")),
        (dsl.vsel(less, tvm.const(1, "float32"), 0), (a < b).astype("float32")),
        (dsl.vcmpsel(A), np.where(a < 2, a, 0)),
        (dsl.vcmpsel(A, B, "gt"), np.maximum(a, b)),
        (dsl.vcmpsel(A, 1, "le", 5, C), np.where(a <= 1, 5, c)),
        (dsl.vlogic(less, dsl.vcmp(A, C)), (a < b) & (a < c)),
        (dsl.vlogic(less, dsl.vcmp(A, C), "logic_or"), (a < b) | (a < c)),
        (dsl.vlogic(bits, operation="logic_not"), pack(a < 0.5)),
        (dsl.cast_to(A, "int32"), a.astype("int32")),
        (dsl.round(A), np.rint(a).astype("int32")),
        (dsl.floor(A), np.floor(a).astype("int32")),
        (dsl.ceil(A), np.ceil(a).astype("int32")),
        (dsl.clip(A, 2, -1), np.clip(a, -1, 2)),
        (dsl.broadcast(A, (2, *SHAPE), "float32"), np.stack([a, a]).astype("float32")),
        (dsl.broadcast(bits, (2, 3, 2)), pack(np.stack([a, a]) >= 0.5)),
        (dsl.broadcast(tvm.const(3, "int32"), [5]), np.full(5, 3, "int32")),
        (dsl.round_to(A, 2, -1), np.clip(a, -1, 2)),
        (dsl.trunc(A), np.trunc(a).astype("int32")),
        (dsl.vsubs(A, 0.1), a - tenth),
        (dsl.vmod(A, B), np.mod(a, b) + 0),
        (dsl.vlrelu(A, 0.1), np.where(a > 0, a, a * tenth)),
        (dsl.vlrelu(N, 0.5), np.where(n > 0, n, n / 2).astype("int32")),
        (dsl.vaddrelu(A, B), np.maximum(a + b, 0)),
        (dsl.vsubrelu(A, B), np.maximum(a - b, 0)),
        (dsl.vmaddrelu(A, B, C), np.maximum(a * c + b, 0)),
        (dsl.vmul(A, dsl.cast_to(N, "float32")), a * n.astype("float32")),
        (dsl.vand(N, dsl.vmuls(N, 3)), n & (n * 3)),
        (dsl.vor(dsl.vnot(N), dsl.vmuls(N, 3)), ~n | (n * 3)),
        (dsl.vsel(less, A, dsl.reduce_max(B, [0, 1])), np.where(a < b, a, b.max())),
    ]
    check(cases)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_short_integers_are_numbers_that_saturate(dtype):
    limits = np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, SHAPE, dtype, endpoint=True)
    tensor = tvm.placeholder(SHAPE, dtype)

    def saturate(values):
        return np.trunc(values).clip(limits.min, limits.max).astype(dtype)

    cases = [
        (dsl.cast_to(tensor, "float32"), x.astype("float32")),
        (dsl.cast_to(dsl.vmuls(A, 50.5), dtype, False), saturate((a * 50.5).astype("float32"))),
        (dsl.cast_to(dsl.vmuls(N, 9000), dtype, f1628IntegerFlag=True), saturate(n * 9000)),
        (dsl.vadd(tensor, tensor), saturate(2.0 * x)),
        (dsl.vmuls(tensor, 0.5), saturate(x / 2)),
        (dsl.clip(tensor, 100, 3), x.clip(3, 100)),
        (dsl.vcmpsel(tensor, 9, "gt", tensor, 1), np.where(x > 9, x, 1).astype(dtype)),
        (dsl.broadcast(tvm.const(7, dtype), SHAPE), np.full(SHAPE, 7, dtype)),
        (dsl.reduce_max(tensor, 1), x.max(1)),
        (dsl.vnot(tensor), ~x),
    ]
    check(cases, {tensor: x, A: a, N: n})


def test_uint8_passes_between_masks_and_numbers():
    given, column = tvm.placeholder((3, 2), "uint8"), tvm.placeholder((3, 1), "uint8")
    mask = pack(b > 0)
    bits = dsl.vcmp(A, 1, "lt", "bit")
    cases = [
        (dsl.vsel(given, A, 0), np.where(b > 0, a, 0)),
        (dsl.cast_to(given, "int32"), mask.astype("int32")),
        (dsl.cast_to(bits, "float16"), pack(a < 1).astype("float16")),
        (dsl.vsel(dsl.vmins(given, 15), A, 0), np.where(unpack(np.minimum(mask, 15)), a, 0)),
        (dsl.vlogic(bits, given), pack((a < 1) & (b > 0))),
        (dsl.broadcast(column, (3, 5)), mask[:, :1].repeat(5, 1)),
    ]
    check(cases, {given: mask, column: mask[:, :1], A: a})


def test_int64_compares_exactly():
    x = np.array([2**62, 2**62 + 1, -(2**63), 2**63 - 1, 0, -1, 2**53 + 1, 2**53])
    first, second = (tvm.placeholder((8,), "int64") for _ in range(2))
    cases = [
        (dsl.vcmp(first, second, "gt"), x > np.roll(x, 1)),
        (dsl.vcmp(first, 2**62 + 1, "eq", "bit"), np.uint8([0b10])),
        (dsl.vcmp(first, tvm.const(2**53 + 1, "int64")), x < 2**53 + 1),
        (dsl.vcmp(first, dsl.broadcast(2**53 + 1, [8], "int64"), "ge"), x >= 2**53 + 1),
        (dsl.vcmpsel(first, second), np.minimum(x, np.roll(x, 1))),
        (dsl.cast_to(N, "int64"), n.astype("int64")),
    ]
    check(cases, {first: x, second: np.roll(x, 1), N: n})


def test_arithmetic_on_constants_rounds_to_their_dtype():
    third, seven = tvm.const(1 / 3, "float16"), tvm.const(7, "int32")
    half = np.float16(1 / 3)
    cases = [
        (third * 5, half * 5, "float16"),
        (1 - third, 1 - half, "float16"),
        (-third / seven, -half / 7, "float16"),
        (2 / third + 0.1, 2 / half + np.float16(0.1), "float16"),
        (third * tvm.const(0.1), half * np.float32(0.1), "float32"),
        (tvm.const(0.1, "float64") * 0.1 + third, 0.1 * 0.1 + float(half), "float64"),
        (seven * 0.5, 3.5, "float32"),
        (seven // 2 + seven % 4, 6, "int32"),
        (third.astype("int32"), 0, "int32"),
    ]
    for constant, value, dtype in cases:
        assert (constant.value, constant.dtype) == (float(value), dtype)
    assert third < 1 <= seven == 7
    assert (A.shape[0] * A.shape[1] - 1).value == 47


@pytest.mark.parametrize("axis", [0, -1, [1], (0, 2), [2, 1, 2], range(3), []], ids=str)
@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_reductions_equal_numpy(axis, dtype):
    x = rng.choice([-1, 1, 1, 1, 1, 1, 1, 1, 2, -1], (3, 5, 7)).astype(dtype)  # Sums are exact.
    tensor = tvm.placeholder(x.shape, dtype)
    axes = axis if isinstance(axis, int) else tuple(set(axis))
    functions = {dsl.sum: np.sum, dsl.reduce_max: np.max, dsl.reduce_min: np.min}
    cases = [
        (ours(tensor, axis, keep), np.atleast_1d(theirs(x, axes, keepdims=keep)).astype(dtype))
        for ours, theirs in {**functions, dsl.reduce_prod: np.prod}.items()
        for keep in (False, True)
    ]
    before = x.copy()
    check(cases, {tensor: x})
    assert np.array_equal(x, before)


def test_sums_have_the_order_of_segment_reduce_on_every_path(isa, threads):
    x = rng.standard_normal((64 * 5 + 7, 300)).astype("float32")
    ids = rng.choice([0, 2, 2, 2], len(x))
    tensor, transposed = tvm.placeholder(x.shape), tvm.placeholder(x.T.shape)
    ones, one = dsl.broadcast(1.0, (3, 300), "float32"), np.ones((1, 300), "float32")
    groups = [x[ids == i] for i in range(3)]
    sums = [blocked_sum(rows) if len(rows) else 0 * one[0] for rows in groups]
    means = [total / max(len(rows), 1) for total, rows in zip(sums, groups, strict=True)]
    cases = [
        (dsl.sum(tensor, 0), blocked_sum(x)),
        (dsl.sum(transposed, 1), blocked_sum(x)),
        (dsl.sum(transposed, [0, 1]), blocked_sum(x.T.reshape(-1, 1))),
        (dsl.unsorted_segment_sum(tensor, ids, 3), sums),
        (dsl.unsorted_segment_mean(tensor, ids, 3), means),
        (dsl.inplace_add(ones, ids, tensor), [blocked_sum(np.r_[one, g]) for g in groups]),
        (dsl.inplace_sub(ones, ids, tensor), [blocked_sum(np.r_[one, -g]) for g in groups]),
    ]
    check(cases, {tensor: x, transposed: x.T})


def test_reductions_of_integers_do_not_overflow_on_the_way():
    def full(value, count, dtype):
        return dsl.broadcast(value, (count,), dtype)

    cases = [
        (dsl.sum(full(32767, 70000, "int16"), 0), np.int16([32767])),
        (dsl.reduce_prod(full(-64, 7, "int8"), 0), np.int8([-128])),
        (dsl.reduce_prod(full(128, 999, "uint8"), 0), np.uint8([255])),
        (dsl.unsorted_segment_prod(full(64, 6, "int8"), [1] * 6, 2), np.int8([0, 127])),
        (dsl.unsorted_segment_mean(full(2**30 + 1, 3, "int32"), [0] * 3, 1), np.int32([2**30 + 1])),
        (dsl.inplace_sub(full(3, 2, "uint8"), [1, 1], full(2, 2, "uint8")), np.uint8([3, 0])),
        (dsl.sum(full(2**30, 3, "int32"), 0), np.int32([-(2**30)])),
    ]
    check(cases)
    with pytest.raises(TypeError, match="sum: the dtype of raw_tensor is bool"):
        dsl.sum(dsl.vcmp(A, B), 0)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(("shape", "ids"), [((0, 2), []), ((2, 0), [0, 1]), ((2,), [-1, -1])])
def test_segments_of_nothing(shape, ids, dtype):
    sums = dsl.unsorted_segment_sum(dsl.broadcast(1, shape, dtype), ids, 2, 5)
    check([(sums, np.full((2, *shape[1:]), 5, dtype))])


def test_a_length_or_a_numpy_integer_broadcasts_as_int32():
    lengths = tvm.placeholder((2049,)).shape[0], np.prod([3, 683])
    check([(dsl.broadcast(length, (1,)), np.int32([2049])) for length in lengths])


def test_a_float16_sum_is_rounded_once_and_a_nan_wins():
    x = np.full((2, 30000), 0.1, "float16")
    x[1, 777] = np.nan
    tensor = tvm.placeholder(x.shape, "float16")
    total = np.float16([30000 * float(x[0, 0]), np.nan])
    ends = [(f(tensor, 1), x[:, 777]) for f in (dsl.reduce_max, dsl.reduce_min)]
    check([(dsl.sum(tensor, 1), total), *ends], {tensor: x})


def test_segments_and_rows():
    ids = tvm.placeholder((3,), "int32")
    zero, one, top = (np.full(16, value, "float16") for value in (0, 1, 65504))
    cases = [
        (dsl.unsorted_segment_sum(A, [2, 0, 2], 3), [a[1], zero, a[0] + a[2]]),
        (dsl.unsorted_segment_mean(A, [0, -1, 0], 2, 1), [(a[0] + a[2]) / 2, one]),
        (dsl.unsorted_segment_max(A, ids, 3), [a[1], -top, np.maximum(a[0], a[2])]),
        (dsl.unsorted_segment_min(A, ids, 3), [a[1], top, np.minimum(a[0], a[2])]),
        (dsl.unsorted_segment_prod(A, ids, 3), [a[1], one, a[0] * a[2]]),
        (dsl.inplace_add(A, [2, 0, 2], B), [a[0] + b[1], a[1], a[2] + b[0] + b[2]]),
        (dsl.inplace_sub(A, [1, 0, 2], B), a - b[[1, 0, 2]]),
        (dsl.inplace_update(A, [1, 0, 2], B), b[[1, 0, 2]]),
        (dsl.tuple_sum([A, B], 0)[1], b.sum(0)),
    ]
    check([(x, np.array(y)) for x, y in cases], {A: a, B: b, ids: np.int32([2, 0, 2])})


def test_a_kernel_with_a_reduction_works_in_place():
    x = a.copy()
    build([dsl.vsub(A, dsl.broadcast(dsl.reduce_max(A, 1, True), SHAPE))], [A])(x, x)
    assert np.array_equal(x, a - a.max(1, keepdims=True))


def test_bool_outputs_are_packed_by_default():
    less = dsl.vcmp(A, B)
    kernel = build([less, dsl.vsel(less, A, B)], [A, B])
    bits, smaller = np.empty((3, 2), "uint8"), a.copy()
    kernel(smaller, b, bits, smaller)
    assert np.array_equal(bits, pack(a < b))
    assert np.array_equal(smaller, np.minimum(a, b))
    with pytest.raises(TypeError, match="bool_storage_as_1bit"):
        kernel(a, b, np.empty(SHAPE, bool), smaller)


def test_masks_and_broadcasts_as_inputs(torch):
    bits = tvm.placeholder((3, 2), "uint8", "bits")
    row = tvm.placeholder((16,), "float16", "row")
    kernel = build([dsl.vsel(bits, A, dsl.broadcast(row, A.shape))], [bits, A, row])
    out = torch.empty(SHAPE, dtype=torch.float16)
    kernel(pack(b > 0), torch.from_numpy(a), c[0], out)
    assert np.array_equal(out.numpy(), np.where(b > 0, a, c[0]))


def test_a_deep_graph_with_heavy_reuse():
    tensor, expected = N, n
    for _ in range(2000):
        tensor = dsl.vadd(dsl.vmuls(tensor, 2), tensor)
        expected = expected * 3
    out = np.empty_like(n)
    build([tensor], [N])(n, out)
    assert np.array_equal(out, expected)


def test_print_ir_lists_the_operations(capsys):
    total = dsl.vadds(A, 1.5)
    build([total], [A], name="plus", print_ir=True, need_build=True, tbe_debug_level=0)
    assert f"{total.name}: float16[3, 16] = vadds(a, 1.5)" in capsys.readouterr().out
    assert [length.value for length in total.shape] == [3, 16]


ODD = tvm.placeholder((3, 12), "float16")
SUM = dsl.vadd(A, B)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: dsl.vcmp(N, N), TypeError, "lhs is int32, expected one of float16, float32"),
        (lambda: dsl.vcmp(A, dsl.cast_to(B, "float32")), TypeError, "rhs has dtype float32"),
        (lambda: dsl.vcmp(1, A), TypeError, "lhs is of type int"),
        (lambda: dsl.vcmp(A, b), TypeError, "rhs is of type ndarray"),
        (lambda: dsl.vcmp(A, ODD), ValueError, r"rhs has shape \(3, 12\)"),
        (lambda: dsl.vcmp(ODD, 0, mode="bit"), ValueError, "must divide by 8"),
        (lambda: dsl.vcmp(A, B, "less"), ValueError, "operation is 'less'"),
        (lambda: dsl.vcmp(A, B, mode="bits"), ValueError, "mode is 'bits'"),
        (lambda: dsl.vadd(A, ODD), ValueError, "use broadcast"),
        (lambda: dsl.vexp(N), TypeError, "int32"),
        (lambda: dsl.vadds(N, 1e10), ValueError, "int32 cannot hold"),
        (lambda: dsl.vsel(A, A, B), TypeError, "condition is float16"),
        (lambda: dsl.vsel(dsl.vcmp(ODD, 0), A, 0), ValueError, "the condition covers"),
        (lambda: dsl.broadcast(A, (4, 16)), ValueError, "does not broadcast"),
        (lambda: dsl.matmul, AttributeError, "tbe.dsl.matmul is not part"),
        (lambda: tvm.compute, AttributeError, "tbe.tvm.compute"),
        (lambda: tvm.target.cuda, AttributeError, "tbe.tvm.target.cuda"),
        (lambda: tvm.placeholder((-1, 2)), ValueError, "dynamic shapes"),
        (lambda: tvm.placeholder((2,), "float64"), TypeError, "dtype is float64"),
        (lambda: tvm.const(200, "int8"), ValueError, "int8 cannot hold"),
        (lambda: dsl.vcmpsel(N, 0.5), ValueError, "rhs is 0.5, which int32 cannot hold"),
        (lambda: dsl.cast_to(A, "int64"), TypeError, "float16 to int64"),
        (lambda: dsl.vadd(A, B[0]), TypeError, "rhs is of type TensorSlice"),
        (lambda: dsl.sum(A, 2), ValueError, r"axis is 2, but the shape is \(3, 16\)"),
        (lambda: dsl.sum(A, 0.5), TypeError, "axis is 0.5"),
        (lambda: dsl.reduce_max(tvm.placeholder((2, 0)), 1), ValueError, "no elements"),
        (lambda: dsl.unsorted_segment_sum(A, [0, 1], 2), ValueError, "segment_ids has shape"),
        (lambda: compute(dsl.inplace_add(A, [0, 1, 3], B)), ValueError, "an id is 3"),
        (lambda: operator.truth(A), TypeError, "dsl.vsel"),
        (lambda: dsl.build(dsl.auto_schedule(SUM), {}), ValueError, "tensor_list"),
        (lambda: build([SUM], [A]), ValueError, "lacks b"),
        (lambda: build([SUM], [A, B, A]), ValueError, "has a twice"),
        (lambda: build([SUM], [A, B, dsl.vabs(A)]), ValueError, "not in the schedule"),
        (lambda: build([SUM], nmae="sum"), ValueError, "unknown key 'nmae'"),
        (lambda: build([SUM], [A, B])(a, b), TypeError, "got 2 arrays"),
        (lambda: build([SUM], [A, B])(a, n, +c), TypeError, r"argument 1 \(b\) has dtype int32"),
        (lambda: build([SUM], [A, B])(a[0], b, +c), ValueError, r"\(a\) has shape \(16,\)"),
    ],
)
def test_errors_name_the_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_outputs_of_two_shapes_are_checked_before_either_is_written():
    kernel = build([SUM, dsl.broadcast(A, (1, *SHAPE))], [A, B])
    out = a.copy()
    with pytest.raises(ValueError, match="cannot work in place"):
        kernel(out, b, out, np.empty((1, *SHAPE), "float16"))
    with pytest.raises(ValueError, match="read-only"):
        kernel(a, b, out, np.broadcast_to(c, (1, *SHAPE)))
    assert np.array_equal(out, a)
