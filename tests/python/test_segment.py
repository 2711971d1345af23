import numpy as np
import pytest
import segment_reference as reference
from references import FLOATS, INTEGERS, LAYOUTS, assert_same_bits, random_bits
from voxel_reference import wide

import lanewise as lw
from lanewise._segment import segment_extremes, segment_reduce_backward

SELECTIONS = ["min", "max", "mode"]
REDUCTIONS = ["sum", "mean", *SELECTIONS]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about NaN.


def rows(shape, dtype, count, reduce=None):
    """Values with many ties and some extreme ones. Segment 1 is crowded, and some are empty."""
    rng = np.random.default_rng(shape)
    if np.dtype(dtype).kind in "iu":
        values = rng.choice(random_bits(9, dtype), shape)
    else:
        values = rng.integers(-6, 7, shape) / 7 * rng.choice([-1, 1], shape)
        odd = rng.random(shape) < 0.004
        values[odd] = rng.choice([np.nan, np.inf, -np.inf], odd.sum())
    ids = rng.integers(-3, count - 2, shape[0])
    ids[rng.random(shape[0]) < 0.3] = 1
    ids[ids == 4] = -(2**31)
    if reduce == "sum" and np.dtype(dtype).kind in "iu":  # These sums must fit the dtype.
        most = np.iinfo(dtype).max // max(len(ids), 2)
        values = np.fmod(values, np.array(most, dtype)) if most else rng.random(shape) < 0.3
    return values.astype(dtype), ids


def check(values, ids, count, reduce):
    expected, holders = reference.segment_reduce(values, ids, count, reduce)
    assert_same_bits(lw.segment_reduce(values, ids, count, reduce), expected, any_nan=True)
    if reduce in SELECTIONS:
        actual = segment_extremes(values, ids, count, reduce)
        assert_same_bits(actual[0], expected, any_nan=True)
        assert_same_bits(actual[1], holders)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_every_dtype_and_width(reduce, isa):
    for dtype in [*INTEGERS, *FLOATS]:
        for shape in [(0,), (0, 2), (9, 0), (700,), *[(701, c) for c in (1, 3, 4, 5, 19)]]:
            values, ids = rows(shape, dtype, 30, reduce)
            check(values, ids, 30, reduce)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_threads_and_tiles_change_nothing(reduce, threads, tiny_caches):
    for dtype in (np.float32, np.int16):
        check(*rows((20_000, 2), dtype, 2500, reduce), 2500, reduce)


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_sums_alone_as_it_does_beside_another(dtype, reduce, threads):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200_000, 2)).astype(dtype)
    ids = rng.geometric(0.4, len(values)) - 2  # The segments have from none to 48,000 rows.
    alone = lw.segment_reduce(values[:, 0], ids, 40, reduce)
    assert_same_bits(alone, lw.segment_reduce(values, ids, 40, reduce)[:, 0])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    for shape, dtype in [((300,), np.float16), ((300, 5), np.float64), ((300, 2), np.int32)]:
        for reduce in REDUCTIONS:
            values, ids = rows(shape, dtype, 20, reduce)
            for id_dtype in (np.int32, np.int64):
                check(layout(values), layout(ids.astype(id_dtype)), 20, reduce)


