"""The element-wise functions, kernels and errors of the TBE stand-in."""

import operator

import numpy as np
import pytest
from tbe_kernels import SHAPE, A, B, C, N, a, b, build, c, check, compute, n, rng

from lanewise.compat.tbe import dsl, tvm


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


def test_a_short_uint8_condition_holds_bits():
    bits, x = tvm.placeholder((3, 1), "uint8"), tvm.placeholder((3, 8), "float16")
    mask, values = b[:, :8] > 0, a[:, :8]
    cases = [
        (dsl.vsel(bits, x, 0), np.where(mask, values, 0)),
        (dsl.vsel(dsl.vlogic(bits, None, "logic_not"), 0, 1), mask.astype("float16")),
    ]
    check(cases, {bits: pack(mask), x: values})


def test_a_scalar_out_of_range_rounds_only_the_result():
    check([(dsl.vmuls(dsl.vmuls(A, 2.0**-14), 65536.0), a * np.float16(4))])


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


def test_a_length_or_a_numpy_integer_broadcasts_as_int32():
    lengths = tvm.placeholder((2049,)).shape[0], np.prod([3, 683])
    check([(dsl.broadcast(length, (1,)), np.int32([2049])) for length in lengths])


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
