"""Grids that reach too far from the origin for float32 arithmetic."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from voxel_reference import assert_all_same, assert_same, cloud

import lanewise as lw
from lanewise.compat import spconv

SIZE = 0.3, 0.7, 1
# float32 moves these faces by up to 0.2, and would count 13 cells along y.
SURVEY = 494400.2, 4877400.3, -1, 494403.2, 4877409.8, 2
# Here p - min is what float32 cannot hold.
VAST = -3e6 + 0.05, -7, -1, 3, 7, 2
SURVEY_POINTS = np.random.default_rng(0).uniform(-1, 10, (900, 4)) * [0.4, 1, 0.2, 1]
SURVEY_POINTS[:, :2] += SURVEY[:2]
CASES = [(SURVEY, SURVEY_POINTS.astype(np.float32))] + [
    (VAST, cloud(900, dtype=dtype)) for dtype in (np.float32, np.float16, ml_dtypes.bfloat16)
]


def voxelizer_for(bounds, size=SIZE):
    return lw.Voxelizer(voxel_size=size, point_range=bounds, max_points=70)


def test_cells_are_those_of_exact_arithmetic(isa):
    points = CASES[0][1]
    cells = [
        [(Fraction(p[a]) - Fraction(SURVEY[a])) // Fraction(SIZE[a]) for a in (2, 1, 0)]
        for p in points.tolist()
    ]
    inside = (np.greater_equal(cells, 0) & np.less(cells, (3, 14, 10))).all(1, keepdims=True)
    voxelizer = voxelizer_for(SURVEY)
    assert voxelizer.grid_size == voxelizer.grid_size_for([points]) == (10, 14, 3)
    assert voxelizer.dynamic(points).tolist() == np.where(inside, cells, -1).tolist()


@pytest.mark.parametrize(("bounds", "points"), CASES, ids=["survey", "vast", "float16", "bfloat16"])
def test_every_method_rounds_the_float64_result_once(isa, bounds, points):
    voxelizer, wide = voxelizer_for(bounds), points.astype(np.float64)
    assert voxelizer.statistics(points) == voxelizer.statistics(wide)
    assert_same(voxelizer.dynamic(points), voxelizer.dynamic(wide))
    for method in (voxelizer.with_ids, voxelizer.mean, voxelizer.pillars):
        features, *rest = method([wide, wide[:9]])
        seen = method([np.asfortranarray(points), points[:9]])
        assert_all_same(seen[1:], rest)
        if points.dtype != ml_dtypes.bfloat16:
            with np.errstate(over="ignore"):
                assert_same(seen[0], features.astype(points.dtype))
        else:  # Its cast from float64 rounds twice.
            np.testing.assert_allclose(seen[0].astype(np.float64), features, 2**-8, 1e-38)


def test_float32_arithmetic_reaches_65536_cells():
    point = np.float32([[-1e-4, 0, 0]])  # Only float32 rounds p - min up to the face at 0.
    assert voxelizer_for((-65536, 0, 0, 1, 1, 1), (1, 1, 1)).dynamic(point)[0, 2] == 65536
    assert voxelizer_for((-65537, 0, 0, 1, 1, 1), (1, 1, 1)).dynamic(point)[0, 2] == 65536


def test_an_exact_axis_keeps_float32_for_longer():
    points = np.float32([[0, 0, 0, 2**24], [0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 2]])
    for cells, total in ((2**22, 2**24 + 2), (2**22 + 1, 2**24 + 4)):
        voxelizer = voxelizer_for((0, 0, 0, cells / 2, 1, 1), (0.5, 1, 1))
        assert voxelizer.mean(points).features[0, 3] == total / 4


def test_settings_beyond_the_exponents_of_float32():
    for size in (1e-44, 1e38):
        voxelizer = voxelizer_for((-4 * size,) * 3 + (4 * size,) * 3, (size,) * 3)
        assert voxelizer.dynamic(np.float32([[2.5 * size, 0, 0]])).tolist() == [[4, 4, 6]]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_points_that_have_lost_their_cells_are_refused(dtype):
    bounds = 494428.6, 4877455.5, 131, 494428.7, 4877455.6, 132
    voxelizer = voxelizer_for(bounds, (0.01, 0.01, 1))
    assert voxelizer(np.array([[494428.615, 4877455.585, 131.57]])).coors.tolist() == [[0, 8, 1]]
    assert voxelizer.grid_size == (10, 10, 1)
    generator = spconv.PointToVoxel(voxelizer.voxel_size, bounds, 3, 5, 5)
    for method in (voxelizer, voxelizer.dynamic, voxelizer.statistics, generator):
        with pytest.raises(ValueError, match=r"along x, it moves in steps .* use float64 points"):
            method(np.zeros((1, 3), dtype))


def test_float16_buffers_take_offsets_but_no_distant_coordinates():
    voxelizer, points = voxelizer_for(SURVEY), CASES[0][1]
    wanted = voxelizer.pillars(points.astype(np.float64), legacy=True)
    pillars, coors = np.empty(wanted.features.shape, np.float16), np.empty_like(wanted.coors)
    with pytest.raises(ValueError, match=r"float16, which ends at 65504, .* use a float32 buffer"):
        voxelizer.into(points, coors=coors, pillars=pillars)
    voxelizer.into(points, coors=coors, pillars=pillars, legacy=True)
    assert_all_same((pillars, coors), (wanted.features.astype(np.float16), wanted.coors))


def test_float64_points_can_have_another_grid_near_the_origin():
    voxelizer = voxelizer_for((0, 0, 0, 0.35, 1, 1), (0.1, 1, 1))
    assert (voxelizer.grid_size[0], voxelizer.grid_size_for(np.zeros((1, 3)))[0]) == (4, 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_spconv_stand_ins(dtype):
    points = SURVEY_POINTS.astype(dtype)
    wanted = voxelizer_for(SURVEY)(points)
    generator = spconv.Point2VoxelCPU3d(SIZE, SURVEY, 4, 999, 70)
    assert_all_same(generator.point_to_voxel(points), wanted)
    assert (generator.grid_size, generator.coors_range[1]) == ([3, 14, 10], SURVEY[1])
    first = spconv.VoxelGenerator(SIZE, SURVEY, 70)
    assert_all_same(first.generate(points, 999), wanted)
    assert first.grid_size.tolist() == [10, 14, 3]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_interfaces_of_pytorch(torch, dtype):
    import lanewise.torch as lwt
    from lanewise.compat import mmcv

    points = SURVEY_POINTS.astype(dtype)
    tensor, voxelizer = torch.from_numpy(points), voxelizer_for(SURVEY)
    module = mmcv.Voxelization(SIZE, SURVEY, 70)
    assert module.grid_size.tolist() == [10, 14, 3]
    for result in (
        module(tensor),
        spconv.PointToVoxel(SIZE, SURVEY, 4, 999, 70)(tensor),
        lwt.voxelize(tensor, voxel_size=SIZE, point_range=SURVEY, max_points=70),
    ):
        assert_all_same(result, voxelizer(points))
    for given in (points, tensor):
        assert_same(mmcv.voxelization(given, SIZE, SURVEY, -1), voxelizer.dynamic(points))
