"""Lanewise as PyTorch operators, which autograd and ``torch.compile`` can see through.

Importing this registers them under ``torch.ops.lanewise``.
"""

from lanewise.torch._lidar import bev_canvas, gather_to_points, scatter_reduce, voxelize
from lanewise.torch._operators import compare, foreach_addcdiv, foreach_addcdiv_, swap_last2_axes

__all__ = [
    "bev_canvas",
    "compare",
    "foreach_addcdiv",
    "foreach_addcdiv_",
    "gather_to_points",
    "scatter_reduce",
    "swap_last2_axes",
    "voxelize",
]
