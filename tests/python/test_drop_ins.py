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


# Coordinates of two decimals lie on the edges of these cells, where the settings' rounding decides.
EDGY = [0.16, 0.16, 4], [0, -39.68, -3, 69.12, 39.68, 1]
EDGY_POINTS = np.random.default_rng(0).uniform([0, -30, -2, 0], [60, 30, 0, 1], (900, 4)).round(2)
# In float32 the range holds 2.5 cells along x, and in float64 a little less.
HALVES = [0.1, 1, 1], [0, 0, 0, 0.25, 3.5, 1]
HALVES_POINTS = np.array([[0.05, 0.5, 0.5, 1], [0.27, 3.9, 0.5, 2], [0.31, 0.5, 0.5, 1e300]])
FLOAT64_CASES = pytest.mark.parametrize(
    ("settings", "points"), [(EDGY, EDGY_POINTS), (HALVES, HALVES_POINTS)], ids=["edges", "halves"]
)


def original_cells(points, size, bounds):
    """The originals divide in the points' precision, by settings and a grid of float32."""
    size, (low, high) = np.float32(size), np.float32(bounds).reshape(2, 3)
    cells = np.floor((points[:, :3] - low) / size)
    inside = ((cells >= 0) & (cells < np.floor((high - low) / size + 0.5))).all(1, keepdims=True)
    return np.where(inside, cells, -1).astype(np.int32)[:, ::-1]


@FLOAT64_CASES
def test_spconv_gives_float32_voxels_for_float64_points(convert, settings, points):
    cells = original_cells(points, *settings)
    generator = spconv.PointToVoxel(*settings, 4, 1000, 2)
    voxels, coors, _, ids = map(np.asarray, generator.generate_voxel_with_id(convert(points)))
    assert_same(np.where(ids[:, None] < 0, -1, coors[ids]), cells)
    first = [ids.tolist().index(voxel) for voxel in range(len(coors))]
    assert_same(voxels[:, 0], points[first].astype(np.float32))
    padded, _, counts = map(np.asarray, generator(convert(points), empty_mean=True))
    np.testing.assert_array_equal(padded[counts == 1, 1], voxels[counts == 1, 0], strict=True)
    views = spconv.Point2VoxelCPU3d(*settings, 4, 1000, 2).point_to_voxel(convert(points))
    assert_all_same([view.numpy() for view in views], (voxels, coors, counts))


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


@FLOAT64_CASES
def test_mmcv_keeps_float64_points_on_a_float32_grid(torch, mmcv, settings, points):
    cells, tensor = original_cells(points, *settings), torch.from_numpy(points)
    assert_same(mmcv.voxelization(tensor, *settings, -1), cells)
    module = mmcv.Voxelization(*settings, 2)
    voxels, coors, _ = module(tensor)
    first = np.sort(np.unique(cells, axis=0, return_index=True)[1])
    first = first[cells[first, 0] >= 0]
    assert_all_same((voxels[:, 0], coors), (points[first], cells[first]))
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(module, backend="eager", fullgraph=torch.__version__ >= "2.5")
        assert_all_same(compiled(tensor), module(tensor))


def test_grid_size_rounds_a_half_to_even(mmcv):
    module = mmcv.Voxelization(*HALVES, 2)
    assert (module.grid_size.tolist(), module.pcd_shape) == ([2, 4, 1], [1, 4, 2])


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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dynamic_voxelization_takes_numpy_arrays(torch, dtype):
    from lanewise.compat.mmcv import voxelization

    points = np.array([[0.25, 0.55, 0.95], [2, 0, 0]], dtype)
    cells = voxelization(points, [0.1] * 3, [0, 0, 0, 1, 1, 1], -1, -1)
    assert isinstance(cells, np.ndarray)
    assert cells.tolist() == [[9, 5, 2], [-1, -1, -1]]
