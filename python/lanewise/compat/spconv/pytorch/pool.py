"""The sparse max pools."""

import torch

import lanewise.torch
from lanewise.compat.spconv.pytorch._window import Size, WindowLayer
from lanewise.compat.spconv.pytorch.core import SparseConvTensor

__all__: list[str] = []


class SparseMaxPool(WindowLayer):
    """Takes the maximum over the active cells of each window. The stride defaults to the kernel."""

    ndim: int

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        indice_key: str | None = None,
        algo: object = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        window = kernel_size, kernel_size if stride is None else stride, padding, dilation
        super().__init__(self.ndim, *window, indice_key, record_voxel_count, name)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check(input)
        out = input.shadow_copy()
        pairs = self._regular_map(out)
        return out.replace_feature(lanewise.torch.sparse_max_pool(input.features, pairs))


class SparseMaxPool2d(SparseMaxPool):
    ndim = 2


class SparseMaxPool3d(SparseMaxPool):
    ndim = 3
