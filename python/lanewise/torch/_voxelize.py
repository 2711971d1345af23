"""`Voxelizer` and `voxelize`."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any, SupportsFloat, SupportsIndex

import torch
from torch import Tensor

import lanewise as lw
from lanewise._voxelize import Order, Strategy
from lanewise.torch._register import refuse_traced_counts, register
from lanewise.torch._voxel_products import (
    Request,
    by_points,
    call,
    define_products,
    fake_products,
    find_places,
    products,
    will_need_places,
)

_VOXELS = " ".join(lw.Voxels._fields)
_operator = define_products("voxel_products", products)


def _stand_in_products(
    clouds: list[Tensor], names: str, size: Any, bounds: Any, *rest: Any
) -> list[Tensor]:
    """Round the settings as spconv and mmcv do, which ``torch.compile`` could not trace."""
    if clouds[0].dtype == torch.float64:
        exact = lw.Voxelizer(voxel_size=size, point_range=bounds, max_points=1)
        size, bounds = exact._grid_of_float32()
    return products(clouds, names, size, bounds, *rest)


# The stand-ins' operator is registered here, so that `import lanewise.torch` is enough to load a
# saved graph. The spconv stand-in cannot register it, because it does not import PyTorch.
define_products("_stand_in_voxel_products", _stand_in_products, reads_on_host=True)


class Voxelizer(lw.Voxelizer):
    """A `lanewise.Voxelizer` for tensors, whose results have gradients and stay in compiled graphs.

    Create it outside the compiled code. `statistics`, `into` and `grid_size_for` are plain calls.

    Args:
        static_shapes: Results have ``max_voxels`` rows for each cloud, whatever the points are. The
            unused rows come last, with coordinates of -1 and zeros elsewhere, as from `into`.
    """

    def __init__(
        self,
        *,
        voxel_size: Iterable[SupportsFloat],
        point_range: Iterable[SupportsFloat],
        max_points: SupportsIndex,
        max_voxels: SupportsIndex | None = None,
        order: Order = "first_seen",
        strategy: Strategy = "auto",
        static_shapes: bool = False,
    ) -> None:
        super().__init__(
            voxel_size=voxel_size,
            point_range=point_range,
            max_points=max_points,
            max_voxels=max_voxels,
            order=order,
            strategy=strategy,
        )
        if static_shapes and max_voxels is None:
            raise ValueError("Voxelizer: static_shapes needs max_voxels, which sets the shapes")
        self._static_shapes = bool(static_shapes)
        # torch.compile cannot trace the native call, so the size is computed here. It stays empty
        # for a grid that is valid only in float64.
        self._grid_size: tuple[int, ...] = ()
        with contextlib.suppress(ValueError):
            self._grid_size = super().grid_size

    @property
    def static_shapes(self) -> bool:
        return self._static_shapes

    @property
    def grid_size(self) -> tuple[int, ...]:
        """Cells along x, y and z: ``round((max - min) / size)``, for float32 points."""
        return self._grid_size or super().grid_size

    def _products(
        self, op: str, points: Any, *names: str, layout: tuple[bool, ...] = (False, False, True)
    ) -> tuple[Any, ...]:
        batched = isinstance(points, (list, tuple))
        if "statistics" in names or (batched and not points):
            return super()._products(op, points, *names, layout=layout)
        request = Request(" ".join(names), *self._settings, batched, self._static_shapes, *layout)
        return call(_operator, op, list(points) if batched else [points], request)

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {"static_shapes": self._static_shapes}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Voxelizer) and self._keywords() == other._keywords()

    __hash__ = lw.Voxelizer.__hash__


# Pickles name the class by this path, so they outlive any move of this file.
Voxelizer.__module__ = "lanewise.torch"


def voxelize(
    points: Tensor,
    *,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    max_points: int,
    max_voxels: int | None = None,
    order: Order = "first_seen",
) -> lw.Voxels:
    """`lanewise.voxelize` for one cloud, with a gradient from the voxels to the points."""
    refuse_traced_counts("voxelize", max_points=max_points, max_voxels=max_voxels)
    sizes, bounds = [float(size) for size in voxel_size], [float(bound) for bound in point_range]
    if isinstance(points, Tensor) and will_need_places([points]):
        request = Request(_VOXELS, sizes, bounds, max_points, max_voxels, order)
        return lw.Voxels(*call(_operator, "voxelize", [points], request))
    return lw.Voxels(
        *torch.ops.lanewise.voxelize(points, sizes, bounds, max_points, max_voxels, order)
    )


def _voxelize_context(ctx: Any, inputs: tuple[Any, ...], output: object) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.request = Request(_VOXELS, *inputs[1:])


def _voxelize_backward(ctx: Any, grad: Tensor, *_: object) -> tuple[Any, ...]:
    places = find_places(_operator, ctx.saved_tensors, ctx.request)
    return by_points(ctx.request, {"voxels": grad}, {"places": places}), *[None] * 5


register(
    "voxelize(Tensor points, float[] voxel_size, float[] point_range, SymInt max_points,"
    " SymInt? max_voxels, str order) -> (Tensor, Tensor, Tensor)",
    lambda points, *settings: tuple(products([points], _VOXELS, *settings)),
    lambda points, *settings: tuple(fake_products([points], _VOXELS, *settings)),
    backward=_voxelize_backward,
    setup_context=_voxelize_context,
    reads_on_host=True,
)
