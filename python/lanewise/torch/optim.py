"""Adam and AdamW for CPU parameters, as replacements for PyTorch's.

A step is one pass over memory, or two with master weights or clipping, and it gives the same bits
on every instruction set and thread count.
"""

import math
import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from lanewise import _core
from lanewise.torch._autograd import refuse_tangents
from lanewise.torch._optim_state import AdamState, State, is_half

__all__ = ["Adam", "AdamW"]

_OWN_OPTIONS = ("max_grad_norm", "master_weights")
_PLAIN_TYPES = {Tensor, torch.nn.Parameter}


def _local_shards(
    param: Tensor, grad: Tensor, state: State, needs_norm: bool
) -> tuple[Tensor, Tensor, State]:
    """Replace the DTensors of one parameter by the shards that this process holds."""
    if not hasattr(param, "to_local"):
        return param, grad, state
    mesh, placements = param.device_mesh, param.placements
    split = [way for i, way in enumerate(placements) if mesh.size(i) > 1 and not way.is_replicate()]
    if any(way.is_partial() for way in split):
        raise RuntimeError("adam_step: a parameter is a partial DTensor; redistribute() it first")
    if split and needs_norm:
        raise RuntimeError(
            "adam_step: max_grad_norm and master_weights need the norm of all gradients, but this"
            " process holds only a shard of a DTensor; leave both options out, and clip with"
            " torch.nn.utils.clip_grad_norm_"
        )

    def local(tensor: Any) -> Any:
        tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
        return tensor.wait() if hasattr(tensor, "wait") else tensor  # A collective may be running.

    if grad.placements != placements:
        grad = grad.redistribute(mesh, placements)
    torch.autograd.graph.increment_version(param)  # The step raises only the shard's counter.
    return local(param), local(grad), {key: local(value) for key, value in state.items()}


class _NativeStep(AdamState):
    """Replaces the step of the PyTorch optimizer that follows it among a class's bases."""

    def __init__(
        self,
        *arguments: Any,
        max_grad_norm: float | None,
        master_weights: bool,
        capturable: bool,
        **options: Any,
    ) -> None:
        if max_grad_norm is not None and not max_grad_norm > 0:
            raise ValueError(
                f"max_grad_norm is {max_grad_norm}, expected a positive number or None"
            )
        if capturable:
            raise ValueError("capturable=True is for CUDA graphs, but this step runs on the CPU")
        self.max_grad_norm = max_grad_norm
        self.master_weights = master_weights
        self.grad_norm: float | None = None
        self.skipped_steps = 0
        super().__init__(*arguments, **options)

    @property
    def _step_supports_amp_scaling(self) -> bool:
        """Whether GradScaler should leave to the step what it has not unscaled or skipped yet.

        Trainers such as Lightning read this too, and take True to mean that they can neither
        unscale the gradients nor clip them. That holds only for float16 gradients.
        """
        if sys._getframe(1).f_globals.get("__name__", "").startswith("torch."):
            return True
        return any(p.dtype == torch.float16 for group in self.param_groups for p in group["params"])

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if isinstance(param_group, dict):
            if own := [name for name in _OWN_OPTIONS if name in param_group]:
                raise ValueError(f"{own[0]} applies to all parameters, so a group cannot set it")
            if param_group.get("differentiable", self.defaults["differentiable"]):
                raise ValueError("differentiable=True needs torch.optim; autograd misses this step")
        super().add_param_group(param_group)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, and return the result of ``closure``."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        needs_norm = self.max_grad_norm is not None or bool(self.master_weights)
        if getattr(self, "found_inf", False):
            self.grad_norm = math.inf if needs_norm else None
            self.skipped_steps += 1
            return loss

        # New state is in place before a weight moves, since a signal's handler may run at any time.
        started: list[Tensor] = []
        try:
            with torch.no_grad():
                groups = [self._gather(group, needs_norm, started) for group in self.param_groups]
                scale = getattr(self, "grad_scale", None)
                skipped, self.grad_norm = _core.adam_step(
                    groups,
                    needs_norm,
                    None if self.max_grad_norm is None else float(self.max_grad_norm),
                    1.0 if scale is None else float(scale),
                )
                self.skipped_steps += skipped
        finally:
            for param in started:
                if self.state[param].get("step", 0) == 0:
                    del self.state[param]
        return loss

    def _gather(
        self, group: dict[str, Any], needs_norm: bool, started: list[Tensor]
    ) -> tuple[Any, ...]:
        """Return the parameters that have gradients, those gradients, their states and settings.

        Each parameter that had no state gets one, and is added to ``started``.
        """
        params, grads, states = [], [], []
        amsgrad, master_weights, find_state = group["amsgrad"], self.master_weights, self.state.get
        for param in group["params"]:
            grad = param.grad
            if grad is None:
                continue
            state = find_state(param)
            if (
                not state
                or (amsgrad and "max_exp_avg_sq" not in state)
                or (master_weights and "master" not in state and is_half(param))
            ):
                if not state:
                    started.append(param)
                self.state[param].update(self._completed(state or {}, param, amsgrad))
                state = self.state[param]
            params.append(param)
            grads.append(grad)
            states.append(state)
        refuse_tangents("adam_step", params, grads, group["lr"], group["betas"])
        if _PLAIN_TYPES.issuperset(map(type, params)):
            return params, grads, states, self._settings(group)
        rows = [_local_shards(*row, needs_norm) for row in zip(params, grads, states, strict=True)]
        return *zip(*rows, strict=True), self._settings(group)

    def _settings(self, group: dict[str, Any]) -> tuple[float | bool, ...]:
        beta1, beta2 = group["betas"]
        numbers = group["lr"], beta1, beta2, group["eps"], group["weight_decay"]
        # The groups of an older PyTorch's AdamW do not say that their decay is decoupled.
        decoupled = group.get("decoupled_weight_decay", isinstance(self, torch.optim.AdamW))
        flags = decoupled, group["maximize"], group["amsgrad"], self.master_weights
        return *map(float, numbers), *map(bool, flags)


class Adam(_NativeStep, torch.optim.Adam):  # type: ignore[misc]
    """`torch.optim.Adam` for CPU parameters. `AdamW` describes the additional arguments."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
        max_grad_norm: float | None = None,
        master_weights: bool = False,
    ) -> None:
        # Older versions of PyTorch lack this argument.
        decoupled = {"decoupled_weight_decay": True} if decoupled_weight_decay else {}
        super().__init__(
            *(params, lr, betas, eps, weight_decay, amsgrad),
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            max_grad_norm=max_grad_norm,
            master_weights=master_weights,
            **decoupled,
        )


class AdamW(_NativeStep, torch.optim.AdamW):  # type: ignore[misc]
    """`torch.optim.AdamW` for CPU parameters, with the same arguments and ``state_dict``.

    ``foreach`` and ``fused`` have no effect, and ``capturable`` and ``differentiable`` must be
    false. With either of the two additional arguments, a non-finite gradient skips the step.

    Args:
        max_grad_norm: Clips the gradients of all groups to this global L2 norm. The ``grad``
            tensors themselves are left unchanged.
        master_weights: Keeps a float32 copy of each 16-bit parameter, so that small updates add up.

    Attributes:
        grad_norm: The last step's global norm before clipping, which is not finite if the step was
            skipped. It is None without the two additional arguments.
        skipped_steps: How many steps were skipped for a non-finite gradient.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        max_grad_norm: float | None = None,
        master_weights: bool = False,
    ) -> None:
        super().__init__(
            *(params, lr, betas, eps, weight_decay, amsgrad),
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            max_grad_norm=max_grad_norm,
            master_weights=master_weights,
        )
