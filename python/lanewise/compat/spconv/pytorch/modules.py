"""The container of sparse layers, and two small modules for it."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn

from lanewise._torch_private import has_hooks
from lanewise.compat.spconv.pytorch.conv import SparseConvolution
from lanewise.compat.spconv.pytorch.core import SparseConvTensor, SparseModule

__all__ = ["is_spconv_module"]


def is_spconv_module(module: object) -> bool:
    """Return whether the module takes a `SparseConvTensor`."""
    return isinstance(module, SparseModule)


class Identity(nn.Module):  # type: ignore[misc]
    """Returns its input."""

    def forward(self, input: Any) -> Any:
        return input


class ToDense(SparseModule):
    """`SparseConvTensor.dense` as a module."""

    def forward(self, x: SparseConvTensor) -> Tensor:
        return x.dense()


def _acts_as(module: object, kind: type[nn.Module]) -> bool:
    """Return whether a call of the module would run ``kind.forward`` and nothing else."""
    return (
        isinstance(module, kind)
        and getattr(module.forward, "__func__", None) is kind.forward
        and type(module).__call__ is nn.Module.__call__
        and not has_hooks(module)
    )


def _is_fixed_normalization(module: Any, channels: int) -> bool:
    return (
        (_acts_as(module, nn.BatchNorm1d) or _acts_as(module, nn.SyncBatchNorm))
        and not module.training
        and module.running_var is not None
        and module.running_var.shape == (channels,)
    )


def _scale_and_shift(norm: nn.Module) -> dict[str, Tensor]:
    scale = 1 / (norm.running_var.double() + norm.eps).sqrt()
    if norm.weight is not None:
        scale = scale * norm.weight
    shift = -norm.running_mean * scale
    if norm.bias is not None:
        shift = shift + norm.bias
    return {"scale": scale.float(), "shift": shift.float()}


class SparseSequential(SparseModule):
    """Calls its modules in turn. One that is no `SparseModule` gets the features, if there are any.

    It takes modules, an ``OrderedDict`` of them, or keywords. Where no gradient is recorded, a
    batch normalization in ``eval()`` and a ReLU are folded into the convolution before them.
    """

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        named = len(args) == 1 and isinstance(args[0], OrderedDict)
        for name, module in [*(args[0].items() if named else enumerate(args)), *kwargs.items()]:
            if str(name) in self._modules:
                raise ValueError(f"SparseSequential: two modules have the name {name!r}")
            self.add_module(str(name), module)

    def __getitem__(self, idx: int) -> nn.Module:
        return list(self._modules.values())[idx]

    def __len__(self) -> int:
        return len(self._modules)

    def add(self, module: nn.Module, name: str | None = None) -> None:
        """Append a module."""
        if name is None and str(len(self)) in self._modules:
            raise KeyError(f"SparseSequential: a module has the name '{len(self)}' already")
        self.add_module(str(len(self)) if name is None else name, module)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, input: Any) -> Any:
        waiting = list(self._modules.values())
        while waiting:
            module = waiting.pop(0)
            if not torch.is_grad_enabled() and _acts_as(module, SparseConvolution):
                folded: dict[str, Any] = {}
                if waiting and _is_fixed_normalization(waiting[0], module.out_channels):
                    folded = _scale_and_shift(waiting.pop(0))
                if waiting and _acts_as(waiting[0], nn.ReLU):
                    folded["relu"] = True
                    del waiting[0]
                input = module._convolve(input, **folded)
            elif is_spconv_module(module) or not isinstance(input, SparseConvTensor):
                input = module(input)
            elif len(input.indices) > 0:
                input = input.replace_feature(module(input.features))
        return input
