"""VoxelMap against KISS-ICP's map, and against one downsample call. A car takes a scan a metre."""

import copy
import itertools
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from bench.harness import Call, Contest, Group, Target, optional
from bench.scans import SOURCE, load_scan, street_map
from bench.suites.files import python

kiss_icp = optional("kiss_icp.pybind.kiss_icp_pybind")

SIZE = 0.1  # Metres.
MOST_CALLS = 200  # The harness makes no more on one and on all threads together.
SCRIPT = """import sys, numpy, lanewise
points = numpy.fromfile(sys.argv[1], "f4").reshape(-1, 4)
lanewise.downsample(points, float(sys.argv[3])).tofile(sys.argv[2])"""


def pose(step: int) -> NDArray[Any]:
    return np.eye(4) + step * np.eye(4, k=3)


def drive(cells: int) -> tuple[lw.VoxelMap, int]:
    """Return a map of so many cells, and its number of scans."""
    grid, steps = lw.VoxelMap(SIZE), 0
    while len(grid) < cells:
        grid.add(load_scan("KITTI"), pose=pose(steps))
        steps += 1
    return grid, steps


def adding(grids: list[lw.VoxelMap], steps: int) -> Call:
    """Each call adds the next scan to one of the maps, so that none grows far."""
    turns = ((grid, step) for step in itertools.count(steps) for grid in grids)

    def add() -> None:
        grid, step = next(turns)
        grid.add(load_scan("KITTI"), pose=pose(step))

    return add


def kiss_icp_adding(steps: int) -> Call | None:
    """KISS-ICP keeps one point in a voxel. It gets them placed, and in its own container."""
    if not kiss_icp:
        return None
    peer = kiss_icp._VoxelHashMap(SIZE, 1e9, 1)
    xyz = load_scan("KITTI")[:, :3].astype(np.float64)
    scans = (kiss_icp._Vector3dVector(xyz + pose(step)[:3, 3]) for step in itertools.count())
    for scan in itertools.islice(scans, steps):
        peer._add_points(scan)
    later = itertools.cycle(list(itertools.islice(scans, MOST_CALLS)))
    return lambda: peer._add_points(next(later))


def add_a_scan(against_small_map: bool) -> Contest:
    grid, steps = drive(10**7)
    peers: dict[str, Call | None]
    if against_small_map:
        small, few = drive(10**6)
        peers = {"ours, 1M cells": adding([copy.copy(small) for _ in range(12)], few)}
    else:
        peers = {"KISS-ICP": kiss_icp_adding(steps)}
    scan = load_scan("KITTI")
    return Contest(
        adding([grid], steps),
        lambda: np.array_equal(
            grid.cells[grid.find(scan)], np.floor(scan[:, :3] / np.float64(SIZE))
        ),
        peers,
        settles=False,
    )


def build(millions: int) -> Contest:
    points, length = street_map(millions), len(load_scan("KITTI"))
    whole = partial(lw.downsample, points, SIZE)

    def ours() -> Any:
        grid = lw.VoxelMap(SIZE)
        for start in range(0, len(points), length):
            grid.add(points[start : start + length])
        return grid.points()

    return Contest(
        ours, lambda: np.array_equal(ours(), whole()), {"one downsample": whole}, settles=False
    )


def command() -> Contest:
    folder = tempfile.TemporaryDirectory()
    street_map(25).tofile(Path(folder.name, "in.bin"))

    source, mine, theirs = (Path(folder.name, f"{name}.bin") for name in ("in", "mine", "theirs"))
    ours = partial(python, "-m", "lanewise", "downsample", source, "-o", mine, "--voxel-size", SIZE)
    script = partial(python, "-c", SCRIPT, source, theirs, SIZE)

    def check(_keeps_alive: object = folder) -> bool:
        ours()
        script()
        return mine.read_bytes() == theirs.read_bytes()

    return Contest(ours, check, {"a script": script}, settles=False)


def groups() -> Iterator[Group]:
    for title, against_small_map, target in ("KISS-ICP", False, 5), ("1M cells", True, 1 / 1.5):
        yield Group(
            f"VoxelMap.add against {title}, {SOURCE}",
            {"map of 10M cells": partial(add_a_scan, against_small_map)},
            against_peer=Target(target),
            in_smoke_run=False,
        )
    yield Group(
        f"VoxelMap scan by scan, {SOURCE}",
        {f"{millions}M points": partial(build, millions) for millions in (1, 10, 25)},
        against_peer=Target(1 / 1.3, 1 / 1.3),
    )
    yield Group(
        "lanewise downsample",
        {".bin of 25M points": command},
        against_peer=Target(1 / 1.25),
        in_smoke_run=False,
    )
