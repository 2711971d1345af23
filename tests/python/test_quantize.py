"""quantize, pick and downsample."""

import pickle

import numpy as np
import pytest
import segment_reference as reference
from fuse_values import numpy_cast
from references import FLOATS, LAYOUTS, assert_same_bits
from voxel_reference import assert_all_same

import lanewise as lw

ORDERS = ["first_seen", "sorted"]
SIZE, ORIGIN = (0.7, 0.3, 1.1), (0.25, -100, 3)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about NaN.


def cloud(count, columns=4, dtype=np.float32, spread=2):
    """Points on both sides of zero, with one crowded cell and a few that are not finite."""
    rng = np.random.default_rng(count)
    points = rng.normal(0, spread, (count, columns))
    points[rng.random(count) < 0.25, :3] *= 0.001
    odd = rng.random(points.shape) < 0.01
    points[odd] = rng.choice([np.nan, np.inf, -np.inf], odd.sum())
    return points.astype(dtype)


def check(points, size=SIZE, origin=ORIGIN):
    for order in ORDERS:
        expected = reference.quantize(points, size, origin, order)
        assert_all_same(lw.quantize(points, size, origin=origin, order=order), expected)
    _, index, inverse, counts = reference.quantize(points, size, origin)
    means, _ = reference.segment_reduce(points.astype(np.float64), inverse, len(index), "mean")
    for reduce, expected in {
        "mean": numpy_cast(means, points.dtype.name),
        "first": points[index],
    }.items():
        for least in (1, 3):
            actual = lw.downsample(points, size, origin=origin, reduce=reduce, min_points=least)
            assert_same_bits(actual, expected[counts >= least], any_nan=True)


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_dtype_and_width(dtype, isa):
    for count, columns in [(0, 3), (1, 4), (17, 3), (600, 3), (601, 4), (602, 5), (603, 11)]:
        check(cloud(count, columns, dtype))


@pytest.mark.parametrize("outlier", [0, 3e3, 5e8], ids=["32 bits", "64 bits", "96 bits"])
def test_threads_and_tiles_change_nothing(outlier, threads, tiny_caches):
    points = cloud(15_000)
    points[[5, 9000], :3] = [[outlier] * 3, [-outlier] * 3]
    check(points)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    for columns, dtype in [(3, np.float32), (6, np.float16), (4, np.float64)]:
        check(layout(cloud(300, columns, dtype)))


def test_cells_come_from_a_true_division_in_float64(isa):
    steps = np.arange(-3000, 3000)
    for dtype in (np.float32, np.float64):
        edges = (steps * 0.1).astype(dtype)
        x = np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)])
        points = np.column_stack([x, -x, x[::-1]])
        grid = lw.quantize(points, 0.1)
        expected = np.floor(points.astype(np.float64) / 0.1)
        assert (grid.cells[grid.inverse] == expected).all()
        assert (np.floor(points * dtype(1 / 0.1)) != expected).any()


def test_every_cell_that_fits_int32_works():
    low, high = -(2.0**31), 2.0**31 - 0.5
    corners = [[x, y, z] for x in (high, low, 0) for y in (low, high) for z in (high, -1, low)]
    check(np.array(corners * 2), 1, 0)
    check(np.array([[low, 0, 0], [-1, 0, 0], [-2, 0, 0]]), 1, 0)  # Exactly 2^31 cells wide.
    check(np.array([[high, high, low], [high - 1, high, low]]), 1, 0)


def test_a_far_outlier_takes_no_memory():
    points = cloud(10_000, dtype=np.float64)
    points[7, :3] = 2e7
    lw.release_memory()
    grid = lw.quantize(points, 0.01)
    assert grid.cells[grid.inverse[7]].tolist() == [2 * 10**9] * 3
    assert lw.release_memory() < 8 << 20


@pytest.mark.parametrize("far", [2.0**31, -(2.0**31) - 0.5, 1.7e308])
def test_a_cell_beyond_int32_names_its_point(far):
    points = np.zeros((500, 3))
    points[100] = np.nan, far, 0  # It has no cell, so its other coordinates do not matter.
    assert lw.quantize(points, 1).counts.tolist() == [499]
    points[[321, 400], 1] = far
    for call in (lw.quantize, lw.downsample):
        with pytest.raises(ValueError, match=r"points\[321\] is \(0, .*does not fit int32"):
            call(points, 1)


