"""Each public call through each Python interface, on a small and a large input.

No kernel was tuned for these shapes and dtypes. A peer is what a user would write in its place, in
the library that holds the data.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import lanewise as lw
from bench.data import as_torch, random_array, torch
from bench.harness import Contest, Group, Target, optional

ROWS = {"small": 35, "large": 420_035}
GRID = lw.Voxelizer(voxel_size=(0.3, 0.3, 0.5), point_range=(-3, -3, -2, 3, 3, 2), max_points=9)


class Job(NamedTuple):
    """`ours` takes a module, `peer` NumPy, and `in_torch` PyTorch, before the inputs."""

    inputs: Callable[[int], list[Any]]
    ours: Callable[..., Any]
    peer: Callable[..., Any]
    in_torch: Callable[..., Any] | None = None  # None: `peer` suits both.
    has_operator: bool = True  # Whether lanewise.torch has the call.


def values(dtype: str, *row: int, count: int = 1) -> Callable[[int], list[Any]]:
    return lambda n: [random_array((n, *row), dtype, seed, count > 1) for seed in range(count)]


def ids(n: int, below: int) -> Any:
    return np.random.default_rng(0).integers(0, below, n)


def masked(n: int) -> list[Any]:
    return [ids(n, 10) == 0, random_array((n, 3), "int64")]


def segments(n: int) -> list[Any]:
    return [random_array((n,), "float64"), ids(n, n // 7)]


def cells(n: int) -> list[Any]:
    """Return features on distinct cells of a square grid, of which they fill a ninth."""
    side = 3 * int(n**0.5)
    y, x = np.divmod(np.random.default_rng(0).permutation(side * side)[:n], side)
    return [random_array((n, 5), "float32"), np.stack([0 * x, 0 * x, y, x], 1), side]


def paint(xp: Any, features: Any, coors: Any, side: int) -> Any:
    out = xp.zeros((1, features.shape[1], side, side), dtype=features.dtype)
    out[coors[:, 0], :, coors[:, -2], coors[:, -1]] = features
    return out


def group(xp: Any, cells: Any) -> Any:
    """Return each row's place among the sorted cells, through one packed key."""
    x, y, z = (cells - cells.min()).T
    return xp.unique((x * 4096 + y) * 4096 + z, return_inverse=True)[1]


def group_points(xp: Any, points: Any) -> Any:
    return group(xp, xp.asarray(xp.floor(points[:, :3] / 0.25), dtype=xp.int64))


def means(xp: Any, points: Any) -> Any:
    rows = group_points(xp, points)
    sums = xp.stack([xp.bincount(rows, column) for column in points.T], 1)
    return sums / xp.bincount(rows)[:, None]


def dynamic(xp: Any, points: Any) -> Any:
    low, size = xp.asarray(np.array([GRID.point_range[:3], GRID.voxel_size]))
    found = xp.floor((points[:, :3] - low) / size)
    inside = ((found >= 0) & (found < xp.asarray(GRID.grid_size))).all(1)
    return xp.where(inside[:, None], found[:, [2, 1, 0]], -1)


def in_boxes(xp: Any, points: Any, boxes: Any) -> Any:
    first = xp.full((len(points),), -1)
    for row, (cx, cy, cz, dx, dy, dz, turn) in reversed(list(enumerate(boxes.tolist()))):
        x, y, cos, sin = points[:, 0] - cx, points[:, 1] - cy, np.cos(turn), np.sin(turn)
        across = (abs(x * cos + y * sin) < dx / 2) & (abs(y * cos - x * sin) < dy / 2)
        first[across & (abs(points[:, 2] - cz) <= dz / 2)] = row
    return first


def mapped(points: Any) -> Any:
    grid = lw.VoxelMap(0.25)
    grid.add(points)
    return grid.points()


