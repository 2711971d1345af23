import hashlib

import numpy as np
import pytest
import voxel_reference as reference
from references import FLOATS, HALVES, unaligned
from voxel_reference import SMALL, assert_all_same, assert_same, cloud

import lanewise as lw
from examples.simulate import simulate_scan

STRATEGIES = ["auto", "grid", "hash", "sort"]
ORDERS = ["first_seen", "sorted"]


def test_real_scans_match_mmcv_by_sha256(clouds, isa, threads):
    fit_a_table = set()
    for points, settings, row in reference.real_scans(clouds):
        small = np.prod(lw.Voxelizer(**settings).grid_size) < 50e6
        fit_a_table.add(small)
        results = [
            lw.voxelize(points, **settings, strategy=s) for s in STRATEGIES if small or s != "grid"
        ]
        assert len(results[0].coors) == row["voxel_count"]
        assert results[0].num_points.sum() == row["points_kept"]
        for name, digest in row["sha256"].items():
            assert hashlib.sha256(getattr(results[0], name)).hexdigest() == digest
        for result in results[1:]:
            assert all(map(np.array_equal, result, results[0]))
    assert fit_a_table == {False, True}


@pytest.fixture(scope="module")
def large():
    """A cloud that is large enough for tiles and threads, and its results in both orders."""
    points = np.tile(simulate_scan(30_000), (1, 2))[:, :5]
    settings = {"max_voxels": 9000, "max_points": 32}
    voxelizers = [
        lw.Voxelizer.preset("waymo-pillars", voxel_size=(0.1, 0.1, 6), order=o, **settings)
        for o in ORDERS
    ]
    return points, [(v, reference.voxelize(points, v)) for v in voxelizers]


def test_tiles_and_threads(large, isa, threads):
    points, cases = large
    for voxelizer, expected in cases:
        assert len(expected.coors) == voxelizer.max_voxels
        assert_all_same(voxelizer.with_ids(points), (*expected.padded, expected.ids))


def test_a_million_points_give_the_same_on_any_thread_count():
    points = np.tile(cloud(10_007), (100, 1))
    voxelizer = lw.Voxelizer(**SMALL | {"max_points": 1000})
    results = []
    try:
        for threads in (1, 2, 7):
            lw.set_num_threads(threads)
            results.append((*voxelizer.with_ids(points), voxelizer.dynamic(points)))
    finally:
        lw.set_num_threads(0)
    assert_same(results[0][3], np.tile(reference.voxelize(points[:10_007], voxelizer).ids, 100))
    for result in results[1:]:
        assert_all_same(result, results[0])


@pytest.mark.parametrize("dtype", FLOATS)
def test_sizes_around_the_vector_width(isa, dtype):
    voxelizer = lw.Voxelizer(**SMALL)
    for columns in (3, 4, 5, 6, 7):
        for count in (0, 1, 3, 4, 5, 8, 9, 15, 16, 17, 32, 33, 200):
            points = cloud(count, columns, dtype, seed=count)
            assert_all_same(voxelizer(points), reference.voxelize(points, voxelizer).padded)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("max_voxels", [None, 1, 100, 2**40])
def test_strategies_orders_and_limits(strategy, order, max_voxels):
    voxelizer = lw.Voxelizer(**SMALL, max_voxels=max_voxels, order=order, strategy=strategy)
    points = cloud(3000)
    expected = reference.voxelize(points, voxelizer)
    assert_all_same(voxelizer.with_ids(points), (*expected.padded, expected.ids))
    assert_same(voxelizer.voxel_ids(points), expected.ids)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("strategy", ["hash", "sort"])
