"""Checks of the shapes, tensors and choices that a script passes to an operation."""

import operator
from collections.abc import Iterable
from typing import Any

from lanewise.compat.tbe._graph import Tensor, as_numbers
from lanewise.compat.tbe._scalars import Const, check_dtype, check_scalar


def check_shape(op: str, shape: Any) -> tuple[int, ...]:
    items = shape if isinstance(shape, Iterable) else [shape]
    values: list[Any] = [x.value if isinstance(x, Const) else x for x in items]
    try:
        lengths = tuple(map(operator.index, values))
    except TypeError:
        raise TypeError(f"{op}: shape is {shape!r}, expected integers") from None
    if any(length < 0 for length in lengths):
        raise ValueError(f"{op}: shape is {lengths}, but dynamic shapes are not supported")
    return lengths


def check_tensor(op: str, name: str, value: object, dtypes: tuple[str, ...]) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{op}: {name} is of type {type(value).__name__}, expected a TBE tensor")
    check_dtype(op, f"the dtype of {name}", value.dtype, dtypes)
    return value


def check_choice(op: str, name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        wanted = ", ".join(map(repr, choices))
        raise ValueError(f"{op}: {name} is {value!r}, expected one of {wanted}")


def check_alike(op: str, dtypes: tuple[str, ...], **named: object) -> list[Tensor]:
    """Check that the tensors have the same shape and dtype, and that the dtype is allowed."""
    tensors = [check_tensor(op, name, x, dtypes) for name, x in named.items()]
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


def check_operands(op: str, dtypes: tuple[str, ...], **named: object) -> list[Any]:
    """Like ``check_alike``, but allows scalars too. At least one operand must be a tensor."""
    tensors = {name: x for name, x in named.items() if isinstance(x, Tensor)}
    dtype = check_alike(op, dtypes, **tensors)[0].dtype
    return [
        as_numbers(x) if isinstance(x, Tensor) else check_scalar(op, name, x, dtype)
        for name, x in named.items()
    ]
