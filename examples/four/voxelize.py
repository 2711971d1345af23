"""Voxelization, as a Python call and as an Ascend C kernel. Each is checked against NumPy."""

from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise import ascendc

KERNEL = Path(__file__).resolve().parents[2] / "ascend/kernels/voxelize"
GRID = {"voxel_size": [0.5, 0.5, 4], "point_range": [0, 0, 0, 4, 4, 4]}
MAX_POINTS, MAX_VOXELS = 5, 100

points = np.random.default_rng(0).uniform(0, 4, (300, 4)).astype("float32")

# Voxels are numbered by their first point, and each keeps its first points.
cells = np.floor(points[:, :3] / np.float32(GRID["voxel_size"])).astype("int32")[:, ::-1]
coors = cells[np.sort(np.unique(cells, axis=0, return_index=True)[1])]
voxels = np.zeros((len(coors), MAX_POINTS, 4), "float32")
for voxel, cell in zip(voxels, coors, strict=True):
    kept = points[(cells == cell).all(1)][:MAX_POINTS]
    voxel[: len(kept)] = kept
print(f"{len(points)} points fill {len(coors)} voxels.")

result = lw.Voxelizer(**GRID, max_points=MAX_POINTS, max_voxels=MAX_VOXELS)(points)
assert np.array_equal(result.voxels, voxels) and np.array_equal(result.coors, coors)
print("lanewise.Voxelizer equals NumPy.")

# The kernel writes as many rows as there are voxels, and their number.
out_voxels = np.empty((MAX_VOXELS, MAX_POINTS, 4), "float32")
out_coors, num_points, count = (np.empty(n, "int32") for n in [(MAX_VOXELS, 3), MAX_VOXELS, 1])
kernel = ascendc.load(KERNEL / "kernel.cpp", tiling=KERNEL / "host.cpp").voxelize
report = kernel(points, out_voxels, out_coors, num_points, count, attrs=GRID, partial_outputs=True)
assert np.array_equal(out_voxels[: count[0]], voxels)
assert np.array_equal(out_coors[: count[0]], coors)
print(f"The Ascend C kernel equals NumPy on {report.blocks} cores ({report}).")
