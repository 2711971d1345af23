"""Registration with ``torch.library``."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

if torch.__version__ < "2.1":
    raise ImportError(f"lanewise.torch needs PyTorch 2.1 or later, but this is {torch.__version__}")

# Whether the operators can stay in the graphs of torch.compile and torch.export.
COMPILES: bool = torch.__version__ >= "2.5"


def register(
    schema: str,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    *,
    backward: Callable[..., Any] | None = None,
    setup_context: Callable[..., None] | None = None,
    mutates: tuple[str, ...] = (),
) -> None:
    """Define ``torch.ops.lanewise.<name>`` from a schema such as ``"name(Tensor x) -> Tensor"``.

    ``kernel`` serves every device, and ``fake`` gives the compiler the results' shapes. The other
    arguments are those of ``torch.library``. A schema has no keyword-only arguments.
    """
    if not COMPILES:
        from lanewise.torch._eager_operator import define

        return define(schema, kernel, backward, setup_context)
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


def refuse_traced_counts(op: str, **counts: object) -> None:
    """Refuse a count that ``torch.jit.trace`` computes from its inputs, and would silently fix."""
    if not torch.jit.is_tracing():
        return
    for name, count in counts.items():
        entries = count if isinstance(count, list | tuple) else [count]
        values = [torch._C._get_value_trace(x) for x in entries if isinstance(x, torch.Tensor)]
        seen = set()
        while values:
            value = values.pop()
            if value.unique() in seen:
                continue
            seen.add(value.unique())
            if value.node().kind() in ("prim::Param", "prim::TracedAttr"):
                raise RuntimeError(
                    f"{op}: {name} depends on the inputs, but torch.jit.trace would keep it as a"
                    " constant; use torch.export, or pass a Python int if it never changes"
                )
            values += value.node().inputs()
