"""Casting and broadcasting."""

import operator
from typing import Any

import numpy as np

import lanewise as lw
from lanewise._fuse.numbers import as_number
from lanewise.compat.tbe import _checks, _graph, _scalars
from lanewise.compat.tbe._graph import Tensor
from lanewise.compat.tbe._scalars import DTYPES, SHORT_INTS, Const, Scalar


def cast_to(data: Tensor, dtype: Any, f1628IntegerFlag: bool = True) -> Tensor:
    """Convert to another dtype. A cast to an integer dtype truncates and saturates.

    Args:
        f1628IntegerFlag: Tells an NPU that the floats are whole numbers. It has no effect here.
    """
    _checks.check_tensor("cast_to", "data", data, DTYPES)
    dtype = _scalars.check_dtype("cast_to", "dtype", dtype, DTYPES)
    if dtype == data.dtype:
        return data
    if dtype == "int64" and data.dtype in ("int32", *SHORT_INTS, "bool"):
        operands = [cast_to(data, "int32")]
        return Tensor("cast_to", data.shape, dtype, np.int64, operands, staged=True)
    if "int64" in (dtype, data.dtype) and dtype != "bool":
        raise TypeError(f"cast_to: {data.dtype} to {dtype} is not part of Lanewise's stand-in")
    if dtype in SHORT_INTS and "int" in data.dtype:
        data = cast_to(data, "float32")  # A fused cast between integers would wrap.
    operands = [_graph.as_numbers(data)]
    return Tensor("cast_to", data.shape, dtype, lambda x: lw.cast(x, dtype), operands)


def broadcast(var: Tensor | Scalar, shape: Any, output_dtype: Any = None) -> Tensor:
    """Broadcast a tensor to ``shape`` as NumPy does, or fill a new tensor with a scalar.

    Without ``output_dtype``, a ``tvm.const`` keeps its dtype, an int gives int32, and a float gives
    float16.
    """
    lengths = _checks.check_shape("broadcast", shape)
    if not isinstance(var, Tensor):
        whole = type(as_number(var)) is int
        own = var.dtype if isinstance(var, Const) else "int32" if whole else "float16"
        dtype = _scalars.check_dtype("broadcast", "output_dtype", output_dtype or own, DTYPES)
        number = _scalars.check_scalar("broadcast", "var", var, dtype)
        if dtype == "int64":
            var = Tensor("const", (), dtype, lambda: np.int64(number), staged=True)
        else:
            return Tensor("broadcast", lengths, dtype, lambda x: lw.cast(x, dtype), [number])
    pairs = zip(reversed(var.shape), reversed(lengths), strict=False)
    if var.ndim > len(lengths) or any(old not in (1, new) for old, new in pairs):
        raise ValueError(f"broadcast: shape {var.shape} does not broadcast to {lengths}")
    if var.shape[-1:] != lengths[-1:]:
        var = _graph.as_numbers(var)
    result = Tensor("broadcast", lengths, var.dtype, operator.pos, [var], packed=var._packed)
    return result if output_dtype is None else cast_to(result, output_dtype)
