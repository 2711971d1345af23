"""The stand-ins for spconv and mmcv. tests/peers compares them with the real ones."""

import numpy as np
import pytest
import voxel_reference as reference
from voxel_reference import SMALL, assert_all_same, assert_same, cloud

import lanewise as lw
from lanewise.compat import spconv

SIZE, RANGE = SMALL["voxel_size"], SMALL["point_range"]
POINTS = cloud(1500)
POINTS[:, 3] = np.arange(len(POINTS))


def expected(max_voxels):
    return reference.voxelize(POINTS, lw.Voxelizer(**SMALL, max_voxels=max_voxels))


@pytest.fixture(params=["numpy", "torch"])
def convert(request):
    return np.asarray if request.param == "numpy" else request.getfixturevalue("torch").from_numpy


def test_point_to_voxel(convert):
    generator, wanted = spconv.PointToVoxel(SIZE, RANGE, 4, 200, 3), expected(200)
    assert generator.grid_size == [3, 16, 16]
    points = convert(POINTS)
    assert_all_same(generator(points), wanted.padded)
    result = generator.generate_voxel_with_id(points, clear_voxels=False)
    assert_all_same(result, (*wanted.padded, wanted.ids))
    assert all(type(part) is type(points) for part in result)
    with pytest.raises(ValueError, match="num_point_features"):
        generator(points[:, :3])


def test_empty_mean_pads_each_voxel_with_its_own_mean(convert):
    wanted = expected(200)
    padding = np.arange(3)[:, None] >= wanted.counts[:, None, None]
    voxels, _, _ = spconv.PointToVoxel(SIZE, RANGE, 4, 200, 3)(convert(POINTS), empty_mean=True)
    assert_same(voxels, np.where(padding, reference.wide_mean(wanted)[:, None], wanted.voxels))


def test_gather_features(convert):
    features, ids = np.arange(12, dtype=np.int16).reshape(2, 3, 2), np.array([1, -1, 0])
    result = spconv.gather_features_by_pc_voxel_id(convert(features), convert(ids), -7)
    assert_same(result, np.stack([features[1], np.full((3, 2), -7, np.int16), features[0]]))


def test_point2voxel_as_openpcdet_calls_it():
    generator = spconv.Point2VoxelCPU3d(
        vsize_xyz=list(SIZE),
        coors_range_xyz=np.array(RANGE, np.float32),
        num_point_features=4,
        max_num_points_per_voxel=3,
        max_num_voxels=200,
    )
    results = [
        part.numpy() for part in generator.point_to_voxel(spconv.tensorview.from_numpy(POINTS))
    ]
    assert all(type(part) is np.ndarray for part in results)
    assert_all_same(results, expected(200).padded)
    assert_all_same(generator.point_to_voxel(POINTS), results)


@pytest.fixture
def mmcv(torch):
    from lanewise.compat import mmcv

    return mmcv


def test_voxelization(torch, mmcv):
    module, points = mmcv.Voxelization(SIZE, RANGE, 3, (50, 200)), torch.from_numpy(POINTS)
    assert (module.grid_size.tolist(), module.pcd_shape) == ([16, 16, 3], [1, 16, 16])
    assert_all_same(module(points), expected(50).padded)
    assert_all_same(module.eval()(points), expected(200).padded)
    assert_all_same(mmcv.voxelization(points, SIZE, RANGE, 3, 70), expected(70).padded)
    assert "max_voxels=(50, 200)" in repr(module)


@pytest.mark.parametrize("limits", [(-1, 10), (3, -1), (-1, (-1, -1))])
def test_dynamic_voxelization(torch, mmcv, limits):
    coors = mmcv.Voxelization(SIZE, RANGE, *limits)(torch.from_numpy(POINTS))
    assert_same(coors, reference.cells_of(POINTS, lw.Voxelizer(**SMALL)))


def test_dynamic_scatter(torch, mmcv):
    feats = torch.tensor([[4.0], [1], [9], [4], [1]], requires_grad=True)
    coors = torch.tensor([[1, 0, 0, 2], [0, 3, 0, 0], [0, -1, -1, -1], [1, 0, 0, 2], [1, 0, 0, 2]])
    for average, values, gradient in [
        (False, [1, 4], [3, 3, 0, 0, 0]),
        (True, [1, 3], [1, 3, 0, 1, 1]),
    ]:
        reduced, cells = mmcv.DynamicScatter(SIZE, RANGE, average)(feats, coors)
        assert (reduced.ravel().tolist(), cells.tolist()) == (values, [[0, 3, 0, 0], [1, 0, 0, 2]])
        assert cells.dtype == coors.dtype
        assert torch.autograd.grad(3 * reduced.sum(), feats)[0].ravel().tolist() == gradient
    assert mmcv.dynamic_scatter(feats, coors[:, 1:].int(), "sum")[0].tolist() == [[9], [1]]


def test_nothing_is_copied_to_the_host(torch, mmcv, monkeypatch):
    def refuse(tensor):
        raise AssertionError("a stand-in called cpu()")

    monkeypatch.setattr(torch.Tensor, "cpu", refuse)
    points = torch.from_numpy(POINTS)
    ids = spconv.PointToVoxel(SIZE, RANGE, 4, 200, 3).generate_voxel_with_id(points)[3]
    mmcv.voxelization(points, SIZE, RANGE)
    mmcv.dynamic_scatter(points, mmcv.voxelization(points, SIZE, RANGE, -1))
    with pytest.raises(ValueError, match="features is on cpu but voxel_ids is on meta"):
        spconv.gather_features_by_pc_voxel_id(points, ids.to("meta"))
