"""Reads and voxelizes a scan with the installed package, and checks the voxels with NumPy."""

import os
import platform
import sys
from pathlib import Path

import numpy as np

import lanewise as lw

package = Path(lw.__file__).parent
assert package.is_relative_to(sys.prefix), f"{package} is not the installed package"
assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
assert not hasattr(lw._core, "force_isa"), "the package has the tests' hooks"

if os.environ.get("LANEWISE_DATA"):
    scan = Path(os.environ["LANEWISE_DATA"], "kitti_full_000002.bin")
else:
    scan = Path("synthetic.bin")
    np.random.default_rng(0).normal(0, 10, (50_000, 4)).astype(np.float32).tofile(scan)

points = lw.read_points(scan, columns=4)
voxels, coors, num_points = lw.voxelize(
    points, voxel_size=(1, 1, 1), point_range=(0, 0, -4, 40, 40, 36), max_points=5
)
origin = np.float32([-4, 0, 0])  # z, y, x
cells = np.floor(points[:, 2::-1] - origin)
cells = cells[((cells >= 0) & (cells < 40)).all(axis=1)]
unique, first, counts = np.unique(cells, axis=0, return_index=True, return_counts=True)
order = np.argsort(first)
assert len(coors) > 100
assert np.array_equal(coors, unique[order])
assert np.array_equal(num_points, np.minimum(counts[order], 5))
assert np.array_equal(np.floor(voxels[:, 0, 2::-1] - origin), coors)
print(
    f"ok: {sys.argv[1]}, Python {platform.python_version()}, NumPy {np.__version__}:"
    f" {len(coors)} voxels from {scan.name}"
)
