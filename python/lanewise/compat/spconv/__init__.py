"""Stand-ins for the voxel generators of spconv 1 and 2. They need neither spconv nor PyTorch.

The layers are in the module ``pytorch``.
"""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import lanewise as lw
from lanewise.compat._float32_grid import for_float64, is_float64
from lanewise.compat.spconv import constants, tensorview  # noqa: F401
from lanewise.compat.spconv._gpu import Point2VoxelGPU3d
from lanewise.compat.spconv._padding import pad_with_means
from lanewise.compat.spconv._version1 import VoxelGenerator, VoxelGeneratorV2
from lanewise.compat.spconv.core import ConvAlgo  # noqa: F401

__all__ = [
    "Point2VoxelCPU3d",
    "Point2VoxelGPU3d",
    "PointToVoxel",
    "VoxelGenerator",
    "VoxelGeneratorV2",
    "gather_features_by_pc_voxel_id",
    "tensorview",
]
__version__ = "2.3.8"  # OpenPCDet parses it as numbers, so it has no suffix.


def _is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


class _Generator:
    """Holds the settings under spconv 2's names. Its lists run z, y, x."""

    ndim = 3

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
    ) -> None:
        self._voxelizer = lw.Voxelizer(
            voxel_size=vsize_xyz,
            point_range=coors_range_xyz,
            max_points=max_num_points_per_voxel,
            max_voxels=max_num_voxels,
        )
        self.num_point_features = num_point_features
        self.max_num_voxels = max_num_voxels
        self.max_num_points_per_voxel = max_num_points_per_voxel
        self.grid_size = list(self._voxelizer.grid_size[::-1])
        self.grid_stride = [math.prod(self.grid_size[axis + 1 :]) for axis in range(3)]
        real = np.float64 if self._voxelizer._needs_float64 else np.float32
        self.vsize = np.array(self._voxelizer.voxel_size, real)[::-1].tolist()
        bounds = np.array(self._voxelizer.point_range, real)
        self.coors_range = bounds[[2, 1, 0, 5, 4, 3]].tolist()

    @functools.cached_property
    def _float64_voxelizer(self) -> lw.Voxelizer:
        return for_float64(self._voxelizer)

    def _check(self, points: Any) -> None:
        shape = tuple(getattr(points, "shape", ()))
        if len(shape) != 2 or shape[1] != self.num_point_features:
            raise ValueError(
                f"{type(self).__name__}: the points are a {type(points).__name__} of shape {shape},"
                f" expected [N, {self.num_point_features}] as num_point_features says"
            )

    def _generate(self, points: Any, empty_mean: bool, with_ids: bool) -> tuple[Any, ...]:
        self._check(points)
        if _is_torch(points):
            points = points.detach()  # spconv detaches them too.
        # spconv rounds the settings and the voxels to float32, for float64 points too.
        rounds = is_float64(points) and not self._voxelizer._needs_float64
        voxelizer = self._float64_voxelizer if rounds else self._voxelizer
        result = voxelizer.with_ids(points) if with_ids else voxelizer(points)
        if empty_mean:
            pad_with_means(result.voxels, result.num_points, voxelizer.mean(points).features)
        voxels, *rest = result
        if rounds:
            with np.errstate(over="ignore"):
                voxels = voxels.float() if _is_torch(voxels) else voxels.astype(np.float32)
        return voxels, *rest


class PointToVoxel(_Generator):
    """Stands in for ``spconv.pytorch.utils.PointToVoxel``, and takes NumPy arrays too.

    Results are on the points' device. Padding is always written, whatever ``clear_voxels`` says.
    """

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: Any = "cpu",
    ) -> None:
        super().__init__(
            vsize_xyz, coors_range_xyz, num_point_features, max_num_voxels, max_num_points_per_voxel
        )
        self.device = sys.modules["torch"].device(device) if "torch" in sys.modules else device

    def _generate(self, points: Any, empty_mean: bool, with_ids: bool) -> tuple[Any, ...]:
        if not _is_torch(points):
            return super()._generate(points, empty_mean, with_ids)
        from lanewise.compat._torch_voxels import point_to_voxel

        self._check(points)
        return point_to_voxel(self._voxelizer, points, empty_mean, with_ids)

    def __call__(
        self, pc: Any, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Any, ...]:
        """Return voxels, indices and counts. ``empty_mean`` pads each voxel with its mean."""
        return self._generate(pc, empty_mean, with_ids=False)

    def generate_voxel_with_id(
        self, pc: Any, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Any, ...]:
        """Return voxels, indices, counts and int64 ``pc_voxel_id``, which is -1 for no voxel."""
        return self._generate(pc, empty_mean, with_ids=True)


class Point2VoxelCPU3d(_Generator):
    """Stands in for ``spconv.utils.Point2VoxelCPU3d``, and takes cumm's tensors or NumPy arrays.

    Each result is a NumPy array that also has ``numpy()``.
    """

    def point_to_voxel(self, points: Any, clear_voxels: bool = True) -> tuple[Any, ...]:
        """Return voxels, indices and counts."""
        return self._generate_views(points, empty_mean=False)

    def point_to_voxel_empty_mean(self, points: Any, clear_voxels: bool = True) -> tuple[Any, ...]:
        """Return voxels, indices and counts, with each voxel padded with its mean."""
        return self._generate_views(points, empty_mean=True)

    def _generate_views(self, points: Any, empty_mean: bool) -> tuple[Any, ...]:
        if hasattr(points, "numpy_view"):
            points = points.numpy_view()
        elif not _is_torch(points):  # As an array, a tensor would slip past the check for tracers.
            points = np.asarray(points)
        results = self._generate(points, empty_mean, with_ids=False)
        return tuple(tensorview.from_numpy(np.asarray(part)) for part in results)


def gather_features_by_pc_voxel_id(
    seg_res_features: Any, pc_voxel_id: Any, invalid_value: float = 0
) -> Any:
    """Return each point's row of the voxels' features, or ``invalid_value`` where its id is -1."""
    if _is_torch(seg_res_features):
        from lanewise.torch import gather_to_points

        ids = sys.modules["torch"].as_tensor(pc_voxel_id)
        if ids.is_cpu:  # Ids from a data loader follow the features to their GPU.
            ids = ids.to(seg_res_features.device)
        return gather_to_points(seg_res_features, ids, invalid_value)
    count, *shape = seg_res_features.shape
    rows = seg_res_features.reshape(count, math.prod(shape))
    return lw.gather_to_points(rows, pc_voxel_id, invalid_value).reshape(len(pc_voxel_id), *shape)
