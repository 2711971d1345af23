"""swap_last2_axes, compare and foreach_addcdiv."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

import lanewise as lw
from lanewise.torch._register import refuse_tangents, register


def swap_last2_axes(x: Tensor) -> Tensor:
    """`lanewise.swap_last2_axes`, with a gradient."""
    refuse_tangents("swap_last2_axes", x)
    return torch.ops.lanewise.swap_last2_axes(x)


register(
    "swap_last2_axes(Tensor x) -> Tensor",
    lambda x: lw.swap_last2_axes(x),
    lambda x: x.new_empty(x.transpose(-1, -2).shape),
    backward=lambda ctx, grad: swap_last2_axes(grad),
)


def _number(value: object) -> object:
    """PyTorch's operators take only Python's own numbers."""
    return value.item() if isinstance(value, np.generic) else value


def compare(
    lhs: Tensor,
    rhs: Tensor | float,
    op: Literal["eq", "ne", "lt", "gt", "le", "ge"] = "lt",
    *,
    mode: Literal["bool", "bit"] = "bool",
) -> Tensor:
    """`lanewise.compare`. A mask has no gradient."""
    if isinstance(rhs, Tensor):
        return torch.ops.lanewise.compare(lhs, rhs, op, mode)
    return torch.ops.lanewise.compare_scalar(lhs, _number(rhs), op, mode)


def _compare_fake(lhs: Tensor, rhs: Tensor | float, op: str, mode: str) -> Tensor:
    shape = torch.broadcast_shapes(lhs.shape, rhs.shape) if isinstance(rhs, Tensor) else lhs.shape
    if mode == "bit":
        return lhs.new_empty((*shape[:-1], (shape[-1] + 7) // 8), dtype=torch.uint8)
    return lhs.new_empty(shape, dtype=torch.bool)


for _name, _rhs in (("compare", "Tensor"), ("compare_scalar", "Scalar")):
    register(
        f"{_name}(Tensor lhs, {_rhs} rhs, str op, str mode) -> Tensor",
        lambda lhs, rhs, op, mode: lw.compare(lhs, rhs, op, mode=mode),
        _compare_fake,
    )


def _lists(*lists: Iterable[Tensor]) -> list[list[Tensor]]:
    if any(isinstance(tensors, Tensor) for tensors in lists):
        raise TypeError("foreach_addcdiv: x1, x2 and x3 must be lists of tensors, not tensors")
    result = [list(tensors) for tensors in lists]
    for tensors in result:
        refuse_tangents("foreach_addcdiv", *tensors)
    return result


def foreach_addcdiv(
    x1: Iterable[Tensor],
    x2: Iterable[Tensor],
    x3: Iterable[Tensor],
    scalar: float,
    *,
    rounding: Literal["once", "stepwise"] = "once",
) -> list[Tensor]:
    """`lanewise.foreach_addcdiv`, with gradients for the three lists."""
    lists = _lists(x1, x2, x3)
    if not any(lists):
        return []
    return list(torch.ops.lanewise.foreach_addcdiv(*lists, _number(scalar), rounding))


def foreach_addcdiv_(
    x1: Iterable[Tensor],
    x2: Iterable[Tensor],
    x3: Iterable[Tensor],
    scalar: float,
    *,
    rounding: Literal["once", "stepwise"] = "once",
) -> None:
    """Update ``x1`` in place, as an optimizer does under ``torch.no_grad()``."""
    lists = _lists(x1, x2, x3)
    if torch.is_grad_enabled() and any(t.requires_grad for tensors in lists for t in tensors):
        raise RuntimeError(
            "foreach_addcdiv_: a tensor requires grad, which an update in place would not record; "
            "use foreach_addcdiv or torch.no_grad()"
        )
    if torch._C._is_tracing():
        # torch.jit.trace misses a write to a list's tensors, and drops the call as dead code.
        results = foreach_addcdiv(lists[0], lists[1], lists[2], scalar, rounding=rounding)
        for tensor, result in zip(lists[0], results, strict=True):
            tensor.copy_(result)
    elif any(lists):
        torch.ops.lanewise.foreach_addcdiv_(*lists, _number(scalar), rounding)


def _addcdiv_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    _, x2, x3, ctx.scalar, _ = inputs
    ctx.save_for_backward(*x2, *x3)


def _addcdiv_backward(ctx: Any, grads: list[Tensor]) -> tuple[Any, ...]:
    saved = ctx.saved_tensors
    x2, x3 = saved[: len(grads)], saved[len(grads) :]
    by_x2 = [grad * ctx.scalar / c for grad, c in zip(grads, x3, strict=True)]
    by_x3 = [-grad * (b / c) for grad, b, c in zip(by_x2, x2, x3, strict=True)]
    return list(grads), by_x2, by_x3, None, None


def _addcdiv_in_place(x1: Any, x2: Any, x3: Any, scalar: float, rounding: Any) -> None:
    lw.foreach_addcdiv(x1, x2, x3, scalar, rounding=rounding, out=x1)


register(
    "foreach_addcdiv(Tensor[] x1, Tensor[] x2, Tensor[] x3, Scalar scalar, str rounding)"
    " -> Tensor[]",
    lambda x1, x2, x3, scalar, rounding: lw.foreach_addcdiv(x1, x2, x3, scalar, rounding=rounding),
    lambda x1, *_: [x.new_empty(x.shape) for x in x1],
    backward=_addcdiv_backward,
    setup_context=_addcdiv_context,
)
register(
    "foreach_addcdiv_(Tensor(a!)[] x1, Tensor[] x2, Tensor[] x3, Scalar scalar, str rounding)"
    " -> ()",
    _addcdiv_in_place,
    lambda *_: None,
    mutates=("x1",),
)