def test_worked_examples():
    ids = np.array([0, 0, 0, 0, -1, 2])
    values = np.int8([-7, 3, 3, -7, 100, -1])
    expected = {"sum": -8, "mean": -2, "min": -7, "max": 3, "mode": -7}
    for reduce, first in expected.items():
        assert lw.segment_reduce(values, ids, 4, reduce).tolist() == [first, 0, -1, 0]
    pair = np.zeros(2, np.int32)
    assert lw.segment_reduce(np.int8([-1, -2]), pair, 1, "mean").tolist() == [-2]
    assert lw.segment_reduce(np.uint64([2**64 - 1] * 2), pair, 1, "mean").tolist() == [2**64 - 1]
    assert lw.segment_reduce(values, np.full(6, -(2**63)), 0).shape == (0,)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_an_integer_sum_is_exact_or_refused(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    columns = [[most - 1, 1], [most, 1], [most] * 200, [most // 2 + 1] * 4]
    if least:
        columns += [[least + 1, -1], [least, -1], [least] * 2, [most] * 100 + [least] * 100]
    for column in columns:
        values, ids = np.array([[0, x] for x in column], dtype), np.full(len(column), 2)
        assert lw.segment_reduce(values, ids, 4, "mean")[2, 1].item() == sum(column) // len(column)
        if least <= sum(column) <= most:
            assert lw.segment_reduce(values, ids, 4)[2].tolist() == [0, sum(column)]
            continue
        words = f"sum of segment 2 is outside of {least} to {most}, which {values.dtype} holds; con"
        with pytest.raises(ValueError, match=words):
            lw.segment_reduce(values, ids, 4)


def test_the_first_segment_that_overflows_is_named(threads, tiny_caches):
    ids = np.arange(40_000) % 20_000
    with pytest.raises(ValueError, match="the sum of segment 4321 is"):
        lw.segment_reduce(np.where(ids >= 4321, 200, 1).astype(np.uint8), ids, 20_000)


def test_a_segment_of_infinities_still_has_a_holder():
    values = np.float32([[0, 0], [-np.inf, np.inf], [-np.inf, np.inf]])
    for reduce in ("min", "max"):
        extremes, holders = segment_extremes(values, np.int32([-1, 0, 0]), 2, reduce)
        assert extremes.tolist() == [[-np.inf, np.inf], [0, 0]]
        assert holders.tolist() == [[1, 1], [3, 3]]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_gradient(dtype, reduce):
    for shape in [(400,), (400, 11)]:
        values, ids = rows(shape, dtype, 25)
        grad = np.random.default_rng(0).normal(size=(25, *shape[1:])).astype(dtype)
        _, holders = reference.segment_reduce(values, ids, 25, reduce)
        expected = np.zeros_like(values)
        for row in np.flatnonzero(ids >= 0):
            own = wide(grad)[ids[row]]
            if reduce in SELECTIONS:
                own = np.where(holders[ids[row]] == row, own, 0)
            expected[row] = own / own.dtype.type((ids == ids[row]).sum() if reduce == "mean" else 1)
        assert_same_bits(segment_reduce_backward(grad, values, ids, reduce), expected)


def test_pytorch_tensors_give_what_pytorch_gives(torch):
    ids = torch.randint(0, 50, (1000,), generator=torch.Generator().manual_seed(0))
    values = torch.arange(-1500, 1500).reshape(1000, 3) * 37 % 101 - 50
    for ours, theirs in {"sum": "sum", "mean": "mean", "min": "amin", "max": "amax"}.items():
        expected = torch.zeros(60, 3, dtype=torch.int64).scatter_reduce(
            0, ids[:, None].expand(-1, 3), values, theirs, include_self=False
        )
        assert torch.equal(lw.segment_reduce(values, ids, 60, ours), expected)


V, IDS = np.ones((3, 2), np.float32), np.int64([0, 1, 0])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((V, IDS, 1), ValueError, r"ids\[1\] is 1, expected less than the 1 segments"),
        ((V, IDS << 32, 9), ValueError, r"ids\[1\] is 4294967296"),
        ((V, np.int32([0, 0, 2**31 - 1]), 0), ValueError, r"ids\[0\] is 0"),
        ((V, IDS, -1), ValueError, "count is -1"),
        ((V, IDS, 2**31), ValueError, "count is 2147483648"),
        ((V, IDS, 2.0), TypeError, "count is 2.0"),
        ((V, IDS[:2], 2), ValueError, "ids has 2 rows but values has 3"),
        ((V, IDS[:, None], 2), ValueError, "ids has shape"),
        ((V, IDS.astype("f4"), 2), TypeError, "ids has dtype float32"),
        ((V > 0, IDS, 2), TypeError, "values has dtype bool"),
        ((V[..., None], IDS, 2), ValueError, r"expected \[N\] or \[N, C\]"),
        ((V, IDS, 2, "median"), ValueError, "median"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=f"^segment_reduce: .*{message}"):
        lw.segment_reduce(*arguments)
