"""Voxelizes tensors for the spconv and mmcv stand-ins, whose settings are rounded to float32."""

from collections.abc import Sequence

import torch
from torch import Tensor

import lanewise as lw
from lanewise.torch._voxel_products import Request, call


def voxel_products(
    points: Tensor,
    names: str,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    max_points: int = 1,
    max_voxels: int | None = None,
) -> tuple[Tensor, ...]:
    """Return the products of one cloud. ``names`` lists them, separated by spaces."""
    size, bounds = [float(x) for x in voxel_size], [float(x) for x in point_range]
    request = Request(names, size, bounds, max_points, max_voxels)
    return call(torch.ops.lanewise._stand_in_voxel_products, "voxelize", [points], request)


def point_to_voxel(
    voxelizer: lw.Voxelizer, points: Tensor, empty_mean: bool, with_ids: bool
) -> tuple[Tensor, ...]:
    """Return what spconv's ``PointToVoxel`` does, which detaches the points."""
    names = "voxels coors num_points" + " voxel_ids" * bool(with_ids) + " means" * bool(empty_mean)
    settings = voxelizer.voxel_size, voxelizer.point_range, voxelizer.max_points
    voxels, *rest = voxel_products(points.detach(), names, *settings, voxelizer.max_voxels)
    if empty_mean:
        stored = torch.arange(voxels.shape[1], device=voxels.device) < rest[1][:, None]
        voxels = torch.where(stored[:, :, None], voxels, rest[-1][:, None])
        rest = rest[:-1]
    if voxels.dtype == torch.float64 and not voxelizer._needs_float64:
        voxels = voxels.float()  # spconv returns float32 voxels for float64 points too.
    return voxels, *rest
