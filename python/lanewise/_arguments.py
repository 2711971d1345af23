"""Converting arguments to plain numbers, with errors that name the operator and the argument."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex


def whole_number(op: str, name: str, value: SupportsIndex) -> int:
    """Return an argument as an int that fits 64 bits."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{op}: {name} is {value!r}, expected a whole number") from None
    if abs(number) >= 2**63:
        raise ValueError(f"{op}: {name} is {number}, which does not fit 64 bits")
    return number


def floats(op: str, name: str, value: Any, count: int) -> tuple[float, ...]:
    """Return an argument that holds ``count`` numbers as floats."""
    return _floats(op, name, value, count, repeats=False)


def for_each_axis(op: str, name: str, value: Any) -> tuple[float, ...]:
    """Return one number or three as three floats."""
    return _floats(op, name, value, 3, repeats=True)


def _floats(op: str, name: str, value: Any, count: int, repeats: bool) -> tuple[float, ...]:
    def problem() -> str:
        expected = "one number or three" if repeats else f"{count} numbers"
        return f"{op}: {name} is {value!r}, expected {expected}"

    try:
        single = repeats and getattr(value, "ndim", int(isinstance(value, Iterable))) == 0
        # Unlike float(), the __float__ method does not parse text.
        numbers = tuple(number.__float__() for number in ([value] * count if single else value))
    except (AttributeError, OverflowError, TypeError, ValueError):
        raise TypeError(problem()) from None
    if len(numbers) != count:
        raise ValueError(problem())
    return numbers
