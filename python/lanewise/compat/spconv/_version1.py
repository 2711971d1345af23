"""Stand-ins for the voxel generators of spconv 1, which take and return NumPy arrays."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from lanewise._arguments import whole_number
from lanewise.compat.spconv._padding import pad_with_means


def _close_gaps(indices: NDArray[Any], widest: int) -> NDArray[Any]:
    """Renumber the indices along an axis, so that no gap between them is wider than ``widest``."""
    numbers = np.bincount(indices)
    used = np.flatnonzero(numbers)
    numbers[used] = np.minimum(np.diff(used, prepend=0), widest).cumsum()
    return numbers.take(indices)


class _Generator:
    """Holds the settings under spconv 1's names. Its arrays run x, y, z."""

    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int,
    ) -> None:
        exact = lw.Voxelizer(voxel_size=voxel_size, point_range=point_cloud_range, max_points=1)
        real = np.float64 if exact._needs_float64 else np.float32
        self.voxel_size = np.array(voxel_size, real)
        self.point_cloud_range = np.array(point_cloud_range, real)
        self.max_num_points_per_voxel = max_num_points
        self._voxelizer = self._new_voxelizer(max_voxels)
        low, high = self.point_cloud_range.reshape(2, 3)
        self.grid_size = np.round((high - low) / self.voxel_size).astype(np.int64)

    def _new_voxelizer(self, max_voxels: int) -> lw.Voxelizer:
        return lw.Voxelizer(
            voxel_size=self.voxel_size.tolist(),
            point_range=self.point_cloud_range.tolist(),
            max_points=self.max_num_points_per_voxel,
            max_voxels=max_voxels,
        )

    def _voxelizer_for(self, points: object, max_voxels: int | None) -> lw.Voxelizer:
        if not isinstance(points, np.ndarray):
            raise TypeError(
                f"{type(self).__name__}: the points are a {type(points).__name__}, expected a"
                " NumPy array; use PointToVoxel for tensors"
            )
        return self._new_voxelizer(max_voxels) if max_voxels else self._voxelizer

    def _pad_rows(self, array: NDArray[Any], max_voxels: int | None) -> NDArray[Any]:
        rows: Any = max_voxels or self._voxelizer.max_voxels
        padded = np.zeros((rows, *array.shape[1:]), array.dtype)
        padded[: len(array)] = array
        return padded


class VoxelGenerator(_Generator):
    """Stands in for ``spconv.utils.VoxelGenerator``, and keeps every voxel, as spconv 1.0 does.

    ``full_mean`` pads each voxel with its mean. In spconv 1.1 and 1.2 it defaults to True, and
    ``generate`` then fails an assertion.
    """

    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int = 20000,
        full_mean: bool = False,
    ) -> None:
        super().__init__(voxel_size, point_cloud_range, max_num_points, max_voxels)
        self._full_mean = full_mean

    def generate(self, points: NDArray[Any], max_voxels: int | None = None) -> tuple[Any, ...]:
        """Return the voxels, their z, y, x coordinates and their numbers of points."""
        voxelizer = self._voxelizer_for(points, max_voxels)
        result = voxelizer(points)
        if self._full_mean:
            pad_with_means(result.voxels, result.num_points, voxelizer.mean(points).features)
        return tuple(result)

    def generate_multi_gpu(
        self, points: NDArray[Any], max_voxels: int | None = None
    ) -> tuple[Any, ...]:
        """Return what `generate` does, padded with zeros to ``max_voxels`` rows."""
        return tuple(self._pad_rows(part, max_voxels) for part in self.generate(points, max_voxels))


