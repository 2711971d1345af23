"""The dtypes of the stand-in, and scalars: Python numbers and ``tvm.const``."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import lanewise as lw
from lanewise._fuse.dtypes import dtype_name
from lanewise._fuse.numbers import as_number

FLOATS = ("float16", "bfloat16", "float32")
SHORT_INTS = ("int8", "uint8", "int16", "uint16")
NUMBERS = (*FLOATS, "int32", *SHORT_INTS)
DTYPES = (*NUMBERS, "int64", "bool")
MASKS = ("bool", "uint8")

_to_bfloat16 = lw.fuse(lambda _, value: lw.cast(lw.cast(value, "bfloat16"), "float32"))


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


def check_dtype(op: str, what: str, dtype: object, allowed: tuple[str, ...]) -> str:
    name = dtype_name(dtype).lower()
    name = "float32" if name == "float" else name
    if name not in allowed:
        raise TypeError(f"{op}: {what} is {name}, expected one of {', '.join(allowed)}")
    return name


def check_scalar(op: str, name: str, value: object, dtype: str) -> float:
    """Convert a scalar to the Python number to use with tensors of this dtype."""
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
