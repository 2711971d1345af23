"""Registration with ``torch.library``."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual


def register(
    schema: str,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    *,
    backward: Callable[..., Any] | None = None,
    setup_context: Callable[..., None] | None = None,
    mutates: tuple[str, ...] = (),
) -> None:
    """Define ``torch.ops.lanewise.<name>`` from a schema such as ``"name(Tensor x) -> Tensor"``."""
    name, bracket, signature = schema.partition("(")
    op = torch.library.custom_op(
        f"lanewise::{name}", kernel, mutates_args=mutates, schema=bracket + signature
    )
    op.register_fake(fake)
    if backward is not None:
        op.register_autograd(backward, setup_context=setup_context)


def refuse_tangents(op: str, *values: object) -> None:
    """Refuse forward-mode differentiation, for which PyTorch would silently give zeros."""
    for value in values:
        if isinstance(value, torch.Tensor) and unpack_dual(value).tangent is not None:
            raise NotImplementedError(f"{op}: there is no forward-mode gradient; use backward()")
