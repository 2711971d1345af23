"""Voxelization written down from its definition, one point at a time, and shared test data."""

import json
from types import SimpleNamespace

import numpy as np
from references import assert_same_bits

SMALL = {"voxel_size": (0.5, 0.4, 1.0), "point_range": (-4, -3, -2, 4, 3.4, 1), "max_points": 3}


def cloud(count, columns=4, dtype=np.float32, seed=0):
    """Points in and around the SMALL grid: crowded cells, cell edges and extreme values."""
    rng = np.random.default_rng(seed)
    points = rng.normal(0, 2, (count, columns))
    points[::3] = np.round(points[::3] * 10) / 10
    odd = rng.random(points.shape) < 0.02
    points[odd] = rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e38, -0.0, 1e-45], odd.sum())
    with np.errstate(over="ignore"):
        return points.astype(dtype)


def real_scans(folder):
    """Yields the float32 points of each case, its settings, and what mmcv gave for it."""
    cases = json.loads((folder / "expected.json").read_text())
    assert cases
    for case in cases:
        path = folder / case["file"]
        stored = np.float16 if "fp16" in path.name else np.float32
        values = np.load(path) if path.suffix == ".npy" else np.fromfile(path, stored)
        settings = {k: case[k] for k in ("voxel_size", "point_range", "max_points", "max_voxels")}
        yield values.reshape(-1, case["columns"]).astype(np.float32), settings, case


def wide(array):
    return array if array.dtype == np.float64 else array.astype(np.float32)


def assert_same(actual, expected):
    """Equal dtype, shape and bits, NaN payloads aside."""
    assert_same_bits(np.asarray(actual), np.asarray(expected), any_nan=True)


def assert_all_same(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        assert_same(one, other)


def cells_of(points, voxelizer):
    """int32 [N, 3] as z, y, x, with -1 outside the grid."""
    far = (np.abs(voxelizer.point_range) / np.tile(voxelizer.voxel_size, 2)).max() > 2**16
    xyz = points[:, :3].astype(np.float64) if far else wide(points[:, :3])
    size = np.array(voxelizer.voxel_size, xyz.dtype)
    low, high = np.array(voxelizer.point_range, xyz.dtype).reshape(2, 3)
    grid = np.floor(((high - low) / size).astype(np.float64) + 0.5)
    with np.errstate(all="ignore"):
        cells = np.floor((xyz - low) / size)
    inside = ((cells >= 0) & (cells < grid)).all(axis=1, keepdims=True)
    return np.where(inside, cells, -1).astype(np.int32)[:, ::-1]


def voxelize(points, voxelizer):
    cells = cells_of(points, voxelizer)
    members = {}
    for row, cell in enumerate(map(tuple, cells.tolist())):
        if cell[0] >= 0 and (cell in members or len(members) != voxelizer.max_voxels):
            members.setdefault(cell, []).append(row)
    names = sorted(members) if voxelizer.order == "sorted" else list(members)

    voxels = np.zeros((len(names), voxelizer.max_points, points.shape[1]), points.dtype)
    counts = np.zeros(len(names), np.int32)
    ids = np.full(len(points), -1, np.int64)
    for index, name in enumerate(names):
        kept = members[name][: voxelizer.max_points]
        voxels[index, : len(kept)] = points[kept]
        counts[index] = len(kept)
        ids[members[name]] = index
    coors = np.array(names, np.int32).reshape(-1, 3)
    return SimpleNamespace(
        padded=(voxels, coors, counts), voxels=voxels, coors=coors, counts=counts, ids=ids
    )


def blocked_sum(rows):
    """The sum over the first axis: blocks of 64 in order, and then pairs of neighbours."""
    with np.errstate(all="ignore"):
        zero = np.zeros(rows.shape[1:], rows.dtype)
        sums = [sum(rows[i : i + 64], zero) for i in range(0, len(rows), 64)]
        while len(sums) > 1:
            sums = [sum(sums[i + 1 : i + 2], sums[i]) for i in range(0, len(sums), 2)]
    return sums[0]


def wide_mean(result):
    # The padding's zeros change no sum.
    total = blocked_sum(wide(result.voxels).swapaxes(0, 1))
    return total / result.counts[:, None].astype(total.dtype)


def pillars(result, voxelizer, legacy, with_distance, with_z_offset=True):
    raw = wide(result.voxels).copy()
    size, low = np.array(voxelizer.voxel_size), np.array(voxelizer.point_range[:3])
    centre = result.coors[:, ::-1].astype(raw.dtype) * size.astype(raw.dtype)
    centre += (size / 2 + low).astype(raw.dtype)
    parts = [raw, raw[..., :3] - wide_mean(result)[:, None, :3], raw[..., :3] - centre[:, None]]
    axes = 3 if with_z_offset else 2
    parts[2] = parts[2][..., :axes]
    if legacy:
        raw[..., :axes] = parts[2]
    if with_distance:
        x, y, z = np.split(raw[..., :3], 3, axis=-1)
        parts.append(np.sqrt(x * x + y * y + z * z))
    features = np.concatenate(parts, axis=-1)
    features[np.arange(voxelizer.max_points) >= result.counts[:, None]] = 0
    return features.astype(result.voxels.dtype)
