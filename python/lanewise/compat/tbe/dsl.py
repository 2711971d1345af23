"""``tbe.dsl``: element-wise operations. Each rounds to its dtype, and so do the steps within it."""

import operator
from collections.abc import Callable
from typing import Any

import lanewise as lw
from lanewise._fuse.numbers import COMPARISONS
from lanewise.compat.tbe import _graph
from lanewise.compat.tbe._build import auto_schedule, build
from lanewise.compat.tbe._graph import FLOATS, MASKS, NUMBERS, Const, Tensor

__all__ = [
    "auto_schedule", "broadcast", "build", "cast_to", "ceil", "clip", "floor", "round", "vabs",
    "vadd", "vadds", "vaxpy", "vcmp", "vcmpsel", "vdiv", "vexp", "vlog", "vlogic", "vmadd", "vmax",
    "vmaxs", "vmin", "vmins", "vmla", "vmul", "vmuls", "vrec", "vrelu", "vrsqrt", "vsel", "vsqrt",
    "vsub",
]  # fmt: skip
__getattr__ = _graph.lacking("tbe.dsl")

_Scalar = float | Const
_COMPARABLE = ("float16", "float32")


def _check_choice(op: str, name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        wanted = ", ".join(map(repr, choices))
        raise ValueError(f"{op}: {name} is {value!r}, expected one of {wanted}")


def _alike(op: str, dtypes: tuple[str, ...], **named: object) -> list[Tensor]:
    """Checks that the tensors have one shape, and one of these dtypes in common."""
    tensors = [_graph.check_tensor(op, name, x, dtypes) for name, x in named.items()]
    first_name, first = next(iter(named)), tensors[0]
    for name, x in zip(named, tensors, strict=True):
        if x.dtype != first.dtype:
            raise TypeError(
                f"{op}: {first_name} has dtype {first.dtype} but {name} has dtype {x.dtype}; "
                "use cast_to"
            )
        if x.shape != first.shape:
            raise ValueError(
                f"{op}: {first_name} has shape {first.shape} but {name} has shape {x.shape}; "
                "use broadcast"
            )
    return tensors


def _operands(op: str, dtypes: tuple[str, ...], **named: object) -> list[Any]:
    """The same where scalars are allowed too. At least one operand is a tensor."""
    tensors = {name: x for name, x in named.items() if isinstance(x, Tensor)}
    dtype = _alike(op, dtypes, **tensors)[0].dtype
    return [x if n in tensors else _graph.check_scalar(op, n, x, dtype) for n, x in named.items()]


def _arithmetic(
    op: str, compute: Callable[..., Any], dtypes: tuple[str, ...] = NUMBERS, **named: Any
) -> Tensor:
    """An operation on tensors and perhaps a ``scalar``. int32 that meets a float is cast to it."""
    scalars = [named.pop("scalar")] if "scalar" in named else []
    given = [_graph.check_tensor(op, name, x, NUMBERS).dtype for name, x in named.items()]
    dtype = next((dtype for dtype in given if dtype in FLOATS), "int32")
    named = {name: cast_to(x, dtype) if x.dtype == "int32" else x for name, x in named.items()}
    tensors = _alike(op, dtypes, **named)
    numbers = [_graph.check_scalar(op, "scalar", scalar, dtype) for scalar in scalars]
    return Tensor(op, tensors[0].shape, dtype, compute, [*tensors, *numbers])


def vadd(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``lhs + rhs``."""
    return _arithmetic("vadd", operator.add, lhs=lhs, rhs=rhs)


def vsub(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``lhs - rhs``."""
    return _arithmetic("vsub", operator.sub, lhs=lhs, rhs=rhs)


def vmul(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``lhs * rhs``."""
    return _arithmetic("vmul", operator.mul, lhs=lhs, rhs=rhs)


def vdiv(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``lhs / rhs``, where at least one holds floats."""
    return _arithmetic("vdiv", operator.truediv, FLOATS, lhs=lhs, rhs=rhs)


def vmax(lhs: Tensor, rhs: Tensor) -> Tensor:
    """The larger of each pair."""
    return _arithmetic("vmax", lw.maximum, lhs=lhs, rhs=rhs)


def vmin(lhs: Tensor, rhs: Tensor) -> Tensor:
    """The smaller of each pair."""
    return _arithmetic("vmin", lw.minimum, lhs=lhs, rhs=rhs)


def vadds(raw_tensor: Tensor, scalar: _Scalar) -> Tensor:
    """``raw_tensor + scalar``."""
    return _arithmetic("vadds", operator.add, raw_tensor=raw_tensor, scalar=scalar)


def vmuls(raw_tensor: Tensor, scalar: _Scalar) -> Tensor:
    """``raw_tensor * scalar``."""
    return _arithmetic("vmuls", operator.mul, raw_tensor=raw_tensor, scalar=scalar)


def vmaxs(raw_tensor: Tensor, scalar: _Scalar) -> Tensor:
    """The larger of each element and the scalar."""
    return _arithmetic("vmaxs", lw.maximum, raw_tensor=raw_tensor, scalar=scalar)


def vmins(raw_tensor: Tensor, scalar: _Scalar) -> Tensor:
    """The smaller of each element and the scalar."""
    return _arithmetic("vmins", lw.minimum, raw_tensor=raw_tensor, scalar=scalar)


def vabs(raw_tensor: Tensor) -> Tensor:
    """The magnitude."""
    return _arithmetic("vabs", lw.abs, raw_tensor=raw_tensor)


def vrelu(raw_tensor: Tensor) -> Tensor:
    """The larger of each element and 0."""
    return _arithmetic("vrelu", lw.maximum, raw_tensor=raw_tensor, scalar=0)


def vexp(raw_tensor: Tensor) -> Tensor:
    """e to the power of each element."""
    return _arithmetic("vexp", lw.exp, FLOATS, raw_tensor=raw_tensor)


def vrec(raw_tensor: Tensor, impl_mode: object = None) -> Tensor:
    """The reciprocal. Every ``impl_mode`` gives full precision."""
    return _arithmetic("vrec", lw.reciprocal, FLOATS, raw_tensor=raw_tensor)


def vsqrt(raw_tensor: Tensor, impl_mode: object = None) -> Tensor:
    """The square root. Every ``impl_mode`` gives full precision."""
    return _arithmetic("vsqrt", lw.sqrt, FLOATS, raw_tensor=raw_tensor)


def vrsqrt(raw_tensor: Tensor, impl_mode: object = None) -> Tensor:
    """``1 / sqrt(raw_tensor)``. Every ``impl_mode`` gives full precision."""
    return _arithmetic("vrsqrt", lambda x: 1 / lw.sqrt(x), FLOATS, raw_tensor=raw_tensor)


def vlog(raw_tensor: Tensor, impl_mode: object = None) -> Tensor:
    """The natural logarithm. Every ``impl_mode`` gives full precision."""
    return _arithmetic("vlog", lw.log, FLOATS, raw_tensor=raw_tensor)


def vaxpy(lhs: Tensor, rhs: Tensor, scalar: _Scalar) -> Tensor:
    """``scalar * lhs + rhs``."""
    return _arithmetic("vaxpy", lambda x, y, s: s * x + y, lhs=lhs, rhs=rhs, scalar=scalar)


def vmla(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """``x * y + z``."""
    return _arithmetic("vmla", lambda x, y, z: x * y + z, x=x, y=y, z=z)


def vmadd(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """``x * z + y``."""
    return _arithmetic("vmadd", lambda x, y, z: x * z + y, x=x, y=y, z=z)


def _compare(op: str, lhs: Tensor, rhs: Tensor | _Scalar, operation: Any, mode: Any) -> Tensor:
    _check_choice(op, "operation", operation, COMPARISONS)
    _check_choice(op, "mode", mode, ("bool", "bit"))
    shape: tuple[int, ...] = _graph.check_tensor(op, "lhs", lhs, _COMPARABLE).shape
    operands = _operands(op, _COMPARABLE, lhs=lhs, rhs=rhs)
    if mode == "bit":
        if not shape or shape[-1] % 8 != 0:
            raise ValueError(
                f"{op}: in bit mode the last dimension must divide by 8, but the shape is {shape}"
            )
        shape = (*shape[:-1], shape[-1] // 8)
    dtype = "uint8" if mode == "bit" else "bool"
    return Tensor(
        f"{op}_{operation}",
        shape,
        dtype,
        lambda a, b: lw.compare(a, b, operation, mode=mode),
        operands,
    )


def vcmp(lhs: Tensor, rhs: Tensor | _Scalar, operation: str = "lt", mode: str = "bool") -> Tensor:
    """Compare a float16 or float32 tensor with a scalar, or a tensor of its shape and dtype.

    Args:
        operation: ``"eq"``, ``"ne"``, ``"lt"``, ``"gt"``, ``"le"`` or ``"ge"``.
        mode: ``"bool"`` gives bool. ``"bit"`` gives uint8, least significant bit first: the last
            dimension must divide by 8, and shrinks by 8.
    """
    return _compare("vcmp", lhs, rhs, operation, mode)


def _select(op: str, condition: Tensor, scalar_dtype: str, **named: object) -> Tensor:
    shape = _graph.element_shape(condition)
    for name, x in named.items():
        if isinstance(x, Tensor) and x.shape != shape:
            raise ValueError(f"{op}: {name} has shape {x.shape} but the condition covers {shape}")
    if not any(isinstance(x, Tensor) for x in named.values()):
        dtype = next((x.dtype for x in named.values() if isinstance(x, Const)), scalar_dtype)
        named = {
            n: broadcast(_graph.check_scalar(op, n, x, dtype), shape, dtype)
            for n, x in named.items()
        }
    branches = _operands(op, (*NUMBERS, "bool"), **named)
    dtype = next(x.dtype for x in branches if isinstance(x, Tensor))
    return Tensor(op, shape, dtype, lw.select, [condition, *branches])


def vsel(condition: Tensor, lhs: Tensor | _Scalar, rhs: Tensor | _Scalar) -> Tensor:
    """``lhs`` where the condition holds, else ``rhs``. A uint8 condition has a bit an element."""
    _graph.check_tensor("vsel", "condition", condition, MASKS)
    return _select("vsel", condition, "float16", lhs=lhs, rhs=rhs)


def vcmpsel(
    lhs: Tensor,
    rhs: Tensor | _Scalar | None = None,
    operation: str = "lt",
    slhs: Tensor | _Scalar | None = None,
    srhs: Tensor | _Scalar | None = None,
) -> Tensor:
    """``slhs`` where ``lhs`` and ``rhs`` pass the comparison, else ``srhs``.

    The defaults are 2.0 for ``rhs``, ``lhs`` for ``slhs``, and for ``srhs``, ``rhs`` if that is a
    tensor and else 0.0.
    """
    condition = _compare("vcmpsel", lhs, 2.0 if rhs is None else rhs, operation, "bool")
    if srhs is None:
        srhs = rhs if isinstance(rhs, Tensor) else 0.0
    return _select("vcmpsel", condition, lhs.dtype, slhs=lhs if slhs is None else slhs, srhs=srhs)


def vlogic(lhs: Tensor, rhs: Tensor | None = None, operation: str = "logic_and") -> Tensor:
    """``"logic_and"`` or ``"logic_or"`` of two masks, or ``"logic_not"`` of ``lhs``."""
    _check_choice("vlogic", "operation", operation, ("logic_and", "logic_or", "logic_not"))
    if operation == "logic_not":
        operands = _alike("vlogic", MASKS, lhs=lhs)
        return Tensor(operation, lhs.shape, lhs.dtype, operator.invert, operands)
    operands = _alike("vlogic", MASKS, lhs=lhs, rhs=rhs)
    compute = operator.and_ if operation == "logic_and" else operator.or_
    return Tensor(operation, lhs.shape, lhs.dtype, compute, operands)


def cast_to(data: Tensor, dtype: Any) -> Tensor:
    """Convert to float16, bfloat16, float32, int32 or bool. Float to int32 truncates."""
    _graph.check_tensor("cast_to", "data", data, (*NUMBERS, "bool"))
    dtype = _graph.check_dtype("cast_to", "dtype", dtype, (*NUMBERS, "bool"))
    if dtype == data.dtype:
        return data
    return Tensor("cast_to", data.shape, dtype, lambda x: lw.cast(x, dtype), [data])


def round(data: Tensor) -> Tensor:
    """The nearest int32, with ties to even."""
    return cast_to(_arithmetic("round", lw.round, data=data), "int32")


def floor(data: Tensor) -> Tensor:
    """Round down to int32."""
    return cast_to(_arithmetic("floor", lw.floor, data=data), "int32")


def ceil(data: Tensor) -> Tensor:
    """Round up to int32."""
    return cast_to(_arithmetic("ceil", lw.ceil, data=data), "int32")


def clip(data: Tensor, max_value: Tensor | _Scalar, min_value: Tensor | _Scalar) -> Tensor:
    """Limit each element to a range. The maximum comes first."""
    _graph.check_tensor("clip", "data", data, NUMBERS)
    operands = _operands("clip", NUMBERS, data=data, max_value=max_value, min_value=min_value)
    return Tensor(
        "clip",
        data.shape,
        data.dtype,
        lambda x, hi, lo: lw.maximum(lw.minimum(x, hi), lo),
        operands,
    )


def broadcast(var: Tensor | _Scalar, shape: Any, output_dtype: Any = None) -> Tensor:
    """Stretch a tensor to ``shape`` as NumPy does, or fill a tensor with a scalar.

    A scalar gives ``output_dtype``, or else a ``tvm.const``'s own dtype, int32 or float16.
    """
    lengths = _graph.check_shape("broadcast", shape)
    if not isinstance(var, Tensor):
        own = var.dtype if isinstance(var, Const) else "int32" if type(var) is int else "float16"
        dtype = _graph.check_dtype(
            "broadcast", "output_dtype", output_dtype or own, (*NUMBERS, "bool")
        )
        number = _graph.check_scalar("broadcast", "var", var, dtype)
        return Tensor("broadcast", lengths, dtype, lambda x: lw.cast(x, dtype), [number])
    pairs = zip(reversed(var.shape), reversed(lengths), strict=False)
    if len(var.shape) > len(lengths) or any(old not in (1, new) for old, new in pairs):
        raise ValueError(f"broadcast: shape {var.shape} does not broadcast to {lengths}")
    if var.dtype == "uint8" and var.shape[-1] != lengths[-1]:
        raise ValueError("broadcast: a bit mask (uint8) cannot stretch along its last dimension")
    result = Tensor("broadcast", lengths, var.dtype, operator.pos, [var])
    return result if output_dtype in (None, var.dtype) else cast_to(result, output_dtype)
