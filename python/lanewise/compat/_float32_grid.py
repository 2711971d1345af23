"""The grid that spconv and mmcv give float64 points.

They round their settings to float32 and count the cells in float32, but then find each point's cell
in the point's own precision.
"""

import lanewise as lw


def is_float64(points: object) -> bool:
    """Whether an array or a PyTorch tensor holds float64."""
    return str(getattr(points, "dtype", "")) in ("float64", "torch.float64")


def for_float64(voxelizer: lw.Voxelizer) -> lw.Voxelizer:
    """Return the voxelizer that bins float64 points as they do."""
    settings = voxelizer._keywords()
    settings["voxel_size"], settings["point_range"] = voxelizer._grid_of_float32()
    return lw.Voxelizer(**settings)
