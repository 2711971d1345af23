"""The stand-ins against their originals, on small and large inputs that nothing was tuned for."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.data import as_torch, random_array, torch
from bench.harness import Contest, Group, Target, optional
from bench.scans import numpy_voxelize, spconv, spconv_torch, tensorview
from bench.suites.calls import GRID, ROWS, cells, ids
from bench.suites.networks import contest as network


def generator(name: str, rows: int) -> Contest:
    from lanewise.compat import spconv as stand_in

    points = random_array((rows, 6), "float32")
    settings = list(GRID.voxel_size), list(GRID.point_range), 6, 5000, GRID.max_points

    def call(package: Any, views: Any) -> Any:
        made = getattr(package, name)(*settings)
        if name == "PointToVoxel":
            return partial(made, as_torch(points))
        return lambda: [part.numpy() for part in made.point_to_voxel(views.from_numpy(points))]

    original = spconv_torch if name == "PointToVoxel" else spconv
    ours = call(stand_in, stand_in.tensorview)
    return Contest(
        ours,
        lambda: all(map(np.array_equal, ours(), numpy_voxelize(GRID, points))),
        {"spconv": original and call(original, tensorview)},
    )


def layer(name: str, rows: int) -> Contest:
    features, coors, side = cells(rows)

    def build(package: Any, columns: int) -> Any:
        settings = (3, 2) if "Pool" in name else (columns, 24, 3)
        return package.SparseSequential(getattr(package, name)(*settings), package.ToDense())

    return network(build, lambda: (abs(features), np.int32(coors[:, 1:]), [side, side]))


def scatter(reduce: str, rows: int) -> Contest:
    from lanewise.compat import torch_scatter as stand_in

    src, index = as_torch(random_array((rows,), "float64")), as_torch(ids(rows, rows // 7))
    ours = partial(stand_in.scatter, src, index, dim_size=rows // 7, reduce=reduce)
    how = "amin" if reduce == "min" else reduce

    def with_torch() -> Any:
        out = src.new_zeros(rows // 7)
        return out.scatter_reduce_(0, index, src, how, include_self=reduce == "sum")

    real = optional("torch_scatter")
    peers = {"torch": with_torch}
    if real:
        peers["torch_scatter"] = partial(real.scatter, *ours.args, **ours.keywords)
    return Contest(ours, lambda: torch.allclose(ours(), with_torch()), peers)


CALLS = {
    generator: ["Point2VoxelCPU3d", "PointToVoxel"],
    layer: ["SubMConv2d", "SparseConv2d", "SparseMaxPool2d"],
    scatter: ["sum", "mean", "min"],
}


def groups() -> Iterator[Group]:
    for size, rows in ROWS.items() if torch else ():
        cases = {
            f"{contest.__name__} {name}": partial(contest, name, rows)
            for contest, names in CALLS.items()
            for name in names
        }
        title = f"{size} calls through the stand-ins"
        yield Group(title, cases, against_peer=Target(worst=1), one_thread_only=True)
