"""The functions of formulas. Outside a fused function they run immediately."""

import functools
from collections.abc import Callable
from typing import Any

from lanewise import _core
from lanewise._fuse.dtypes import CAST_DTYPES, dtype_name
from lanewise._fuse.kernel import FixedKernel
from lanewise._fuse.numbers import COMPARISONS, OPERATIONS, as_number
from lanewise._fuse.trace import active
from lanewise._fuse.traced import Traced


class _SelectKernel(FixedKernel):
    def _type_of(self, name: str, dtype: str) -> str:
        # Only the condition can be a packed mask, so a uint8 branch holds numbers.
        return super()._type_of(name, dtype) if name == "condition" else dtype


@functools.cache
def _kernel(op: str, dtype: str | None = None) -> FixedKernel:
    functions: dict[str, Callable[..., Any]] = {
        "select": lambda condition, a, b: _apply(op, condition, a, b),
        "minimum": lambda a, b: _apply(op, a, b),
        "maximum": lambda a, b: _apply(op, a, b),
        "cast": lambda x: cast(x, dtype),
        "unpack_bits": lambda x, length=None: unpack_bits(x, length),
    }
    function = functions.get(op, lambda x: _apply(op, x))
    function.__name__ = op
    return (_SelectKernel if op == "select" else FixedKernel)(function)


def _apply(op: str, *operands: Any, out: Any = None) -> Any:
    if out is None and (active.get() is not None or not _core.is_tensor(operands[0])):
        numbers = [as_number(x) for x in operands]
        if op in OPERATIONS and None not in numbers:
            return OPERATIONS[op][0](*numbers)
        if (trace := active.get()) is not None:
            return trace.apply(op, *operands)
    return _kernel(op)(*operands, out=out)


def traced_compare(lhs: Traced, rhs: object, op: str, mode: str, out: object) -> Any:
    """Record ``lw.compare`` within a fused function."""
    for name, value, choices in (("op", op, COMPARISONS), ("mode", mode, ("bool", "bit"))):
        if value not in choices:
            wanted = ", ".join(map(repr, choices))
            raise ValueError(f"compare: {name} is {value!r}, expected one of {wanted}")
    mask = _apply(op, lhs, rhs, out=out)
    return pack_bits(mask) if mode == "bit" else mask


def select(condition: Any, a: Any, b: Any, *, out: Any = None) -> Any:
    """Return ``a`` where ``condition`` holds and ``b`` elsewhere. All three broadcast.

    Args:
        condition: A bool tensor, or a packed uint8 one as from ``lw.compare(..., mode="bit")``.
            A uint8 one is refused if its shape would also fit one flag in each byte. Then pass
            ``lw.unpack_bits(condition, length)`` or ``lw.cast(condition, "bool")``.
        a, b: Tensors of a real dtype, or numbers. Two numbers give float32, int32 or bool.
        out: Receives the result and is returned. It may be exactly an input.
    """
    return _apply("select", condition, a, b, out=out)


def minimum(a: Any, b: Any) -> Any:
    """Return the smaller of each pair. A NaN in either gives NaN, and -0 is below +0."""
    return _apply("minimum", a, b)


def maximum(a: Any, b: Any) -> Any:
    """Return the larger of each pair. A NaN in either gives NaN, and +0 is above -0."""
    return _apply("maximum", a, b)


def abs(x: Any) -> Any:
    """Return the magnitude. Python's own ``abs`` does the same in a fused function."""
    return _apply("abs", x)


def sqrt(x: Any) -> Any:
    """Return the square root, correctly rounded."""
    return _apply("sqrt", x)


def reciprocal(x: Any) -> Any:
    """Return ``1 / x``, correctly rounded."""
    return _apply("reciprocal", x)


def exp(x: Any) -> Any:
    """Return e to the power ``x``, within 1 ulp."""
    return _apply("exp", x)


def log(x: Any) -> Any:
    """Return the natural logarithm, within 1 ulp."""
    return _apply("log", x)


def floor(x: Any) -> Any:
    """Round down to a whole number of the same dtype."""
    return _apply("floor", x)


def ceil(x: Any) -> Any:
    """Round up to a whole number of the same dtype."""
    return _apply("ceil", x)


def round(x: Any) -> Any:
    """Round to the nearest whole number of the same dtype, with ties to even."""
    return _apply("round", x)


def cast(x: Any, dtype: Any) -> Any:
    """Convert between the float dtypes, int32, the 8- and 16-bit integers and bool.

    A cast from float to integer truncates and saturates, and NaN gives 0. A cast between integers
    wraps, and one to bool is ``x != 0``. A uint8 tensor holds numbers here, not a packed mask.

    Args:
        dtype: A name such as ``"float16"``, or a dtype of NumPy or PyTorch.
    """
    name = dtype_name(dtype)
    if name not in CAST_DTYPES:
        raise TypeError(f"cast: dtype is {name}, expected one of {', '.join(CAST_DTYPES)}")
    trace = active.get()
    return _kernel("cast", name)(x) if trace is None else trace.cast(x, name)


def pack_bits(mask: Any) -> Any:
    """Pack a bool mask as ``np.packbits(mask, axis=-1, bitorder="little")`` does."""
    return _apply("pack_bits", mask)


def unpack_bits(mask: Any, length: int | None = None) -> Any:
    """Turn a packed mask into bools.

    Args:
        length: The number of elements in a row, which the mask does not record. In a fused function
            it may be a number argument, and holds for the whole formula. The default is the length
            of the other tensors' rows, or else 8 elements for each byte.
    """
    trace = active.get()
    if trace is None:
        return _kernel("unpack_bits")(*([mask] if length is None else [mask, length]))
    return trace.apply("unpack_bits", mask) if length is None else trace.unpack_bits(mask, length)
