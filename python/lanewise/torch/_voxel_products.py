"""The operator behind every voxelizer in PyTorch: one grouping gives the products that are named.

The names are voxels, means, pillars, coors, num_points, voxel_ids and places, in any combination,
or cells, the coordinates of dynamic voxelization, alone. The first three need coors and num_points
with them. Their gradients flow through the places.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

import lanewise as lw
from lanewise._voxelize import Order, Strategy
from lanewise.torch._register import refuse_traced_counts, register
from lanewise.torch._voxel_gradients import (
    by_points_of_means,
    by_points_of_pillars,
    by_points_of_voxels,
)

_FEATURES = ("voxels", "means", "pillars")
_BUFFERS = ("coors", "num_points", *_FEATURES, "voxel_ids", "count", "places")


class Request(NamedTuple):
    """The operator's arguments after the clouds, in the order of its schema."""

    names: str  # They are separated by spaces, as torch.jit.trace records no list of strings.
    voxel_size: Sequence[float]
    point_range: Sequence[float]
    max_points: int
    max_voxels: int | None
    order: Order = "first_seen"
    strategy: Strategy = "auto"
    batched: bool = False
    static_shapes: bool = False
    legacy: bool = False
    with_distance: bool = False
    with_z_offset: bool = True


_SIGNATURE = (
    "(Tensor[] clouds, str names, float[] voxel_size, float[] point_range, SymInt max_points,"
    " SymInt? max_voxels, str order, str strategy, bool batched, bool static_shapes, bool legacy,"
    " bool with_distance, bool with_z_offset) -> Tensor[]"
)


def will_need_places(clouds: Sequence[Tensor]) -> bool:
    """Whether a backward pass may follow. ``torch.jit.trace`` wants one graph either way."""
    return (
        torch.is_grad_enabled()
        and any(cloud.requires_grad for cloud in clouds)
        and not torch.jit.is_tracing()
    )


def call(operator: Any, op: str, clouds: list[Tensor], request: Request) -> tuple[Tensor, ...]:
    """Call an operator from `define_products`. Messages name the function ``op``."""
    for cloud in clouds:
        if not isinstance(cloud, Tensor):
            raise TypeError(
                f"{op}: points is of type {type(cloud).__name__}, expected a PyTorch tensor"
            )
    refuse_traced_counts(op, max_points=request.max_points, max_voxels=request.max_voxels)
    if any(name in _FEATURES for name in request.names.split()) and will_need_places(clouds):
        return tuple(operator(clouds, request.names + " places", *request[1:])[:-1])
    return tuple(operator(clouds, *request))


def _empty_products(clouds: list[Tensor], request: Request) -> list[Tensor]:
    """Allocate the products. Without static shapes, only the compiler may call this."""
    if any(cloud.dim() != 2 for cloud in clouds):
        shapes = [tuple(cloud.shape) for cloud in clouds]
        raise ValueError(f"Voxelizer: the points have the shapes {shapes}, expected [N, C]")
    names, like = request.names.split(), clouds[0]
    if "coors" not in names:
        rows = 0
    elif request.static_shapes and request.max_voxels is not None:
        rows = request.max_voxels * len(clouds)
    else:
        rows = torch.library.get_ctx().new_dynamic_size()
    points, columns = sum(cloud.shape[0] for cloud in clouds), like.shape[1]
    axes = 4 if request.batched else 3
    decorated = columns + 5 + int(request.with_z_offset) + int(request.with_distance)
    layouts = {
        "voxels": ((rows, request.max_points, columns), like.dtype),
        "means": ((rows, columns), like.dtype),
        "pillars": ((rows, request.max_points, decorated), like.dtype),
        "coors": ((rows, axes), torch.int32),
        "num_points": ((rows,), torch.int32),
        "voxel_ids": ((points,), torch.int64),
        "places": ((points,), torch.int64),
        "cells": ((points, axes), torch.int32),
    }
    return [like.new_empty(layouts[name][0], dtype=layouts[name][1]) for name in names]


def fake_products(clouds: list[Tensor], *arguments: Any) -> list[Tensor]:
    return _empty_products(clouds, Request(*arguments))


def products(clouds: list[Tensor], *arguments: Any) -> list[Tensor]:
    """The operator's kernel."""
    request = Request(*arguments)
    voxelizer = lw.Voxelizer(
        voxel_size=request.voxel_size,
        point_range=request.point_range,
        max_points=request.max_points,
        max_voxels=request.max_voxels,
        order=request.order,
        strategy=request.strategy,
    )
    names = request.names.split()
    points = clouds if request.batched else clouds[0]
    layout = request.legacy, request.with_distance, request.with_z_offset
    if not (request.static_shapes and "coors" in names):
        return list(voxelizer._products("voxelize", points, *names, layout=layout))
    buffers = dict(zip(names, _empty_products(clouds, request), strict=True))
    voxelizer._core.into(points, tuple(map(buffers.get, _BUFFERS)), layout)
    return list(buffers.values())


def find_places(operator: Any, clouds: Sequence[Tensor], request: Request) -> Tensor:
    """Return the places for a graph that was recorded without them, as it needed no gradient."""
    return operator([cloud.detach() for cloud in clouds], "places", *request[1:])[0]


def by_points(request: Request, grads: dict[str, Tensor], saved: dict[str, Tensor]) -> Tensor:
    """Return the gradient of the points of all clouds."""
    places = saved["places"]
    parts = []
    if "voxels" in grads:
        parts.append(by_points_of_voxels(grads["voxels"], places))
    if "means" in grads:
        parts.append(
            by_points_of_means(grads["means"], saved["num_points"], places, request.max_points)
        )
    if "pillars" in grads:
        parts.append(
            by_points_of_pillars(
                grads["pillars"],
                saved.get("pillars"),
                saved["num_points"],
                places,
                offsets=3 if request.with_z_offset else 2,
            )
        )
    return sum(parts[1:], parts[0])


def define_products(
    name: str, kernel: Callable[..., list[Tensor]], reads_on_host: bool = False
) -> Any:
    """Register and return an operator whose kernel has the arguments and results of `products`."""

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
        ctx.request = Request(*inputs[1:])
        results = dict(zip(ctx.request.names.split(), output, strict=True))
        needed = ["places", "num_points"] + ["pillars"] * ctx.request.with_distance
        ctx.saved_names = [name for name in needed if name in results]
        ctx.sizes = [cloud.shape[0] for cloud in inputs[0]]
        clouds = [] if "places" in results else inputs[0]
        ctx.save_for_backward(*[results[name] for name in ctx.saved_names], *clouds)

    def backward(ctx: Any, grads: list[Tensor]) -> tuple[Any, ...]:
        tensors = ctx.saved_tensors
        saved = dict(zip(ctx.saved_names, tensors, strict=False))
        if "places" not in saved:
            saved["places"] = find_places(operator, tensors[len(saved) :], ctx.request)
        named = dict(zip(ctx.request.names.split(), grads, strict=True))
        by_clouds = by_points(ctx.request, named, saved).split(ctx.sizes)
        return list(by_clouds), *[None] * len(ctx.request)

    register(
        name + _SIGNATURE,
        kernel,
        fake_products,
        backward=backward,
        setup_context=setup_context,
        reads_on_host=reads_on_host,
    )
    operator = getattr(torch.ops.lanewise, name)
    return operator
