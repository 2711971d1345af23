"""Lets PyTorch's device ``"npu"`` mean the CPU, in a script that was written for ``torch_npu``."""

import functools
import importlib
import importlib.abc
import importlib.util
import re
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from lanewise.compat import _is_installed


@functools.cache
def _announce() -> None:
    print('lanewise: there is no NPU, so the device "npu" means the CPU', file=sys.stderr)


def _device(value: Any) -> Any:
    if not isinstance(value, str) or not re.fullmatch(r"npu(:\d+)?", value):
        return value
    _announce()
    return "cpu"


def _module(name: str, **names: Any) -> ModuleType:
    def __getattr__(missing: str) -> Any:
        raise AttributeError(f"{name}.{missing} is not part of Lanewise's stand-in for an NPU")

    module = ModuleType(name)
    vars(module).update(names, __getattr__=__getattr__, __spec__=ModuleSpec(name, None))
    return module


def _adapt(torch: Any) -> None:
    from lanewise import _torch_private

    class NpuMeansCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = {k: _device(v) if k == "device" else v for k, v in (kwargs or {}).items()}
            if func is torch.device:
                given = args[0] if args else kwargs.get("type")
                if _device(given) is not given:
                    return func("cpu")  # The CPU has no index.
            elif func is torch.Tensor.to or _torch_private.parses_a_device(func):
                # In any other call, a positional "npu" is just a string, and is left alone.
                args = tuple(map(_device, args))
            return func(*args, **kwargs)

    def to_npu(self: Any, *args: object, **kwargs: object) -> Any:
        return self.to("npu")

    def answer(value: object) -> Callable[..., object]:
        def function(*args: object, **kwargs: object) -> object:
            _announce()
            return value

        return function

    torch.Tensor.npu = torch.nn.Module.npu = to_npu
    torch.npu = _module(
        "torch.npu",
        is_available=answer(True),
        device_count=answer(1),
        current_device=answer(0),
        set_device=answer(None),
        synchronize=answer(None),
        empty_cache=answer(None),
        manual_seed=torch.manual_seed,
    )
    NpuMeansCpu().__enter__()  # It lasts as long as the script.


class _Hook(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Adapts PyTorch once the script has imported it, so that other scripts never load it."""

    def __init__(self) -> None:
        self._searching = False

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname == "torch_npu":
            return ModuleSpec(fullname, self)
        if fullname != "torch" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(fullname)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                execute(module)
                _adapt(module)

            spec.loader.exec_module = execute_and_adapt  # type: ignore[method-assign]
        return spec

    def exec_module(self, module: ModuleType) -> None:
        sys.modules["torch_npu"] = _module("torch_npu", npu=importlib.import_module("torch").npu)


def install() -> None:
    """Make the device ``"npu"`` mean the CPU, unless ``torch_npu`` is installed."""
    if _is_installed("torch_npu"):
        return
    if "torch" in sys.modules:
        _adapt(sys.modules["torch"])
    sys.meta_path.insert(0, _Hook())
