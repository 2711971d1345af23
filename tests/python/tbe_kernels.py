"""Placeholders with values, and helpers that build and run TBE kernels on them."""

import numpy as np

from lanewise.compat.tbe import dsl, tvm

SHAPE = (3, 16)
A, B, C = (tvm.placeholder(SHAPE, name=name, dtype="float16") for name in "abc")
N = tvm.placeholder(SHAPE, name="n", dtype="int32")
rng = np.random.default_rng(0)
a, b, c = (rng.integers(1, 17, (3, *SHAPE)) * rng.choice([0.25, -0.25], SHAPE)).astype("float16")
n = rng.integers(-9, 9, SHAPE, dtype="int32")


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
