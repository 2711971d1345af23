"""Moving features between points, voxels and the bird's-eye canvas."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias

from lanewise import _core
from lanewise._arguments import whole_number
from lanewise._types import Number, Tensor

Reduce: TypeAlias = Literal["sum", "mean", "max"]


class Scattered(NamedTuple):
    """``features`` [M, C], their ascending ``coors``, ``num_points`` [M] and ``voxel_ids`` [N]."""

    features: Any
    coors: Any
    num_points: Any
    voxel_ids: Any


def scatter_reduce(features: Tensor, coors: Tensor, reduce: Reduce = "max") -> Scattered:
    """Reduce the rows that have equal coordinates, in a fixed order, so always to the same bits.

    Args:
        features: [N, C] floats.
        coors: [N, 3] or [N, 4] in int32 or int64, as from `Voxelizer.dynamic`. Rows with a negative
            coordinate are ignored, and their voxel id is -1.
        reduce: The reduction. ``"max"`` gives NaN if any row has one.
    """
    return Scattered(*_core.scatter_reduce(features, coors, reduce))


def gather_to_points(features: Tensor, voxel_ids: Tensor, fill: Number = 0) -> Any:
    """Return ``features[voxel_ids]``, with ``fill`` where the id is -1.

    ``features`` is [M, C] or [M], of any real dtype.
    """
    return _core.gather_to_points(features, voxel_ids, fill)


def canvas_size(grid_size: Sequence[SupportsIndex]) -> list[int]:
    """Return [nx, ny] of a ``grid_size`` that is one cell high."""
    cells = [whole_number("bev_canvas", "an entry of grid_size", n) for n in grid_size]
    if len(cells) < 2 or cells[2:] not in ([], [1]):
        raise ValueError(f"bev_canvas: grid_size is {cells}, expected (nx, ny) or (nx, ny, 1)")
    return cells[:2]


def bev_canvas(
    features: Tensor,
    coors: Tensor,
    *,
    batch_size: SupportsIndex,
    grid_size: Sequence[SupportsIndex],
    skip_unused: bool = False,
    out: Tensor | None = None,
) -> Any:
    """Place pillar features on a zeroed [batch_size, C, ny, nx].

    Args:
        features: [M, C].
        coors: [M, 4] as b, z, y, x, or [M, 3] for b = 0. If rows share b, y and x, the last wins.
            The dtype is int32 or int64, or float32 or float64 if the values are whole numbers.
        batch_size: The number of samples, counting those without a pillar.
        grid_size: (nx, ny), or a pillar voxelizer's ``grid_size``.
        skip_unused: Passes over rows whose y and x are -1, as `Voxelizer.into` leaves them.
        out: A contiguous tensor that receives the whole canvas and is returned.
    """
    batch_size = whole_number("bev_canvas", "batch_size", batch_size)
    nx, ny = canvas_size(grid_size)
    return _core.bev_canvas(features, coors, batch_size, nx, ny, bool(skip_unused), out)


def bev_canvas_backward(grad: Tensor, coors: Tensor, skip_unused: bool = False) -> Any:
    """Return the gradient [M, C] of `bev_canvas` with respect to ``features``."""
    return _core.bev_canvas_backward(grad, coors, skip_unused)
