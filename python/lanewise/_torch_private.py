"""Every private part of PyTorch that Lanewise uses, each with the reason why it is needed.

The bindings import this module when they first meet a PyTorch tensor. If PyTorch drops a part, a
call gets slower or raises, but never goes wrong, and ``test_torch_private.py`` fails.
"""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch.autograd import forward_ad

# Every plain call asks these questions, and the public ways to do so take several times as
# long. An answer of "maybe" makes the caller take the public way.


def _maybe(*_: object) -> bool:
    return True


is_jit_tracing: Callable[[], bool] = getattr(torch._C, "_is_tracing", torch.jit.is_tracing)
count_dispatch_modes: Callable[[], int] = getattr(torch._C, "_len_torch_dispatch_stack", _maybe)
any_may_require_grad: Callable[..., bool] = getattr(torch._C, "_any_requires_grad", _maybe)
is_profiling: Callable[[], bool] = getattr(torch.autograd, "_profiler_enabled", _maybe)
# The level is negative unless forward-mode differentiation is under way.
dual_level: Callable[[], int] = functools.partial(vars(forward_ad).get, "_current_level", 0)

# Every call that writes a tensor ends with this, which the public function only wraps.
increment_version: Callable[[Any], None] = getattr(
    torch._C, "_increment_version", torch.autograd.graph.increment_version
)

# No public call says whether a transform of torch.func is running.
inside_a_transform: Callable[[], bool] = torch._C._are_functorch_transforms_active


def below_autograd() -> AbstractContextManager[None]:
    """Let an operator's autograd kernel reach its other kernels.

    ``torch.library.register_autograd`` would do that, but it drops forward-mode tangents.
    """
    return torch._C._AutoDispatchBelowAutograd()  # type: ignore[no-any-return]


def outside_transforms() -> AbstractContextManager[None]:
    """Give new tensors memory of their own, which they lack inside ``torch.func.grad``."""
    return torch._C._DisableFuncTorch()  # type: ignore[no-any-return]


def has_tangent(tensor: torch.Tensor) -> bool:
    """Return whether an ordinary tensor is dual.

    By itself, ``unpack_dual`` denies that inside a transform, and fails inside a dispatch mode.
    """
    views = torch._C.DispatchKey.ADInplaceOrView
    excluded = torch._C._dispatch_tls_is_dispatch_key_excluded(views)
    try:
        torch._C._dispatch_tls_set_dispatch_key_excluded(views, False)
        with outside_transforms():
            return forward_ad.unpack_dual(tensor).tangent is not None
    finally:
        torch._C._dispatch_tls_set_dispatch_key_excluded(views, excluded)


def graph_break(message: str) -> Exception:
    """Return the error at which ``torch.compile`` before 2.5 breaks its graph, if it may."""
    from torch._subclasses.fake_tensor import UnsupportedOperatorException

    return UnsupportedOperatorException(message)  # type: ignore[no-any-return]


def parses_a_device(function: object) -> bool:
    """Return whether this is the function to which modules hand the arguments of their ``to``."""
    return function is torch._C._nn._parse_to


def make_fx_is_recording() -> bool:
    """Return whether ``make_fx`` is recording, as it does for ``torch.export`` and AOTAutograd."""
    from torch.fx.experimental import proxy_tensor

    if torch.__version__ >= "2.5":
        return proxy_tensor.get_proxy_mode() is not None
    # These versions keep the modes of `pre_dispatch=True` apart, and pause a mode with a flag.
    modes = torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    if torch.__version__ >= "2.3":
        modes.append(torch._ops._get_current_dispatch_mode_pre_dispatch())
    else:
        modes += [mode for stack in torch._ops._mode_stack_per_key.values() for mode in stack]
    return any(
        isinstance(mode, proxy_tensor.ProxyTorchDispatchMode) and mode.enable_tracing
        for mode in modes
    )


def unfinished_traced_functions() -> list[Any]:
    """Return each ``autograd.Function`` that ``torch.jit.trace`` has entered and not yet left.

    The trace has one node for such a function, which gets its outputs when ``forward`` returns.
    """
    nodes = torch._C._get_tracing_state().graph().findAllNodes("prim::PythonOp")
    return [getattr(node.pyobj(), "__self__", None) for node in nodes if not node.outputsSize()]


def depends_on_traced_inputs(tensor: torch.Tensor) -> bool:
    """Return whether ``torch.jit.trace`` has seen the tensor computed from the trace's inputs."""
    values, seen = [torch._C._get_value_trace(tensor)], set()
    while values:
        value = values.pop()
        if value.unique() in seen:
            continue
        seen.add(value.unique())
        if value.node().kind() in ("prim::Param", "prim::TracedAttr"):
            return True
        values += value.node().inputs()
    return False


def has_hooks(module: torch.nn.Module) -> bool:
    """Return whether a call of the module would run a forward hook. No public call lists them."""
    shared = torch.nn.modules.module
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or shared._global_forward_hooks
        or shared._global_forward_pre_hooks
    )
