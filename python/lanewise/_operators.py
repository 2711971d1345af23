"""`compare` and `foreach_addcdiv`."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from lanewise import _core
from lanewise._fuse.functions import traced_compare
from lanewise._fuse.traced import Traced
from lanewise._types import Number, Tensor


def compare(
    lhs: Tensor,
    rhs: Tensor | Number,
    op: Literal["eq", "ne", "lt", "gt", "le", "ge"] = "lt",
    *,
    mode: Literal["bool", "bit"] = "bool",
    out: Tensor | None = None,
) -> Any:
    """Compare element by element. With a NaN only ``"ne"`` holds, and -0 equals +0.

    Args:
        lhs: A tensor of floats, integers or bools.
        rhs: A tensor of the same dtype, which broadcasts as in NumPy, or a number. As in NumPy,
            a Python number is first rounded to the dtype if ``lhs`` holds floats, and a NumPy
            scalar is not.
        op: The comparison, as in ``lhs < rhs`` for ``"lt"``.
        mode: ``"bool"`` gives a bool tensor. ``"bit"`` gives uint8 with eight results a byte, equal
            to ``np.packbits(mask, axis=-1, bitorder="little")``.
        out: Receives the result and is returned.
    """
    given: Any = lhs
    if type(given) is Traced:  # isinstance() would add a twentieth to a small call.
        return traced_compare(given, rhs, op, mode, out)
    return _core.compare(lhs, rhs, op, mode, out)


def foreach_addcdiv(
    x1: Iterable[Tensor],
    x2: Iterable[Tensor],
    x3: Iterable[Tensor],
    scalar: Number | Tensor | Sequence[Number | Tensor],
    *,
    rounding: Literal["once", "stepwise"] = "once",
    out: Iterable[Tensor] | None = None,
) -> list[Any]:
    """Return ``x1[i] + (x2[i] / x3[i]) * scalar`` for each position, in one parallel pass.

    Args:
        x1, x2, x3: Lists of one length and one dtype: float16, bfloat16, float32 or float64. The
            tensors at a position have one shape.
        scalar: One number for all positions, or a number for each as a list, a tuple or a 1-D
            tensor. A one-element tensor counts as a number. Each number is rounded to float32
            unless the tensors are float64.
        rounding: For 16-bit floats, ``"once"`` computes in float32 and rounds the result, and
            ``"stepwise"`` rounds after each step, as the PyTorch expression does.
        out: Receives the results. ``out=x1`` updates in place.
    """
    return _core.foreach_addcdiv(x1, x2, x3, scalar, rounding, out)
