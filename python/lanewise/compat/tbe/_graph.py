"""The graph of symbolic tensors that a script builds."""

import itertools
from collections import UserDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from lanewise.compat.tbe._scalars import Const

_serials = itertools.count()


def _on_lengths(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: int, other: Any) -> Any:
        result = function(self, other)
        return Length(result) if isinstance(result, int) else result

    return method


class Length(int):
    """The length of an axis.

    In TVM, a length and any arithmetic on it have a ``value`` attribute, which scripts read.
    """

    @property
    def value(self) -> int:
        return int(self)

    __add__ = __radd__ = _on_lengths(int.__add__)
    __mul__ = __rmul__ = _on_lengths(int.__mul__)
    __sub__, __floordiv__ = _on_lengths(int.__sub__), _on_lengths(int.__floordiv__)


class _Text(str):
    __slots__ = ()

    @property
    def value(self) -> str:
        return str(self)


def _as_node(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_node(item) for item in value]
    if isinstance(value, Mapping):
        return _Attrs(value)
    if isinstance(value, float):
        return Const(value, "float32")
    if isinstance(value, int | str):
        return Length(value) if isinstance(value, int) else _Text(value)
    return value


class _Attrs(UserDict[str, Any]):
    """An operation's attributes. As in TVM, stored numbers and strings gain a ``value``."""

    def __setitem__(self, key: str, value: Any) -> None:
        self.data[key] = _as_node(value)


@dataclass(frozen=True)
class Operation:
    """The value of ``tensor.op``. A script may store its own data in ``attrs``."""

    name: str
    tag: str
    attrs: _Attrs = field(default_factory=_Attrs)


class Tensor:
    """A placeholder, or the result of ``compute`` on the values of ``operands``.

    Args:
        packed: The tensor is a bit mask, and ``shape`` counts its bytes. Any other uint8 tensor
            holds numbers.
        staged: ``compute`` cannot be part of a fused formula, and runs as a separate stage. It
            takes NumPy arrays, which it may overwrite, and returns one.
    """

    def __init__(
        self,
        name: str,
        shape: Iterable[int],
        dtype: str,
        compute: Callable[..., Any] | None = None,
        operands: Iterable["Tensor | float"] = (),
        *,
        packed: bool = False,
        staged: bool = False,
    ) -> None:
        self._serial = next(_serials)  # Sorting by this puts operands before their users.
        self.name = name if compute is None else f"{name}_{self._serial}"
        self.shape = tuple(map(Length, shape))
        self.ndim = len(self.shape)
        self.dtype = dtype
        self.op = Operation(self.name, "" if compute is None else name)
        self._compute = compute
        self._operands = tuple(operands)
        self._packed = packed
        self._staged = staged
        self._stored: Tensor | None = None  # If this tensor is an output, that takes its place.

    def __repr__(self) -> str:
        return f"Tensor(name={self.name!r}, shape={self.shape}, dtype={self.dtype!r})"

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self.name} has no value until the kernel runs; choose with dsl.vsel")

    def __getitem__(self, indices: object) -> "TensorSlice":
        return TensorSlice()

    __iter__ = None  # Otherwise, iteration would call __getitem__ forever.


class TensorSlice:
    """An element of a tensor. Scripts may pass one around, but only ``tvm.compute`` reads it."""


def element_shape(tensor: Tensor) -> tuple[int, ...]:
    """Return the shape in elements. A bit mask has eight elements in each byte."""
    return (*tensor.shape[:-1], 8 * tensor.shape[-1]) if tensor._packed else tensor.shape


def _read_as(tensor: Tensor, packed: bool) -> Tensor:
    """Reinterpret a uint8 tensor as a bit mask or as numbers.

    One pass cannot read the same bytes in both ways, so they go through a temporary array.
    """
    if tensor.dtype != "uint8" or tensor._packed == packed:
        return tensor
    if not tensor.shape:
        raise ValueError(f"{tensor.name} is used as a bit mask (uint8), which needs an axis")
    name = "bits" if packed else "bytes"
    return Tensor(name, tensor.shape, "uint8", lambda x: x, [tensor], packed=packed, staged=True)


def as_mask(tensor: Tensor) -> Tensor:
    return _read_as(tensor, packed=True)


def as_numbers(tensor: Tensor) -> Tensor:
    return _read_as(tensor, packed=False)


def ancestors(outputs: Iterable[Tensor], past_stages: bool = True) -> list[Tensor]:
    """Return the outputs and every tensor that they depend on, with operands first."""
    pending = list(outputs)
    seen = set(pending)
    while pending:
        tensor = pending.pop()
        for operand in tensor._operands if past_stages or not tensor._staged else ():
            if isinstance(operand, Tensor) and operand not in seen:
                seen.add(operand)
                pending.append(operand)
    return sorted(seen, key=lambda tensor: tensor._serial)
