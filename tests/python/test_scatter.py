import numpy as np
import pytest
from references import FLOATS
from voxel_reference import assert_all_same, assert_same, wide

import lanewise as lw
from lanewise._scatter import bev_canvas_backward
from lanewise._segment import segment_reduce_backward

REDUCTIONS = ["sum", "mean", "max"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about NaN.


def rows(count, columns, dtype=np.float32, axes=3, extent=5):
    """Features with ties and a few special values, and coordinates with a few negative ones."""
    rng = np.random.default_rng(count)
    features = rng.integers(1, 20, (count, columns)) / 7 * rng.choice([-1, 1], (count, columns))
    odd = rng.random(features.shape) < 0.01
    features[odd] = rng.choice([np.nan, np.inf, -np.inf], odd.sum())
    return features.astype(dtype), rng.integers(-1, extent, (count, axes), np.int32)


def reference(features, coors, reduce):
    valid = (coors >= 0).all(axis=1)
    cells, inverse, counts = np.unique(
        coors[valid], axis=0, return_inverse=True, return_counts=True
    )
    ids = np.full(len(coors), -1, np.int64)
    ids[valid] = inverse.ravel()
    values = wide(features)
    out = np.full((len(cells), features.shape[1]), -np.inf if reduce == "max" else 0, values.dtype)
    (np.maximum if reduce == "max" else np.add).at(out, ids[valid], values[valid])
    assert reduce == "max" or counts.max(initial=0) <= 64  # Longer sums have another order.
    if reduce == "mean":
        out /= counts[:, None].astype(out.dtype)
    return out.astype(features.dtype), cells.astype(np.int32), counts.astype(np.int32), ids


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_scatter_reduce(dtype, reduce):
    for count, columns in [(0, 4), (1, 1), (50, 0), (700, 3), (701, 4), (702, 5), (703, 67)]:
        for axes in (3, 4):
            features, coors = rows(count, columns, dtype, axes)
            expected = reference(features, coors, reduce)
            assert_all_same(lw.scatter_reduce(features, coors, reduce), expected)
            views = np.asfortranarray(features), np.asfortranarray(coors, np.int64)
            assert_all_same(lw.scatter_reduce(*views, reduce), expected)


def test_sums_do_not_depend_on_the_threads(threads):
    features, coors = rows(20_000, 64, extent=24)
    assert_all_same(lw.scatter_reduce(features, coors, "sum"), reference(features, coors, "sum"))


@pytest.mark.parametrize("scale", [2**12, 2**28], ids=["64-bit keys", "beyond 64 bits"])
def test_large_coordinates(scale):
    for axes in (3, 4):
        features, coors = rows(500, 2, axes=axes)
        coors *= scale
        assert_all_same(lw.scatter_reduce(features, coors), reference(features, coors, "max"))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_gradient(dtype, reduce):
    features, coors = rows(900, 21, dtype)
    _, cells, counts, ids = reference(features, coors, reduce)
    grad = np.random.default_rng(0).normal(size=(21, len(cells))).astype(dtype).T
    expected = np.zeros_like(features)
    for voxel, row in enumerate(wide(grad)):
        (members,) = np.nonzero(ids == voxel)
        if reduce == "max":  # argmax takes the first NaN, or else the first of the largest.
            expected[members[wide(features[members]).argmax(axis=0)], np.arange(21)] = row
        else:
            expected[members] = row / int(counts[voxel] if reduce == "mean" else 1)
    assert_same(segment_reduce_backward(grad, features, ids, reduce), expected)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        (np.bool_, True),
        (np.int8, -128),
        (np.uint8, 255.0),
        (np.int64, 2**63 - 1),
        (np.uint64, 2**64 - 1),
        (np.float16, 0.1),
        (np.float64, np.nan),
    ],
)
def test_gather_to_points(dtype, fill):
    rng = np.random.default_rng(0)
    ids = rng.integers(-1, 30, 4000)
    matrix = rng.integers(0, 100, (30, 14)).astype(dtype)
    for features in (matrix, matrix[::-1, ::2], matrix[:, 3], matrix[:, :0]):
        expected = features[ids]
        expected[ids < 0] = fill
        assert_same(lw.gather_to_points(features, ids, fill), expected)
        assert_same(lw.gather_to_points(features, ids.astype(np.int32)[::-2], fill), expected[::-2])


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
def test_canvas_and_its_gradient(dtype, threads):
    rng = np.random.default_rng(0)
    coors = rng.integers(0, (3, 9, 170, 211), (5000, 4))
    features = rng.integers(1, 100, (5, 5000)).astype(dtype).T
    last = {(b, y, x): row for row, (b, _, y, x) in enumerate(coors.tolist())}
    assert len(last) < len(coors)
    (b, y, x), shown = np.transpose(list(last)), list(last.values())

    expected = np.zeros((4, 5, 170, 211), dtype)
    expected[b, :, y, x] = features[shown]
    assert_same(lw.bev_canvas(features, coors, batch_size=4, grid_size=(211, 170, 1)), expected)
    first = coors[:, 0] == 0
    alone = lw.bev_canvas(features[first], coors[first, 1:], batch_size=1, grid_size=(211, 170))
    assert_same(alone, expected[:1])

    grad = rng.integers(1, 100, (4, 170, 211, 5)).astype(dtype).transpose(0, 3, 1, 2)
    expected = np.zeros(features.shape, dtype)
    expected[shown] = grad[b, :, y, x]
    assert_same(bev_canvas_backward(grad, coors), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_canvas_takes_whole_numbers_held_as_floats(dtype):
    rng = np.random.default_rng(1)
    coors = rng.integers(0, (2, 1, 30, 40), (300, 4))
    coors[-20:] = -1
    features, grad = rng.random((300, 3)), rng.random((2, 3, 30, 40))
    options = {"batch_size": 2, "grid_size": (40, 30), "skip_unused": True}
    floats = np.asfortranarray(coors, dtype)
    expected = lw.bev_canvas(features, coors, **options)
    assert_same(lw.bev_canvas(features, floats, **options), expected)
    assert_same(bev_canvas_backward(grad, floats, True), bev_canvas_backward(grad, coors, True))
    for bad in (2.5, np.nan, np.inf, 1e30):
        floats[7, 2] = bad
        with pytest.raises(ValueError, match=r"coors\[7\] holds .*, expected a whole number"):
            lw.bev_canvas(features, floats, **options)
        with pytest.raises(ValueError, match=r"coors\[7\] holds .*, expected a whole number"):
            bev_canvas_backward(grad, floats, True)


F, C, IDS = np.ones((2, 4), np.float32), np.zeros((2, 3), np.int32), np.array([0, 1])


def canvas(coors, batch_size=1, grid_size=(2, 2)):
    return lw.bev_canvas(F, coors, batch_size=batch_size, grid_size=grid_size)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: lw.scatter_reduce(F, C, "min"), ValueError, "reduce is 'min'"),
        (lambda: lw.scatter_reduce(C, C), TypeError, "features has dtype int32"),
        (lambda: lw.scatter_reduce(F, F), TypeError, "coors has dtype float32"),
        (lambda: lw.scatter_reduce(F[0], C), ValueError, "features has shape"),
        (lambda: lw.scatter_reduce(F, C[:1]), ValueError, "coors has 1 rows but features has 2"),
        (lambda: lw.scatter_reduce(F, C[:, :2]), ValueError, "3 or 4 columns"),
        (lambda: lw.scatter_reduce(F, np.full((2, 3), 2**31)), ValueError, "does not fit int32"),
        (lambda: lw.gather_to_points(F, IDS - 2), ValueError, r"voxel_ids\[0\] is -2"),
        (lambda: lw.gather_to_points(F, C), ValueError, "voxel_ids has shape"),
        (lambda: lw.gather_to_points(C, IDS, 0.5), ValueError, "cannot hold"),
        (lambda: lw.gather_to_points(C, IDS, 2**31), ValueError, "cannot hold"),
        (lambda: lw.gather_to_points(C.astype("u1"), IDS, -1), ValueError, "cannot hold"),
        (lambda: canvas(C + 2), ValueError, r"coors\[0\] has b = 0, y = 2, x = 2, outside"),
        (lambda: canvas(C.astype("f2")), TypeError, "float16, expected .* float32 or float64"),
        (lambda: canvas(C - 1), ValueError, "outside"),
        (lambda: canvas(np.ones((2, 4), np.int32)), ValueError, "b = 1"),
        (lambda: canvas(C, batch_size=-1), ValueError, "batch_size is -1"),
        (lambda: canvas(C, grid_size=(0, 2)), ValueError, "grid_size"),
        (lambda: canvas(C, grid_size=(1, 496, 432)), ValueError, r"\(nx, ny, 1\)"),
        (lambda: canvas(C, grid_size=(2**40, 2**40)), ValueError, "overflows"),
        (lambda: lw.scatter_reduce(F, IDS), ValueError, "coors has shape .* two axes"),
        (lambda: bev_canvas_backward(F, C), ValueError, "grad has shape"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize(("dtype", "fill"), [("float16", -1e9), ("float32", 1e39)])
def test_a_fill_does_not_become_infinite(dtype, fill):
    with pytest.raises(ValueError, match=f"which {dtype} cannot hold"):
        lw.gather_to_points(np.ones(1, dtype), np.array([-1]), fill)
