"""The stand-ins against the real spconv and mmcv, on the real scans: `make test-peers`."""

import os
from pathlib import Path

import mmcv.ops as real_mmcv
import numpy as np
import pytest
import spconv.pytorch.utils as real_spconv
import torch
from cumm import tensorview
from spconv.utils import Point2VoxelCPU3d

import lanewise as lw
from lanewise.compat import mmcv, spconv

CASES = [
    ("kitti_full_000002.bin", "kitti-pillars", None),
    ("kitti_full_000002.bin", "kitti-second", None),
    ("kitti_full_000002.bin", "kitti-second", 16000),
    ("nuscenes_lidar_top.pcd.bin", "nuscenes-pillars", None),
    ("nuscenes_multisweep_fp16.bin", "nuscenes-pillars", None),
    ("nuscenes_multisweep_fp16.bin", "nuscenes-centerpoint", None),
    ("waymo_spconv_benchmark.npy", "waymo-pillars", None),
    ("waymo_spconv_benchmark.npy", "waymo-centerpoint", None),
]


@pytest.fixture(params=CASES, ids=str)
def case(request):
    file, preset, max_voxels = request.param
    path = Path(os.environ["LANEWISE_DATA"], file)
    if path.suffix == ".npy":
        points = np.load(path)
    else:
        points = np.fromfile(path, np.float16 if "fp16" in file else np.float32)
        points = points.reshape(-1, 4 if "kitti" in file else 5)
    voxelizer = lw.Voxelizer.preset(preset)
    size, bounds = list(voxelizer.voxel_size), list(voxelizer.point_range)
    return (
        points.astype(np.float32),
        size,
        bounds,
        voxelizer.max_points,
        max_voxels or voxelizer.max_voxels,
    )


@pytest.fixture(params=[False, True], ids=["file order", "shuffled"])
def points(request, case):
    return torch.from_numpy(
        np.random.default_rng(0).permutation(case[0]) if request.param else case[0]
    )


def assert_equal(ours, theirs):
    torch.testing.assert_close(tuple(ours), tuple(theirs), rtol=0, atol=0)


def generators(case, *kinds):
    points, size, bounds, max_points, max_voxels = case
    return [kind(size, bounds, points.shape[1], max_voxels, max_points) for kind in kinds]