class VoxelGeneratorV2(_Generator):
    """Stands in for ``spconv.utils.VoxelGeneratorV2`` of spconv 1.1 and 1.2.

    ``block_filtering`` divides the ground into blocks of ``block_factor`` cells on x and y. It
    keeps a voxel if the stored points in the ``block_size`` x ``block_size`` blocks around it span
    a height strictly between the two thresholds.
    """

    def __init__(
        self,
        voxel_size: Sequence[float],
        point_cloud_range: Sequence[float],
        max_num_points: int,
        max_voxels: int = 20000,
        full_mean: bool = False,
        block_filtering: bool = False,
        block_factor: int = 8,
        block_size: int = 3,
        height_threshold: float = 0.1,
        height_high_threshold: float = 2.0,
    ) -> None:
        name = "VoxelGeneratorV2"
        if full_mean:
            raise ValueError(f"{name}: full_mean must be False, as in spconv; use VoxelGenerator")
        super().__init__(voxel_size, point_cloud_range, max_num_points, max_voxels)
        if block_filtering:
            if whole_number(name, "block_size", block_size) < 1:
                raise ValueError(f"{name}: block_size is {block_size}, expected 1 or more")
            factor = whole_number(name, "block_factor", block_factor)
            if factor < 1 or (self.grid_size[:2] % factor).any():
                raise ValueError(
                    f"{name}: block_factor is {block_factor}, expected a divisor of the grid's"
                    f" {self.grid_size[0]} x {self.grid_size[1]} cells"
                )
        self._block_filtering = block_filtering
        self._block_factor = block_factor
        self._block_size = block_size
        self._heights = float(height_threshold), float(height_high_threshold)

    def _passes_filter(self, voxels: Any, coors: Any, counts: Any) -> Any:
        stored = np.arange(voxels.shape[1]) < counts[:, None]
        size = self._block_size
        # The tables have a border of empty blocks, and (y, x) is the corner of a voxel's window.
        # No window spans a gap of its own size, so the tables can be far smaller than the grid.
        y, x = (_close_gaps(axis // self._block_factor, size) for axis in coors[:, 1:].T)
        shape = y.max(initial=0) + size, x.max(initial=0) + size
        extremes = []
        for pick, empty in ((np.minimum, np.inf), (np.maximum, -np.inf)):
            own = pick.reduce(voxels[:, :, 2], axis=1, where=stored, initial=empty)
            table = np.full(shape, empty, voxels.dtype)
            pick.at(table, (y + size // 2, x + size // 2), own)
            for dy, dx in itertools.product(range(size), repeat=2):
                pick(own, table[y + dy, x + dx], out=own)
            extremes.append(own)
        height = extremes[1] - extremes[0]
        return (height > self._heights[0]) & (height < self._heights[1])

    def generate(self, points: NDArray[Any], max_voxels: int | None = None) -> dict[str, Any]:
        """Return spconv's dictionary.

        It holds ``voxels``, ``coordinates``, ``num_points_per_voxel``, the count ``voxel_num``, and
        ``voxel_point_mask`` [M, max_num_points, 1], which is 1 for a point and 0 for padding.
        """
        voxels, coors, counts = self._voxelizer_for(points, max_voxels)(points)
        if self._block_filtering:
            kept = self._passes_filter(voxels, coors, counts)
            voxels, coors, counts = voxels[kept], coors[kept], counts[kept]
        slots = voxels.shape[1]
        masks = np.tri(counts.max(initial=0) + 1, slots, -1, voxels.dtype)  # Row n has n ones.
        return {
            "voxels": voxels,
            "coordinates": coors,
            "num_points_per_voxel": counts,
            "voxel_point_mask": masks.take(counts, axis=0).reshape(-1, slots, 1),
            "voxel_num": len(coors),
        }

    def generate_multi_gpu(
        self, points: NDArray[Any], max_voxels: int | None = None
    ) -> dict[str, Any]:
        """Return what `generate` does, with each array padded with zeros to ``max_voxels`` rows."""
        return {
            key: value if key == "voxel_num" else self._pad_rows(value, max_voxels)
            for key, value in self.generate(points, max_voxels).items()
        }
