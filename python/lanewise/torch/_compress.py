"""`compress` as a PyTorch operator."""

from typing import Any

import torch
from torch import Tensor

import lanewise as lw
from lanewise.torch._register import is_plain, register


def compress(mask: Tensor, x: Tensor) -> Tensor:
    """`lanewise.compress`, with a gradient for ``x``."""
    return lw.compress(mask, x) if is_plain(mask, x) else torch.ops.lanewise.compress(mask, x)


def _save_mask(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.shape = inputs[1].shape


def _spread(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
    """Give each kept row its gradient, and the others zeros."""
    rows = compress(ctx.saved_tensors[0], torch.arange(ctx.shape[0], device=grad.device))
    return None, grad.new_zeros(ctx.shape).index_copy_(0, rows, grad)


register(
    "compress(Tensor mask, Tensor x) -> Tensor",
    lambda mask, x: lw.compress(mask, x),
    lambda mask, x: x.new_empty((torch.library.get_ctx().new_dynamic_size(), *x.shape[1:])),
    backward=_spread,
    setup_context=_save_mask,
    reads_on_host=True,
)
