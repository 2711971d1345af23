"""Element-wise arithmetic. Every step of an operation is rounded to the tensor's dtype."""

import operator
from collections.abc import Callable
from typing import Any

import lanewise as lw
from lanewise.compat.tbe import _checks, _scalars
from lanewise.compat.tbe._convert import cast_to
from lanewise.compat.tbe._graph import Tensor
from lanewise.compat.tbe._scalars import FLOATS, NUMBERS, SHORT_INTS, Scalar

FLOATS_ONLY = ("vdiv", "vmod", "vexp", "vlog", "vrec", "vsqrt", "vrsqrt")


def _arithmetic(
    op: str, compute: Callable[..., Any], dtypes: tuple[str, ...] = NUMBERS, **named: Any
) -> Tensor:
    """Build an operation on the named tensors and an optional ``scalar``.

    Integers are cast to the dtype of a float operand, and two different float dtypes give float32.
    8-bit and 16-bit integers are computed in float32 and cast back.
    """
    scalars = [named.pop("scalar")] if "scalar" in named else []
    given = [_checks.check_tensor(op, name, x, NUMBERS).dtype for name, x in named.items()]
    if floats := {dtype for dtype in given if dtype in FLOATS}:
        common = floats.pop() if len(floats) == 1 else "float32"
        named = {name: cast_to(x, common) for name, x in named.items()}
    tensors = _checks.check_alike(op, dtypes, **named)
    dtype = tensors[0].dtype
    wide = "float32" if dtype in SHORT_INTS else dtype
    numbers = [_scalars.check_scalar(op, "scalar", scalar, wide) for scalar in scalars]
    operands: list[Any] = [*(cast_to(x, wide) for x in tensors), *numbers]
    return cast_to(Tensor(op, tensors[0].shape, wide, compute, operands), dtype)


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
    """``lhs / rhs``. At least one operand must hold floats."""
    return _arithmetic("vdiv", operator.truediv, FLOATS, lhs=lhs, rhs=rhs)


