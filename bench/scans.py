"""LiDAR scans, and spconv and mmcv set up as their users do."""

import os
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from bench.data import as_torch, torch
from bench.harness import Call, optional
from examples.simulate import simulate_scan

spconv = optional("spconv.utils")
spconv_torch = optional("spconv.pytorch.utils")
tensorview = optional("cumm.tensorview")
mmcv = optional("mmcv.ops")

REAL = bool(os.environ.get("LANEWISE_DATA"))
# The file, its dtype, its points and its columns.
SCANS = {
    "KITTI": ("kitti_full_000002.bin", "float32", 126_891, 4),
    "1 sweep": ("nuscenes_lidar_top.pcd.bin", "float32", 34_688, 5),
    "10 sweeps": ("nuscenes_multisweep_fp16.bin", "float16", 271_156, 5),
    "Waymo": ("waymo_spconv_benchmark.npy", "float32", 198_130, 3),
}
PAIRS = [
    ("kitti-pillars", "KITTI"),
    ("kitti-second", "KITTI"),
    ("nuscenes-pillars", "1 sweep"),
    ("nuscenes-pillars", "10 sweeps"),
    ("nuscenes-centerpoint", "1 sweep"),
    ("nuscenes-centerpoint", "10 sweeps"),
    ("waymo-pillars", "Waymo"),
    ("waymo-centerpoint", "Waymo"),
]
SOURCE = "real scans" if REAL else "simulated scans"


@cache
def load_scan(name: str, shuffled: bool = False) -> NDArray[np.float32]:
    """The real scan from LANEWISE_DATA, or else a simulated one of its size."""
    if shuffled:
        return np.random.default_rng(0).permutation(load_scan(name))
    file, dtype, count, columns = SCANS[name]
    if not REAL:
        return np.ascontiguousarray(simulate_scan(count)[:, [0, 1, 2, 3, 3][:columns]])
    path = Path(os.environ["LANEWISE_DATA"], file)
    values = np.load(path) if path.suffix == ".npy" else np.fromfile(path, dtype)
    return np.ascontiguousarray(values.reshape(-1, columns), np.float32)


@lru_cache(2)
def street_map(millions: int, shuffled: bool = False) -> NDArray[np.float32]:
    """The KITTI scan as a car would accumulate it, with one scan for each metre."""
    scan = load_scan("KITTI")
    moves = np.zeros((millions * 10**6 // len(scan) + 1, 1, 4), np.float32)
    moves[:, 0, 0] = np.arange(len(moves))
    points = (scan + moves).reshape(-1, 4)[: millions * 10**6]
    return points[np.random.default_rng(0).permutation(len(points))] if shuffled else points


def scan_cases(contest: Any, kind: str = "") -> dict[str, Any]:
    """`contest(voxelizer, points)` for each preset whose name has `kind`, in both point orders."""

    def case(preset: str, scan: str, shuffled: bool) -> Any:
        return lambda: contest(lw.Voxelizer.preset(preset), load_scan(scan, shuffled))

    return {
        f"{preset}, {scan}{', shuffled' * shuffled}": case(preset, scan, shuffled)
        for preset, scan in PAIRS
        for shuffled in (False, True)
        if kind in preset
    }


def peer_voxelizers(voxelizer: lw.Voxelizer, points: NDArray[Any]) -> dict[str, Call | None]:
    """Calls that return arrays the caller owns. spconv has two interfaces, and both are timed."""
    size, bounds = list(voxelizer.voxel_size), list(voxelizer.point_range)
    settings = size, bounds, points.shape[1], voxelizer.max_voxels, voxelizer.max_points
    tensor = as_torch(points)
    calls: dict[str, Call | None] = dict.fromkeys(["spconv", "spconv.pytorch", "mmcv"])
    if spconv and tensorview:
        plain, view = spconv.Point2VoxelCPU3d(*settings), tensorview.from_numpy(points)
        calls["spconv"] = lambda: [part.numpy() for part in plain.point_to_voxel(view)]
    if spconv_torch and torch:
        generator = spconv_torch.PointToVoxel(*settings)
        calls["spconv.pytorch"] = lambda: generator(tensor)
    if mmcv:
        module = mmcv.Voxelization(size, bounds, voxelizer.max_points, voxelizer.max_voxels)
        calls["mmcv"] = lambda: module(tensor)
    return calls


def numpy_voxelize(voxelizer: lw.Voxelizer, points: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """The right result, to check ours against when no peer is installed."""
    distant = (
        np.abs(np.reshape(voxelizer.point_range, (2, 3))) / voxelizer.voxel_size
    ).max() > 2**16
    dtype = np.float64 if distant else points.dtype
    low, size = np.array([voxelizer.point_range[:3], voxelizer.voxel_size], dtype)
    cells = np.floor((points[:, :3] - low) / size)
    inside = ((cells >= 0) & (cells < voxelizer.grid_size)).all(axis=1)
    points, cells = points[inside], cells[inside, ::-1].astype(np.int32)
    keys = np.ravel_multi_index(cells.T, voxelizer.grid_size[::-1])
    by_cell = np.argsort(keys, kind="stable")
    _, starts, counts = np.unique(keys[by_cell], return_index=True, return_counts=True)
    chosen = np.argsort(by_cell[starts])[: voxelizer.max_voxels]
    starts, counts = starts[chosen], np.minimum(counts[chosen], voxelizer.max_points)
    voxels = np.zeros((len(chosen), voxelizer.max_points, points.shape[1]), points.dtype)
    for slot in range(voxelizer.max_points):
        voxels[counts > slot, slot] = points[by_cell[starts[counts > slot] + slot]]
    return voxels, cells[by_cell[starts]], counts
