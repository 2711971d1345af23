"""Downsampling in chunks gives what one call on the whole cloud gives."""

from fractions import Fraction

import numpy as np
import pytest
import segment_reference as reference
from references import assert_same_bits

import lanewise as lw
from lanewise import _running_grid
from lanewise._running_grid import RunningGrid

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about NaN.


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(_running_grid, "_LEAST_BATCH", 1)


def run(xyz, fields, reduce, chunk):
    grid = RunningGrid(0.5, (0.1, 0, 0), reduce)
    for start in range(0, max(len(xyz), 1), chunk):
        part = slice(start, start + chunk)
        grid.add(xyz[part], {name: values[part] for name, values in fields.items()})
    return grid, grid.finish()


@pytest.mark.parametrize("chunk", [61, 1000, 10_000])
def test_no_result_depends_on_the_chunks(chunk):
    rng = np.random.default_rng(0)
    xyz = rng.normal(0, 1, (5000, 3))
    xyz[rng.random(5000) < 0.5] *= 0.05  # These cells have sums of several blocks.
    xyz[:70] = xyz[900::97] = np.nan
    xyz[3000] = 1e9
    floats = rng.choice(np.float32([np.nan, -np.nan, -0.0, 0, -1.5, 7]), 5000)
    columns = {
        "floats": floats,
        "many": rng.integers(-5, 5, 5000, np.int16),  # These overflow the layers of a mode.
        "bytes": rng.integers(-2, 2, (5000, 2), np.int8),
        "longs": rng.choice(np.uint64([3, 2**63 + 3, 2**32 + 3, 2**64 - 1]), 5000),
    }
    reduce = {f"{how} {name}": how for name in columns for how in ("min", "max", "mode", "first")}
    fields = {key: columns[key.split()[1]] for key in reduce}
    fields |= {
        "xyz": xyz,
        "narrow": xyz.astype(np.float32)[:, 1],
        "sum": columns["bytes"].astype("i2"),
    }
    fields["colour"] = rng.integers(0, 256, 5000, np.uint8)
    reduce |= {"xyz": "mean", "narrow": "mean", "sum": "sum", "colour": "mean"}

    grid, result = run(xyz, fields, reduce, chunk)
    _, index, ids, counts = reference.quantize(xyz, 0.5, (0.1, 0, 0))
    assert (grid.points, grid.skipped) == (5000, (ids < 0).sum())
    assert_same_bits(grid.counts, counts)
    assert_same_bits(result["xyz"], lw.downsample(xyz, 0.5, origin=(0.1, 0, 0)))
    assert counts.max() > 4 * 64
    for name, how in reduce.items():
        values = fields[name]
        if how == "first":
            expected = values[index]
        elif how == "mean":
            expected, _ = reference.segment_reduce(values.astype("f8"), ids, len(index), how)
            expected = (np.rint(expected) if name == "colour" else expected).astype(values.dtype)
        else:
            expected, _ = reference.segment_reduce(values, ids, len(index), how)
        assert_same_bits(result[name], expected, any_nan=True)


def test_an_empty_cloud_keeps_its_fields():
    reduce = {how: how for how in ("mean", "max", "mode", "first")}
    _, result = run(np.empty((0, 3)), dict.fromkeys(reduce, np.empty((0, 2), "u2")), reduce, 1)
    assert {(field.shape, field.dtype.name) for field in result.values()} == {((0, 2), "uint16")}


def test_a_sum_that_its_field_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="sum of 'ring' is outside of 0 to 255"):
        run(np.zeros((3, 3)), {"ring": np.full(3, 100, np.uint8)}, {"ring": "sum"}, 2)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_means_of_wide_integers_are_exact(dtype):
    rng = np.random.default_rng(0)
    limits = np.iinfo(dtype)
    cells = [
        [1_700_000_000_000_013 % limits.max] * 60,  # float64 would round this sum of microseconds.
        [limits.max] * 3,
        [limits.min] * 3,
        *([half + i, half + i + 1] for half in [2 ** (limits.bits // 2)] for i in (-1, 0)),
        *rng.integers(limits.min, limits.max, (20, 6), dtype).tolist(),
    ]
    xyz = np.repeat(np.arange(len(cells)), [len(cell) for cell in cells])[:, None] * np.ones(3)
    values = np.array([value for cell in cells for value in cell], dtype)
    _, result = run(xyz, {"time": values}, {"time": "mean"}, 50)
    assert result["time"].dtype == dtype
    assert result["time"].tolist() == [round(Fraction(sum(cell), len(cell))) for cell in cells]


def test_sums_of_64_bit_integers_are_exact_or_refused():
    def total(*values):
        return run(np.zeros((2, 3)), {"n": np.int64(values)}, {"n": "sum"}, 1)[1]["n"].item()

    assert total(2**60 + 1, -(2**60)) == 1
    assert total(2**63 - 2, 1) == 2**63 - 1
    for values in ((2**63 - 1, 1), (-(2**63), -1)):
        with pytest.raises(ValueError, match="sum of 'n' is outside of -9223372036854775808 to"):
            total(*values)


def test_a_32_bit_mean_is_not_rounded_twice():
    values = np.full(2**22 + 1, 2**32 - 2, np.uint32)
    values[: 2**21 + 1] += 1  # The mean is above the half by less than float64 resolves.
    xyz = np.broadcast_to(np.zeros(3, np.float32), (len(values), 3))
    assert run(xyz, {"n": values}, {"n": "mean"}, len(values))[1]["n"].tolist() == [2**32 - 1]
    with pytest.raises(ValueError, match="sum of 'n' is outside of 0 to 4294967295"):
        run(xyz[:2], {"n": values[:2]}, {"n": "sum"}, 1)


def test_fields_may_be_in_either_byte_order():
    values = np.array([1, 2, 2], np.dtype("i2").newbyteorder())
    reduce = {how: how for how in ("mode", "max", "sum")}
    _, result = run(np.zeros((3, 3)), dict.fromkeys(reduce, values), reduce, 3)
    assert [result[how].item() for how in reduce] == [2, 2, 5]


def test_a_far_point_is_named_by_its_place_in_the_whole_cloud():
    xyz = np.zeros((100, 3))
    xyz[73, 2] = 1e12
    with pytest.raises(ValueError, match="the point at index 73 is"):
        run(xyz, {}, {}, 10)
