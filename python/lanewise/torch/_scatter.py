"""`scatter_reduce`, `gather_to_points` and `bev_canvas`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

import lanewise as lw
from lanewise._scatter import Reduce, bev_canvas_backward, canvas_size
from lanewise.torch._register import is_plain, refuse_traced_counts, register
from lanewise.torch._segment import by_values, save_segments


def scatter_reduce(features: Tensor, coors: Tensor, reduce: Reduce = "max") -> lw.Scattered:
    """`lanewise.scatter_reduce`, with a gradient. Among equal maxima, the first row gets it."""
    if is_plain(features, coors):
        return lw.scatter_reduce(features, coors, reduce)
    return lw.Scattered(*torch.ops.lanewise.scatter_reduce(features, coors, reduce))


def _scatter_fake(features: Tensor, coors: Tensor, reduce: str) -> tuple[Tensor, ...]:
    count = torch.library.get_ctx().new_dynamic_size()
    return (
        features.new_empty((count, features.shape[1])),
        coors.new_empty((count, coors.shape[1]), dtype=torch.int32),
        coors.new_empty(count, dtype=torch.int32),
        coors.new_empty(coors.shape[0], dtype=torch.int64),
    )


register(
    "scatter_reduce(Tensor features, Tensor coors, str reduce) -> (Tensor, Tensor, Tensor, Tensor)",
    lambda *arguments: tuple(lw.scatter_reduce(*arguments)),
    _scatter_fake,
    backward=lambda ctx, grad, *_: (by_values(ctx, grad), None, None),
    setup_context=lambda ctx, inputs, output: save_segments(ctx, inputs[0], output[3], inputs[2]),
    reads_on_host=True,
)


def _holds(dtype: torch.dtype, value: float | Tensor) -> bool:
    if dtype.is_floating_point and isinstance(value, int | float | np.generic):
        # A number rounds to infinity from half a step above the largest value on.
        info = torch.finfo(dtype)
        half_step = info.max / (2 - info.eps) * info.eps / 2
        return not info.max + half_step <= abs(float(value)) < math.inf
    if dtype.is_floating_point or dtype.is_complex:
        return True
    if dtype == torch.bool:
        return value in (0, 1)
    return bool(torch.iinfo(dtype).min <= value <= torch.iinfo(dtype).max) and value == int(value)


def gather_to_points(features: Tensor, voxel_ids: Tensor, fill: float | Tensor = 0) -> Tensor:
    """`lanewise.gather_to_points`, with a gradient, for features of any rank and on any device.

    It is written with PyTorch's own indexing, so it also has forward-mode gradients and exports to
    ONNX, which a registered operator cannot.
    """
    if voxel_ids.dtype not in (torch.int32, torch.int64):
        raise TypeError(
            f"gather_to_points: voxel_ids has dtype {voxel_ids.dtype},"
            " expected torch.int32 or torch.int64"
        )
    if not _holds(features.dtype, fill):
        raise ValueError(
            f"gather_to_points: fill is {fill}, which features of dtype {features.dtype}"
            " cannot hold"
        )
    if voxel_ids.device != features.device:
        raise ValueError(
            f"gather_to_points: features is on {features.device} but voxel_ids is on"
            f" {voxel_ids.device}, expected one device"
        )
    suits_kernel = features.dim() == 2 and features.dtype in (torch.float32, torch.float64)
    if (
        suits_kernel
        and voxel_ids.dim() == 1
        and type(fill) in (int, float)
        and is_plain(features, voxel_ids)
    ):
        return lw.gather_to_points(features, voxel_ids, fill)
    shape = (1, *features.shape[1:])
    if isinstance(fill, Tensor):  # As a number, it would lose its derivative.
        padded = torch.cat([fill.to(features).reshape(()).expand(shape), features])
    else:
        padded = torch.cat([features.new_full(shape, fill), features])
    return padded.index_select(0, voxel_ids + 1)


def bev_canvas(
    features: Tensor,
    coors: Tensor,
    *,
    batch_size: int,
    grid_size: Sequence[int],
    skip_unused: bool = False,
) -> Tensor:
    """`lanewise.bev_canvas`, with a gradient."""
    refuse_traced_counts("bev_canvas", batch_size=batch_size, grid_size=grid_size)
    paint = _canvas if is_plain(features, coors) else torch.ops.lanewise.bev_canvas
    nx, ny = canvas_size(grid_size)
    return paint(features, coors, batch_size, nx, ny, skip_unused)


def _canvas(features: Tensor, coors: Tensor, b: int, nx: int, ny: int, skip: bool = False) -> Any:
    return lw.bev_canvas(features, coors, batch_size=b, grid_size=(nx, ny), skip_unused=skip)


def _canvas_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.skip_unused = inputs[5]


def _canvas_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    by_features = torch.ops.lanewise.bev_canvas_backward(grad, *ctx.saved_tensors, ctx.skip_unused)
    return by_features, *[None] * 5


def _unpaint_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.shape, ctx.skip_unused = inputs[0].shape, inputs[2]


def _unpaint_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    """Return the second-order gradient. The canvas is linear, so that is a canvas again."""
    b, _, ny, nx = ctx.shape
    canvas = torch.ops.lanewise.bev_canvas(grad, *ctx.saved_tensors, b, nx, ny, ctx.skip_unused)
    return canvas, None, None


register(
    "bev_canvas(Tensor features, Tensor coors, SymInt batch_size, SymInt nx, SymInt ny,"
    " bool skip_unused=False) -> Tensor",
    _canvas,
    lambda features, coors, b, nx, ny, *_: features.new_empty((b, features.shape[1], ny, nx)),
    backward=_canvas_backward,
    setup_context=_canvas_context,
)
register(
    "bev_canvas_backward(Tensor grad, Tensor coors, bool skip_unused=False) -> Tensor",
    bev_canvas_backward,
    lambda grad, coors, *_: grad.new_empty((coors.shape[0], grad.shape[1])),
    backward=_unpaint_backward,
    setup_context=_unpaint_context,
)
