"""Lets a plain ``torch.load`` open results, without this package ever importing PyTorch.

``torch.load`` builds only the classes and calls only the functions that are on its list of safe
globals. Ours join that list as soon as both packages are imported, in either order.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, SupportsIndex, TypeVar

import numpy as np
from numpy.typing import NDArray

_SERIALIZATION = "torch.serialization"
# torch.save pickles with this protocol. Under any other, arrays keep NumPy's own, quicker format.
_TORCH_PROTOCOL = 2

_safe: list[Callable[..., Any]] = []
_View = TypeVar("_View", bound="View")


def rebuild_array(dtype: str, shape: tuple[int, ...], data: str) -> NDArray[Any]:
    """Undo `_reduce_array`. Saved files name this function, so it must stay here."""
    kind = importlib.import_module("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    # frombuffer() refuses dtypes that hold objects, so a file can ask for nothing but plain data.
    return np.frombuffer(bytearray(data, "latin-1"), kind).reshape(shape)


class View(np.ndarray[Any, Any]):
    """A NumPy array that also has a tensor's ``numpy()`` and ``cpu()``, and keeps them if saved."""

    def numpy(self) -> NDArray[Any]:
        """Return a plain array of the same memory. No later voxelization writes to it."""
        return np.asarray(self)

    numpy_view = numpy

    def cpu(self: _View) -> _View:
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if protocol == _TORCH_PROTOCOL and _can_reduce(self):
            return rebuild_view, _reduce_array(self)[1]
        return super().__reduce_ex__(protocol)


# Views are loaded as this class. The module that makes them puts its own subclass here.
view_class: type[View] = View


def rebuild_view(dtype: str, shape: tuple[int, ...], data: str) -> View:
    """Rebuild a `View`. Saved files name this function too."""
    return rebuild_array(dtype, shape, data).view(view_class)


def _can_reduce(value: object) -> bool:
    """Whether ``value`` is an array of numbers."""
    return isinstance(value, np.ndarray) and (
        value.dtype.kind in "biufc" or value.dtype.name == "bfloat16"
    )


def _reduce_array(array: NDArray[Any]) -> tuple[Any, ...]:
    """Describe an array without NumPy's own functions, which ``torch.load`` refuses."""
    dtype = "bfloat16" if array.dtype.name == "bfloat16" else array.dtype.str
    return rebuild_array, (dtype, array.shape, array.tobytes().decode("latin-1"))


class _SavedArray:
    """A wrapper that is pickled in an array's place, and unpickled as that array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduce_array(self._array)


def _reduce_result(result: Any, protocol: SupportsIndex) -> Any:
    reduced: Any = object.__reduce_ex__(result, protocol)
    if protocol != _TORCH_PROTOCOL:
        return reduced
    build, fields, *rest = reduced
    fields = (_SavedArray(x) if type(x) is np.ndarray and _can_reduce(x) else x for x in fields)
    return build, tuple(fields), *rest


def _tell_torch() -> None:
    # Before version 2.4, PyTorch has no such list and loads any class by default.
    add = getattr(sys.modules.get(_SERIALIZATION), "add_safe_globals", None)
    if add is not None:
        add(list(_safe))


class _Loader:
    """Loads PyTorch's module as its own loader would, and then adds to its list."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _tell_torch()


class _Finder:
    """Waits for the program to import PyTorch, and leaves every other import alone."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _SERIALIZATION:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = _Loader(spec.loader)
                return spec  # type: ignore[no-any-return]
        return None


def allow_results(values: Sequence[Any]) -> None:
    """Make every named tuple among ``values`` loadable, with tensors or arrays in its fields."""
    results: list[Any] = [x for x in values if isinstance(x, type) and issubclass(x, tuple)]
    for result in results:
        result.__reduce_ex__ = _reduce_result
    _safe[:] = [rebuild_array, rebuild_view, *results]
    if _SERIALIZATION in sys.modules:
        _tell_torch()
    else:
        sys.meta_path.insert(0, _Finder())
