"""The operators that reorder axes."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

from lanewise import _core
from lanewise._types import Tensor


def permute(x: Tensor, axes: Sequence[SupportsIndex], *, out: Tensor | None = None) -> Any:
    """Return the contiguous tensor whose axis ``i`` is axis ``axes[i]`` of ``x``.

    The result equals ``np.transpose(x, axes).copy()``, and never shares memory with ``x``.

    Args:
        x: A tensor with any strides and any numeric dtype of 1, 2, 4, 8 or 16 bytes.
        axes: Names each axis of ``x`` once. A negative entry counts from the end.
        out: Receives the result and is returned. It must not overlap ``x``.
    """
    return _core.permute(x, axes, out)


def swap_last2_axes(x: Tensor, *, out: Tensor | None = None) -> Any:
    """Return the contiguous tensor with ``result[..., j, i] = x[..., i, j]``.

    Args:
        x: A tensor of rank 2 or more, with any strides and any numeric dtype of 1, 2, 4, 8 or 16
            bytes. This is the plain transpose, not the conjugate transpose.
        out: Receives the result and is returned. It must not overlap ``x``.
    """
    return _core.swap_last2_axes(x, out)
