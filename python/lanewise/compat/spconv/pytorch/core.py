"""The sparse tensor, the kernel maps that travel with it, and the modules that take it."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import lanewise as lw
import lanewise.torch

__all__: list[str] = []


@dataclass(frozen=True, eq=False)
class IndiceData:
    """An entry of ``indice_dict``. Its cells are copies, since models change theirs in place."""

    pairs: lw.KernelMap
    is_subm: bool
    ksize: list[int]
    stride: list[int]
    padding: list[int]
    dilation: list[int]

    indices = property(lambda self: self.pairs.input_coors)
    out_indices = property(lambda self: self.pairs.coors)
    spatial_shape = property(lambda self: list(self.pairs.input_shape))
    out_spatial_shape = property(lambda self: list(self.pairs.spatial_shape))

    def leads_to(self, x: "SparseConvTensor") -> bool:
        """Return whether ``x`` has the cells of this map's output, in their order."""
        same_shape = list(x.spatial_shape) == self.out_spatial_shape
        return same_shape and np.array_equal(x.indices.numpy(), self.out_indices.numpy())


class SparseConvTensor:
    """Features [N, C] at the int32 cells ``indices`` [N, 1 + D], whose first column is the sample.

    The arguments after ``batch_size`` have no effect, except for ``indice_dict``.
    """

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Sequence[int],
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[Any, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: object = None,
    ) -> None:
        for name, value in (("features", features), ("indices", indices)):
            if not isinstance(value, Tensor):
                raise TypeError(
                    f"SparseConvTensor: {name} is of type {type(value).__name__},"
                    " expected a PyTorch tensor"
                )
        if indices.dtype != torch.int32:
            raise TypeError(f"SparseConvTensor: indices has dtype {indices.dtype}, expected int32")
        if features.dim() != 2 or indices.shape[1:] != (1 + len(spatial_shape),):
            raise ValueError(
                f"SparseConvTensor: features has shape {list(features.shape)} and indices"
                f" {list(indices.shape)}, expected [N, C] and [N, {1 + len(spatial_shape)}]"
                f" for {len(spatial_shape)} spatial axes"
            )
        if batch_size < 1:
            raise ValueError(f"SparseConvTensor: batch_size is {batch_size}, expected 1 or more")
        self._features = features
        self.indices = indices
        self.spatial_shape = [int(length) for length in spatial_shape]
        self.batch_size = batch_size
        self.indice_dict = {} if indice_dict is None else indice_dict
        self.grid, self.voxel_num, self.benchmark = grid, voxel_num, benchmark
        # Submanifold layers that follow each other share this map, even without a key.
        self._last_map: IndiceData | None = None

    @classmethod
    def from_dense(cls, x: Tensor) -> "SparseConvTensor":
        """Return the cells of ``x`` [B, *spatial_shape, C] in which some channel is not zero."""
        active = x.ne(0).any(-1)
        return cls(x[active], active.nonzero().int().contiguous(), x.shape[1:-1], x.shape[0])

    @property
    def features(self) -> Tensor:
        return self._features

    @features.setter
    def features(self, value: Tensor) -> None:
        raise ValueError("SparseConvTensor: features cannot be set; use x = x.replace_feature(new)")

    @property
    def spatial_size(self) -> int:
        return math.prod(self.spatial_shape)

    def shadow_copy(self) -> "SparseConvTensor":
        """Return a tensor that shares the features, the cells and the maps of this one."""
        result = copy.copy(self)
        result.spatial_shape = [int(length) for length in self.spatial_shape]
        return result

    def replace_feature(self, feature: Tensor) -> "SparseConvTensor":
        """Return a tensor with these features at the same cells."""
        result = self.shadow_copy()
        result._features = feature
        return result

    def find_indice_pair(self, key: object) -> IndiceData | None:
        """Return the map that a layer with this ``indice_key`` has left, if any."""
        return None if key is None else self.indice_dict.get(key)

    def dense(self, channels_first: bool = True) -> Tensor:
        """Return [B, C, *spatial_shape], or [B, *spatial_shape, C], with zeros at empty cells."""
        shape = [int(length) for length in self.spatial_shape]
        grid = lanewise.torch.to_dense(
            self.features, self.indices, batch_size=int(self.batch_size), spatial_shape=shape
        )
        if channels_first:
            return grid
        return lanewise.torch.permute(grid, [0, *range(2, grid.dim()), 1])

    def __add__(self, other: "SparseConvTensor | Tensor") -> "SparseConvTensor":
        """Add row by row. `functional.sparse_add` aligns the cells instead."""
        if not isinstance(other, SparseConvTensor | Tensor):
            return NotImplemented
        addend = other if isinstance(other, Tensor) else other.features
        return self.replace_feature(self.features + addend)

    __radd__ = __add__

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self.features.shape}]"


class SparseModule(nn.Module):  # type: ignore[misc]
    """A module to which `SparseSequential` gives the sparse tensor, and not just its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name
