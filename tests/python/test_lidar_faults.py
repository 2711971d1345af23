"""The faults that users of other voxelizers report, one test each."""

import copy
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from voxel_reference import SMALL, assert_all_same, cloud

import lanewise as lw
from examples.simulate import simulate_scan
from lanewise.compat.spconv import PointToVoxel


def spconv_style(voxel_size, point_range, max_points, max_voxels=10_000):
    return PointToVoxel(voxel_size, point_range, 4, max_voxels, max_points)


def mmcv_style(voxel_size, point_range, max_points, max_voxels=10_000):
    from lanewise.compat.mmcv import Voxelization

    return OnArrays(Voxelization(voxel_size, point_range, max_points, max_voxels))


class OnArrays:
    def __init__(self, module):
        self.module = module

    def __call__(self, points):
        return [part.numpy() for part in self.module(sys.modules["torch"].from_numpy(points))]


@pytest.fixture(params=[lw.Voxelizer, spconv_style, mmcv_style])
def make(request):
    if request.param is mmcv_style:
        request.getfixturevalue("torch")
    return request.param


def test_three_points_on_the_argoverse2_grid(make):
    preset = lw.Voxelizer.preset("argoverse2")
    voxelizer = make(voxel_size=preset.voxel_size, point_range=preset.point_range, max_points=20)
    points = np.float32([[-200, -200, -20, 0], [0.05, 0.15, 0.5, 0], [199.95, 199.95, 19.9, 0]])
    assert voxelizer(points)[1].tolist() == [[0, 0, 0], [102, 2001, 2000], [199, 3999, 3999]]


def run_measuring_growth(setup, program):
    """`growth()` is the rise in the peak of address space, so even untouched memory counts."""
    script = f"""
import re, numpy as np, lanewise as lw
def status(key):
    return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
def growth():
    return status("VmPeak") - before
lw.set_num_threads(1)
{setup}
ballast = np.empty(status("VmPeak") - status("VmSize"), np.uint8)
before = status("VmSize")
{program}"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_memory_follows_the_points():
    setup = "points = np.random.default_rng(0).random((10**6, 4), np.float32); points[:, :2] *= 39"
    program = """
for name in lw.Voxelizer.presets():
    lw.Voxelizer.preset(name)(points[:3])
assert growth() < 4e6, growth()
for name in lw.Voxelizer.presets():
    lw.Voxelizer.preset(name, max_voxels=1)(points)
    lw.release_memory()
assert 8e6 < growth() < 64 * len(points), growth()
"""
    run_measuring_growth(setup, program)


def test_memory_follows_the_points_of_thousands_of_tiny_clouds():
    setup = "clouds = list(np.random.default_rng(0).random((3000, 2, 4)).astype(np.float16))"
    program = """
for strategy in ("auto", "grid", "hash", "sort"):
    for order in ("first_seen", "sorted"):
        voxelizer = lw.Voxelizer.preset("waymo-pillars", strategy=strategy, order=order)
        for method in (voxelizer.with_ids, voxelizer.pillars, voxelizer.statistics):
            method(clouds)
assert growth() < 12e6, growth()
"""
    run_measuring_growth(setup, program)


def test_pickle_and_deepcopy(make):
    voxelizer, points = make(**SMALL, max_voxels=50), cloud(500)
    for twin in (pickle.loads(pickle.dumps(voxelizer)), copy.deepcopy(voxelizer)):
        assert_all_same(twin(points), voxelizer(points))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers(method):
    points = simulate_scan(40_000)
    preset = lw.Voxelizer.preset("kitti-pillars")
    expected = preset(points)  # The parent's threads exist from here on.
    stand_in = spconv_style(preset.voxel_size, preset.point_range, 32, 40_000)
    stand_in.device = "cpu"  # A torch.device would make the worker import PyTorch, which is slow.
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as workers:
        for voxelizer in (preset, stand_in):
            assert_all_same(workers.submit(voxelizer, points).result(timeout=120), expected)


def test_a_later_call_leaves_a_result_alone(make):
    voxelizer = make(**SMALL | {"max_points": 100})
    result = voxelizer(cloud(5000, seed=1))
    saved = [part.copy() for part in result]
    voxelizer(cloud(5000, seed=2))
    assert_all_same(result, saved)


def test_threads_share_a_voxelizer(make):
    voxelizer = make(**SMALL)
    clouds = [cloud(20_000, seed=seed) for seed in range(4)]
    expected = list(map(voxelizer, clouds))
    with ThreadPoolExecutor(4) as pool:
        for result, wanted in zip(pool.map(voxelizer, clouds * 8), expected * 8, strict=True):
            assert_all_same(result, wanted)


def test_a_point_joins_its_voxel_after_max_voxels_is_reached(make):
    points = np.float32([[0, 0, 0, 1], [3, 0, 0, 2], [0, 0, 0, 3]])
    voxels, _, counts = make(**SMALL, max_voxels=1)(points)
    assert counts.tolist() == [2]
    assert voxels[0, :, 3].tolist() == [1, 3, 0]


@pytest.mark.parametrize(
    ("count", "value", "voxels"), [(0, 0, 0), (9, 99, 0), (1, 0, 1), (9, 0, 1)]
)
def test_every_dimension_is_kept(make, count, value, voxels):
    points = np.full((count, 4), value, np.float32)
    assert [part.shape for part in make(**SMALL)(points)] == [
        (voxels, 3, 4),
        (voxels, 3),
        (voxels,),
    ]
    assert lw.Voxelizer(**SMALL).mean(points).features.shape == (voxels, 4)
    assert lw.Voxelizer(**SMALL).pillars(points).features.shape == (voxels, 3, 10)


def test_the_canvas_keeps_an_empty_last_sample():
    voxelizer = lw.Voxelizer.preset("kitti-pillars")
    features, coors, _ = voxelizer.mean([simulate_scan(1000), np.empty((0, 4), np.float32)])
    canvas = lw.bev_canvas(features, coors, batch_size=2, grid_size=voxelizer.grid_size)
    assert canvas.shape == (2, 4, 496, 432)
    assert canvas.any(axis=(1, 2, 3)).tolist() == [True, False]


def test_scatter_of_two_rows_in_one_voxel_and_no_invalid_row():
    result = lw.scatter_reduce(np.float32([[1], [3]]), np.int32([[0, 1, 2]] * 2), "mean")
    assert (result.features.tolist(), result.coors.tolist()) == ([[2]], [[0, 1, 2]])


def test_column_slices_and_fortran_order(make):
    voxelizer, points = make(**SMALL), cloud(500, 6)[:, :4]
    for view in (points, np.asfortranarray(points)):
        assert_all_same(voxelizer(view), voxelizer(points.copy()))


def test_clear_errors(make):
    with pytest.raises(ValueError, match=r"shape [\[(]5, 2.*expected \[N, "):
        make(**SMALL)(np.zeros((5, 2), np.float32))
    for size in (0, np.nan):
        with pytest.raises(ValueError, match=r"voxel_size is .* along y, expected a finite number"):
            make(**SMALL | {"voxel_size": (1, size, 1)})
    with pytest.raises(ValueError, match=r"along x, .* minimum below the maximum"):
        make(**SMALL | {"point_range": (5, 0, 0, 1, 1, 1)})
