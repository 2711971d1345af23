"""downsample and quantize against small_gicp, Open3D and NumPy. Finding the bounds is included."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from bench.bandwidth import read_and_fill
from bench.harness import Call, Contest, Group, Target, optional
from bench.scans import SCANS, SOURCE, load_scan, street_map

small_gicp = optional("small_gicp")
open3d = optional("open3d")

SIZE = 0.1  # Metres.


def numpy_quantize(xyz: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """The fast way in NumPy: `unique` on one packed key, and not along an axis."""
    cells = np.floor(xyz.T / np.float64(SIZE), order="C").astype(np.int64)
    offsets = cells - cells.min(axis=1, keepdims=True)
    _, y, z = offsets.max(axis=1) + 1
    _, index, inverse, counts = np.unique(
        (offsets[0] * y + offsets[1]) * z + offsets[2], True, True, True
    )
    return cells[:, index].T, index, inverse, counts


def downsample(xyz: NDArray[Any]) -> Contest:
    """The peers get the points in their own containers, which are filled before the timing."""
    _, index, inverse, counts = numpy_quantize(xyz)
    sums = np.column_stack([np.bincount(inverse, column) for column in xyz.T])
    expected = (sums / counts[:, None])[np.argsort(index)]
    ours = partial(lw.downsample, xyz, SIZE)
    peer: Call | None = None
    other: Call | None = None
    if small_gicp:
        sample = partial(small_gicp.voxelgrid_sampling, small_gicp.PointCloud(xyz), SIZE)
        peer = lambda: sample(lw.get_num_threads())  # noqa: E731
    if open3d:
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(xyz.astype(np.float64)))
        other = partial(cloud.voxel_down_sample, SIZE)
    return Contest(
        ours,
        lambda: np.allclose(ours(), expected, rtol=1e-7, atol=1e-9),
        {"small_gicp": peer},
        read_and_fill([xyz], [ours()]),
        others={"Open3D": other},
    )


def quantize(xyz: NDArray[Any]) -> Contest:
    expected = numpy_quantize(xyz)
    in_numpy_order = partial(lw.quantize, xyz, SIZE, order="sorted")

    def check() -> bool:
        first_seen = lw.quantize(xyz, SIZE)
        return all(map(np.array_equal, in_numpy_order(), expected)) and np.array_equal(
            first_seen.index[first_seen.inverse], expected[1][expected[2]]
        )

    return Contest(
        partial(lw.quantize, xyz, SIZE),
        check,
        {"numpy": partial(numpy_quantize, xyz)},
        read_and_fill([xyz], lw.quantize(xyz, SIZE)),
        others={"ours, sorted": in_numpy_order},
        settles=False,
    )


def cases(contest: Callable[[NDArray[Any]], Contest]) -> dict[str, Callable[[], Contest]]:
    def case(load: Callable[[], NDArray[Any]], dtype: str) -> Callable[[], Contest]:
        return lambda: contest(np.ascontiguousarray(load()[:, :3], dtype))

    clouds = {name: partial(load_scan, name) for name in SCANS}
    clouds["map of 1M"] = partial(street_map, 1)
    found = {
        f"{name}, {dtype}": case(load, dtype)
        for name, load in clouds.items()
        for dtype in ("float32", "float64")
    }
    found["map of 1M, shuffled, float32"] = case(partial(street_map, 1, True), "float32")
    found["map of 10M, float32"] = case(partial(street_map, 10), "float32")
    found["map of 10M, shuffled, float32"] = case(partial(street_map, 10, True), "float32")
    return found


def groups() -> Iterator[Group]:
    yield Group(f"downsample, {SOURCE} and maps", cases(downsample), against_peer=Target(5, 3.5))
    yield Group(
        f"quantize, {SOURCE} and maps",
        cases(quantize),
        against_peer=Target(8),
        one_thread_only=True,
    )
