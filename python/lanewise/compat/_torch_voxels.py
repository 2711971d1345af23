"""The PyTorch operator of the spconv and mmcv stand-ins, whose settings are rounded to float32."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import lanewise as lw
from lanewise.compat._float32_grid import float32_grid
from lanewise.torch._voxel_products import Request, call, define_products, products


# torch.compile cannot trace the rounding of the settings, so that happens inside the operator.
def _kernel(clouds: list[Tensor], names: str, size: Any, bounds: Any, *rest: Any) -> list[Tensor]:
    if clouds[0].dtype == torch.float64:
        size, bounds = float32_grid(size, bounds)
    return products(clouds, names, size, bounds, *rest)


_operator = define_products("_stand_in_voxel_products", _kernel)


def voxel_products(
    points: Tensor,
    names: str,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    max_points: int = 1,
    max_voxels: int | None = None,
) -> tuple[Tensor, ...]:
    """Return the products of one cloud whose names, separated by spaces, are given."""
    size, bounds = [float(x) for x in voxel_size], [float(x) for x in point_range]
    return call(
        _operator, "voxelize", [points], Request(names, size, bounds, max_points, max_voxels)
    )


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
    # spconv's buffer holds float32, whatever the points do.
    return voxels.float() if voxels.dtype == torch.float64 else voxels, *rest
