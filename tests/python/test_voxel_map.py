"""VoxelMap gives what one call on all the points gives, however they arrive."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import segment_reference as reference
from numpy.testing import assert_array_equal
from references import assert_same_bits

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about NaN.


def cloud(count, columns=3, dtype="f8", seed=0):
    rng = np.random.default_rng(seed)
    points = rng.normal(0, 3, (count, columns))
    points[rng.random(count) < 0.5, :3] *= 0.02  # These cells have sums of several blocks.
    points[:70, 0] = points[900::97, 2] = np.nan
    return points.astype(dtype)


def named(xyz, **fields):
    return dict(zip("xyz", xyz.T, strict=True)) | fields


def built(points, chunk, grid=None, **options):
    grid = lw.VoxelMap(0.5, **options) if grid is None else grid
    is_mapping = isinstance(points, dict)
    for start in range(0, len(points["x"] if is_mapping else points), chunk):
        part = slice(start, start + chunk)
        grid.add({n: v[part] for n, v in points.items()} if is_mapping else points[part])
    return grid


def one_cell(values, how):
    points = named(np.zeros((len(values), 3)), n=values)
    return built(points, 2, reduce={"n": how}).points()["n"]


@pytest.mark.parametrize(("dtype", "columns"), [("f2", 3), ("f4", 3), ("f4", 4), ("f8", 19)])
def test_any_cut_has_the_bits_of_one_downsample(isa, threads, dtype, columns):
    points = cloud(30_000, columns, dtype)
    whole = lw.quantize(points, 0.5, origin=0.1)
    for how, chunk in ("mean", 777), ("mean", 30_000), ("first", 9001):
        grid = built(points, chunk, origin=0.1, reduce=how)
        for least in 1, 3:
            expected = lw.downsample(points, 0.5, origin=0.1, reduce=how, min_points=least)
            assert_same_bits(grid.points(least), expected)
    assert_same_bits(grid.cells, whole.cells)
    assert_same_bits(grid.counts, whole.counts)
    assert_same_bits(grid.find(np.asfortranarray(points)), whole.inverse)
    assert len(grid) == len(whole.cells) and grid.counts.max() > 8 * 64


def every_kind(count):
    """Return fields with every reduction of several dtypes, and those reductions."""
    rng = np.random.default_rng(1)
    columns = {
        "floats": rng.choice(np.float32([np.nan, -np.nan, -0.0, 0, -1.5, 7]), count),
        "many": rng.integers(-9, 9, count, np.int16),  # These overflow the layers of a mode.
        "bytes": rng.integers(-1, 2, (count, 2), np.int8),  # These overflow a layer's counts.
        "longs": rng.choice(np.uint64([3, 2**63 + 3, 2**32 + 3, 2**64 - 1]), count),
    }
    reduce = {f"{how} {name}": how for name in columns for how in ("min", "max", "mode", "first")}
    fields = {key: columns[key.split()[1]] for key in reduce}
    fields |= {"sum": columns["many"].astype("i4"), "total": rng.normal(size=count)}
    fields |= {"colour": rng.integers(0, 256, (count, 3), np.uint8), "t": rng.normal(size=count)}
    return fields, reduce | {"sum": "sum", "total": "sum", "colour": "mean", "t": "mean"}


def reduced(values, ids, count, how):
    if how == "first":
        result = np.zeros((count, *values.shape[1:]), values.dtype)
        result[ids[ids >= 0][::-1]] = values[ids >= 0][::-1]
        return result
    if how == "mean" and values.dtype.kind == "u":
        means = reference.segment_reduce(values.astype("f8"), ids, count, how)[0]
        return np.rint(means).astype(values.dtype)
    return reference.segment_reduce(values, ids, count, how)[0]


def test_every_reduction_with_and_without_missing_values(threads):
    chunk = {1: 611, 2: 20_000}.get(lw.get_num_threads(), 2999)
    xyz, (fields, reduce) = cloud(14_000) / 3, every_kind(14_000)
    _, index, ids, _ = reference.quantize(xyz, 0.5, (0, 0, 0))
    gaps = (np.random.default_rng(2).random(len(xyz)) < 0.4) & (np.arange(len(xyz)) > 3000)
    masked = {
        n: np.ma.array(v, mask=(gaps + np.zeros(v.T.shape, bool)).T) for n, v in fields.items()
    }
    for given, own in (fields, ids), (masked, np.where(gaps, -1, ids)):
        result = built(named(xyz, **given), chunk, reduce=reduce).points()
        for name, how in reduce.items():
            expected = reduced(fields[name], own, len(index), how)
            assert_same_bits(np.ma.getdata(result[name]), expected, any_nan=True)
            lacking = np.ma.getmaskarray(result[name]).reshape(len(index), -1)[:, 0]
            assert_array_equal(lacking, ~np.isin(np.arange(len(index)), own))
    assert lacking.any()


def test_a_map_goes_on_after_pickling_and_after_removing(threads):
    xyz, (fields, reduce) = cloud(16_000), every_kind(16_000)
    xyz[::2] += 4
    fields["t"] = np.ma.masked_greater(fields["t"], 1)
    points, early = named(xyz, **fields), np.arange(len(xyz)) < 12_000
    grid = built({n: v[early] for n, v in points.items()}, 5000, reduce=reduce)
    grid.remove_far((4, 4, 3), 5)
    far = np.linalg.norm((np.floor(xyz / 0.5) + 0.5) * 0.5 - (4, 4, 3), axis=1) > 5
    assert (grid.find(xyz[far]) == -1).all() and far.any()
    expected = built({n: v[~(far & early)] for n, v in points.items()}, 10**6, reduce=reduce)
    for each in pickle.loads(pickle.dumps(grid)), grid:
        each.add({n: v[~early] for n, v in points.items()})
        assert_same_bits(each.cells, expected.cells)
        for ours, theirs in zip(each.points().values(), expected.points().values(), strict=True):
            assert_same_bits(np.ma.filled(ours, 1), np.ma.filled(theirs, 1), any_nan=True)
    grid.remove_far((99, 0, 0), 0)
    assert len(grid) == 0 and grid.points()["colour"].shape == (0, 3)


def test_a_map_goes_on_after_most_cells_are_removed(isa):
    points = np.random.default_rng(0).uniform(-50, 50, (30_000, 3))
    near = np.linalg.norm((np.floor(points / 0.5) + 0.5) * 0.5, axis=1) <= 15
    grid = built(points, 9000)
    grid.remove_far((0, 0, 0), 15)
    assert_array_equal(grid.find(points) >= 0, near)
    # New cells come after a long stretch of known ones.
    later = np.r_[np.tile(points[near], (9, 1)), points]
    grid.add(later)
    assert_same_bits(grid.points(), lw.downsample(np.r_[points[near], later], 0.5))


def test_a_pickle_has_a_version_and_is_checked():
    assert pickle.loads(pickle.dumps(lw.VoxelMap(1))).points().shape == (0, 3)
    state = built(cloud(500), 500).__getstate__()
    for change, message in [
        ({"format_version": 2}, "format version 2"),
        ({"map": b"\2" + state["map"][1:]}, "format version 2"),
        ({"map": state["map"][:-1]}, "cut short"),
    ]:
        with pytest.raises(ValueError, match=message):
            lw.VoxelMap(1).__setstate__(state | change)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8"])
def test_means_of_integers_are_exact_and_round_to_even(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    random = np.random.default_rng(0).integers(low, high, (9, 6), dtype).tolist()
    for cell in [high] * 3, [low] * 3, [low, low + 1], [low + 1, low + 2], *random:
        result = one_cell(np.array(cell, dtype), "mean")
        assert result.dtype == dtype and result.item() == round(Fraction(sum(cell), len(cell)))


def test_a_mode_counts_what_came_while_its_column_was_constant():
    assert one_cell(np.uint8([4, 4, 4, 4, 2, 2, 2]), "mode") == 4
    assert one_cell(np.uint8([4, 4, 2, 2, 2, 2, 4]), "mode") == 2


def test_sums_of_integers_are_exact_or_refused():
    assert_same_bits(one_cell(np.uint8([100, 155]), "sum"), np.uint8([255]))
    assert_same_bits(one_cell(np.uint8([100, 156]), "sum"), np.int64([256]))
    assert_same_bits(one_cell(np.array([True] * 3), "sum"), np.int64([3]))
    assert one_cell(np.int64([2**63 - 1, 2**60 + 1, -(2**63)]), "sum") == 2**60
    for values in (2**63 - 1, 1), (-(2**63), -1):
        with pytest.raises(ValueError, match="sum of the field 'n' does not fit 64 bits"):
            one_cell(np.int64(values), "sum")


def test_records_come_back_as_records():
    dtype = [("ring", ">u2"), ("X", "i4"), ("", "V3"), ("Y", "f4"), ("Z", "f2"), ("uv", "f8", 2)]
    records = np.zeros(3, dtype)
    records["ring"], records["X"], records["uv"] = [1, 2, 2], [-1, -1, -1], [[1, 2], [2, 2], [3, 8]]
    result = built(records, 2, reduce=["mode", "mean", "max", "first", "mean"]).points()
    assert result.dtype.names == ("ring", "X", "Y", "Z", "uv") and result["Z"].dtype == "f2"
    assert (result["ring"], result["X"], result["uv"].tolist()) == (2, -1, [[2, 4]])
    masked = np.ma.array(records)
    masked["ring"][:], masked["X"][2] = np.ma.masked, np.ma.masked
    result = built(masked, 2).points()
    assert result["ring"].mask.all() and result["uv"].tolist() == [[1.5, 2]]


def test_a_bfloat16_field_is_not_taken_for_padding():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    records = np.zeros(2, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("score", bfloat16)])
    records["score"] = [1, 2]
    assert_same_bits(built(records, 1).points()["score"], np.array([1.5], bfloat16))


@pytest.mark.parametrize(("shift", "dtype"), [(30.3, "f4"), (5e6 + 0.3, "f8")])
def test_a_pose_is_applied_in_float64(isa, shift, dtype):
    points, pose = cloud(3000, 4, "f4"), np.eye(4)
    pose[:3] = np.c_[np.linalg.qr(cloud(103)[100:])[0], [shift, -shift, 1]]
    x, y, z, rest = points.astype("f8").T
    moved = np.column_stack([*(a * x + b * y + c * z + d for a, b, c, d in pose[:3]), rest])
    for how in "mean", "first":
        grid = lw.VoxelMap(0.5, reduce=how)
        grid.add(points, pose=pose)
        assert_same_bits(grid.points(), lw.downsample(moved, 0.5, reduce=how).astype(dtype))


def test_cells_reach_the_ends_of_int32():
    grid = built(np.array([[-(2.0**30), 2**30 - 0.5, 0], [0, 0, 0]]), 1)
    assert grid.cells.tolist() == [[-(2**31), 2**31 - 1, 0], [0, 0, 0]]
    assert grid.find(np.array([[2.0**30, 0, 0], [0, 0, 0], [1, 0, 0]])).tolist() == [-1, 1, -1]


GOOD = cloud(5000, 4, "f4", seed=3) + 9


@pytest.mark.parametrize(
    ("points", "pose", "error", "message"),
    [
        (GOOD[:, :3], None, ValueError, r"shape \[N, 3\], but the map holds \[N, 4\]"),
        (GOOD[0], None, ValueError, r"expected \[N, C\]"),
        (GOOD.astype("f8"), None, TypeError, "dtype float64, but the map holds float32"),
        (named(GOOD[:, :3]), None, ValueError, "but the map holds a matrix"),
        (GOOD, np.eye(3), ValueError, r"pose has shape \[3, 3\]"),
        (GOOD, np.eye(4) * np.nan, ValueError, "pose holds"),
        (GOOD, np.eye(4) + np.eye(4, k=-3), ValueError, "last row of pose"),
        (GOOD, "eye", TypeError, "pose has dtype"),
        (np.r_[GOOD, np.full((1, 4), 1e12, "f4")], None, ValueError, r"points\[5000\] is"),
        (GOOD, np.eye(4) + 1e30 * np.eye(4, k=3), ValueError, r"pose: points\[70\] is \(1e\+30"),
    ],
)
def test_a_refused_call_leaves_the_map_as_it_was(points, pose, error, message):
    grid = built(cloud(2000, 4, "f4"), 2000)
    before = pickle.dumps(grid)
    with pytest.raises(error, match=message):
        grid.add(points, pose=pose)
    assert pickle.dumps(grid) == before


@pytest.mark.parametrize(
    ("reduce", "points", "message"),
    [
        ("median", GOOD, "reduce is 'median'"),
        ({"mean", "max", "min"}, GOOD[:, :3], "reduce is {"),  # A set has no order.
        (["mean"] * 3, GOOD, "4 columns, but reduce has 3"),
        ({"lable": "mode"}, named(GOOD[:, :3]), "reduce names 'lable'"),
        ("mean", {"x": GOOD[:, 0]}, "expected x, y and z"),
        ("mean", named(GOOD[:, :3], t=GOOD[1:]), "'t' has 4999 rows"),
    ],
)
def test_reductions_must_fit_the_points(reduce, points, message):
    with pytest.raises(ValueError, match=message):
        lw.VoxelMap(1, reduce=reduce).add(points)


def test_threads_may_share_a_map():
    grid = lw.VoxelMap(0.5)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: grid.add(GOOD + i) or grid.points(), range(12)))
    assert grid.counts.sum() == 12 * np.isfinite(GOOD[:, :3]).all(axis=1).sum()


class Interrupting:
    """This tensor runs a function in the middle of the call that reads it."""

    def __init__(self, function):
        self.function = function

    def __dlpack_device__(self):
        return GOOD.__dlpack_device__()

    def __dlpack__(self, **options):
        self.function()
        return GOOD.__dlpack__(**options)


def test_the_adding_thread_can_save_the_map_as_a_signal_handler_would():
    grid, saved = built(GOOD, 5000), []
    before = pickle.dumps(grid)
    points = Interrupting(lambda: saved.append(pickle.dumps(grid)))
    adder = threading.Thread(target=grid.add, args=(points,), daemon=True)
    adder.start()
    adder.join(60)
    assert saved[:1] == [before]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_a_whole_map_while_a_thread_adds():
    grid, inside, forking = built(GOOD, 5000), threading.Event(), threading.Event()
    expected = 2 * grid.counts

    def pause():
        inside.set()
        forking.wait(0.2)  # This ends early only if the fork does not wait.

    adder = threading.Thread(target=grid.add, args=(Interrupting(pause),))
    adder.start()
    assert inside.wait(60)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(grid.counts, expected)
    )
    child.start()
    forking.set()
    adder.join()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert_array_equal(grid.counts, expected)


def test_torch_tensors_give_torch_tensors():
    torch = pytest.importorskip("torch")
    grid = lw.VoxelMap(0.5)
    grid.add(torch.from_numpy(GOOD), pose=torch.eye(4))
    assert_same_bits(grid.points().numpy(), lw.downsample(GOOD, 0.5))
    assert grid.cells.dtype == torch.int32
