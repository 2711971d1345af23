"""The stand-ins for spconv 1's generators, against a loop over the points."""

import pickle

import numpy as np
import pytest

from lanewise.compat.spconv import VoxelGenerator, VoxelGeneratorV2

SIZE, RANGE, SLOTS = [0.3, 0.2, 0.7], [-3, -1.2, -2.1, 3, 1.2, 2.1], 3
KEYS = ["voxels", "coordinates", "num_points_per_voxel"]


def cloud(dtype=np.float32):
    """Two decimals put many points on the edges of cells."""
    return np.random.default_rng(0).normal(0, [2, 1, 0.4, 1], (900, 4)).round(2).astype(dtype)


def reference(points, max_voxels):
    low, size = np.float32([RANGE[:3], SIZE])
    members = {}
    for point in points:
        cell = np.floor((point[:3] - low) / size)
        key = tuple(cell[::-1])
        if ((cell >= 0) & (cell < [20, 12, 6])).all() and (
            key in members or len(members) < max_voxels
        ):
            members.setdefault(key, []).append(point)
    voxels = np.zeros((len(members), SLOTS, points.shape[1]), points.dtype)
    for voxel, rows in zip(voxels, members.values(), strict=True):
        voxel[: len(rows)] = rows[:SLOTS]
    counts = np.int32([min(len(rows), SLOTS) for rows in members.values()])
    return voxels, np.int32(list(members)).reshape(-1, 3), counts


def assert_equal(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("count", "limit"), [(900, None), (900, 40), (900, 999), (0, None)])
def test_generate(dtype, count, limit):
    points = cloud(dtype)[:count]
    expected = reference(points, limit or 300)
    assert_equal(VoxelGenerator(SIZE, RANGE, SLOTS, 300).generate(points, limit), expected)
    result = VoxelGeneratorV2(SIZE, RANGE, SLOTS, 300).generate(points, limit)
    mask = (np.arange(SLOTS) < expected[2][:, None]).astype(dtype)[:, :, None]
    assert list(result) == [*KEYS, "voxel_point_mask", "voxel_num"]
    assert_equal(result.values(), [*expected, mask, len(mask)])


def test_generate_multi_gpu_pads_to_max_voxels():
    points = cloud()[:50]
    expected = reference(points, 70)
    count = len(expected[0])
    padded = [np.concatenate([a, np.zeros((70 - count, *a.shape[1:]), a.dtype)]) for a in expected]
    assert_equal(VoxelGenerator(SIZE, RANGE, SLOTS, 70).generate_multi_gpu(points), padded)
    result = VoxelGeneratorV2(SIZE, RANGE, SLOTS).generate_multi_gpu(points, 70)
    assert_equal([result[key] for key in KEYS], padded)
    assert result["voxel_num"] == count
    assert result["voxel_point_mask"].sum(axis=(1, 2)).tolist() == padded[2].tolist()


def test_full_mean():
    voxels, _, counts = reference(cloud(), 999)
    means = voxels.sum(axis=1) / counts[:, None].astype(np.float32)
    expected = np.where((np.arange(SLOTS) < counts[:, None])[:, :, None], voxels, means[:, None])
    actual = VoxelGenerator(SIZE, RANGE, SLOTS, full_mean=True).generate(cloud())[0]
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("factor", "size"), [(1, 3), (1, 4), (2, 1), (2, 2)])
def test_block_filtering(factor, size):
    voxels, coors, counts = reference(cloud(), 999)
    heights = np.where(np.arange(SLOTS) < counts[:, None], voxels[:, :, 2], np.nan)
    blocks, kept = coors[:, 1:] // factor, []
    for block in blocks:
        offsets = blocks - block + size // 2
        near = heights[((offsets >= 0) & (offsets < size)).all(axis=1)]
        kept.append(np.float32(0.9) < np.nanmax(near) - np.nanmin(near) < np.float32(1.7))
    assert 0.2 < np.mean(kept) < 0.9
    generator = VoxelGeneratorV2(SIZE, RANGE, SLOTS, 999, False, True, factor, size, 0.9, 1.7)
    result = generator.generate(cloud())
    assert_equal([result[key] for key in KEYS], [voxels[kept], coors[kept], counts[kept]])
    assert result["voxel_num"] == sum(kept)
    assert generator.generate(cloud()[:0])["voxels"].shape == (0, SLOTS, 4)


def test_block_filtering_of_a_few_points_needs_no_table_of_the_grid():
    bounds = 0, 0, 0, 2**20, 2**20, 4
    generator = VoxelGeneratorV2((1, 1, 1), bounds, 1, block_filtering=True, block_factor=1)
    points = np.float32([[5, 5, 0], [6, 6, 1], [8, 6, 2], [1e6, 1e6, 3]])
    assert generator.generate(points)["coordinates"].tolist() == [[0, 5, 5], [1, 6, 6]]


@pytest.mark.parametrize("kind", [VoxelGenerator, VoxelGeneratorV2])
def test_attributes_survive_pickling(kind):
    original = kind(voxel_size=SIZE, point_cloud_range=RANGE, max_num_points=SLOTS, max_voxels=9)
    copy = pickle.loads(pickle.dumps(original))
    assert_equal(
        [copy.voxel_size, copy.point_cloud_range, copy.grid_size, copy.max_num_points_per_voxel],
        [np.float32(SIZE), np.float32(RANGE), np.int64([20, 12, 6]), SLOTS],
    )
    np.testing.assert_equal(copy.generate(cloud()), original.generate(cloud()))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"full_mean": True}, "full_mean must be False"),
        ({"block_filtering": True}, "block_factor is 8, .* 20 x 12 cells"),
        ({"block_filtering": True, "block_factor": 0}, "block_factor is 0"),
        ({"block_filtering": True, "block_size": 0}, "block_size is 0"),
        ({"voxel_size": [0.3, 0, 1]}, "voxel_size"),
    ],
)
def test_bad_settings(change, words):
    settings = {"voxel_size": SIZE, "point_cloud_range": RANGE, "max_num_points": SLOTS}
    with pytest.raises(ValueError, match=words):
        VoxelGeneratorV2(**settings | change)


def test_a_list_is_not_taken_for_a_batch():
    with pytest.raises(TypeError, match="the points are a list, expected a NumPy array"):
        VoxelGenerator(SIZE, RANGE, SLOTS).generate([cloud()])
