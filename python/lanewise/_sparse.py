"""Convolutions and pools on the active cells of a grid."""

from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

from lanewise import _core
from lanewise._arguments import whole_number
from lanewise._types import Tensor

# One number for all axes, or one for each.
Sizes: TypeAlias = SupportsIndex | Iterable[SupportsIndex]


class KernelMap(NamedTuple):
    """Which rows of a layer's input each row of its output reads. `kernel_map` makes it.

    ``coors`` and ``spatial_shape`` describe the output. ``table`` has a private format.
    """

    coors: Any
    spatial_shape: tuple[int, ...]
    input_coors: Any
    input_shape: tuple[int, ...]
    kernel_size: tuple[int, ...]
    table: Any
    inverted: bool = False

    def inverse(self) -> "KernelMap":
        """Return the map with input and output exchanged, and the taps as they are."""
        coors, shape, input_coors, input_shape, size, table, inverted = self
        return KernelMap(input_coors, input_shape, coors, shape, size, table, not inverted)


# Pickles name the class by this path, so they outlive any move of this file.
KernelMap.__module__ = "lanewise"


class PackedWeight:
    """A copy of a weight [C_out, *kernel, C_in], in the order in which `sparse_conv` reads it."""

    __slots__ = ("_packed",)

    def __init__(self, weight: Tensor) -> None:
        self._packed = _core.PackedWeight(weight)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._packed.shape

    def __repr__(self) -> str:
        return f"<lanewise.PackedWeight of shape {self.shape}>"


def sizes(op: str, name: str, value: Any) -> list[int]:
    """Return one whole number or several as a list."""
    several = isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0
    return [whole_number(op, name, number) for number in (value if several else [value])]


def table_of(op: str, pairs: KernelMap) -> tuple[Any, bool]:
    """Return what the native operators read of a map."""
    if not isinstance(pairs, KernelMap):
        raise TypeError(
            f"{op}: pairs is of type {type(pairs).__name__}, expected a result of kernel_map"
        )
    return pairs.table, pairs.inverted


def kernel_map(
    coors: Tensor,
    kernel_size: Sizes,
    *,
    spatial_shape: Iterable[SupportsIndex],
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    submanifold: bool = False,
) -> KernelMap:
    """Find the output cells of a layer, and the input rows that each of them reads.

    Output cell ``o`` takes tap ``t`` from input cell ``o * stride - padding + t * dilation``.

    Args:
        coors: [N, 1 + D] in int32 or int64, in any order: the sample, and then the axes.
        kernel_size: One number, or one for each axis, like the next three settings.
        spatial_shape: The lengths of the input's two or three axes.
        stride: The distance between the inputs of neighbouring outputs.
        padding: The empty cells on either side of the input.
        dilation: The distance between neighbouring taps.
        submanifold: The output has exactly the input's cells, and the kernel is odd and centred.
            Otherwise the output has every cell that an input reaches, in ascending order.
    """
    size, shape, *steps = (
        sizes("kernel_map", name, value)
        for name, value in [
            ("kernel_size", kernel_size),
            ("spatial_shape", spatial_shape),
            ("stride", stride),
            ("padding", padding),
            ("dilation", dilation),
        ]
    )
    cells, output_shape, kernel, table = _core.kernel_map(
        coors, size, shape, *steps, bool(submanifold)
    )
    return KernelMap(cells, output_shape, coors, tuple(shape), kernel, table)


def sparse_conv(
    features: Tensor,
    weight: Tensor | PackedWeight,
    pairs: KernelMap,
    *,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
    out: Tensor | None = None,
) -> Any:
    """Return ``relu((convolution + bias) * scale + shift + residual)`` as [M, C_out].

    Every tensor is float32, float16 or bfloat16. The arithmetic is in float32, and the result has
    the dtype of ``features``.

    Args:
        features: [N, C_in], with a row for each input cell of ``pairs``.
        weight: [C_out, *kernel, C_in], or a `PackedWeight` of it.
        pairs: The layer's map.
        bias: [C_out].
        scale: [C_out].
        shift: [C_out].
        residual: [M, C_out].
        relu: Whether negative results become 0.
        out: A contiguous tensor that receives the result and is returned. It may be ``residual``.
    """
    packed = weight._packed if isinstance(weight, PackedWeight) else weight
    table, inverted = table_of("sparse_conv", pairs)
    return _core.sparse_conv(
        features, packed, table, inverted, bias, scale, shift, residual, bool(relu), out
    )


def sparse_max_pool(features: Tensor, pairs: KernelMap) -> Any:
    """Return each channel's maximum over the rows that an output reads, or NaN if one is NaN."""
    table, inverted = table_of("sparse_max_pool", pairs)
    return _core.sparse_max_pool(features, table, inverted, False)[0]


def to_dense(
    features: Tensor,
    coors: Tensor,
    *,
    batch_size: SupportsIndex,
    spatial_shape: Iterable[SupportsIndex],
) -> Any:
    """Place ``features`` [N, C] on a zeroed [batch_size, C, *spatial_shape].

    ``coors`` is as for `kernel_map`. If rows share a cell, the last one wins.
    """
    batch_size = whole_number("to_dense", "batch_size", batch_size)
    shape = sizes("to_dense", "spatial_shape", spatial_shape)
    return _core.to_dense(features, coors, batch_size, shape)