def test_no_finite_point():
    check(np.full((70, 3), np.nan, np.float32))
    assert lw.quantize(np.full((2, 3), np.inf), 1).pick(0).shape == (0,)


def test_float32_points_far_from_the_origin_get_the_cells_of_their_values(isa):
    origin, size = (494400.2, 4877400.2, -1), 0.125  # float32 holds neither x nor y of the origin.
    points = (np.random.default_rng(0).random((500, 3)) * 3 + origin).astype(np.float32)
    points[0] = 494428.5, 4877455.5, 0
    check(points, size, origin)
    grid = lw.quantize(points, size, origin=origin)
    assert grid.cells[0].tolist() == [226, 442, 8]
    means = lw.downsample(points, size, origin=origin)
    assert_same_bits(lw.quantize(means, size, origin=origin).cells, grid.cells)


def test_means_of_utm_coordinates_are_summed_in_float64():
    points = np.tile(np.float32([636_001.0625, 4_849_000.5, 400.25]), (100_000, 1))
    assert_same_bits(lw.downsample(points, 1), points[:1])


@pytest.mark.parametrize("order", ORDERS)
def test_pick(order, threads, tiny_caches):
    grid = lw.quantize(cloud(15_000), SIZE, order=order)
    by_cell = np.argsort(grid.inverse, kind="stable")[(grid.inverse < 0).sum() :]
    starts = np.cumsum(grid.counts) - grid.counts
    each = np.random.default_rng(0).integers(-(2**40), 2**40, len(starts))
    for k in (0, 1, 77, -1, np.int64(5), np.array(2), 2**62, each, each.astype(np.int32)[::-1]):
        assert_same_bits(grid.pick(k), by_cell[starts + k % grid.counts])


def test_pytorch_tensors_give_pytorch_tensors(torch):
    points = cloud(500)
    tensor = torch.from_numpy(points)
    grid, expected = lw.quantize(tensor, torch.tensor(0.5)), lw.quantize(points, 0.5)
    assert_all_same([field.numpy() for field in grid], expected)
    k = torch.arange(len(grid.index))
    assert_same_bits(grid.pick(k).numpy(), expected.pick(k.numpy()))
    assert_same_bits(grid.pick(k[3]).numpy(), expected.pick(3))
    assert_same_bits(lw.downsample(tensor, 0.5).numpy(), lw.downsample(points, 0.5))
    assert torch.equal(lw.quantize(tensor.requires_grad_(), 0.5).cells, grid.cells)


def test_a_pickled_result_can_still_pick():
    grid = lw.quantize(cloud(100), 1)
    assert_same_bits(pickle.loads(pickle.dumps(grid)).pick(0), grid.index)


P = np.zeros((4, 3), np.float32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lw.quantize(P, 0), ValueError, "quantize: voxel_size holds 0"),
        (lambda: lw.quantize(P, (1, np.nan, 1)), ValueError, "voxel_size holds nan"),
        (lambda: lw.quantize(P, (1, 1)), ValueError, "expected one number or three"),
        (lambda: lw.quantize(P, "0.1"), TypeError, "voxel_size is '0.1'"),
        (lambda: lw.quantize(P, None), TypeError, "voxel_size is None"),
        (lambda: lw.quantize(P, 1, origin=(0, np.inf, 0)), ValueError, "origin holds inf"),
        (lambda: lw.quantize(P, 1, order="random"), ValueError, "random"),
        (lambda: lw.quantize(P[:, :2], 1), ValueError, "points has shape"),
        (lambda: lw.quantize(P.astype("i4"), 1), TypeError, "points has dtype int32"),
        (lambda: lw.downsample(P, -1), ValueError, "downsample: voxel_size holds -1"),
        (lambda: lw.downsample(P, 1, reduce="max"), ValueError, "max"),
        (lambda: lw.downsample(P, 1, min_points=-1), ValueError, "min_points is -1"),
        (lambda: lw.quantize(P, 1).pick([0]), TypeError, "k is of type list, expected a NumPy"),
        (lambda: lw.quantize(P, 1).pick(0.5), TypeError, "pick: k is 0.5"),
        (lambda: lw.quantize(P, 1).pick(np.int32([0, 1])), ValueError, "k has 2 entries"),
        (lambda: lw.quantize(P, 1).pick(np.ones(1)), TypeError, "k has dtype float64"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
