import numpy as np
import pytest
import voxel_reference as reference
from references import FLOATS
from voxel_reference import SMALL, assert_all_same, assert_same, cloud

import lanewise as lw
from examples.simulate import simulate_scan

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about the infinities.


@pytest.mark.parametrize("dtype", FLOATS)
def test_mean_and_pillars(isa, dtype):
    for columns, order in [(3, "sorted"), (4, "first_seen"), (5, "sorted"), (9, "first_seen")]:
        voxelizer = lw.Voxelizer(**SMALL, max_voxels=300, order=order)
        points = cloud(2000, columns, dtype)
        expected = reference.voxelize(points, voxelizer)
        rest = expected.coors, expected.counts
        assert_all_same(
            voxelizer.mean(points), (reference.wide_mean(expected).astype(dtype), *rest)
        )
        for legacy, distance in np.ndindex(2, 2):
            features = reference.pillars(expected, voxelizer, legacy, distance)
            actual = voxelizer.pillars(points, legacy=legacy, with_distance=distance)
            assert_all_same(actual, (features, *rest))


def test_pillar_columns_by_example():
    voxelizer = lw.Voxelizer(voxel_size=(2, 2, 8), point_range=(0, 0, -4, 8, 8, 4), max_points=3)
    points = np.float32([[2, 6, 3, 0.5], [3, 7, 1, 0.25]])  # The cell's centre is (3, 7, 0).
    assert voxelizer.pillars(points).features.tolist() == [
        [[2, 6, 3, 0.5, -0.5, -0.5, 1, -1, -1, 3], [3, 7, 1, 0.25, 0.5, 0.5, -1, 0, 0, 1], [0] * 10]
    ]
    assert voxelizer.pillars(points, with_distance=True).features[0, 0, 10] == 7
    legacy = voxelizer.pillars(points, legacy=True, with_distance=True).features
    assert legacy[0, 1].tolist() == [0, 0, 1, 0.25, 0.5, 0.5, -1, 0, 0, 1, 1]


@pytest.fixture(scope="module", params=[np.float16, np.float32])
def scan(request):
    points = simulate_scan(30_000).astype(request.param)
    voxelizer = lw.Voxelizer.preset("kitti-pillars")
    return points, voxelizer, reference.voxelize(points, voxelizer)


def test_features_in_tiles(scan, threads):
    points, voxelizer, expected = scan
    assert_same(voxelizer.mean(points).features, reference.wide_mean(expected).astype(points.dtype))
    features = voxelizer.pillars(points).features
    assert_same(features, reference.pillars(expected, voxelizer, False, False))


@pytest.mark.parametrize("order", ["first_seen", "sorted"])
def test_a_batch_is_its_clouds_one_after_the_other(threads, order):
    voxelizer = lw.Voxelizer(**SMALL, max_voxels=200, order=order)
    clouds = [cloud(n, seed=n) for n in (0, 90_000, 5, 0, 50_000, 0)]

    def joined(parts):
        return np.concatenate(list(parts))

    def with_index(coors):
        return joined(np.insert(c, 0, b, axis=1) for b, c in enumerate(coors))

    for method in (voxelizer, voxelizer.mean, voxelizer.pillars):
        features, coors, counts = zip(*map(method, clouds), strict=True)
        assert_all_same(method(clouds), (joined(features), with_index(coors), joined(counts)))
    assert [len(c) for c in coors].count(200) == 2

    starts = np.cumsum([0, *map(len, coors)])
    ids = map(voxelizer.voxel_ids, clouds)
    ids = joined(np.where(i < 0, i, i + start) for i, start in zip(ids, starts, strict=False))
    assert_same(voxelizer.voxel_ids(tuple(clouds)), ids)
    assert_all_same(voxelizer.with_ids(clouds), (*voxelizer(clouds), ids))
    cells = with_index(reference.cells_of(points, voxelizer) for points in clouds)
    assert_same(voxelizer.dynamic(clouds), cells)
    totals = np.sum([voxelizer.statistics(points) for points in clouds], axis=0)
    assert voxelizer.statistics(clouds) == tuple(totals)


@pytest.mark.parametrize("dtype", FLOATS)
def test_statistics(dtype):
    voxelizer = lw.Voxelizer(**SMALL, max_voxels=300)
    points = cloud(3000, dtype=dtype)
    expected = reference.voxelize(points, voxelizer)
    finite = np.isfinite(reference.wide(points[:, :3])).all(axis=1)
    inside = reference.cells_of(points, voxelizer)[:, 0] >= 0
    statistics = voxelizer.statistics(points)
    assert statistics._asdict() == {
        "points": 3000,
        "kept": expected.counts.sum(),
        "not_finite": (~finite).sum(),
        "out_of_range": (finite & ~inside).sum(),
        "lost_to_max_points": (expected.ids >= 0).sum() - expected.counts.sum(),
        "lost_to_max_voxels": (inside & (expected.ids < 0)).sum(),
        "voxels": 300,
    }
    assert all(statistics)
