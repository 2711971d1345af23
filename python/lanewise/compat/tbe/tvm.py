"""``tbe.tvm``: placeholders, constants and the target."""

import contextlib
from typing import Any

import numpy as np

import lanewise as lw
from lanewise.compat.tbe import _graph

__all__ = ["const", "placeholder", "target"]
__getattr__ = _graph.lacking("tbe.tvm")

_to_bfloat16 = lw.fuse(lambda _, value: lw.cast(lw.cast(value, "bfloat16"), "float32"))


def placeholder(shape: Any, dtype: Any = "float32", name: str = "placeholder") -> _graph.Tensor:
    """Declare an input of float16, bfloat16, float32, int32 or bool, or a bit mask of uint8."""
    dtype = _graph.check_dtype("placeholder", "dtype", dtype, _graph.NUMBERS + _graph.MASKS)
    lengths = _graph.check_shape("placeholder", shape)
    if dtype == "uint8" and not lengths:
        raise ValueError("placeholder: a uint8 tensor is a bit mask, which needs an axis")
    return _graph.Tensor(str(name), lengths, dtype)


def const(value: float, dtype: Any = None) -> _graph.Const:
    """Return a scalar, rounded to ``dtype``. The default is float32, int32 or bool."""
    if dtype is None:
        number = _graph.check_scalar("const", "value", value, "float32")
        dtype = {bool: "bool", int: "int32"}.get(type(number), "float32")
    dtype = _graph.check_dtype("const", "dtype", dtype, (*_graph.NUMBERS, "bool"))
    number = _graph.check_scalar("const", "value", value, dtype)
    if dtype == "bfloat16":  # NumPy lacks it.
        return _graph.Const(_to_bfloat16(np.array(True), number).item(), dtype)
    with np.errstate(over="ignore"):
        return _graph.Const(np.array(number, dtype).item(), dtype)


class _Target:
    """``tbe.tvm.target``."""

    def __getattr__(self, name: str) -> Any:
        return _graph.lacking("tbe.tvm.target")(name)

    def cce(self, *args: object, **kwargs: object) -> contextlib.AbstractContextManager[None]:
        """Return the context in which scripts schedule. It has no effect here."""
        return contextlib.nullcontext()


target = _Target()
