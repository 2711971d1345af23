"""Operations on number arguments alone, which Python computes at each call of a kernel."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

# These are the kinds of number, narrowest first, with the dtype that each gets without a tensor.
DEFAULT_DTYPES = {"bool": "bool", "int": "int32", "float": "float32"}
COMPARISONS = ("eq", "ne", "lt", "gt", "le", "ge")


def as_number(value: object) -> float | None:
    """Return a Python or NumPy number as a plain bool, int or float, and else None."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    for kind in (float, bool, int):
        if isinstance(value, kind):
            return kind(value)
    return None


def numpy_dtype(value: object) -> str | None:
    """Return the dtype of a NumPy number, which a comparison must not round, and else None."""
    return value.dtype.name if isinstance(value, np.generic) else None


def widest(kinds: list[str]) -> str:
    return max(kinds, key=list(DEFAULT_DTYPES).index)


def _in_float64(function: np.ufunc, keeps_integers: bool = False) -> Callable[..., Any]:
    def call(*numbers: float) -> float:
        with np.errstate(all="ignore"):
            if keeps_integers and all(isinstance(number, int) for number in numbers):
                return numbers[0] if len(numbers) == 1 else int(function(*numbers, dtype=object))
            return float(function(*map(float, numbers)))

    return call


# Each operation has a function and the kind of its result. None stands for the kind of the widest
# operand, but at least int.
OPERATIONS: dict[str, tuple[Callable[..., Any], str | None]] = {
    "negative": (operator.neg, None),
    "abs": (abs, None),
    "add": (operator.add, None),
    "subtract": (operator.sub, None),
    "multiply": (operator.mul, None),
    "floor_divide": (operator.floordiv, None),
    "remainder": (operator.mod, None),
    "power": (operator.pow, None),
    "divide": (operator.truediv, "float"),
    "minimum": (_in_float64(np.minimum, True), None),
    "maximum": (_in_float64(np.maximum, True), None),
    "floor": (_in_float64(np.floor, True), None),
    "ceil": (_in_float64(np.ceil, True), None),
    "round": (_in_float64(np.rint, True), None),
    "reciprocal": (_in_float64(np.reciprocal), "float"),
    "sqrt": (_in_float64(np.sqrt), "float"),
    "exp": (_in_float64(np.exp), "float"),
    "log": (_in_float64(np.log), "float"),
    "logical_not": (operator.not_, "bool"),
    "logical_and": (operator.and_, "bool"),
    "logical_or": (operator.or_, "bool"),
    "logical_xor": (operator.xor, "bool"),
    "select": (lambda condition, a, b: a if condition else b, None),
    **{name: (getattr(operator, name), "bool") for name in COMPARISONS},
}


def result_kind(op: str, kinds: list[str]) -> str:
    if op.startswith("logical") and widest(kinds) != "bool":
        raise TypeError(f"fuse: {op} got a number of type {widest(kinds)}, expected bool")
    if op == "select":
        return widest(kinds[1:])
    return OPERATIONS[op][1] or widest([*kinds, "int"])


class NumberProgram:
    """Computes a kernel's scalars from the scalar arguments of a call."""

    def __init__(self) -> None:
        self._values: list[Any] = []
        self._arguments: list[int] = []
        self._steps: list[tuple[int, Callable[..., Any], list[int]]] = []
        self.results: list[int] = []

    def literal(self, value: float | None) -> int:
        self._values.append(value)
        return len(self._values) - 1

    def argument(self) -> int:
        self._arguments.append(self.literal(None))
        return self._arguments[-1]

    def step(self, op: str, operands: list[int]) -> int:
        self._steps.append((self.literal(None), OPERATIONS[op][0], operands))
        return self._steps[-1][0]

    def run(self, arguments: list[float]) -> list[float]:
        if not (arguments or self.results):
            return []
        values = self._values.copy()
        for place, argument in zip(self._arguments, arguments, strict=True):
            values[place] = argument
        for place, function, operands in self._steps:
            values[place] = function(*[values[operand] for operand in operands])
        return [values[place] for place in self.results]
