"""The paths that large clouds take, reached with tiny caches, and the order of summation."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import voxel_reference as reference
from thread_watch import on_threads
from voxel_reference import assert_all_same, assert_same, blocked_sum, wide

import lanewise as lw


def crowded_cloud(cells):
    """Random cells, a quarter of the points in one of them, and a stretch with no valid point."""
    rng = np.random.default_rng(0)
    points = rng.random((5000, 4))[rng.integers(0, 5000, 24_000)] * [*cells, 1]
    points[rng.random(len(points)) < 0.25, :3] = 0.5
    points[6000:11_000, 1] = -1
    points[:, 3] = rng.normal(size=len(points))
    return points.astype(np.float32)


@pytest.fixture(scope="module", params=[(40, 30, 9), (2**20, 2**19, 2**9)], ids=["narrow", "wide"])
def crowded(request):
    """The cloud, and the settings and results of four voxelizers."""
    points, cases = crowded_cloud(request.param), []
    grid = {"voxel_size": (1, 1, 1), "point_range": (0, 0, 0, *request.param), "max_points": 5}
    for order in ("first_seen", "sorted"):
        for max_voxels in (None, 2500):
            settings = grid | {"order": order, "max_voxels": max_voxels}
            cases.append((settings, reference.voxelize(points, lw.Voxelizer(**settings))))
    return points, cases


def test_parts_and_tiles_give_the_definition(crowded, tiny_caches, isa, threads):
    points, cases = crowded
    for settings, expected in cases:
        for strategy in ["hash", "sort"] + ["grid"] * (settings["point_range"][3] < 100):
            voxelizer = lw.Voxelizer(**settings, strategy=strategy)
            assert_all_same(voxelizer.with_ids(points), (*expected.padded, expected.ids))
            assert_same(voxelizer.mean(points).features, reference.wide_mean(expected))
            assert voxelizer.statistics(points).kept == expected.counts.sum()


@pytest.mark.parametrize("count", [2, 7])
def test_grouping_itself_is_shared(crowded, tiny_caches, count):
    points, [(settings, expected), *_] = crowded
    with on_threads(count):  # Ids need no tiles, so only the grouping can have used the threads.
        assert_same(lw.Voxelizer(**settings).voxel_ids(points), expected.ids)


def test_the_default_thread_count_may_change_during_a_call(crowded, tiny_caches):
    points, [(settings, expected), *_] = crowded
    voxelizer = lw.Voxelizer(**settings)
    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(lambda: [voxelizer.voxel_ids(points) for _ in range(40)])
        while not results.done():
            lw.set_num_threads(8 if lw.get_num_threads() == 1 else 1)
    lw.set_num_threads(0)
    for ids in results.result():
        assert_same(ids, expected.ids)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_sums_follow_the_one_order(isa, threads, dtype):
    sizes = [1, 63, 64, 65, 128, 129, 192, 193, 256, 257, 449, 512, 513, 1000, 1921]
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    voxelizer = lw.Voxelizer(
        voxel_size=(1, 1, 1), point_range=(0, 0, 0, 16, 1, 1), max_points=2**31 - 1, order="sorted"
    )
    for columns in (4, 5, 19):
        points = rng.random((len(ids), columns)) * 0.9
        points[:, 0] += ids
        points = points.astype(dtype)
        sums = np.array([blocked_sum(wide(points[ids == i])) for i in range(len(sizes))])
        means = (sums / np.array(sizes, sums.dtype)[:, None]).astype(dtype)
        coors = voxelizer.dynamic(points)
        assert_same(lw.scatter_reduce(points, coors, "sum").features, sums.astype(dtype))
        assert_same(lw.scatter_reduce(points, coors, "mean").features, means)
        assert_same(voxelizer.mean(points).features, means)


@pytest.mark.parametrize("count", [10**3, 10**6])
def test_the_error_of_a_mean_does_not_grow(count):
    points = (np.random.default_rng(0).random((count, 3)) + np.array([5000, 5000, 10])).astype("f4")
    voxelizer = lw.Voxelizer(
        voxel_size=(2, 2, 2), point_range=(5000, 5000, 10, 5002, 5002, 12), max_points=count
    )
    exact = points.mean(axis=0, dtype=np.float64)
    scattered = lw.scatter_reduce(points, voxelizer.dynamic(points), "mean").features[0]
    from_pillars = points[0] - voxelizer.pillars(points).features[0, 0, 3:6]
    for mean in (voxelizer.mean(points).features[0], scattered, from_pillars):
        np.testing.assert_allclose(mean, exact, rtol=3e-7)
