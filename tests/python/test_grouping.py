"""The paths that large clouds take, reached with tiny caches, and the order of summation."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import segment_reference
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


def far_cells(kind, axes):
    """Cells within int32 whose extents do not fit a key, and of which many repeat."""
    rng = np.random.default_rng(0)
    near, anywhere = rng.integers(0, 9, (3000, axes)), rng.integers(0, 2**31 - 9, (3000, axes))
    some = rng.random((3000, 1))
    cells = {
        "outliers": np.where(some < 0.002, anywhere, near + 2**30),
        "noise": np.where(some < 0.05, anywhere, near),
        "rim": np.where(some < 0.002, anywhere, 2**30 + rng.standard_t(2, near.shape) * 900),
        "two clusters": near + (some < 0.5) * (2**31 - 9),
        "many clusters": near + anywhere[rng.integers(0, 30, 3000)],
        "one dense axis": np.column_stack([near[:, 0] * 2**27, anywhere[:, 1:]]),
        "scattered": anywhere,
    }[kind]
    return cells.astype(np.int64)[rng.integers(0, 3000, 9000)]


@pytest.mark.parametrize(
    "kind",
    ["outliers", "noise", "rim", "two clusters", "many clusters", "one dense axis", "scattered"],
)
@pytest.mark.parametrize("absent", [0, 0.3, 0.995])
def test_cells_that_are_far_apart(kind, absent, tiny_caches):
    gone = np.random.default_rng(1).random(9000) < absent
    for axes, dtype in [(3, np.int32), (4, np.int32), (4, np.int64)]:
        coors = far_cells(kind, axes).astype(dtype)
        coors[gone, axes - 1] = -1
        cells, ids, counts = np.unique(coors[~gone], False, True, True, axis=0)
        result = lw.scatter_reduce(np.ones((9000, 1)), coors, "sum")
        assert_all_same(
            result[:3], (counts[:, None] * 1.0, cells.astype("i4"), counts.astype("i4"))
        )
        assert_same(result.voxel_ids[~gone], ids.ravel())
        assert (result.voxel_ids[gone] == -1).all()
    points = far_cells(kind, 3) * 2.0 - 2**31
    points[gone, 1] = np.nan
    points[:2] = [[-(2**31)] * 3, [2**31 - 1] * 3]
    for order in ("first_seen", "sorted"):
        expected = segment_reference.quantize(points, 1, 0, order)
        assert_all_same(lw.quantize(points, 1, order=order), expected)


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