@pytest.mark.parametrize(
    "cells",
    [(1, 1, 1), (65536, 65536, 1), (1, 2048, 2**21), (65537, 65536, 1), (2**21, 2**21, 2**22)],
)
def test_keys_of_0_to_64_bits(cells, strategy, order):
    voxelizer = lw.Voxelizer(
        voxel_size=(1, 1, 1),
        point_range=(0, 0, 0, *cells),
        max_points=2,
        order=order,
        strategy=strategy,
    )
    rng = np.random.default_rng(0)
    distinct = np.vstack([rng.random((1000, 3)) * cells, np.subtract(cells, 0.5), [0, 0, 0]])
    points = rng.permutation(np.tile(distinct, (3, 1))).astype(np.float32)
    assert_all_same(voxelizer(points), reference.voxelize(points, voxelizer).padded)
    assert_same(voxelizer.dynamic(points), reference.cells_of(points, voxelizer))


@pytest.mark.parametrize("dtype", HALVES)
def test_every_16_bit_pattern(isa, dtype):
    points = np.zeros((65536, 3), dtype)
    voxelizer = lw.Voxelizer.preset("waymo-centerpoint")
    for axis in range(3):
        points[:] = 0
        points[:, axis] = np.arange(65536, dtype=np.uint16).view(dtype)
        assert_same(voxelizer.dynamic(points), reference.cells_of(points, voxelizer))


VIEWS = {
    "three columns of six": lambda p: p[:, :3],
    "four columns of six": lambda p: p[:, 1:5],
    "every other column": lambda p: p[:, ::2],
    "every third row": lambda p: p[::3],
    "reversed rows": lambda p: p[::-1],
    "reversed columns": lambda p: p[:, ::-1],
    "one row repeated": lambda p: np.broadcast_to(p[2] * 0, p.shape),
    "fortran": np.asfortranarray,
    "unaligned": unaligned,
}


@pytest.mark.parametrize("view", VIEWS)
def test_views_equal_their_contiguous_copies(isa, view):
    voxelizer = lw.Voxelizer(**SMALL)
    for dtype in (np.float16, np.float32, np.float64):
        points = VIEWS[view](cloud(300, 6, dtype))
        for method in (voxelizer, voxelizer.mean, voxelizer.pillars):
            assert_all_same(method(points), method(np.array(points, order="C")))


def test_the_cell_decides_and_not_the_range(isa):
    def kept(preset, *point):
        return len(lw.Voxelizer.preset(preset)(np.tile(np.float32(point), (40, 1))).coors)

    assert kept("waymo-centerpoint", 75.2, 0, 0) == 1
    assert kept("kitti-pillars", 1, 39.679996, 0) == 0


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_long_batch_of_tiny_and_larger_clouds(threads, tiny_caches, strategy):
    voxelizer = lw.Voxelizer(**SMALL, max_voxels=90, strategy=strategy)
    clouds = [cloud(count, 8, np.float16)[:, ::2] for count in [0, 1, 256, 257, 40, 3000] * 5]
    clouds[2] = clouds[2].copy()
    batch, alone = voxelizer.with_ids(clouds), [voxelizer.with_ids(c) for c in clouds]
    starts = np.cumsum([0] + [len(part.coors) for part in alone])
    ids = [np.where(p.voxel_ids < 0, -1, p.voxel_ids + starts[b]) for b, p in enumerate(alone)]
    assert_same(batch.voxel_ids, np.concatenate(ids))
    assert_same(batch.coors, np.vstack([np.insert(p.coors, 0, b, 1) for b, p in enumerate(alone)]))
    for method in (voxelizer, voxelizer.mean, voxelizer.pillars):
        assert_same(method(clouds)[0], np.concatenate([method(c)[0] for c in clouds]))
    totals = np.sum([voxelizer.statistics(c) for c in clouds], axis=0)
    assert voxelizer.statistics(clouds) == tuple(totals)


