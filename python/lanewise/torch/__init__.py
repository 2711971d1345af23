"""Lanewise's operators for PyTorch's autograd, ``torch.compile`` and ``torch.export``.

Importing this module registers them under ``torch.ops.lanewise``.
"""

from lanewise.torch import optim
from lanewise.torch._compress import compress
from lanewise.torch._operators import compare, foreach_addcdiv, foreach_addcdiv_
from lanewise.torch._permute import permute, swap_last2_axes
from lanewise.torch._scatter import bev_canvas, gather_to_points, scatter_reduce
from lanewise.torch._segment import segment_reduce
from lanewise.torch._sparse import kernel_map, sparse_conv, sparse_max_pool, to_dense
from lanewise.torch._voxelize import Voxelizer, voxelize

__all__ = [
    "Voxelizer",
    "bev_canvas",
    "compare",
    "compress",
    "foreach_addcdiv",
    "foreach_addcdiv_",
    "gather_to_points",
    "kernel_map",
    "optim",
    "permute",
    "scatter_reduce",
    "segment_reduce",
    "sparse_conv",
    "sparse_max_pool",
    "swap_last2_axes",
    "to_dense",
    "voxelize",
]
