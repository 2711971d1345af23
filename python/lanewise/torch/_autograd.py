"""The autograd kernel of every operator, through which a derivative is right or refused.

PyTorch runs this kernel once for each level of nested transforms, and for the operators that a
backward pass or a saved graph calls. A check in a Python wrapper would see only the innermost level
of a direct call.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from lanewise import _torch_private

_NO_FORWARD_MODE = "there is no forward-mode gradient; use backward()"
_NO_TRANSFORMS = "torch.func cannot differentiate it; use backward() or torch.autograd.grad"


def _leaves(values: Iterable[Any]) -> list[Any]:
    """Replace each list by its items, since a ``Function`` sees no tensor inside a list."""
    return [leaf for value in values for leaf in (value if isinstance(value, list) else (value,))]


def _lengths(values: Iterable[Any]) -> list[int | None]:
    return [len(value) if isinstance(value, list) else None for value in values]


def _regrouped(leaves: Iterable[Any], lengths: Iterable[int | None]) -> tuple[Any, ...]:
    """Undo `_leaves`."""
    rest = iter(leaves)
    return tuple(next(rest) if n is None else [next(rest) for _ in range(n)] for n in lengths)


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return values if isinstance(values, tuple) else (values,)


def _differentiable(values: Iterable[Any]) -> list[Tensor]:
    tensors = [leaf for leaf in _leaves(values) if isinstance(leaf, Tensor)]
    return [tensor for tensor in tensors if tensor.is_floating_point() or tensor.is_complex()]


def _has_tangent(values: Iterable[Any]) -> bool:
    return _torch_private.dual_level() >= 0 and any(
        unpack_dual(tensor).tangent is not None for tensor in _differentiable(values)
    )


def _needs_gradient(values: Sequence[Any]) -> bool:
    return (
        torch.is_grad_enabled()
        and _torch_private.any_may_require_grad(*values)
        and any(isinstance(leaf, Tensor) and leaf.requires_grad for leaf in _leaves(values))
    )


def refuse_tangents(op: str, *values: object) -> None:
    """Refuse a tangent of tensors or lists of them, for code that is not a registered operator."""
    if _has_tangent(values):
        raise NotImplementedError(f"{op}: {_NO_FORWARD_MODE}")


def autograd_kernel(
    name: str,
    defaults: Sequence[Any],
    backward: Callable[..., Any] | None,
    setup_context: Callable[..., None] | None,
    in_place: bool,
) -> Callable[..., Any]:
    """Return the kernel of ``lanewise::<name>``. ``defaults`` has an entry for each argument."""
    op = getattr(torch.ops.lanewise, name).default

    def run(arguments: Sequence[Any]) -> Any:
        with _torch_private.below_autograd():
            return op(*arguments)

    class Recorded(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(ctx: Any, call: list[Any], *_: Any) -> tuple[Any, ...]:
            """``call`` holds the inputs, and gets the layout of the outputs."""
            inputs = call.pop()
            output = run(inputs)
            if setup_context is not None:
                setup_context(ctx, inputs, output)
            outputs = _as_tuple(output)
            ctx.lengths_of_inputs, ctx.lengths_of_outputs = _lengths(inputs), _lengths(outputs)
            call.append(ctx.lengths_of_outputs)
            return tuple(_leaves(outputs))

        @staticmethod
        def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
            if backward is None:
                raise RuntimeError(f"{op} has no autograd formula, so it has no backward pass")
            by_input = _as_tuple(backward(ctx, *_regrouped(grads, ctx.lengths_of_outputs)))
            by_leaf: list[Any] = [None]
            for grad, length in zip(by_input, ctx.lengths_of_inputs, strict=True):
                by_leaf += [grad] if length is None else grad or [None] * length
            return tuple(by_leaf)

    # PyTorch's messages and a result's grad_fn show this name.
    function: Any = type(f"lanewise::{name}", (Recorded,), {})

    def run_or_refuse(arguments: Sequence[Any], problem: str) -> Any:
        """Refuse the call, unless it gives only masks and indices, which have no derivative."""
        if not in_place:
            detached = [x.detach() if isinstance(x, Tensor) else x for x in _leaves(arguments)]
            output = run(_regrouped(detached, _lengths(arguments)))
            if not _differentiable(_as_tuple(output)):
                return output
        raise NotImplementedError(f"{name}: {problem}")

    def kernel(*arguments: Any) -> Any:
        if _has_tangent(arguments):
            return run_or_refuse(arguments, _NO_FORWARD_MODE)
        if not _needs_gradient(arguments):
            return run(arguments)
        if in_place:
            raise RuntimeError(
                f"{name}: a tensor requires grad, which an update in place would not record; use"
                " the form that returns its results, or torch.no_grad()"
            )
        if _torch_private.inside_a_transform():
            return run_or_refuse(arguments, _NO_TRANSFORMS)
        inputs = (*arguments, *defaults[len(arguments) :])
        call: list[Any] = [inputs]
        outputs = _regrouped(function.apply(call, *_leaves(inputs)), call[0])
        return outputs if len(outputs) > 1 else outputs[0]

    return kernel
