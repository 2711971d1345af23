"""Memory-bound tensor operators at the speed of memory, with the same bits everywhere."""

from lanewise import _core
from lanewise._operators import compare, foreach_addcdiv, swap_last2_axes
from lanewise._runtime import get_num_threads, release_memory, runtime_info, set_num_threads
from lanewise._voxelize import (
    VoxelFeatures,
    Voxelizer,
    Voxels,
    VoxelStatistics,
    VoxelsWithIds,
    voxelize,
)
from lanewise.io import read_points

__version__: str = _core.version

__all__ = [
    "VoxelFeatures",
    "VoxelStatistics",
    "Voxelizer",
    "Voxels",
    "VoxelsWithIds",
    "compare",
    "foreach_addcdiv",
    "get_num_threads",
    "read_points",
    "release_memory",
    "runtime_info",
    "set_num_threads",
    "swap_last2_axes",
    "voxelize",
]
