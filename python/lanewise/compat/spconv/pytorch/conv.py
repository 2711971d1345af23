"""The sparse convolutions."""

import math
from typing import Any

import torch
from torch import nn

import lanewise as lw
import lanewise.torch
from lanewise.compat.spconv.pytorch._window import Size, WindowLayer
from lanewise.compat.spconv.pytorch.core import SparseConvTensor

__all__ = ["SparseConvolution"]


def _autocast_dtype() -> torch.dtype:
    """Ask by example, since PyTorch's functions for this differ by version."""
    nothing = torch.empty(0, 0, dtype=torch.float32, device="cpu")
    return nothing.mm(nothing).dtype


class SparseConvolution(WindowLayer):
    """The base class of the convolutions. ``weight`` is [C_out, *kernel_size, C_in].

    ``algo``, ``fp32_accum`` and ``large_kernel_fast_algo`` have no effect.
    """

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = 3,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: Size = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: str | None = None,
        algo: object = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        *,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: Any = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        records = record_voxel_count and not subm and not inverse
        super().__init__(ndim, kernel_size, stride, padding, dilation, indice_key, records, name)
        if groups != 1:
            raise NotImplementedError(self._say(f"groups is {groups}, but only 1 is supported"))
        if transposed:
            raise NotImplementedError(self._say("transposed convolutions are not supported"))
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.subm, self.inverse, self.transposed = subm, inverse, transposed
        self.algo, self.fp32_accum = algo, fp32_accum
        self.conv1x1 = max(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        if self.conv1x1 and not subm and any(self.padding):
            raise ValueError(self._say(f"padding is {padding}, expected 0 for a kernel of 1"))
        shape = out_channels, *self.kernel_size, in_channels
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        values = nn.Parameter(self.weight.new_empty(out_channels)) if bias else None
        self.register_parameter("bias", values)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias as PyTorch's dense convolutions do."""
        bound = 1 / math.sqrt(self.in_channels * math.prod(self.kernel_size))
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)

    def forward(
        self, input: SparseConvTensor, add_input: SparseConvTensor | None = None
    ) -> SparseConvTensor:
        """Convolve ``input``. The features of ``add_input`` are added to the result, row by row."""
        residual = None if add_input is None else add_input.features
        return self._convolve(input, residual=residual)  # type: ignore[no-any-return]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _convolve(self, x: SparseConvTensor, **last_steps: Any) -> SparseConvTensor:
        weight = self.weight
        self._check(x, weight)
        out, features = x.shadow_copy(), x.features
        pairs = self._map(out)
        if (dtype := _autocast_dtype()) != torch.float32 and features.dtype != torch.float64:
            features = features.to(dtype)
        if self.conv1x1:  # spconv reads this weight's memory as [C_in, C_out], whatever its shape.
            weight = weight.reshape(weight.shape[::-1]).transpose(0, -1)
        # No packed weight is kept. A write through `.data` leaves no trace, so it would have to be
        # compared with the weight at each call, which takes longer than packing again.
        result = lanewise.torch.sparse_conv(features, weight, pairs, bias=self.bias, **last_steps)
        return out.replace_feature(result)

    def _map(self, x: SparseConvTensor) -> lw.KernelMap:
        if self.conv1x1 and not (self.inverse and x.find_indice_pair(self.indice_key)):
            return self._new_map(x, submanifold=True).pairs
        if self.inverse:
            return self._inverse_map(x)
        return self._submanifold_map(x) if self.subm else self._regular_map(x)

    def extra_repr(self) -> str:
        bias = self.bias is not None
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}, {bias=}"


class _Forward(SparseConvolution):
    """The arguments of the regular and the submanifold layers."""

    ndim: int
    subm = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        indice_key: str | None = None,
        algo: object = None,
        fp32_accum: bool | None = None,
        **keywords: Any,
    ) -> None:
        keywords |= {"indice_key": indice_key, "algo": algo, "fp32_accum": fp32_accum}
        window = kernel_size, stride, padding, dilation
        super().__init__(
            self.ndim, in_channels, out_channels, *window, groups, bias, self.subm, **keywords
        )


class _Inverse(SparseConvolution):
    ndim: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        indice_key: str | None,
        bias: bool = True,
        algo: object = None,
        fp32_accum: bool | None = None,
        **keywords: Any,
    ) -> None:
        keywords |= {"indice_key": indice_key, "algo": algo, "fp32_accum": fp32_accum}
        super().__init__(
            self.ndim, in_channels, out_channels, kernel_size, bias=bias, inverse=True, **keywords
        )


class SparseConv2d(_Forward):
    """A convolution whose output has every cell that some input reaches, in ascending order."""

    ndim = 2


class SparseConv3d(_Forward):
    """A convolution whose output has every cell that some input reaches, in ascending order."""

    ndim = 3


class SubMConv2d(_Forward):
    """A convolution with a centred kernel, whose output has the cells of its input."""

    ndim, subm = 2, True


class SubMConv3d(_Forward):
    """A convolution with a centred kernel, whose output has the cells of its input."""

    ndim, subm = 3, True


class SparseInverseConv2d(_Inverse):
    """A convolution back to the input cells of the layer that has the same ``indice_key``."""

    ndim = 2


class SparseInverseConv3d(_Inverse):
    """A convolution back to the input cells of the layer that has the same ``indice_key``."""

    ndim = 3
