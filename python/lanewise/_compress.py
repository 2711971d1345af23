"""`count_true` and `compress`."""

from typing import Any

from lanewise import _core
from lanewise._types import Tensor


def count_true(mask: Tensor, *, length: int | None = None) -> int:
    """Return the number of true entries in a mask of any shape.

    Args:
        mask: A bool tensor, or a uint8 one of packed bits as from ``lw.compare(..., mode="bit")``.
        length: The number of entries in a row. Packed bits past it are padding, and do not count.
            Lanewise pads with zeros, so only a mask such as ``~bits`` needs this.
    """
    return _core.count_true(mask, length)


def compress(mask: Tensor, x: Tensor) -> Any:
    """Return the rows of ``x`` whose entry in ``mask`` is true, in their order, like ``x[mask]``.

    Args:
        mask: One axis with a bool for each row of ``x`` or, if it is uint8, a packed bit as from
            ``lw.compare(..., mode="bit")``. Padding bits select nothing.
        x: A tensor of any dtype with at least one axis. The result is a contiguous copy.
    """
    return _core.compress(mask, x)
