"""The reductions, segments and row updates of the TBE stand-in."""

import numpy as np
import pytest
from tbe_kernels import SHAPE, A, B, a, b, build, check, rng
from voxel_reference import blocked_sum

from lanewise.compat.tbe import dsl, tvm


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
    ]
    check(cases)
    with pytest.raises(TypeError, match="sum: the dtype of raw_tensor is bool"):
        dsl.sum(dsl.vcmp(A, B), 0)


LOW, HIGH = -(2**31), 2**31 - 1
SUMS = [([HIGH, HIGH, LOW, 1], HIGH), ([LOW, -1, 1], LOW), ([HIGH, 1], None), ([LOW] * 4, None)]
PRODUCTS = [
    ([2**16, 2**15, -1], LOW),
    ([HIGH] * 40 + [0], 0),
    ([LOW, -1], None),
    ([2**16] * 4, None),
    ([LOW] * 41, None),
]


@pytest.mark.parametrize(
    ("op", "cases"),
    [
        ("sum", SUMS),
        ("tuple_sum", SUMS),
        ("unsorted_segment_sum", SUMS),
        ("inplace_add", SUMS),
        ("inplace_sub", [([-1, LOW], HIGH), ([0, LOW], None), ([LOW, 1], None)]),
        ("reduce_prod", PRODUCTS),
        ("unsorted_segment_prod", PRODUCTS),
    ],
)
def test_int32_reductions_are_exact_or_refused(op, cases):
    for values, expected in cases:
        function, x = getattr(dsl, op), np.int32(values)
        arrays = [x[:1], x[1:]] if "inplace" in op else [x]
        inputs = [tvm.placeholder(array.shape, "int32") for array in arrays]
        ids = [0] * len(arrays[-1])
        if "inplace" in op:
            result = function(inputs[0], ids, inputs[1])
        elif "segment" in op:
            result = function(inputs[0], ids, 1)
        else:
            result = function(inputs, 0)[0] if op == "tuple_sum" else function(inputs[0], 0)
        kernel, out = build([result], inputs), np.int32([7])
        if expected is None:
            with pytest.raises(ValueError, match=f"^{op}: a (sum|product) does not fit int32"):
                kernel(*arrays, out)
        else:
            kernel(*arrays, out)
        assert out[0] == (7 if expected is None else expected)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(("shape", "ids"), [((0, 2), []), ((2, 0), [0, 1]), ((2,), [-1, -1])])
def test_segments_of_nothing(shape, ids, dtype):
    sums = dsl.unsorted_segment_sum(dsl.broadcast(1, shape, dtype), ids, 2, 5)
    check([(sums, np.full((2, *shape[1:]), 5, dtype))])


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
