"""The voxel engine against itself: more threads, more points, wider types, an earlier build."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from bench.bandwidth import bandwidth_loops
from bench.baseline import baseline
from bench.harness import Contest, Group, Target
from bench.scans import SOURCE, load_scan, numpy_voxelize, scan_cases, street_map

MAP = lw.Voxelizer(
    voxel_size=(0.1, 0.1, 0.1), point_range=(-100, -100, -5, 500, 100, 5), max_points=5
)
METHODS = {"mean": "mean", "voxel_ids": "voxel_ids", "hard voxels": "__call__"}


def is_right(voxelizer: lw.Voxelizer, points: NDArray[Any]) -> bool:
    return all(map(np.array_equal, voxelizer(points), numpy_voxelize(voxelizer, points)))


def has_right_ids(points: NDArray[Any]) -> bool:
    """A check that is quick on a large map: ids are in first-seen order, one for each cell."""
    _, coors, _, ids = MAP.with_ids(points)
    inside = ids >= 0
    in_order = (np.diff(np.maximum.accumulate(ids)) <= 1).all()
    distinct = len(np.unique(np.ravel_multi_index(coors.T, MAP.grid_size[::-1]))) == len(coors)
    cells = MAP.dynamic(points)
    return (
        in_order and distinct and np.array_equal(np.where(inside[:, None], coors[ids], -1), cells)
    )


@lru_cache
def map_is_right(millions: int, shuffled: bool, threads: int) -> bool:
    return has_right_ids(street_map(millions, shuffled))


def on_map(method: str, millions: int, shuffled: bool, peers: dict[str, Any]) -> Contest:
    points = street_map(millions, shuffled)
    lw.release_memory()
    result = getattr(MAP, method)(points)
    scratch = lw.release_memory()  # While the result lives, all idle memory was scratch.
    del result
    return Contest(
        partial(getattr(MAP, method), points),
        lambda: map_is_right(millions, shuffled, lw.get_num_threads()),
        peers,
        settles=False,
        notes={"scratch bytes a point": round(scratch / len(points))} if scratch else {},
    )


def alone(call: Callable[[], object]) -> dict[str, Any]:
    def on_one_thread() -> None:
        threads = lw.get_num_threads()
        lw.set_num_threads(1)
        call()
        lw.set_num_threads(threads)

    return {"one thread": on_one_thread}


def map_against_one_thread(method: str, millions: int, shuffled: bool) -> Contest:
    peers = alone(partial(getattr(MAP, method), street_map(millions, shuffled)))
    return on_map(method, millions, shuffled, peers)


def scan_against_one_thread(voxelizer: lw.Voxelizer, points: NDArray[Any]) -> Contest:
    call = partial(voxelizer, points)
    return Contest(call, partial(is_right, voxelizer, points), alone(call), settles=False)


def against_smaller_maps(small: int, large: int, shuffled: bool) -> Contest:
    points = street_map(small, shuffled)

    def as_many_points() -> None:
        for _ in range(large // small):
            MAP.mean(points)

    return on_map("mean", large, shuffled, {f"{large // small} x {small}M": as_many_points})


def against_baseline(voxelizer: lw.Voxelizer, points: NDArray[Any]) -> Contest:
    peer = None
    if earlier := baseline():
        earlier.set_num_threads(1)
        peer = partial(eval(repr(voxelizer), vars(earlier)), points)
    check = partial(is_right, voxelizer, points)
    return Contest(partial(voxelizer, points), check, {"make baseline": peer})


def against_narrow(method: str, scan: str, dtype: str, reach: float) -> Contest:
    """The same cells as on the argoverse2 grid, whose keys have 32 bits, but `reach` metres out."""
    narrow, points = lw.Voxelizer.preset("argoverse2"), load_scan(scan)
    voxelizer = lw.Voxelizer.preset("argoverse2", point_range=(-200, -200, -20, reach, reach, 20))
    given = points.astype(dtype)
    peers = {"float32, 32-bit keys": partial(getattr(narrow, method), points)}
    ours = partial(getattr(voxelizer, method), given)
    return Contest(ours, partial(is_right, voxelizer, given), peers)


def pack(millions: float) -> Contest:
    names = ["x", "y", "z", "intensity"]
    layout = {"names": names, "formats": ["f4"] * 4, "offsets": [0, 4, 8, 16], "itemsize": 32}
    words = np.random.default_rng(0).random((int(millions * 1e6), 8), np.float32)
    records, out = words.view(np.dtype(layout)).ravel(), np.empty((len(words), 4), np.float32)
    ours = partial(lw.pack_points, records, out=out)
    return Contest(
        ours,
        lambda: np.array_equal(ours(), words[:, [0, 1, 2, 4]]),
        {"numpy": lambda: np.stack([records[name] for name in names], 1, out=out)},
        bandwidth_loops([words], [out]),
        settles=False,
    )


def groups() -> Iterator[Group]:
    def single(title: str, cases: dict[str, Any], target: Target) -> Group:
        return Group(f"voxelize, {title}", cases, against_peer=target, one_thread_only=True)

    orders = {"": False, ", shuffled": True}
    yield single(f"{SOURCE} against the baseline", scan_cases(against_baseline), Target(1, 0.9))
    kinds = {"float64": ("f8", 200), "64-bit keys": ("f4", 6e3), "both": ("f8", 6e3)}
    kinds["a distant grid"] = "f4", 2e4
    for title, method in METHODS.items():
        cases = {
            f"{scan}, {name}": partial(against_narrow, method, scan, *kind)
            for scan in ("KITTI", "10 sweeps", "Waymo")
            for name, kind in kinds.items()
        }
        yield single(f"{title} of wide types against narrow ones", cases, Target(worst=0.71))
    yield Group(
        "voxelize, scans against one thread",
        scan_cases(scan_against_one_thread),
        several_threads_only=True,
    )
    for millions, gain in (1, 1.25), (10, 1.6):
        cases = {
            f"{title}{order}": partial(map_against_one_thread, method, millions, shuffled)
            for order, shuffled in orders.items()
            for title, method in METHODS.items()
        }
        title = f"voxelize, {millions}M points against one thread"
        yield Group(
            title,
            cases,
            against_peer=Target(gain),
            several_threads_only=True,
            in_smoke_run=millions == 1,
        )
    for small, large, most in (1, 10, 1.6), (10, 50, 1.2):
        cases = {
            f"mean{order}": partial(against_smaller_maps, small, large, shuffled)
            for order, shuffled in orders.items()
        }
        group = single(f"{large}M points against {small}M", cases, Target(worst=round(1 / most, 2)))
        yield replace(group, in_smoke_run=large == 10)
    yield Group("pack_points, 32-byte records", {f"{n}M": partial(pack, n) for n in (0.25, 8)})