sigmoid = lw.fuse(lambda x: 1 / (1 + lw.exp(-x)))
cloud = values("float64", 6)
JOBS = {
    "swap_last2_axes": Job(
        values("int16", 11),
        lambda lw, x: lw.swap_last2_axes(x),
        lambda _, x: x.T.copy(),
        lambda _, x: x.T.contiguous(),
    ),
    "permute": Job(
        lambda n: [random_array((n // 35, 5, 7, 3), "float64")],
        lambda lw, x: lw.permute(x, (2, 0, 3, 1)),
        lambda _, x: x.transpose(2, 0, 3, 1).copy(),
        lambda _, x: x.permute(2, 0, 3, 1).contiguous(),
    ),
    "compare with a row": Job(
        lambda n: [random_array((n, 7), "int32"), random_array((7,), "int32", 1)],
        lambda lw, x, row: lw.compare(x, row, "ge"),
        lambda _, x, row: x >= row,
    ),
    "compare with a number": Job(
        values("int16", 9), lambda lw, x: lw.compare(x, 40, "ne"), lambda _, x: x != 40
    ),
    "count_true": Job(
        lambda n: [ids(9 * n, 3) == 0],
        lambda lw, mask: lw.count_true(mask),
        lambda xp, mask: xp.count_nonzero(mask),
        has_operator=False,
    ),
    "compress": Job(
        masked,
        lambda lw, mask, x: lw.compress(mask, x),
        lambda _, mask, x: x.compress(mask, 0),
        lambda _, mask, x: x[mask],
    ),
    "select": Job(
        lambda n: [ids(3 * n, 2).reshape(n, 3) == 0, *values("float64", 3, count=2)(n)],
        lambda lw, mask, a, b: lw.select(mask, a, b),
        lambda xp, mask, a, b: xp.where(mask, a, b),
        has_operator=False,
    ),
    "foreach_addcdiv": Job(
        values("float32", 3, count=3),
        lambda lw, a, b, c: lw.foreach_addcdiv([a, b], [b, c], [c, a], 0.3)[1],
        lambda _, a, b, c: [a + b / c * 0.3, b + c / a * 0.3][1],
        lambda xp, a, b, c: xp._foreach_addcdiv([a, b], [b, c], [c, a], 0.3)[1],
    ),
    "fuse": Job(
        values("float32", 5),
        lambda _, x: sigmoid(x),
        lambda xp, x: 1 / (1 + xp.exp(-x)),
        has_operator=False,
    ),
    "segment_reduce": Job(
        segments,
        lambda lw, x, ids: lw.segment_reduce(x, ids, len(x) // 7),
        lambda xp, x, ids: xp.bincount(ids, x, len(x) // 7),
    ),
    "gather_to_points": Job(
        lambda n: [random_array((n // 7, 5), "float32"), ids(n, n // 7)],
        lambda lw, x, ids: lw.gather_to_points(x, ids),
        lambda _, x, ids: x.take(ids, 0),
        lambda _, x, ids: x.index_select(0, ids),
    ),
    "scatter_reduce": Job(
        lambda n: [random_array((n, 1), "float64"), ids(3 * n, 41).reshape(n, 3)],
        lambda lw, x, coors: lw.scatter_reduce(x, coors, "sum").features,
        lambda xp, x, coors: xp.bincount(group(xp, coors), x[:, 0])[:, None],
    ),
    "bev_canvas": Job(
        cells,
        lambda lw, x, at, side: lw.bev_canvas(x, at, batch_size=1, grid_size=(side, side)),
        paint,
    ),
    "to_dense": Job(
        lambda n: [(made := cells(n))[0], made[1][:, 1:].copy(), made[2]],
        lambda lw, x, at, side: lw.to_dense(x, at, batch_size=1, spatial_shape=(side, side)),
        paint,
    ),
    "Voxelizer.dynamic": Job(cloud, lambda _, x: GRID.dynamic(x), dynamic, has_operator=False),
    "quantize": Job(
        cloud,
        lambda lw, x: lw.quantize(x, 0.25, order="sorted").inverse,
        group_points,
        has_operator=False,
    ),
    "downsample": Job(cloud, lambda lw, x: lw.downsample(x, 0.25), means, has_operator=False),
    "VoxelMap": Job(cloud, lambda _, x: mapped(x), means, has_operator=False),
    "points_in_boxes": Job(
        lambda n: [*cloud(n), random_array((3, 7), "float64", 1, positive=True)],
        lambda lw, x, boxes: lw.points_in_boxes(x, boxes),
        in_boxes,
        has_operator=False,
    ),
}
UNORDERED = {"downsample", "VoxelMap"}


def contest(name: str, rows: int, interface: str) -> Contest:
    job = JOBS[name]
    inputs = job.inputs(rows)
    peer = partial(job.peer, np, *inputs)
    if interface != "NumPy":
        inputs = [as_torch(x) if isinstance(x, np.ndarray) else x for x in inputs]
        peer = partial(job.in_torch or job.peer, torch, *inputs)
    ours = partial(job.ours, optional(interface) if "." in interface else lw, *inputs)

    def check() -> bool:
        results = [np.asarray(call()) for call in (ours, peer)]
        if name in UNORDERED:
            results = [np.sort(result, axis=0) for result in results]
        return results[0].shape == results[1].shape and np.allclose(*results)

    return Contest(ours, check, {"NumPy" if interface == "NumPy" else "torch": peer})


def groups() -> Iterator[Group]:
    for interface in ["NumPy", "PyTorch", "lanewise.torch"] if torch else ["NumPy"]:
        for size, rows in ROWS.items():
            cases = {
                name: partial(contest, name, rows, interface)
                for name, job in JOBS.items()
                if job.has_operator or interface != "lanewise.torch"
            }
            title = f"{size} calls through {interface}"
            yield Group(title, cases, against_peer=Target(worst=1), one_thread_only=True)
