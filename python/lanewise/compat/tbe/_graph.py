"""The graph of symbolic tensors and constants that a script builds, and checks of arguments."""

import itertools
import operator
from collections import UserDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

import lanewise as lw
from lanewise._fuse.numbers import as_number
from lanewise._fuse.trace import dtype_name

FLOATS = ("float16", "bfloat16", "float32")
SHORT_INTS = ("int8", "uint8", "int16", "uint16")
NUMBERS = (*FLOATS, "int32", *SHORT_INTS)
DTYPES = (*NUMBERS, "int64", "bool")
MASKS = ("bool", "uint8")

_serials = itertools.count()
_to_bfloat16 = lw.fuse(lambda _, value: lw.cast(lw.cast(value, "bfloat16"), "float32"))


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
        self._stored_as = dtype  # The dtype of the array, if this tensor is an output.

    def __repr__(self) -> str:
        return f"Tensor(name={self.name!r}, shape={self.shape}, dtype={self.dtype!r})"

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self.name} has no value until the kernel runs; choose with dsl.vsel")

    def __getitem__(self, indices: object) -> "TensorSlice":
        return TensorSlice()

    __iter__ = None  # Otherwise, iteration would call __getitem__ forever.


class TensorSlice:
    """An element of a tensor. Scripts may pass one around, but only ``tvm.compute`` reads it."""


