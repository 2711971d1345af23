"""`segment_reduce`, and the gradient that all reductions by ids share."""

from typing import Any

import torch
from torch import Tensor

import lanewise as lw
from lanewise._segment import SegmentReduce, segment_reduce_backward
from lanewise.torch._register import is_plain, refuse_traced_counts, register


def segment_reduce(
    values: Tensor, ids: Tensor, count: int, reduce: SegmentReduce = "sum"
) -> Tensor:
    """`lanewise.segment_reduce`, with a gradient.

    For ``"min"``, ``"max"`` and ``"mode"``, the first row that holds the result gets all of it.
    """
    if is_plain(values, ids):
        return lw.segment_reduce(values, ids, count, reduce)
    refuse_traced_counts("segment_reduce", count=count)
    return torch.ops.lanewise.segment_reduce(values, ids, count, reduce)


def save_segments(ctx: Any, values: Tensor, ids: Tensor, reduce: str) -> None:
    """Keep what `by_values` needs. After a sum or a mean, the values may be changed or freed."""
    ctx.reduce = reduce
    ctx.save_for_backward(None if reduce in ("sum", "mean") else values, ids)


def by_values(ctx: Any, grad: Tensor) -> Tensor:
    """Return the gradient of the values that were given to `save_segments`."""
    return torch.ops.lanewise.segment_reduce_backward(grad, *ctx.saved_tensors, ctx.reduce)


register(
    "segment_reduce(Tensor values, Tensor ids, SymInt count, str reduce) -> Tensor",
    lambda *arguments: lw.segment_reduce(*arguments),
    lambda values, ids, count, _: values.new_empty((count, *values.shape[1:])),
    backward=lambda ctx, grad: (by_values(ctx, grad), None, None, None),
    setup_context=lambda ctx, inputs, output: save_segments(ctx, inputs[0], inputs[1], inputs[3]),
)


def _spread(grad: Tensor, values: Tensor | None, ids: Tensor, reduce: SegmentReduce) -> Any:
    """Spread the gradient of each segment over its rows."""
    if values is None:  # Only their shape and dtype matter.
        values = grad.new_zeros(()).expand(ids.shape[0], *grad.shape[1:])
    return segment_reduce_backward(grad, values, ids, reduce)


def _spread_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    save_segments(ctx, *inputs[1:])
    ctx.shape = inputs[0].shape


def _spread_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    """Return the second-order gradient.

    `_spread` is linear in its first argument, so its own gradient sums or averages the rows that it
    wrote to.
    """
    values, ids = ctx.saved_tensors
    if values is not None:
        grad = grad.masked_fill(by_values(ctx, grad.new_ones(ctx.shape)) == 0, 0)
    reduce: SegmentReduce = "mean" if ctx.reduce == "mean" else "sum"
    return segment_reduce(grad, ids, ctx.shape[0], reduce), None, None, None


register(
    "segment_reduce_backward(Tensor grad, Tensor? values, Tensor ids, str reduce) -> Tensor",
    _spread,
    lambda grad, values, ids, _: grad.new_empty((ids.shape[0], *grad.shape[1:])),
    backward=_spread_backward,
    setup_context=_spread_context,
)
