"""Voxelization against spconv and mmcv, and against itself on other inputs and settings."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from bench.bandwidth import read_and_fill
from bench.harness import Contest, Group, Target
from bench.scans import (
    PAIRS,
    SOURCE,
    load_scan,
    numpy_voxelize,
    peer_voxelizers,
    scan_cases,
)


def checked(voxelizer: lw.Voxelizer, points: NDArray[Any], **rivals: Any) -> Contest:
    def check() -> bool:
        return all(map(np.array_equal, voxelizer(points), numpy_voxelize(voxelizer, points)))

    return Contest(partial(voxelizer, points), check, **rivals)


def against_peers(voxelizer: lw.Voxelizer, points: NDArray[Any]) -> Contest:
    lw.release_memory()
    result = voxelizer(points)
    scratch = lw.release_memory()  # While the result lives, all idle memory was scratch.
    return checked(
        voxelizer,
        points,
        peers=peer_voxelizers(voxelizer, points),
        bandwidth=read_and_fill([points], result),
        notes={"scratch bytes a point": round(scratch / len(points))},
    )


def against_strategies(voxelizer: lw.Voxelizer, points: NDArray[Any]) -> Contest:
    names = ("voxel_size", "point_range", "max_points", "max_voxels")
    settings = {name: getattr(voxelizer, name) for name in names}
    small = voxelizer.grid_size[2] == 1
    peers = {
        strategy: partial(lw.Voxelizer(**settings, strategy=strategy), points)
        for strategy in ["grid"] * small + ["hash", "sort"]
    }
    return checked(voxelizer, points, peers=peers)


def degenerate(preset: str, scan: str, step: int) -> Contest:
    """A lattice through every `step`-th cell. With 0, all points share one cell."""
    voxelizer, real = lw.Voxelizer.preset(preset), load_scan(scan)
    shape = [-(-cells // step) if step else 1 for cells in voxelizer.grid_size[::-1]]
    cells = np.stack(np.unravel_index(np.arange(len(real)) % np.prod(shape), shape)[::-1], axis=1)
    points = real.copy()
    points[:, :3] = (cells * step + 0.5) * voxelizer.voxel_size + voxelizer.point_range[:3]
    return checked(voxelizer, points, peers={"the scan": partial(voxelizer, real)})


def groups() -> Iterator[Group]:
    def alone(title: str, cases: dict[str, Any], target: Target) -> Group:
        return Group(f"voxelize, {title}", cases, against_peer=target, one_thread_only=True)

    large = [(preset, scan) for preset, scan in PAIRS if scan != "1 sweep"]
    yield alone(SOURCE, scan_cases(against_peers), Target(4, 2))
    yield alone("auto against the best strategy", scan_cases(against_strategies), Target(worst=0.9))
    shapes = {"one cell": 0, "dense lattice": 1, "lattice of step 8": 8}
    cases = {
        f"{preset}, {name}": partial(degenerate, preset, scan, step)
        for preset, scan in large
        for name, step in shapes.items()
    }
    yield alone("degenerate clouds against a scan", cases, Target(worst=0.33))