def _on_constants(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Const", other: object) -> Any:
        number = other.value if isinstance(other, Const) else as_number(other)
        if number is None:
            return NotImplemented
        dtypes = [x.dtype for x in (self, other) if isinstance(x, Const)]
        floats = {"float64"} & {*dtypes} or {*FLOATS} & {*dtypes}
        if floats or isinstance(number, float):
            dtype = floats.pop() if len(floats) == 1 else "float32"
            a, b = (np.float64(constant(x, dtype).value) for x in (self.value, number))
        else:
            dtype = max(dtypes, key=lambda name: np.dtype(name).itemsize).replace("bool", "int32")
            a, b = self.value, number
        with np.errstate(all="ignore"):
            result = function(b, a) if reflected else function(a, b)
        return bool(result) if isinstance(result, bool | np.bool_) else constant(result, dtype)

    return method


@dataclass(frozen=True)
class Const:
    """A scalar rounded to its dtype. The results of arithmetic on it are rounded too."""

    value: float
    dtype: str

    def astype(self, dtype: Any) -> "Const":
        return constant(self, dtype)

    def __neg__(self) -> "Const":
        return constant(-self.value, self.dtype)

    def __abs__(self) -> "Const":
        return constant(abs(self.value), self.dtype)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __eq__(self, other: object) -> bool:
        return _on_constants(operator.eq)(self, other)  # type: ignore[no-any-return]

    def __hash__(self) -> int:
        return hash(self.value)

    __add__ = __radd__ = _on_constants(operator.add)
    __mul__ = __rmul__ = _on_constants(operator.mul)
    __sub__, __rsub__ = _on_constants(operator.sub), _on_constants(operator.sub, True)
    __mod__, __rmod__ = _on_constants(operator.mod), _on_constants(operator.mod, True)
    __truediv__ = _on_constants(operator.truediv)
    __rtruediv__ = _on_constants(operator.truediv, True)
    __floordiv__ = _on_constants(operator.floordiv)
    __rfloordiv__ = _on_constants(operator.floordiv, True)
    __lt__, __le__ = _on_constants(operator.lt), _on_constants(operator.le)
    __gt__, __ge__ = _on_constants(operator.gt), _on_constants(operator.ge)


Scalar = float | Const


def constant(value: object, dtype: Any) -> Const:
    name = check_dtype("const", "dtype", dtype, (*DTYPES, "float64"))
    number = check_scalar("const", "value", value, name)
    if name == "bfloat16":  # NumPy has no bfloat16.
        return Const(_to_bfloat16(np.array(True), number).item(), name)
    with np.errstate(over="ignore"):
        return Const(np.array(number, name).item(), name)


def element_shape(tensor: Tensor) -> tuple[int, ...]:
    """Returns the shape in elements. A bit mask has eight elements in each byte."""
    return (*tensor.shape[:-1], 8 * tensor.shape[-1]) if tensor._packed else tensor.shape


def _read_as(tensor: Tensor, packed: bool) -> Tensor:
    """Reinterprets a uint8 tensor as a bit mask or as numbers.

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
    """Returns the outputs and every tensor that they depend on, with operands first."""
    pending = list(outputs)
    seen = set(pending)
    while pending:
        tensor = pending.pop()
        for operand in tensor._operands if past_stages or not tensor._staged else ():
            if isinstance(operand, Tensor) and operand not in seen:
                seen.add(operand)
                pending.append(operand)
    return sorted(seen, key=lambda tensor: tensor._serial)


def check_shape(op: str, shape: Any) -> tuple[int, ...]:
    items = shape if isinstance(shape, Iterable) else [shape]
    values: list[Any] = [x.value if isinstance(x, Const) else x for x in items]
    try:
        lengths = tuple(map(operator.index, values))
    except TypeError:
        raise TypeError(f"{op}: shape is {shape!r}, expected integers") from None
    if any(length < 0 for length in lengths):
        raise ValueError(f"{op}: shape is {lengths}, but dynamic shapes are not supported")
    return lengths


def check_dtype(op: str, what: str, dtype: object, allowed: tuple[str, ...]) -> str:
    name = dtype_name(dtype).lower()
    name = "float32" if name == "float" else name
    if name not in allowed:
        raise TypeError(f"{op}: {what} is {name}, expected one of {', '.join(allowed)}")
    return name


def check_tensor(op: str, name: str, value: object, dtypes: tuple[str, ...]) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{op}: {name} is of type {type(value).__name__}, expected a TBE tensor")
    check_dtype(op, f"the dtype of {name}", value.dtype, dtypes)
    return value


def check_scalar(op: str, name: str, value: object, dtype: str) -> float:
    """Converts a scalar to the Python number to use with tensors of this dtype."""
    number = value.value if isinstance(value, Const) else as_number(value)
    if number is None:
        raise TypeError(
            f"{op}: {name} is of type {type(value).__name__}, expected a number or a tvm.const"
        )
    if "int" in dtype:
        limits = np.iinfo(dtype)
        if not limits.min - 1 < number < limits.max + 1:
            raise ValueError(f"{op}: {name} is {number}, which {dtype} cannot hold")
        return int(number)
    return bool(number) if dtype == "bool" else number


def check_choice(op: str, name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        wanted = ", ".join(map(repr, choices))
        raise ValueError(f"{op}: {name} is {value!r}, expected one of {wanted}")


def check_alike(op: str, dtypes: tuple[str, ...], **named: object) -> list[Tensor]:
    """Checks that the tensors have the same shape and dtype, and that the dtype is allowed."""
    tensors = [check_tensor(op, name, x, dtypes) for name, x in named.items()]
    first_name, first = next(iter(named)), tensors[0]
    for name, x in zip(named, tensors, strict=True):
        if x.dtype != first.dtype:
            raise TypeError(
                f"{op}: {first_name} has dtype {first.dtype} but {name} has dtype {x.dtype}; "
                "use cast_to"
            )
        if x.shape != first.shape:
            raise ValueError(
                f"{op}: {first_name} has shape {first.shape} but {name} has shape {x.shape}; "
                "use broadcast"
            )
    return tensors


def check_operands(op: str, dtypes: tuple[str, ...], **named: object) -> list[Any]:
    """Like ``check_alike``, but allows scalars too. At least one operand must be a tensor."""
    tensors = {name: x for name, x in named.items() if isinstance(x, Tensor)}
    dtype = check_alike(op, dtypes, **tensors)[0].dtype
    return [
        as_numbers(x) if isinstance(x, Tensor) else check_scalar(op, name, x, dtype)
        for name, x in named.items()
    ]


def lacking(module: str) -> Callable[[str], Any]:
    """Makes a module's ``__getattr__``, which explains that the stand-in lacks a name."""

    def __getattr__(name: str) -> Any:
        raise AttributeError(f"{module}.{name} is not part of Lanewise's stand-in for TBE")

    return __getattr__
