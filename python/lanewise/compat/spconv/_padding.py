"""The padding that spconv 1 calls ``full_mean`` and spconv 2 calls ``empty_mean``."""

from typing import Any


def pad_with_means(voxels: Any, num_points: Any, means: Any) -> None:
    """Write each voxel's mean to its empty slots. The arguments are arrays or PyTorch tensors."""
    for slot in range(1, voxels.shape[1]):
        empty = num_points <= slot
        voxels[empty, slot] = means[empty]
