"""The values that a traced function sees. Their operators hand the work to their trace."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from lanewise._fuse import numbers
from lanewise._fuse.advice import foreign_function_error, replacement_for
from lanewise._fuse.dtypes import FLOATS, PACKED, DTypeName

if TYPE_CHECKING:
    from lanewise._fuse.trace import Trace

# NumPy calls these ufuncs when one of its values stands to the left of an operator.
_OPERATOR_UFUNCS = {
    **{name: name for name in ("add", "subtract", "multiply", "divide", "power")},
    **{name: name for name in ("floor_divide", "remainder")},
    **{f"bitwise_{name}": f"logical_{name}" for name in ("and", "or", "xor")},
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}


def _operator(op: str, reflected: bool = False) -> Callable[..., "Traced"]:
    def method(self: "Traced", *other: object) -> "Traced":
        return self._trace.apply(op, *((*other, self) if reflected else (self, *other)))

    return method


class Traced:
    """Stands for a tensor or a scalar argument while ``lw.fuse`` traces a function."""

    __slots__ = (
        "_bytes_of",
        "_in_float64",
        "_is_number",
        "_name",
        "_numpy",
        "_place",
        "_trace",
        "_type",
    )

    def __init__(
        self, trace: "Trace", place: int, type: str, is_number: bool = False, name: str = ""
    ) -> None:
        self._trace = trace
        # The place is an index into the formula's values or, for a number, into the trace's
        # NumberProgram. A uint8 argument has no place until its first use shows whether it is a
        # mask. It holds ~position instead, which is negative, for its position among the tensors.
        self._place = place
        self._type = type
        self._is_number = is_number
        self._name = name
        # A tensor that is float32 only by default, as `lw.select(mask, 0.1, 0.2)` is, also has the
        # place of the same term in float64. That one is used if the term meets a float64 tensor.
        self._in_float64: int | None = None
        # A number that comes from NumPy scalars has their dtype here.
        self._numpy: str | None = None
        # A mask made only of uint8 arguments has their places here, since they might hold flags.
        self._bytes_of = frozenset([place] if place < 0 else [])

    @property
    def dtype(self) -> str:
        """The name of a tensor's dtype, such as ``"float32"``."""
        if self._is_number:
            raise AttributeError("fuse: a scalar argument has no dtype until it meets a tensor")
        return DTypeName("uint8" if self._type == PACKED else self._type)

    if not TYPE_CHECKING:  # A type checker would otherwise accept every attribute.

        def __getattr__(self, name: str) -> Any:
            if replacement := replacement_for(name):
                raise AttributeError(
                    f"fuse: a traced value has no method {name}; use {replacement}"
                )
            return object.__getattribute__(self, name)  # This raises the original error again.

    def __repr__(self) -> str:
        return f"<traced {self._type} {'number' if self._is_number else 'tensor'}>"

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "fuse: cannot branch on a traced value, which is not known until the kernel runs. "
            "Use lw.select(condition, a, b) for `if`; &, | and ~ for `and`, `or` and `not`; and "
            "lw.minimum and lw.maximum for min and max"
        )

    def _refuse_conversion(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            "fuse: a traced value is not known until the kernel runs, so it cannot become a number "
            "or an array. Use Python's operators and lw functions such as lw.sqrt and lw.cast"
        )

    __float__ = __int__ = __index__ = __array__ = _refuse_conversion

    @classmethod
    def __torch_function__(cls, function: object, *args: object, **kwargs: object) -> NoReturn:
        raise foreign_function_error("PyTorch", function)

    def __array_function__(self, function: object, *args: object, **kwargs: object) -> NoReturn:
        raise foreign_function_error("NumPy", function)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any
    ) -> "Traced":
        op, left = _OPERATOR_UFUNCS.get(ufunc.__name__), inputs[0]
        if op is None or method != "__call__" or not isinstance(left, np.generic | np.ndarray):
            raise foreign_function_error("NumPy", ufunc, method)
        if op in numbers.COMPARISONS and left.ndim == 0:
            left = np.asarray(left)[()]  # NumPy turns a scalar into an array before it compares it.
        result = self._trace.apply(op, left, inputs[1])
        if kwargs:
            raise foreign_function_error("NumPy", ufunc)
        return result

    def __pos__(self) -> "Traced":
        return self

    def __pow__(self, exponent: object) -> "Traced":
        if self._is_number:
            return self._trace.apply("power", self, exponent)
        known = numbers.as_number(exponent)
        if known == 2 and (isinstance(known, int) or self._type in FLOATS):
            return self * self
        if known in (0.5, -1):
            return self._trace.apply("sqrt" if known == 0.5 else "reciprocal", self)
        return self._trace.apply("power", self, exponent)

    __neg__, __abs__ = _operator("negative"), _operator("abs")
    __invert__ = _operator("logical_not")
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __rpow__ = _operator("power", True)
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __xor__ = __rxor__ = _operator("logical_xor")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
