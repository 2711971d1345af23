"""`compare` and `foreach_addcdiv` as PyTorch operators."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from torch import Tensor

import lanewise as lw
from lanewise import _core, _torch_private
from lanewise.torch._register import PLAIN_TYPES, is_plain, register


def _number(value: object) -> object:
    """Convert a NumPy scalar, since PyTorch's operators take only Python's own numbers."""
    return value.item() if isinstance(value, np.generic) else value


def _is_traced_numpy_scalar(value: object) -> bool:
    """torch.compile shows a NumPy scalar as an array, whose value is not known until it runs."""
    return isinstance(value, np.ndarray) and value.ndim == 0


def compare(
    lhs: Tensor,
    rhs: Tensor | float,
    op: Literal["eq", "ne", "lt", "gt", "le", "ge"] = "lt",
    *,
    mode: Literal["bool", "bit"] = "bool",
) -> Tensor:
    """`lanewise.compare`. A mask has no gradient."""
    if is_plain(lhs) if type(rhs) in (int, float) else is_plain(lhs, rhs):
        return lw.compare(lhs, rhs, op, mode=mode)
    if isinstance(rhs, Tensor):
        return torch.ops.lanewise.compare(lhs, rhs, op, mode)
    if _is_traced_numpy_scalar(rhs):
        return torch.ops.lanewise.compare_numpy_scalar(
            lhs, torch.as_tensor(rhs, device="cpu"), op, mode
        )
    if isinstance(rhs, np.generic) and lhs.is_floating_point():
        # The operator would round a Python number to the dtype, but a NumPy scalar keeps its value.
        rhs = _core.equivalent_bound(str(lhs.dtype).removeprefix("torch."), op, rhs.item())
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
register(
    "compare_numpy_scalar(Tensor lhs, Tensor rhs, str op, str mode) -> Tensor",
    lambda lhs, rhs, op, mode: lw.compare(lhs, rhs.numpy()[()], op, mode=mode),
    _compare_fake,
    reads_on_host=True,
)


_Scalars: TypeAlias = float | Tensor | Sequence[float | Tensor]


def _lists(x1: Iterable[Tensor], x2: Iterable[Tensor], x3: Iterable[Tensor]) -> list[list[Tensor]]:
    for tensors in x1, x2, x3:
        if type(tensors) is not list and isinstance(tensors, Tensor):
            raise TypeError("foreach_addcdiv: x1, x2 and x3 must be lists of tensors, not tensors")
    return [list(x1), list(x2), list(x3)]


def _given(scalar: _Scalars | None, value: _Scalars | None, scalars: _Scalars | None) -> Any:
    """Return the one scalar argument that was given."""
    if (scalar is None) + (value is None) + (scalars is None) < 2:
        raise TypeError("foreach_addcdiv: give only one of scalar, value and scalars")
    for spelling in scalar, value, scalars:
        if spelling is not None:
            return spelling
    return 1


def _skips_dispatcher(lists: list[list[Tensor]], scalar: Any) -> bool:
    """Do the job of `is_plain`, which would take longer on every tensor than the dispatcher does.

    If the first tensor is on the CPU, one on another device is an error of the native call's.
    """
    x1, x2, x3 = lists
    if not (x1 and is_plain(x1[0])):
        return False
    tensors = x1 + x2 + x3
    numbers = scalar if type(scalar) in (list, tuple) else (scalar,)
    return (
        PLAIN_TYPES.issuperset(map(type, tensors))
        and {int, float}.issuperset(map(type, numbers))
        and not (torch.is_grad_enabled() and _torch_private.any_may_require_grad(*tensors))
    )


def _check_number(name: str, value: object) -> None:
    """Refuse a bad scalar by name, since PyTorch's own message would not say which it is."""
    if isinstance(value, Tensor):
        if value.numel() != 1:
            raise ValueError(
                f"foreach_addcdiv: {name} has shape {list(value.shape)}, expected one number"
            )
    elif value is None or isinstance(value, (str, complex, list, tuple, range)):
        raise TypeError(
            f"foreach_addcdiv: {name} is of type {type(value).__name__}, expected a real number"
        )


def _scalar(count: int, scalar: Any) -> Any:
    """Return the scalar argument as a number or as a tensor on the CPU."""
    if isinstance(scalar, list | tuple):
        if len(scalar) != count:
            raise ValueError(
                f"foreach_addcdiv: there are {len(scalar)} scalars but x1 has {count} tensors"
            )
        for i, number in enumerate(scalar):
            _check_number(f"scalar[{i}]", number)
        if not any(isinstance(number, Tensor) for number in scalar):
            return torch.tensor(scalar, dtype=torch.float64, device="cpu")
        numbers = [torch.as_tensor(number, dtype=torch.float64, device="cpu") for number in scalar]
        scalar = torch.stack([number.reshape(()) for number in numbers])
    if _is_traced_numpy_scalar(scalar):
        return torch.as_tensor(scalar, dtype=torch.float64, device="cpu")
    if not isinstance(scalar, Tensor):
        _check_number("scalar", scalar)
        return _number(scalar)
    return scalar.cpu()


