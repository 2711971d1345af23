"""Stands in for ``spconv.pytorch.functional``."""

import torch

import lanewise.torch
from lanewise.compat.spconv.pytorch.core import SparseConvTensor

__all__ = ["sparse_add"]


def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """Add tensors whose cells may differ. The result has all their cells, in ascending order."""
    layouts = {(int(x.batch_size), x.features.shape[1], *map(int, x.spatial_shape)) for x in tens}
    if len(layouts) != 1:
        raise ValueError(
            f"sparse_add: the batch sizes, channels and spatial shapes are {sorted(layouts)},"
            " expected one or more tensors that agree in them"
        )
    cells = torch.cat([x.indices for x in tens])
    if (cells < 0).any():
        raise ValueError("sparse_add: indices holds a negative number, expected 0 or more")
    total = lanewise.torch.scatter_reduce(torch.cat([x.features for x in tens]), cells, "sum")
    largest = max(tens, key=lambda x: len(x.indices))
    result = largest.replace_feature(total.features)
    result.indices = total.coors.int()
    if len(result.indices) != len(largest.indices):
        result.indice_dict = {}
    return result
