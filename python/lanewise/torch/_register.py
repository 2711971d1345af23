"""Registration with ``torch.library``."""

import ast
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from lanewise import _torch_private
from lanewise.torch._autograd import autograd_kernel

if torch.__version__ < "2.1":
    raise ImportError(f"lanewise.torch needs PyTorch 2.1 or later, but this is {torch.__version__}")

# Whether the operators can stay in the graphs of torch.compile and torch.export.
COMPILES: bool = torch.__version__ >= "2.5"

# A subclass may give its own meaning to an operator.
PLAIN_TYPES = frozenset({torch.Tensor, torch.nn.Parameter})

# The registrations last as long as this object.
library = torch.library.Library("lanewise", "FRAGMENT")


def register(
    schema: str,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    *,
    backward: Callable[..., Any] | None = None,
    setup_context: Callable[..., None] | None = None,
    reads_on_host: bool = False,
) -> None:
    """Define ``torch.ops.lanewise.<name>`` from a schema such as ``"name(Tensor x) -> Tensor"``.

    ``kernel`` serves every device, and ``fake`` gives the compiler the results' shapes.
    ``backward`` and ``setup_context`` are those of ``torch.library.register_autograd``, and any
    derivative that they do not give is refused. ``reads_on_host`` keeps the operator out of the
    compiler's CUDA graphs. A schema has no keyword-only arguments.
    """
    name, _, signature = schema.partition("(")
    arguments = signature.partition(") -> ")[0].split(", ")
    defaults = [ast.literal_eval(argument.partition("=")[2] or "None") for argument in arguments]

    def refuse_fake_tensors(*_: object) -> NoReturn:
        raise _torch_private.graph_break(
            f"lanewise::{name} needs PyTorch 2.5 or later for torch.export, for fullgraph=True and"
            f" for fake or meta tensors, but this is PyTorch {torch.__version__}"
        )

    if COMPILES:
        tags = [torch.Tag.pt2_compliant_tag]
        if reads_on_host and hasattr(torch.Tag, "cudagraph_unsafe"):
            tags.append(torch.Tag.cudagraph_unsafe)
        library.define(schema, tags=tags)
        torch.library.register_fake(f"lanewise::{name}", fake, lib=library)
    else:
        library.define(schema)
        library.impl(name, refuse_fake_tensors, "Meta")
    recorder = autograd_kernel(name, defaults, backward, setup_context, in_place="!" in signature)
    library.impl(name, torch.compiler.disable(kernel), "CompositeExplicitAutograd")
    library.impl(name, torch.compiler.disable(recorder), "Autograd")


def is_plain(*tensors: Any) -> bool:
    """Return whether nothing records or transforms a call on these tensors.

    Such a call can skip PyTorch's dispatcher, which costs more than a small operator does.
    """
    if not COMPILES or torch.compiler.is_compiling() or torch.overrides.has_torch_function(tensors):
        return False
    for x in tensors:
        if type(x) not in PLAIN_TYPES or not x.is_cpu or x.is_neg():
            return False
        if x.requires_grad and torch.is_grad_enabled():
            return False
    return not (
        _torch_private.is_jit_tracing()
        or _torch_private.is_profiling()
        or _torch_private.count_dispatch_modes()
        or _torch_private.inside_a_transform()
        or _torch_private.dual_level() >= 0
    )


def refuse_traced_counts(op: str, **counts: object) -> None:
    """Refuse a count that ``torch.jit.trace`` computes from its inputs, and would silently fix."""
    if not torch.jit.is_tracing():
        return
    for name, count in counts.items():
        for entry in count if isinstance(count, list | tuple) else [count]:
            if isinstance(entry, torch.Tensor) and _torch_private.depends_on_traced_inputs(entry):
                raise RuntimeError(
                    f"{op}: {name} depends on the inputs, but torch.jit.trace would keep it as a"
                    " constant; use torch.export, or pass a Python int if it never changes"
                )