def foreach_addcdiv(
    x1: Iterable[Tensor],
    x2: Iterable[Tensor],
    x3: Iterable[Tensor],
    scalar: _Scalars | None = None,
    *,
    rounding: Literal["once", "stepwise"] = "once",
    value: float | Tensor | None = None,
    scalars: _Scalars | None = None,
) -> list[Tensor]:
    """`lanewise.foreach_addcdiv`, with gradients for the three lists and a tensor of scalars.

    It can replace ``torch._foreach_addcdiv``: the scalar is 1 by default, and ``value`` and
    ``scalars`` are PyTorch's names for it.
    """
    lists, given = _lists(x1, x2, x3), _given(scalar, value, scalars)
    if _skips_dispatcher(lists, given):
        return _core.foreach_addcdiv(lists[0], lists[1], lists[2], given, rounding, None)
    factor = _scalar(len(lists[0]), given)
    if not any(lists):
        return []
    ops = torch.ops.lanewise
    op = ops.foreach_addcdiv_scalars if isinstance(factor, Tensor) else ops.foreach_addcdiv
    return list(op(*lists, factor, rounding))


def foreach_addcdiv_(
    x1: Iterable[Tensor],
    x2: Iterable[Tensor],
    x3: Iterable[Tensor],
    scalar: _Scalars | None = None,
    *,
    rounding: Literal["once", "stepwise"] = "once",
    value: float | Tensor | None = None,
    scalars: _Scalars | None = None,
) -> None:
    """Update ``x1`` in place, as ``torch._foreach_addcdiv_`` does under ``torch.no_grad()``."""
    lists, given = _lists(x1, x2, x3), _given(scalar, value, scalars)
    if _skips_dispatcher(lists, given):
        _core.foreach_addcdiv(lists[0], lists[1], lists[2], given, rounding, lists[0])
        return
    factor = _scalar(len(lists[0]), given)
    if torch.jit.is_tracing():
        # torch.jit.trace misses a write to a list's tensors, and drops the call as dead code.
        results = foreach_addcdiv(lists[0], lists[1], lists[2], factor, rounding=rounding)
        for tensor, result in zip(lists[0], results, strict=True):
            tensor.copy_(result)
    elif any(lists):
        ops = torch.ops.lanewise
        op = ops.foreach_addcdiv_scalars_ if isinstance(factor, Tensor) else ops.foreach_addcdiv_
        op(*lists, factor, rounding)


def _addcdiv_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    _, x2, x3, scalar, _ = inputs
    tensors = [scalar] if isinstance(scalar, Tensor) else []
    ctx.number = None if tensors else scalar
    ctx.learns_scalar = any(tensor.requires_grad for tensor in tensors)
    ctx.save_for_backward(*x2, *x3, *tensors)


def _addcdiv_backward(ctx: Any, grads: list[Tensor]) -> tuple[Any, ...]:
    saved, count = ctx.saved_tensors, len(grads)
    x2, x3 = saved[:count], saved[count : 2 * count]
    scalars = saved[-1].reshape(-1).expand(count) if ctx.number is None else [ctx.number] * count
    # A product or a quotient may leave the range of 16 bits. Autograd rounds the results to them.
    wide = torch.promote_types(x3[0].dtype, torch.float32)
    by_x2 = [g.to(wide) * scalar / c for g, scalar, c in zip(grads, scalars, x3, strict=True)]
    by_x3 = [-g * (b.to(wide) / c) for g, b, c in zip(by_x2, x2, x3, strict=True)]
    by_scalar = None
    if ctx.learns_scalar:
        # These sums would overflow float16.
        terms = [g.double() * b / c for g, b, c in zip(grads, x2, x3, strict=True)]
        sums = torch.stack([term.sum() for term in terms]).to(saved[-1])
        by_scalar = (sums.sum() if saved[-1].numel() == 1 else sums).reshape(saved[-1].shape)
    return list(grads), by_x2, by_x3, by_scalar, None


def _addcdiv(x1: Any, x2: Any, x3: Any, scalar: Any, rounding: Any) -> list[Tensor]:
    return lw.foreach_addcdiv(x1, x2, x3, scalar, rounding=rounding)


def _addcdiv_in_place(x1: Any, x2: Any, x3: Any, scalar: Any, rounding: Any) -> None:
    lw.foreach_addcdiv(x1, x2, x3, scalar, rounding=rounding, out=x1)


for _name, _type in (("foreach_addcdiv", "Scalar"), ("foreach_addcdiv_scalars", "Tensor")):
    _others = f"Tensor[] x2, Tensor[] x3, {_type} scalar, str rounding"
    register(
        f"{_name}(Tensor[] x1, {_others}) -> Tensor[]",
        _addcdiv,
        lambda x1, *_: [x.new_empty(x.shape) for x in x1],
        backward=_addcdiv_backward,
        setup_context=_addcdiv_context,
        reads_on_host=_type == "Tensor",
    )
    register(
        f"{_name}_(Tensor(a!)[] x1, {_others}) -> ()",
        _addcdiv_in_place,
        lambda *_: None,
        reads_on_host=_type == "Tensor",
    )