def vmod(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``lhs - floor(lhs / rhs) * rhs``. At least one operand must hold floats."""
    return _arithmetic("vmod", lambda x, y: x - lw.floor(x / y) * y, FLOATS, lhs=lhs, rhs=rhs)


def vmax(lhs: Tensor, rhs: Tensor) -> Tensor:
    """The larger of each pair."""
    return _arithmetic("vmax", lw.maximum, lhs=lhs, rhs=rhs)


def vmin(lhs: Tensor, rhs: Tensor) -> Tensor:
    """The smaller of each pair."""
    return _arithmetic("vmin", lw.minimum, lhs=lhs, rhs=rhs)


def vadds(raw_tensor: Tensor, scalar: Scalar) -> Tensor:
    """``raw_tensor + scalar``."""
    return _arithmetic("vadds", operator.add, raw_tensor=raw_tensor, scalar=scalar)


def vsubs(raw_tensor: Tensor, scalar: Scalar) -> Tensor:
    """``raw_tensor - scalar``."""
    return _arithmetic("vsubs", operator.sub, raw_tensor=raw_tensor, scalar=scalar)


def vmuls(raw_tensor: Tensor, scalar: Scalar) -> Tensor:
    """``raw_tensor * scalar``."""
    return _arithmetic("vmuls", operator.mul, raw_tensor=raw_tensor, scalar=scalar)


def vmaxs(raw_tensor: Tensor, scalar: Scalar) -> Tensor:
    """The larger of each element and the scalar."""
    return _arithmetic("vmaxs", lw.maximum, raw_tensor=raw_tensor, scalar=scalar)


def vmins(raw_tensor: Tensor, scalar: Scalar) -> Tensor:
    """The smaller of each element and the scalar."""
    return _arithmetic("vmins", lw.minimum, raw_tensor=raw_tensor, scalar=scalar)


def vabs(raw_tensor: Tensor) -> Tensor:
    """The absolute value."""
    return _arithmetic("vabs", lw.abs, raw_tensor=raw_tensor)


def vrelu(raw_tensor: Tensor) -> Tensor:
    """The larger of each element and 0."""
    return _arithmetic("vrelu", lw.maximum, raw_tensor=raw_tensor, scalar=0)


def vlrelu(raw_tensor: Tensor, alpha: Scalar = 0) -> Tensor:
    """Leaky ReLU: keeps positive elements, and multiplies the others by ``alpha``."""
    dtype = _checks.check_tensor("vlrelu", "raw_tensor", raw_tensor, NUMBERS).dtype
    scaled = vmuls(raw_tensor if dtype in FLOATS else cast_to(raw_tensor, "float32"), alpha)
    return _arithmetic(
        "vlrelu", lambda x, y: lw.select(x > 0, x, y), x=raw_tensor, y=cast_to(scaled, dtype)
    )


def vexp(raw_tensor: Tensor) -> Tensor:
    """e to the power of each element."""
    return _arithmetic("vexp", lw.exp, FLOATS, raw_tensor=raw_tensor)


def vrec(raw_tensor: Tensor, impl_mode: object = None, *, priority_flag: object = None) -> Tensor:
    """The reciprocal. Every ``impl_mode`` gives full precision."""
    return _arithmetic("vrec", lw.reciprocal, FLOATS, raw_tensor=raw_tensor)


def vsqrt(raw_tensor: Tensor, impl_mode: object = None, *, priority_flag: object = None) -> Tensor:
    """The square root. Every ``impl_mode`` gives full precision."""
    return _arithmetic("vsqrt", lw.sqrt, FLOATS, raw_tensor=raw_tensor)


def vrsqrt(raw_tensor: Tensor, impl_mode: object = None, *, priority_flag: object = None) -> Tensor:
    """``1 / sqrt(raw_tensor)``. Every ``impl_mode`` gives full precision."""
    return _arithmetic("vrsqrt", lambda x: 1 / lw.sqrt(x), FLOATS, raw_tensor=raw_tensor)


def vlog(raw_tensor: Tensor, impl_mode: object = None, *, priority_flag: object = None) -> Tensor:
    """The natural logarithm. Every ``impl_mode`` gives full precision."""
    return _arithmetic("vlog", lw.log, FLOATS, raw_tensor=raw_tensor)


def vaxpy(lhs: Tensor, rhs: Tensor, scalar: Scalar) -> Tensor:
    """``scalar * lhs + rhs``."""
    return _arithmetic("vaxpy", lambda x, y, s: s * x + y, lhs=lhs, rhs=rhs, scalar=scalar)


def vmla(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """``x * y + z``."""
    return _arithmetic("vmla", lambda x, y, z: x * y + z, x=x, y=y, z=z)


def vmadd(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """``x * z + y``."""
    return _arithmetic("vmadd", lambda x, y, z: x * z + y, x=x, y=y, z=z)


def vaddrelu(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``vrelu`` of ``vadd``."""
    return vrelu(vadd(lhs, rhs))


def vsubrelu(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``vrelu`` of ``vsub``."""
    return vrelu(vsub(lhs, rhs))


def vmaddrelu(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """``vrelu`` of ``vmadd``."""
    return vrelu(vmadd(x, y, z))


def round(data: Tensor) -> Tensor:
    """The nearest int32, with ties to even."""
    return cast_to(_arithmetic("round", lw.round, data=data), "int32")


def floor(data: Tensor) -> Tensor:
    """Round down to int32."""
    return cast_to(_arithmetic("floor", lw.floor, data=data), "int32")


def ceil(data: Tensor) -> Tensor:
    """Round up to int32."""
    return cast_to(_arithmetic("ceil", lw.ceil, data=data), "int32")


def trunc(data: Tensor) -> Tensor:
    """Round towards zero to int32."""
    return cast_to(_checks.check_tensor("trunc", "data", data, NUMBERS), "int32")


def clip(data: Tensor, max_value: Tensor | Scalar, min_value: Tensor | Scalar) -> Tensor:
    """Limit each element to a range. The maximum comes first."""
    _checks.check_tensor("clip", "data", data, NUMBERS)
    given = _checks.check_operands(
        "clip", NUMBERS, data=data, max_value=max_value, min_value=min_value
    )
    wide = "float32" if data.dtype in SHORT_INTS else data.dtype
    operands = [cast_to(x, wide) if isinstance(x, Tensor) else x for x in given]
    clipped = Tensor(
        "clip", data.shape, wide, lambda x, hi, lo: lw.maximum(lw.minimum(x, hi), lo), operands
    )
    return cast_to(clipped, data.dtype)
