"""``tbe.tvm``: placeholders, constants and the target."""

import contextlib
from collections.abc import Mapping
from typing import Any

from lanewise.compat.tbe import _build, _checks, _graph, _lacking, _scalars
from lanewise.compat.tbe.common.buildcfg import get_current_build_config

__all__ = ["build", "const", "placeholder", "target"]
__getattr__ = _lacking.lacking("tbe.tvm")

Tensor = _graph.Tensor
__path__: list[str] = []  # Lets `tbe.tvm.topi` be imported.


def placeholder(
    shape: Any,
    dtype: Any = "float32",
    name: str = "placeholder",
    attrs: Mapping[str, Any] | None = None,
) -> _graph.Tensor:
    """Declare an input. ``attrs`` only fills ``op.attrs``, for the script's own use."""
    dtype = _scalars.check_dtype("placeholder", "dtype", dtype or "float32", _scalars.DTYPES)
    tensor = _graph.Tensor(str(name), _checks.check_shape("placeholder", shape), dtype)
    tensor.op.attrs.update(attrs or {})
    return tensor


def const(value: _scalars.Scalar, dtype: Any = None) -> _scalars.Const:
    """Return a scalar, rounded to ``dtype``. The default is float32, int32 or bool."""
    if dtype is None:
        number = _scalars.check_scalar("const", "value", value, "float32")
        dtype = {bool: "bool", int: "int32"}.get(type(number), "float32")
    return _scalars.constant(value, dtype)


def build(
    sch: _build.Schedule, args: list[_graph.Tensor], target: object = None, name: str = "kernel"
) -> _build.Kernel:
    """``dsl.build`` with ``args`` as the ``tensor_list``, under the current ``build_config``."""
    one_bit = get_current_build_config("bool_storage_as_1bit") is not False
    return _build.build(sch, {"name": name, "tensor_list": args, "bool_storage_as_1bit": one_bit})


class _Target:
    """``tbe.tvm.target``."""

    def __getattr__(self, name: str) -> Any:
        return _lacking.lacking("tbe.tvm.target")(name)

    def cce(self, *args: object, **kwargs: object) -> contextlib.AbstractContextManager[None]:
        """Return the context in which scripts schedule. It has no effect here."""
        return contextlib.nullcontext()


target = _Target()
