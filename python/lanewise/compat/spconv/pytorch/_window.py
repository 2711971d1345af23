"""What convolutions and pools share: their settings, and the making and reuse of kernel maps."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

import lanewise as lw
from lanewise.compat.spconv.pytorch.core import IndiceData, SparseConvTensor, SparseModule

Size: TypeAlias = int | Sequence[int]


class WindowLayer(SparseModule):
    """A layer that slides a window over the cells."""

    def __init__(
        self,
        ndim: int,
        kernel_size: Size,
        stride: Size,
        padding: Size,
        dilation: Size,
        indice_key: str | None,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        if ndim not in (2, 3):
            raise NotImplementedError(self._say(f"ndim is {ndim}, but only 2 and 3 are supported"))
        self.ndim = ndim
        self.kernel_size = self._for_each_axis("kernel_size", kernel_size, 1)
        self.stride = self._for_each_axis("stride", stride, 1)
        self.padding = self._for_each_axis("padding", padding, 0)
        self.dilation = self._for_each_axis("dilation", dilation, 1)
        self.indice_key = indice_key
        self.record_voxel_count = record_voxel_count
        if record_voxel_count:
            self.register_buffer("max_num_voxels_during_training", torch.zeros(1).int())

    def _say(self, problem: str) -> str:
        return f"{type(self).__name__}: {problem}"

    def _for_each_axis(self, name: str, value: Any, least: int) -> list[int]:
        given = value if hasattr(value, "__len__") else [value] * self.ndim
        sizes = [operator.index(size) for size in given]
        if len(sizes) != self.ndim or min(sizes) < least:
            expected = f"one number or {self.ndim}, of {least} or more"
            raise ValueError(self._say(f"{name} is {value}, expected {expected}"))
        return sizes

    def _check(self, x: SparseConvTensor, *parameters: Tensor) -> None:
        if not isinstance(x, SparseConvTensor):
            kind = type(x).__name__
            raise TypeError(self._say(f"the input is a {kind}, expected a SparseConvTensor"))
        for tensor in (x.features, x.indices, *parameters):
            if not tensor.is_cpu:
                raise RuntimeError(
                    self._say(
                        f"a tensor is on {tensor.device}, but Lanewise's sparse layers have no GPU"
                        " kernel; move the model and its input to the CPU, or use spconv itself"
                    )
                )
        if len(x.spatial_shape) != self.ndim:
            shape = list(x.spatial_shape)
            raise ValueError(self._say(f"spatial_shape is {shape}, expected {self.ndim} axes"))

    def _new_map(self, x: SparseConvTensor, submanifold: bool) -> IndiceData:
        pairs = lw.kernel_map(
            x.indices.clone(),
            self.kernel_size,
            spatial_shape=[int(length) for length in x.spatial_shape],
            stride=1 if submanifold else self.stride,
            padding=self.padding,
            dilation=self.dilation,
            submanifold=submanifold,
        )
        window = list(self.kernel_size), list(self.stride), list(self.padding), list(self.dilation)
        return IndiceData(pairs, submanifold, *window)

    def _leave(self, data: IndiceData, out: SparseConvTensor) -> None:
        if self.indice_key is not None:
            out.indice_dict = {**out.indice_dict, self.indice_key: data}

    # The next three take a copy of the input, give it the output's cells, and return the map.

    def _regular_map(self, x: SparseConvTensor) -> lw.KernelMap:
        if x.find_indice_pair(self.indice_key) is not None:
            raise ValueError(self._say(f"an earlier layer has the indice_key {self.indice_key!r}"))
        data = self._new_map(x, submanifold=False)
        self._leave(data, x)
        x.indices, x.spatial_shape = data.out_indices.clone(), data.out_spatial_shape
        if self.record_voxel_count:
            self.max_num_voxels_during_training.clamp_(min=len(x.indices))
        return data.pairs

    def _submanifold_map(self, x: SparseConvTensor) -> lw.KernelMap:
        def fits(data: IndiceData) -> bool:
            return data.is_subm and (data.ksize, data.dilation) == (self.kernel_size, self.dilation)

        keyed = x.find_indice_pair(self.indice_key)
        if keyed is not None and not fits(keyed):
            raise ValueError(
                self._say(
                    f"an earlier layer has the indice_key {self.indice_key!r}, but is not a"
                    f" submanifold one with kernel_size {self.kernel_size} and dilation"
                    f" {self.dilation}"
                )
            )
        known = (data for data in (keyed, x._last_map) if data and fits(data) and data.leads_to(x))
        x._last_map = next(known, None) or self._new_map(x, submanifold=True)
        self._leave(x._last_map, x)
        return x._last_map.pairs

    def _inverse_map(self, x: SparseConvTensor) -> lw.KernelMap:
        data, layer = x.find_indice_pair(self.indice_key), f"indice_key {self.indice_key!r}"
        if data is None or data.is_subm:
            raise ValueError(self._say(f"no regular convolution or pool before it has the {layer}"))
        if data.ksize != self.kernel_size:
            problem = f"kernel_size is {self.kernel_size}, but {data.ksize} in the layer with the"
            raise ValueError(self._say(f"{problem} {layer}"))
        if not data.leads_to(x):
            problem = "the input's indices and spatial_shape are not those that the layer with the"
            raise ValueError(self._say(f"{problem} {layer} gave"))
        x.indices, x.spatial_shape = data.indices.clone(), data.spatial_shape
        return data.pairs.inverse()

    def extra_repr(self) -> str:
        names = "kernel_size", "stride", "padding", "dilation", "indice_key"
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
