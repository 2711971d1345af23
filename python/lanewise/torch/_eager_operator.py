"""Operators for PyTorch before 2.5, which have their gradients but stay out of compiled graphs.

``torch.library.custom_op`` first appeared in 2.4, whose compiler fails on some of our operators.
This module uses ``torch.library.Library``, which is the same from 2.1 to 2.4.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch._subclasses.fake_tensor import UnsupportedOperatorException
from torch.utils._pytree import tree_flatten, tree_unflatten

_library = torch.library.Library("lanewise", "FRAGMENT")


def define(
    schema: str,
    kernel: Callable[..., Any],
    backward: Callable[..., Any] | None,
    setup_context: Callable[..., None] | None,
) -> None:
    """Define an operator that runs eagerly, with the arguments of `register`."""
    name = _library.define(schema)
    op = getattr(torch.ops.lanewise, name).default

    def refuse_fake_tensors(*_: object) -> NoReturn:
        # For this exception, torch.compile breaks the graph unless fullgraph is set.
        raise UnsupportedOperatorException(
            f"lanewise::{name} needs PyTorch 2.5 or later for torch.export, for fullgraph=True and"
            f" for fake or meta tensors, but this is PyTorch {torch.__version__}"
        )

    _library.impl(name, torch._disable_dynamo(kernel), "CompositeExplicitAutograd")
    _library.impl(name, refuse_fake_tensors, "Meta")
    _library.impl(name, torch._disable_dynamo(_autograd(op, backward, setup_context)), "Autograd")


def _autograd(
    op: Any, backward: Callable[..., Any] | None, setup_context: Callable[..., None] | None
) -> Callable[..., Any]:
    """Return the kernel that records a call of ``op`` for the backward pass."""
    defaults = [argument.default_value for argument in op._schema.arguments]

    def run(*arguments: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return op(*arguments)

    # A Function sees no tensor inside a list, so its inputs and outputs are flattened.
    class Recorded(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(ctx: Any, layouts: dict[str, Any], *leaves: Any) -> tuple[Any, ...]:
            inputs = tree_unflatten(list(leaves), layouts["inputs"])
            output = run(*inputs)
            if setup_context is not None:
                setup_context(ctx, inputs, output)
            outputs, layouts["output"] = tree_flatten(output)
            ctx.layouts = layouts
            return tuple(outputs)

        @staticmethod
        def backward(ctx: Any, *leaves: Any) -> tuple[Any, ...]:
            if backward is None:
                raise RuntimeError(f"{op} has no autograd formula, so it has no backward pass")
            grads = tree_unflatten(list(leaves), ctx.layouts["output"])
            result = backward(ctx, *grads) if isinstance(grads, tuple) else backward(ctx, grads)
            by_input = result if isinstance(result, tuple) else (result,)
            by_leaf: list[Any] = [None]
            for grad, size in zip(by_input, ctx.layouts["sizes"], strict=True):
                by_leaf += grad if isinstance(grad, list) else [grad] * size
            return tuple(by_leaf)

    def record(*arguments: Any) -> Any:
        inputs = (*arguments, *defaults[len(arguments) :])
        if not (torch.is_grad_enabled() and op._schema.returns):
            return run(*inputs)
        leaves, layout = tree_flatten(inputs)
        if not any(isinstance(leaf, torch.Tensor) and leaf.requires_grad for leaf in leaves):
            return run(*inputs)
        sizes = [len(value) if isinstance(value, list) else 1 for value in inputs]
        layouts = {"inputs": layout, "sizes": sizes}
        outputs = Recorded.apply(layouts, *leaves)
        return tree_unflatten(list(outputs), layouts["output"])

    return record
