"""Means, pillar features, scatter-reduce and the canvas against what detectors do in PyTorch."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from bench.bandwidth import read_and_fill
from bench.data import as_torch, random_array, torch
from bench.harness import Call, Contest, Group, Target
from bench.scans import (
    SOURCE,
    load_scan,
    numpy_voxelize,
    peer_voxelizers,
    scan_cases,
)


def after_spconv(
    voxelizer: lw.Voxelizer, points: NDArray[Any], step: Callable[..., Any]
) -> dict[str, Call | None]:
    def both(voxelize: Any) -> Any:
        return step(*map(torch.as_tensor, voxelize()))

    return {
        f"{name} + torch": call and torch and partial(both, call)
        for name, call in peer_voxelizers(voxelizer, points).items()
        if "spconv" in name
    }


def torch_mean(voxels: Any, coors: Any, counts: Any) -> Any:
    return voxels.sum(1) / counts[:, None]


def mean(voxelizer: lw.Voxelizer, points: NDArray[Any]) -> Contest:
    def check() -> bool:
        expected = torch_mean(*numpy_voxelize(voxelizer, points))  # It suits NumPy too.
        return np.allclose(voxelizer.mean(points).features, expected, atol=1e-4)

    peers = after_spconv(voxelizer, points, torch_mean)
    bandwidth = read_and_fill([points], voxelizer.mean(points))
    return Contest(partial(voxelizer.mean, points), check, peers, bandwidth)


def pillars(voxelizer: lw.Voxelizer, points: NDArray[Any]) -> Contest:
    size = np.float32(voxelizer.voxel_size)
    first_centre = size / 2 + np.float32(voxelizer.point_range[:3])

    def decorate(library: Any, voxels: Any, coors: Any, counts: Any) -> Any:
        xyz = voxels[:, :, :3]
        centres = coors[:, [2, 1, 0]] * library.asarray(size) + library.asarray(first_centre)
        means = torch_mean(xyz, coors, counts)
        features = library.concatenate([voxels, xyz - means[:, None], xyz - centres[:, None]], 2)
        features *= (library.arange(voxels.shape[1]) < counts[:, None])[:, :, None]
        return features

    def check() -> bool:
        expected = decorate(np, *numpy_voxelize(voxelizer, points))
        return np.allclose(voxelizer.pillars(points).features, expected, atol=1e-4)

    peers = after_spconv(voxelizer, points, partial(decorate, torch))
    bandwidth = read_and_fill([points], voxelizer.pillars(points))
    return Contest(partial(voxelizer.pillars, points), check, peers, bandwidth)


def scatter(preset: str, scan: str, columns: int, reduce: str) -> Contest:
    voxelizer = lw.Voxelizer.preset(preset)
    coors = voxelizer.dynamic(load_scan(scan, shuffled=True))
    coors = coors[coors[:, 0] >= 0]
    features = random_array((len(coors), columns), "float32")
    nx, ny, _ = voxelizer.grid_size

    def with_torch(features: Any, coors: Any) -> Any:
        # On one key a row, as detectors do: torch.unique(dim=0) is far slower.
        keys = (coors[:, 0] * ny + coors[:, 1]) * nx + coors[:, 2]
        cells, ids = torch.unique(keys, return_inverse=True)
        how = "amax" if reduce == "max" else reduce
        out = features.new_empty(len(cells), columns)
        out.scatter_reduce_(0, ids[:, None].expand_as(features), features, how, include_self=False)
        return out, torch.stack([cells // (nx * ny), cells // nx % ny, cells % nx], 1)

    def check() -> bool:
        keys = np.ravel_multi_index(coors.T, voxelizer.grid_size[::-1])
        _, ids, counts = np.unique(keys, return_inverse=True, return_counts=True)
        expected = np.full((len(counts), columns), -math.inf if reduce == "max" else 0, np.float32)
        (np.maximum if reduce == "max" else np.add).at(expected, ids, features)
        if reduce == "mean":
            expected /= counts[:, None].astype(np.float32)
        actual = lw.scatter_reduce(features, coors, reduce).features
        exact = (counts <= 64) | (reduce == "max")  # Longer sums have another order than NumPy's.
        close = np.allclose(actual, expected, 1e-5, 1e-3)
        return close and np.array_equal(actual[exact], expected[exact])

    peers = {"torch": torch and partial(with_torch, as_torch(features), as_torch(coors))}
    ours = partial(lw.scatter_reduce, features, coors, reduce)
    return Contest(ours, check, peers, read_and_fill([features, coors], ours()))


def canvas(preset: str, scan: str) -> Contest:
    voxelizer = lw.Voxelizer.preset(preset)
    coors = voxelizer([load_scan(scan, shuffled=True)] * 2).coors
    features = random_array((len(coors), 64), "float32")
    nx, ny, _ = voxelizer.grid_size
    ours = partial(lw.bev_canvas, features, coors, batch_size=2, grid_size=(nx, ny))

    def paint(library: Any, features: Any, coors: Any) -> Any:
        out = library.zeros((2, 64, ny * nx), dtype=features.dtype)
        out[coors[:, 0], :, coors[:, 2] * nx + coors[:, 3]] = features
        return out.reshape(2, 64, ny, nx)

    return Contest(
        ours,
        lambda: np.array_equal(ours(), paint(np, features, coors)),
        {"torch": torch and partial(paint, torch, as_torch(features), as_torch(coors))},
        read_and_fill([features, coors], [ours()]),
    )


def groups() -> Iterator[Group]:
    def alone(title: str, cases: dict[str, Any], times: float | None) -> Group:
        return Group(f"{title}, {SOURCE}", cases, against_peer=Target(times), one_thread_only=True)

    yield alone("voxel means", scan_cases(mean), 8)
    yield alone("pillar features", scan_cases(pillars, "pillars"), 8)
    pairs = [("kitti-pillars", "KITTI"), ("waymo-pillars", "Waymo"), ("waymo-centerpoint", "Waymo")]
    cases = {
        f"{preset}, {reduce} of {columns} columns": partial(scatter, preset, scan, columns, reduce)
        for preset, scan in pairs
        for columns in (4, 64)
        for reduce in ("sum", "mean", "max")
    }
    yield alone("scatter-reduce", cases, 5)
    cases = {
        f"{preset}, 2 x 64 channels": partial(canvas, preset, scan) for preset, scan in pairs[:2]
    }
    yield alone("bird's-eye canvas", cases, None)
