"""The manual's recipe against Open3D itself."""

import numpy as np
import pytest

import lanewise as lw

open3d = pytest.importorskip("open3d")


@pytest.mark.parametrize("size", [0.05, 0.3])
def test_downsample_gives_the_points_of_open3d(size):
    points = np.random.default_rng(0).normal([9, -4, 0, 0, 0, 0], 1, (200_000, 6))
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points[:, :3]))
    cloud.colors = open3d.utility.Vector3dVector(points[:, 3:])
    thinned = cloud.voxel_down_sample(size)
    theirs = np.hstack([thinned.points, thinned.colors])
    ours = lw.downsample(points, size, origin=points[:, :3].min(axis=0) - size / 2)
    np.testing.assert_allclose(
        ours[ours[:, 0].argsort()], theirs[theirs[:, 0].argsort()], atol=1e-12
    )
