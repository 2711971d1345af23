"""Reductions of the rows that share an id."""

from typing import Any, Literal, SupportsIndex, TypeAlias

from lanewise import _core
from lanewise._arguments import whole_number
from lanewise._types import Tensor

SegmentReduce: TypeAlias = Literal["sum", "mean", "min", "max", "mode"]


def segment_reduce(
    values: Tensor, ids: Tensor, count: SupportsIndex, reduce: SegmentReduce = "sum"
) -> Any:
    """Reduce the rows that have equal ids, in a fixed order, so always to the same bits.

    Args:
        values: [N] or [N, C] floats or integers.
        ids: [N] in int32 or int64, below ``count``. Rows with a negative id are skipped.
        count: The number of segments. One without rows gives 0.
        reduce: ``"min"`` and ``"max"`` give NaN if any row has one. ``"mode"`` is the most frequent
            value, and the lowest wins a tie. An integer sum is exact, and raises ``ValueError`` if
            the dtype cannot hold it. An integer mean is rounded down.

    Returns:
        [count] or [count, C], in the dtype of ``values``.
    """
    count = whole_number("segment_reduce", "count", count)
    return _core.segment_reduce(values, ids, count, reduce, False)


def segment_extremes(
    values: Tensor, ids: Tensor, count: SupportsIndex, reduce: Literal["min", "max", "mode"]
) -> tuple[Any, Any]:
    """Return `segment_reduce`'s result, and the first row that holds each entry, or N for none."""
    count = whole_number("segment_reduce", "count", count)
    extremes, holders = _core.segment_reduce(values, ids, count, reduce, True)
    return extremes, holders


def segment_reduce_backward(
    grad: Tensor, values: Tensor, ids: Tensor, reduce: SegmentReduce = "sum"
) -> Any:
    """Return the gradient of `segment_reduce` with respect to ``values``.

    For ``"min"``, ``"max"`` and ``"mode"``, the first row that holds the result gets all of it.
    """
    return _core.segment_reduce_backward(grad, values, ids, reduce)
