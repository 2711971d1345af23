"""Adam and AdamW for CPU parameters, as replacements for PyTorch's.

A step is one pass over memory, or two with master weights or clipping, and it gives the same bits
on every instruction set and thread count.
"""

import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lanewise import _core
from lanewise.torch._autograd import refuse_tangents

__all__ = ["Adam", "AdamW"]

_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
_OWN_OPTIONS = ("max_grad_norm", "master_weights")
# A checkpoint holds these attributes in each group, unless they all have these values.
_SAVED = {"max_grad_norm": None, "master_weights": False, "skipped_steps": 0}
# This key of a checkpoint tells those defaults from an optimizer that never saved its options. Its
# value is an empty dict, which torch.distributed.checkpoint does not look for in the files.
_MARK = "lanewise"
_PLAIN_TYPES = {Tensor, torch.nn.Parameter}
_State = dict[str, Any]


@dataclass
class _Loaded:
    """Hides a tensor from ``load_state_dict``, which would cast it to the parameter's dtype."""

    tensor: Tensor


def _is_half(param: Tensor) -> bool:
    return param.dtype in (torch.float16, torch.bfloat16)


def _new_state_tensor(param: Tensor) -> Tensor:
    # The moments of a 16-bit parameter are float32, since 0.999 times a bfloat16 rounds back to it.
    return torch.zeros_like(param, dtype=torch.float32 if _is_half(param) else param.dtype)


def _step_count(count: float) -> Tensor:
    return torch.tensor(float(count), dtype=torch.float32, device="cpu")


def _local_shards(
    param: Tensor, grad: Tensor, state: _State, needs_norm: bool
) -> tuple[Tensor, Tensor, _State]:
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


class _NativeStep(torch.optim.Optimizer):  # type: ignore[misc]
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
                or (master_weights and "master" not in state and _is_half(param))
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

    def _completed(self, state: _State, param: Tensor, amsgrad: bool) -> _State:
        names = list(_MOMENTS if amsgrad else _MOMENTS[:2])
        if self.master_weights and _is_half(param):
            names.append("master")  # The kernel fills it from the parameter.
        missing = {name: _new_state_tensor(param) for name in names if name not in state}
        return {"step": _step_count(0), **missing, **state}

    def _settings(self, group: dict[str, Any]) -> tuple[float | bool, ...]:
        beta1, beta2 = group["betas"]
        numbers = group["lr"], beta1, beta2, group["eps"], group["weight_decay"]
        # The groups of an older PyTorch's AdamW do not say that their decay is decoupled.
        decoupled = group.get("decoupled_weight_decay", isinstance(self, torch.optim.AdamW))
        flags = decoupled, group["maximize"], group["amsgrad"], self.master_weights
        return *map(float, numbers), *map(bool, flags)

    def state_dict(self) -> dict[str, Any]:
        """Return the state as PyTorch does, with this optimizer's own options in its groups."""
        # The caller's own hooks run after this one, and may change the format.
        with self.register_state_dict_post_hook(_NativeStep._save_options, prepend=True):
            return super().state_dict()  # type: ignore[no-any-return]

    def _save_options(self, state_dict: dict[str, Any]) -> None:
        state_dict[_MARK] = {}
        options = {
            "max_grad_norm": None if self.max_grad_norm is None else float(self.max_grad_norm),
            "master_weights": bool(self.master_weights),
            "skipped_steps": self.skipped_steps,
        }
        if options != _SAVED:
            for group in state_dict["param_groups"]:
                group.update(options)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load a copy of a state that this optimizer or PyTorch's has saved, with its options."""
        # This hook runs after the caller's own, which may rename or reorder the parameters.
        with self.register_load_state_dict_pre_hook(_NativeStep._convert_saved_state):
            super().load_state_dict(state_dict)

    def _convert_saved_state(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        keys = [group["params"] for group in state_dict["param_groups"]]
        params = [group["params"] for group in self.param_groups]
        if list(map(len, keys)) != list(map(len, params)):
            return state_dict  # PyTorch reports the mismatch.
        states = dict(state_dict["state"])
        first, *others = state_dict["param_groups"]
        if _MARK in state_dict:
            first = _SAVED | first
        else:
            mastered = self.master_weights or any("master" in (x or ()) for x in states.values())
            first = {"master_weights": mastered, "skipped_steps": 0} | first
        for group_keys, group_params in zip(keys, params, strict=True):
            for key, param in dict(zip(group_keys, group_params, strict=True)).items():
                if states.get(key):
                    states[key] = self._converted(key, states[key], param, first["master_weights"])
        return {**state_dict, "state": states, "param_groups": [first, *others]}

    def _converted(self, key: object, saved: _State, param: Tensor, mastered: bool) -> _State:
        if missing := [name for name in ("step", *_MOMENTS[:2]) if name not in saved]:
            raise ValueError(
                f"the state of parameter {key} has no {missing[0]}, so it is not Adam's"
            )
        state = {**saved, "step": _step_count(saved["step"])}
        if not (mastered and _is_half(param)):
            state.pop("master", None)
        for name in [name for name in (*_MOMENTS, "master") if name in state]:
            if saved[name].shape != param.shape:
                raise ValueError(
                    f"the saved {name} of parameter {key} has shape {list(saved[name].shape)}, but"
                    f" the parameter has shape {list(param.shape)}"
                )
            state[name] = _Loaded(_new_state_tensor(param).copy_(saved[name].detach()))
        return state

    def __getstate__(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in (*_SAVED, "grad_norm")}
        return {**super().__getstate__(), **own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for entries in state["state"].values():
            for name, value in entries.items():
                if isinstance(value, _Loaded):
                    entries[name] = value.tensor
        options = {
            name: group.pop(name)
            for group in state["param_groups"]
            for name in _SAVED
            if name in group
        }
        super().__setstate__({"skipped_steps": 0, **state, **options})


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
