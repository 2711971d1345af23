"""The tensors and constants that a script composes."""

import itertools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

from lanewise._fuse.numbers import as_number

FLOATS = ("float16", "bfloat16", "float32")
NUMBERS = (*FLOATS, "int32")
MASKS = ("bool", "uint8")

_serials = itertools.count()


class Length(int):
    """The length of an axis. Scripts read TVM's through ``value``."""

    @property
    def value(self) -> int:
        return int(self)


class Tensor:
    """A placeholder, or the result of ``compute`` on the values of ``operands``."""

    def __init__(
        self,
        name: str,
        shape: Iterable[int],
        dtype: str,
        compute: Callable[..., Any] | None = None,
        operands: Iterable["Tensor | float"] = (),
    ) -> None:
        self._serial = next(_serials)  # Operands are older than their users.
        self.name = name if compute is None else f"{name}_{self._serial}"
        self.shape = tuple(map(Length, shape))
        self.dtype = dtype
        self._op = name
        self._compute = compute
        self._operands = tuple(operands)

    def __repr__(self) -> str:
        return f"Tensor(name={self.name!r}, shape={self.shape}, dtype={self.dtype!r})"

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self.name} has no value until the kernel runs; choose with dsl.vsel")


@dataclass(frozen=True)
class Const:
    """A scalar that has been rounded to its dtype."""

    value: float
    dtype: str


def element_shape(tensor: Tensor) -> tuple[int, ...]:
    """The shape in elements: a uint8 tensor is a mask with eight of them in each byte."""
    if tensor.dtype == "uint8":
        return (*tensor.shape[:-1], 8 * tensor.shape[-1])
    return tensor.shape


def ancestors(outputs: Iterable[Tensor]) -> list[Tensor]:
    """The outputs and all that they depend on, operands first."""
    pending = list(outputs)
    seen = set(pending)
    while pending:
        for operand in pending.pop()._operands:
            if isinstance(operand, Tensor) and operand not in seen:
                seen.add(operand)
                pending.append(operand)
    return sorted(seen, key=lambda tensor: tensor._serial)


def check_shape(op: str, shape: Any) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        raise TypeError(f"{op}: shape is {shape!r}, expected integers") from None
    if any(length < 0 for length in lengths):
        raise ValueError(f"{op}: shape is {lengths}, but dynamic shapes are not supported")
    return lengths


def check_dtype(op: str, what: str, dtype: object, allowed: tuple[str, ...]) -> str:
    name = getattr(dtype, "__name__", str(dtype)).lower()
    if name not in allowed:
        raise TypeError(f"{op}: {what} is {name}, expected one of {', '.join(allowed)}")
    return name


def check_tensor(op: str, name: str, value: object, dtypes: tuple[str, ...]) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{op}: {name} is of type {type(value).__name__}, expected a TBE tensor")
    check_dtype(op, f"the dtype of {name}", value.dtype, dtypes)
    return value


def check_scalar(op: str, name: str, value: object, dtype: str) -> float:
    """Returns a number that an operation on tensors of this dtype accepts."""
    number = value.value if isinstance(value, Const) else as_number(value)
    if number is None:
        raise TypeError(
            f"{op}: {name} is of type {type(value).__name__}, expected a number or a tvm.const"
        )
    if dtype == "int32":
        if not -(2**31) - 1 < number < 2**31:
            raise ValueError(f"{op}: {name} is {number}, which int32 cannot hold")
        return int(number)
    return bool(number) if dtype == "bool" else number


def lacking(module: str) -> Callable[[str], Any]:
    """Makes the ``__getattr__`` of a module that has only part of the original's names."""

    def __getattr__(name: str) -> Any:
        raise AttributeError(f"{module}.{name} is not part of Lanewise's stand-in for TBE")

    return __getattr__