def test_presets():
    assert {name: lw.Voxelizer.preset(name).grid_size for name in lw.Voxelizer.presets()} == {
        "kitti-pillars": (432, 496, 1),
        "kitti-second": (1408, 1600, 40),
        "nuscenes-pillars": (512, 512, 1),
        "nuscenes-centerpoint": (1440, 1440, 40),
        "waymo-pillars": (468, 468, 1),
        "waymo-centerpoint": (1504, 1504, 40),
        "argoverse2": (4000, 4000, 200),
    }
    voxelizer = lw.Voxelizer.preset("kitti-second", max_voxels=None, order="sorted")
    assert (voxelizer.max_points, voxelizer.max_voxels, voxelizer.order) == (5, None, "sorted")
    assert eval(repr(voxelizer), vars(lw)) == voxelizer != lw.Voxelizer.preset("kitti-second")
    with pytest.raises(AttributeError):
        voxelizer.max_points = 3
    with pytest.raises(ValueError, match=r"unknown preset 'kitti'.*kitti-pillars"):
        lw.Voxelizer.preset("kitti")


@pytest.mark.parametrize(
    ("settings", "error", "words"),
    [
        ({"voxel_size": (1, 1)}, ValueError, "voxel_size .* 3 numbers"),
        ({"voxel_size": 0.1}, TypeError, "voxel_size .* 3 numbers"),
        ({"voxel_size": "111"}, TypeError, "voxel_size .* 3 numbers"),
        ({"voxel_size": (1, 1, 100)}, ValueError, "0 cells along z"),
        ({"voxel_size": (1e-10, 1, 1)}, ValueError, "cells along x"),
        ({"voxel_size": (1e-7,) * 3}, ValueError, "at most 64"),
        ({"voxel_size": (1e-3,) * 3, "strategy": "grid"}, ValueError, "'grid' would need .* MiB"),
        ({"point_range": (0, 0, 0, 1, 1, np.inf)}, ValueError, "point_range .* along z"),
        ({"max_points": 0}, ValueError, "max_points is 0"),
        ({"max_points": 2**31}, ValueError, "max_points is 2147483648"),
        ({"max_points": 2**70}, ValueError, "max_points"),
        ({"max_points": 2.5}, TypeError, "max_points is 2.5"),
        ({"max_voxels": -1}, ValueError, "max_voxels is -1"),
        ({"order": "random"}, ValueError, "order"),
        ({"strategy": "tree"}, ValueError, "strategy"),
    ],
)
def test_bad_settings(settings, error, words):
    with pytest.raises(error, match=words):
        lw.Voxelizer(**SMALL | settings)


@pytest.mark.parametrize(
    ("points", "error", "words"),
    [
        (np.zeros(3, np.float32), ValueError, "points has shape"),
        (np.zeros((5, 3), np.int32), TypeError, "dtype int32"),
        (np.broadcast_to(np.float32(0), (2**31, 3)), ValueError, "2147483648 rows"),
        (None, TypeError, "NoneType"),
        ([], ValueError, "empty list"),
        ([[0.0, 0.0, 0.0]], TypeError, r"points\[0\] is of type list"),
        ([cloud(5), cloud(5, 3)], ValueError, r"points\[1\] has 3 columns"),
        ([cloud(5), cloud(5, dtype=np.float64)], TypeError, r"points\[1\] has dtype float64"),
    ],
)
def test_bad_points(points, error, words):
    with pytest.raises(error, match=words):
        lw.Voxelizer(**SMALL)(points)


def test_a_result_beyond_the_address_space_is_a_memory_error():
    with pytest.raises(MemoryError):
        lw.voxelize(cloud(2000, 1000), **SMALL | {"max_points": 2**31 - 1})


def test_pytorch_in_and_out(torch):
    voxelizer, points = lw.Voxelizer(**SMALL), cloud(100)
    result = voxelizer(torch.from_numpy(points))
    assert all(isinstance(part, torch.Tensor) for part in result)
    assert_all_same(result, voxelizer(points))
    with pytest.raises(RuntimeError, match="requires grad"):
        voxelizer(torch.from_numpy(points).requires_grad_())
