"""Voxel grids without a range, for maps and segmentation."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, SupportsFloat, SupportsIndex, TypeAlias

from lanewise import _core
from lanewise._arguments import for_each_axis, whole_number
from lanewise._types import Tensor
from lanewise._voxelize import Order

Triple: TypeAlias = SupportsFloat | Iterable[SupportsFloat]


class Quantized(NamedTuple):
    """The occupied cells of a cloud.

    Attributes:
        cells: int32 [M, 3], as x, y, z.
        index: int64 [M], each cell's first point.
        inverse: int64 [N], each point's cell, or -1 if the point is not finite.
        counts: int64 [M], the number of points in each cell.
    """

    cells: Any
    index: Any
    inverse: Any
    counts: Any

    def pick(self, k: SupportsIndex | Tensor) -> Any:
        """Return the index [M] of point ``k % count`` of each cell, in the order of the points.

        ``k`` is one whole number, or an int32 or int64 tensor with one for each cell.
        """
        if getattr(k, "ndim", int(isinstance(k, list | tuple))) == 0:
            k = whole_number("pick", "k", k)  # type: ignore[arg-type]
        return _core.pick(self.inverse, self.counts, k)


def _grid(op: str, voxel_size: Triple, origin: Triple) -> tuple[Any, Any]:
    return for_each_axis(op, "voxel_size", voxel_size), for_each_axis(op, "origin", origin)


def quantize(
    points: Tensor, voxel_size: Triple, *, origin: Triple = (0, 0, 0), order: Order = "first_seen"
) -> Quantized:
    """Find the cells ``floor((p - origin) / voxel_size)``, computed in float64, that hold points.

    Args:
        points: [N, C] floats with x, y, z first. A cell may be negative, and must fit int32.
        voxel_size: The edge of a cell, or its three edges.
        origin: The corner of cell (0, 0, 0).
        order: ``"first_seen"`` numbers cells by their first point; ``"sorted"`` is ascending x,
            then y, then z.
    """
    return Quantized(*_core.quantize(points, *_grid("quantize", voxel_size, origin), order))


def downsample(
    points: Tensor,
    voxel_size: Triple,
    *,
    origin: Triple = (0, 0, 0),
    reduce: Literal["mean", "first"] = "mean",
    min_points: SupportsIndex = 1,
) -> Any:
    """Return [M, C] with one row for each cell of `quantize`, in first-seen order.

    Args:
        points: [N, C] floats with x, y, z first. The result has their dtype.
        voxel_size: The edge of a cell, or its three edges.
        origin: The corner of cell (0, 0, 0).
        reduce: ``"mean"`` averages every column, summing in float64; ``"first"`` takes the cell's
            first point.
        min_points: Cells with fewer points are left out.
    """
    least = whole_number("downsample", "min_points", min_points)
    return _core.downsample(points, *_grid("downsample", voxel_size, origin), reduce, least)
