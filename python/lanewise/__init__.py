"""Fast voxel grids, transposes, optimizer steps and masks, with the same bits everywhere."""

from lanewise import _core, _saving
from lanewise._boxes import nms_rotated, points_in_boxes
from lanewise._compress import compress, count_true
from lanewise._fuse.functions import (
    abs,
    cast,
    ceil,
    exp,
    floor,
    log,
    maximum,
    minimum,
    pack_bits,
    reciprocal,
    round,
    select,
    sqrt,
    unpack_bits,
)
from lanewise._fuse.kernel import FusedKernel, fuse
from lanewise._operators import compare, foreach_addcdiv
from lanewise._pack import pack_points
from lanewise._permute import permute, swap_last2_axes
from lanewise._quantize import Quantized, downsample, quantize
from lanewise._runtime import get_num_threads, release_memory, runtime_info, set_num_threads
from lanewise._scatter import (
    Scattered,
    bev_canvas,
    gather_to_points,
    scatter_reduce,
)
from lanewise._segment import segment_reduce
from lanewise._sparse import (
    KernelMap,
    PackedWeight,
    kernel_map,
    sparse_conv,
    sparse_max_pool,
    to_dense,
)
from lanewise._voxel_map import VoxelMap
from lanewise._voxelize import (
    VoxelFeatures,
    Voxelizer,
    Voxels,
    VoxelStatistics,
    VoxelsWithIds,
    voxelize,
)
from lanewise.io import Cloud, iter_cloud, read_cloud, read_points, write_points

__version__: str = _core.version

__all__ = [
    "Cloud",
    "FusedKernel",
    "KernelMap",
    "PackedWeight",
    "Quantized",
    "Scattered",
    "VoxelFeatures",
    "VoxelMap",
    "VoxelStatistics",
    "Voxelizer",
    "Voxels",
    "VoxelsWithIds",
    "abs",
    "bev_canvas",
    "cast",
    "ceil",
    "compare",
    "compress",
    "count_true",
    "downsample",
    "exp",
    "floor",
    "foreach_addcdiv",
    "fuse",
    "gather_to_points",
    "get_num_threads",
    "iter_cloud",
    "kernel_map",
    "log",
    "maximum",
    "minimum",
    "nms_rotated",
    "pack_bits",
    "pack_points",
    "permute",
    "points_in_boxes",
    "quantize",
    "read_cloud",
    "read_points",
    "reciprocal",
    "release_memory",
    "round",
    "runtime_info",
    "scatter_reduce",
    "segment_reduce",
    "select",
    "set_num_threads",
    "sparse_conv",
    "sparse_max_pool",
    "sqrt",
    "swap_last2_axes",
    "to_dense",
    "unpack_bits",
    "voxelize",
    "write_points",
]

_saving.allow_results([globals()[name] for name in __all__])
