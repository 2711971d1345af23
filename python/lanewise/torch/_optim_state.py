"""The state of Adam and AdamW, and its way into and out of checkpoints."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

_MOMENTS = ("exp_avg", "exp_avg_sq", "max_exp_avg_sq")
# A checkpoint holds these attributes in each group, unless they all have these values.
_SAVED = {"max_grad_norm": None, "master_weights": False, "skipped_steps": 0}
# This key of a checkpoint tells those defaults from an optimizer that never saved its options. Its
# value is an empty dict, which torch.distributed.checkpoint does not look for in the files.
_MARK = "lanewise"
State = dict[str, Any]


@dataclass
class _Loaded:
    """Hides a tensor from ``load_state_dict``, which would cast it to the parameter's dtype."""

    tensor: Tensor


def is_half(param: Tensor) -> bool:
    return param.dtype in (torch.float16, torch.bfloat16)


def _new_state_tensor(param: Tensor) -> Tensor:
    # The moments of a 16-bit parameter are float32, since 0.999 times a bfloat16 rounds back to it.
    return torch.zeros_like(param, dtype=torch.float32 if is_half(param) else param.dtype)


def _step_count(count: float) -> Tensor:
    return torch.tensor(float(count), dtype=torch.float32, device="cpu")


class AdamState(torch.optim.Optimizer):  # type: ignore[misc]
    """Keeps the state of 16-bit parameters in float32, and saves the options with it."""

    max_grad_norm: float | None
    master_weights: bool
    skipped_steps: int

    def _completed(self, state: State, param: Tensor, amsgrad: bool) -> State:
        names = list(_MOMENTS if amsgrad else _MOMENTS[:2])
        if self.master_weights and is_half(param):
            names.append("master")  # The kernel fills it from the parameter.
        missing = {name: _new_state_tensor(param) for name in names if name not in state}
        return {"step": _step_count(0), **missing, **state}

    def state_dict(self) -> dict[str, Any]:
        """Return the state as PyTorch does, with this optimizer's own options in its groups."""
        # The caller's own hooks run after this one, and may change the format.
        with self.register_state_dict_post_hook(AdamState._save_options, prepend=True):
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
        with self.register_load_state_dict_pre_hook(AdamState._convert_saved_state):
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

    def _converted(self, key: object, saved: State, param: Tensor, mastered: bool) -> State:
        if missing := [name for name in ("step", *_MOMENTS[:2]) if name not in saved]:
            raise ValueError(
                f"the state of parameter {key} has no {missing[0]}, so it is not Adam's"
            )
        state = {**saved, "step": _step_count(saved["step"])}
        if not (mastered and is_half(param)):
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