def test_point_to_voxel(case, points):
    ours, theirs = generators(case, spconv.PointToVoxel, real_spconv.PointToVoxel)
    for name in ("grid_size", "grid_stride", "vsize", "coors_range", "ndim"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert_equal(ours(points), theirs(points))
    voxels, *_, ids = result = theirs.generate_voxel_with_id(points)
    assert_equal(ours.generate_voxel_with_id(points), result)
    gathered = [
        m.gather_features_by_pc_voxel_id(voxels[:, :2], ids, -1) for m in (spconv, real_spconv)
    ]
    assert torch.equal(*gathered)


def test_empty_mean_differs_only_by_the_leak(case, points):
    ours, theirs = generators(case, spconv.PointToVoxel, real_spconv.PointToVoxel)
    (right, *our_rest), (leaky, coors, counts) = (
        g(points, empty_mean=True) for g in (ours, theirs)
    )
    assert_equal(our_rest, (coors, counts))
    stored = torch.arange(right.shape[1]) < counts[:, None]
    assert torch.equal(right[stored], leaky[stored])

    # spconv starts each sum from the mean of the voxel before, which shows if that one is padded.
    padded = counts < right.shape[1]
    pairs = padded[1:] & padded[:-1]
    right, leaky = right[:, -1], leaky[:, -1]
    assert not torch.allclose(right[1:][pairs], leaky[1:][pairs])
    repaired = leaky[1:] - leaky[:-1] / counts[1:, None]
    torch.testing.assert_close(right[1:][pairs], repaired[pairs], rtol=1e-4, atol=0.05)


def test_point2voxel(case, points):
    view = tensorview.from_numpy(points.numpy())
    ours, theirs = generators(case, spconv.Point2VoxelCPU3d, Point2VoxelCPU3d)
    assert ours.grid_size == theirs.grid_size
    assert_equal(*([part.numpy() for part in g.point_to_voxel(view)] for g in (ours, theirs)))


def test_voxelization(case, points):
    _, size, bounds, max_points, max_voxels = case
    ours, theirs = (
        m.Voxelization(size, bounds, max_points, (9000, max_voxels)) for m in (mmcv, real_mmcv)
    )
    assert repr(ours) == repr(theirs)
    assert_equal([ours.grid_size, *ours.pcd_shape], [theirs.grid_size, *theirs.pcd_shape])
    for training in (True, False):
        assert_equal(ours.train(training)(points), theirs.train(training)(points))
    assert_equal(*([m.voxelization(points, size, bounds, -1, -1)] for m in (mmcv, real_mmcv)))


def in_float64(points):
    """Two decimals, as text files hold, put many points on the edges of cells."""
    return points.double().round(decimals=2)


def test_spconv_with_float64_points(case, points):
    points = in_float64(points)
    ours, theirs = generators(case, spconv.PointToVoxel, real_spconv.PointToVoxel)
    assert_equal(ours.generate_voxel_with_id(points), theirs.generate_voxel_with_id(points))
    view = tensorview.from_numpy(points.numpy())
    both = generators(case, spconv.Point2VoxelCPU3d, Point2VoxelCPU3d)
    assert_equal(*([part.numpy() for part in g.point_to_voxel(view)] for g in both))


@pytest.mark.parametrize("convert", [in_float64, torch.Tensor.half], ids=["float64", "float16"])
def test_mmcv_with_other_dtypes(case, points, convert):
    _, size, bounds, *limits = case
    points = convert(points)
    assert_equal(*(m.voxelization(points, size, bounds, *limits) for m in (mmcv, real_mmcv)))
    assert_equal(*([m.voxelization(points, size, bounds, -1, -1)] for m in (mmcv, real_mmcv)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_ranges_that_end_in_half_a_cell(dtype):
    rng = np.random.default_rng(0)
    for _ in range(200):
        size, low = rng.integers(1, 40, 3) / 100, rng.integers(-300, 300, 3) / 100
        high = low + size * (rng.integers(1, 9, 3) + 0.5)
        points = torch.from_numpy(rng.uniform(low - size, high + size, (300, 3)).round(2)).to(dtype)
        size, bounds = size.tolist(), [*low.tolist(), *high.tolist()]
        ours, theirs = (m.Voxelization(size, bounds, 3) for m in (mmcv, real_mmcv))
        assert_equal([ours.grid_size, *ours.pcd_shape], [theirs.grid_size, *theirs.pcd_shape])
        assert_equal(ours(points), theirs(points))
        ours, theirs = (m.PointToVoxel(size, bounds, 3, 99, 3) for m in (spconv, real_spconv))
        assert ours.grid_size == theirs.grid_size
        assert_equal(ours(points), theirs(points))


@pytest.mark.parametrize(
    ("dtype", "refusing"),
    [
        (torch.float16, {real_spconv}),
        (torch.bfloat16, {real_spconv, real_mmcv}),
        (torch.int32, {real_spconv, real_mmcv, spconv, mmcv}),
    ],
)
def test_who_refuses_which_dtype(dtype, refusing):
    points, settings = torch.ones(2, 3, dtype=dtype), ([1.0] * 3, [0.0] * 3 + [2.0] * 3)
    layers = {m: m.PointToVoxel(*settings, 3, 9, 3) for m in (spconv, real_spconv)}
    layers |= {m: m.Voxelization(*settings, 3) for m in (mmcv, real_mmcv)}
    for module, layer in layers.items():
        if module in refusing:
            with pytest.raises((KeyError, RuntimeError, TypeError, ValueError)):
                layer(points)
        else:
            assert layer(points)[0].dtype == dtype


def test_mmcv_has_no_dynamic_scatter_to_compare_with_on_the_cpu():
    with pytest.raises(RuntimeError, match="implementation for device cpu not found"):
        real_mmcv.dynamic_scatter(torch.ones(2, 1), torch.zeros(2, 3, dtype=torch.int32))
