"""Comparisons, selection and logic."""

import operator
from collections.abc import Callable
from typing import Any

import lanewise as lw
from lanewise._fuse.numbers import COMPARISONS
from lanewise.compat.tbe import _checks, _chip, _graph, _scalars
from lanewise.compat.tbe._convert import broadcast
from lanewise.compat.tbe._graph import Tensor
from lanewise.compat.tbe._scalars import DTYPES, MASKS, SHORT_INTS, Const, Scalar

COMPARABLE = ("float16", "float32", "int64")
INTEGERS = (*SHORT_INTS, "int32", "int64", "bool")


def compare(
    op: str, dtypes: tuple[str, ...], lhs: Tensor, rhs: Tensor | Scalar, operation: Any, mode: Any
) -> Tensor:
    _checks.check_choice(op, "operation", operation, COMPARISONS)
    _checks.check_choice(op, "mode", mode, ("bool", "bit"))
    shape: tuple[int, ...] = _checks.check_tensor(op, "lhs", lhs, dtypes).shape
    if _chip.lacks(op, lhs.dtype):
        raise TypeError(
            f"{op}: lhs has dtype {lhs.dtype}, but the Ascend310 (Atlas 200/300/500) compares only "
            "float16; use cast_to"
        )
    operands = _checks.check_operands(op, dtypes, lhs=lhs, rhs=rhs)
    scalar = getattr(rhs, "value", rhs)
    if "int" in lhs.dtype and not isinstance(rhs, Tensor) and operands[1] != scalar:
        # Truncating the scalar would change the answer.
        raise ValueError(f"{op}: rhs is {scalar}, which {lhs.dtype} cannot hold; use cast_to")
    if mode == "bit":
        if not shape or shape[-1] % 8 != 0:
            raise ValueError(
                f"{op}: in bit mode the last dimension must divide by 8, but the shape is {shape}"
            )
        shape = (*shape[:-1], shape[-1] // 8)
    return Tensor(
        f"{op}_{operation}",
        shape,
        "uint8" if mode == "bit" else "bool",
        lambda a, b: lw.compare(a, b, operation, mode=mode),
        operands,
        packed=mode == "bit",
    )


def vcmp(lhs: Tensor, rhs: Tensor | Scalar, operation: str = "lt", mode: str = "bool") -> Tensor:
    """Compare float16, float32 or int64 with a scalar, or a tensor of that shape and dtype.

    Args:
        operation: ``"eq"``, ``"ne"``, ``"lt"``, ``"gt"``, ``"le"`` or ``"ge"``.
        mode: ``"bool"`` gives bool. ``"bit"`` gives uint8, least significant bit first: the last
            dimension must be a multiple of 8, and is divided by 8.
    """
    return compare("vcmp", COMPARABLE, lhs, rhs, operation, mode)


def _select_by_bits(bits: Any, a: Any, b: Any) -> Any:
    return lw.select(lw.unpack_bits(bits), a, b)  # TBE never broadcasts, so these are not flags.


def _select(op: str, condition: Tensor, scalar_dtype: str, **named: object) -> Tensor:
    shape = _graph.element_shape(condition)
    for name, x in named.items():
        if isinstance(x, Tensor) and x.shape != shape and set(x.shape) <= {1}:
            named[name] = broadcast(x, shape)
        elif isinstance(x, Tensor) and x.shape != shape:
            raise ValueError(f"{op}: {name} has shape {x.shape} but the condition covers {shape}")
    if not any(isinstance(x, Tensor) for x in named.values()):
        dtype = next((x.dtype for x in named.values() if isinstance(x, Const)), scalar_dtype)
        named = {
            n: broadcast(_scalars.check_scalar(op, n, x, dtype), shape, dtype)
            for n, x in named.items()
        }
    branches = _checks.check_operands(op, DTYPES, **named)
    dtype = next(x.dtype for x in branches if isinstance(x, Tensor))
    compute = _select_by_bits if condition._packed else lw.select
    return Tensor(op, shape, dtype, compute, [condition, *branches])


def vsel(condition: Tensor, lhs: Tensor | Scalar, rhs: Tensor | Scalar) -> Tensor:
    """``lhs`` where the condition is true, and ``rhs`` elsewhere.

    A uint8 condition has one bit for each element.
    """
    _checks.check_tensor("vsel", "condition", condition, MASKS)
    return _select("vsel", _graph.as_mask(condition), "float16", lhs=lhs, rhs=rhs)


def vcmpsel(
    lhs: Tensor,
    rhs: Tensor | Scalar | None = None,
    operation: str = "lt",
    slhs: Tensor | Scalar | None = None,
    srhs: Tensor | Scalar | None = None,
) -> Tensor:
    """``slhs`` where ``lhs`` and ``rhs`` pass the comparison, else ``srhs``.

    By default, ``rhs`` is 2.0 and ``slhs`` is ``lhs``. ``srhs`` defaults to ``rhs`` if that is a
    tensor, and to 0.0 otherwise.
    """
    condition = compare("vcmpsel", DTYPES, lhs, 2.0 if rhs is None else rhs, operation, "bool")
    if srhs is None:
        srhs = rhs if isinstance(rhs, Tensor) else 0.0
    return _select("vcmpsel", condition, lhs.dtype, slhs=lhs if slhs is None else slhs, srhs=srhs)


def _logic(op: str, compute: Callable[..., Any], dtypes: tuple[str, ...], **named: Any) -> Tensor:
    operands = [_graph.as_mask(x) for x in _checks.check_alike(op, dtypes, **named)]
    shape, dtype = operands[0].shape, operands[0].dtype
    # Fused formulas have bitwise operations only for masks, so NumPy handles the other integers.
    staged = dtype not in MASKS
    return Tensor(op, shape, dtype, compute, operands, packed=dtype == "uint8", staged=staged)


def vlogic(lhs: Tensor, rhs: Tensor | None = None, operation: str = "logic_and") -> Tensor:
    """``"logic_and"`` or ``"logic_or"`` of two masks, or ``"logic_not"`` of ``lhs``."""
    _checks.check_choice("vlogic", "operation", operation, ("logic_and", "logic_or", "logic_not"))
    if operation == "logic_not":
        return _logic("vlogic", operator.invert, MASKS, lhs=lhs)
    compute = operator.and_ if operation == "logic_and" else operator.or_
    return _logic("vlogic", compute, MASKS, lhs=lhs, rhs=rhs)


def vand(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``lhs & rhs``, bit by bit."""
    return _logic("vand", operator.and_, INTEGERS, lhs=lhs, rhs=rhs)


def vor(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``lhs | rhs``, bit by bit."""
    return _logic("vor", operator.or_, INTEGERS, lhs=lhs, rhs=rhs)


def vnot(raw_tensor: Tensor) -> Tensor:
    """``~raw_tensor``, bit by bit."""
    return _logic("vnot", operator.invert, INTEGERS, raw_tensor=raw_tensor)
