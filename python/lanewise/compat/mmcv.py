"""Stand-ins for LiDAR operators of ``mmcv.ops``. They need PyTorch, but not mmcv."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import lanewise as lw
import lanewise.torch
from lanewise._scatter import Reduce
from lanewise.compat._float32_grid import for_float64, is_float64
from lanewise.compat._torch_voxels import voxel_products

__all__ = ["DynamicScatter", "Voxelization", "dynamic_scatter", "nms_rotated", "voxelization"]

_VOXELS = "voxels coors num_points"


def voxelization(
    points: Tensor,
    voxel_size: Sequence[float],
    coors_range: Sequence[float],
    max_points: int = 35,
    max_voxels: int = 20000,
    deterministic: bool = True,
) -> Any:
    """Return voxels, (z, y, x) coordinates and counts, on the points' device.

    If either limit is -1, return only int32 [N, 3]: each point's z, y, x, or -1, -1, -1. The result
    is always the deterministic one. Unlike mmcv's, the voxels have a gradient to the points.
    """
    if max_points == -1 or max_voxels == -1:
        if not isinstance(points, Tensor):  # This form also takes NumPy arrays.
            grid = lw.Voxelizer(voxel_size=voxel_size, point_range=coors_range, max_points=1)
            return (for_float64(grid) if is_float64(points) else grid).dynamic(points)
        return voxel_products(points, "cells", voxel_size, coors_range)[0]
    return voxel_products(points, _VOXELS, voxel_size, coors_range, max_points, max_voxels)


def dynamic_scatter(
    feats: Tensor, coors: Tensor, reduce_type: Reduce = "max"
) -> tuple[Tensor, Tensor]:
    """Reduce the rows of equal coordinates. Return features and coordinates, sorted by the latter.

    Rows with a negative coordinate are ignored. ``feats`` gets a gradient.
    """
    result = lanewise.torch.scatter_reduce(feats, coors, reduce_type)
    return result.features, result.coors.to(coors.dtype)


def nms_rotated(
    dets: Tensor,
    scores: Tensor,
    iou_threshold: float,
    labels: Tensor | None = None,
    clockwise: bool = True,
) -> tuple[Tensor, Tensor | None]:
    """Return the boxes that are kept, with their scores as a last column, and their rows.

    ``dets`` is [N, 5]: x, y, width, height and the angle in radians. As in mmcv, ``labels`` has no
    effect, and the rows are None if there are no boxes.
    """
    if len(dets) == 0:
        return dets, None
    boxes = dets[..., :5]
    if not clockwise:  # mmcv's y points down, so its clockwise is from x towards y.
        boxes = torch.cat([boxes[..., :4], -boxes[..., 4:]], dim=-1)
    kept = lw.nms_rotated(boxes, scores, iou_threshold)
    return torch.cat([dets[kept], scores[kept, None]], dim=1), kept


class Voxelization(torch.nn.Module):  # type: ignore[misc]
    """`voxelization` as a module. ``max_voxels`` may be a pair: for training, for evaluation."""

    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int | Sequence[int] = 20000,
        deterministic: bool = True,
    ) -> None:
        super().__init__()
        limits = tuple(max_voxels) if isinstance(max_voxels, Sequence) else (max_voxels,) * 2
        if len(limits) != 2:
            raise ValueError(
                f"Voxelization: max_voxels is {max_voxels}, expected one number or two"
            )
        self.voxel_size = voxel_size
        self.point_cloud_range = point_cloud_range
        self.max_num_points = max_num_points
        self.max_voxels = limits
        self.deterministic = deterministic
        grid = lw.Voxelizer(voxel_size=voxel_size, point_range=point_cloud_range, max_points=1)
        # As in mmcv, this attribute rounds a half to even, although the kernel rounds it up.
        real = torch.float64 if grid._needs_float64 else torch.float32
        low, high = torch.tensor(grid.point_range, dtype=real).reshape(2, 3)
        cells = (high - low) / torch.tensor(grid.voxel_size, dtype=real)
        self.grid_size = cells.round().long()
        self.pcd_shape = [1, self.grid_size[1], self.grid_size[0]]

    def forward(self, input: Tensor) -> Any:
        limit = self.max_voxels[0 if self.training else 1]
        return voxelization(
            input, self.voxel_size, self.point_cloud_range, self.max_num_points, limit
        )

    def extra_repr(self) -> str:
        return (
            f"voxel_size={self.voxel_size}, point_cloud_range={self.point_cloud_range}, "
            f"max_num_points={self.max_num_points}, max_voxels={self.max_voxels}, "
            f"deterministic={self.deterministic}"
        )


class DynamicScatter(torch.nn.Module):  # type: ignore[misc]
    """`dynamic_scatter` as a module: the mean with ``average_points``, else the maximum."""

    def __init__(
        self, voxel_size: Sequence[float], point_cloud_range: Sequence[float], average_points: bool
    ) -> None:
        super().__init__()
        self.voxel_size = voxel_size
        self.point_cloud_range = point_cloud_range
        self.average_points = average_points

    def forward(self, points: Tensor, coors: Tensor) -> tuple[Tensor, Tensor]:
        """``coors`` is [N, 3], or [N, 4] with the sample's index first."""
        return dynamic_scatter(points, coors, "mean" if self.average_points else "max")

    forward_single = forward

    def extra_repr(self) -> str:
        return (
            f"voxel_size={self.voxel_size}, point_cloud_range={self.point_cloud_range}, "
            f"average_points={self.average_points}"
        )
