"""`permute` and `swap_last2_axes` as PyTorch operators."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import lanewise as lw
from lanewise.torch._register import is_plain, library, register


def permute(x: Tensor, axes: Sequence[int]) -> Tensor:
    """`lanewise.permute`, with a gradient."""
    if is_plain(x):
        return lw.permute(x, axes)
    return torch.ops.lanewise.permute(x, [operator.index(axis) for axis in axes])


def swap_last2_axes(x: Tensor) -> Tensor:
    """`lanewise.swap_last2_axes`, with a gradient."""
    return lw.swap_last2_axes(x) if is_plain(x) else torch.ops.lanewise.swap_last2_axes(x)


def _save_inverse(ctx: Any, inputs: tuple[Tensor, list[int]], output: Tensor) -> None:
    axes = [axis % len(inputs[1]) for axis in inputs[1]]
    ctx.inverse = [axes.index(axis) for axis in range(len(axes))]


register(
    "permute(Tensor x, int[] axes) -> Tensor",
    lambda x, axes: lw.permute(x, axes),
    lambda x, axes: x.new_empty(x.permute(axes).shape),
    backward=lambda ctx, grad: (torch.ops.lanewise.permute(grad, ctx.inverse), None),
    setup_context=_save_inverse,
)
register(
    "swap_last2_axes(Tensor x) -> Tensor",
    lambda x: lw.swap_last2_axes(x),
    lambda x: x.new_empty(x.transpose(-1, -2).shape),
    backward=lambda ctx, grad: torch.ops.lanewise.swap_last2_axes(grad),
)

# PyTorch would copy a lazily conjugated argument before the call. These kernels conjugate as they
# transpose, so they take it as it is.
for _name in ("permute", "swap_last2_axes"):
    library.impl(_name, torch.library.fallthrough_kernel, "Conjugate")
