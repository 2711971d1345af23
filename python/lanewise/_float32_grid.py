"""The grid that spconv and mmcv give float64 points."""

from collections.abc import Sequence

import numpy as np

import lanewise as lw


def is_float64(points: object) -> bool:
    """Whether an array or a PyTorch tensor holds float64."""
    return str(getattr(points, "dtype", "")) in ("float64", "torch.float64")


def float32_grid(
    voxel_size: Sequence[float], point_range: Sequence[float]
) -> tuple[list[float], list[float]]:
    """Return the size and range with which a `Voxelizer` bins float64 points as spconv does.

    spconv and mmcv round their settings to float32 and count the cells in float32, but then find
    each point's cell in the point's own precision.
    """
    exact = lw.Voxelizer(voxel_size=voxel_size, point_range=point_range, max_points=1)
    try:
        cells = exact.grid_size
    except ValueError:
        raise ValueError(
            f"spconv and mmcv round their settings to float32, which cannot resolve voxel size"
            f" {exact.voxel_size} in the range {exact.point_range}; use lanewise.Voxelizer"
        ) from None
    size = np.array(exact.voxel_size, np.float32).tolist()
    low = np.array(exact.point_range[:3], np.float32).tolist()
    return size, low + [start + n * step for start, n, step in zip(low, cells, size, strict=True)]
