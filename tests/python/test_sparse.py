"""The sparse operators, against a dictionary of cells and against PyTorch's dense layers."""

import itertools
import pickle

import numpy as np
import pytest

import lanewise as lw
from lanewise import _core


def scattered(rng, count, shape, batch=2, repeats=False):
    """Random cells, in a random order."""
    volume = batch * int(np.prod(shape))
    keys = rng.choice(volume, count if repeats else min(count, volume), replace=repeats)
    return np.stack(np.unravel_index(keys, (batch, *shape)), 1).astype(np.int32)


def random_layer(rng):
    """Returns a kernel's size and the other settings of kernel_map."""
    rank = rng.integers(2, 4)
    submanifold = rng.random() < 0.4
    size = rng.choice([1, 3, 3, 5] if submanifold else [1, 2, 3, 3, 4], rank)
    dilation = rng.choice([1, 1, 1, 2, 3], rank)
    return size.tolist(), {
        "spatial_shape": (dilation * (size - 1) + rng.integers(1, 60 // rank**2, rank)).tolist(),
        "stride": [1] * rank if submanifold else rng.integers(1, 5, rank).tolist(),
        "padding": rng.integers(0, 3, rank).tolist(),
        "dilation": dilation.tolist(),
        "submanifold": submanifold,
    }


def reference_pairs(coors, size, spatial_shape, stride=1, padding=0, dilation=1, submanifold=False):
    """Returns the output's cells and shape, and for each tap its input and output rows."""
    size = np.broadcast_to(size, len(spatial_shape))
    padding = size // 2 * dilation if submanifold else np.array(padding)
    shape = (np.array(spatial_shape) + 2 * padding - (size - 1) * dilation - 1) // stride + 1
    taps = list(itertools.product(*map(range, size)))
    reached = []
    for tap in taps:
        cells, rest = np.divmod(coors[:, 1:] + padding - np.array(tap) * dilation, stride)
        rows = np.flatnonzero(((rest == 0) & (cells >= 0) & (cells < shape)).all(1))
        reached.append((rows, list(map(tuple, np.c_[coors[rows, 0], cells[rows]].tolist()))))
    if not submanifold:
        cells = sorted({cell for _, found in reached for cell in found})
        row_of = {cell: row for row, cell in enumerate(cells)}
        pairs = [(rows, [row_of[cell] for cell in found]) for rows, found in reached]
        return np.reshape(cells, (-1, coors.shape[1])), tuple(shape), pairs
    cells, pairs = list(map(tuple, coors.tolist())), []
    for rows, found in reached:
        first = dict(zip(found[::-1], rows[::-1], strict=True))
        outputs = [row for row, cell in enumerate(cells) if cell in first]
        pairs.append(([first[cells[row]] for row in outputs], outputs))
    pairs[len(taps) // 2] = (range(len(cells)),) * 2
    return coors, tuple(shape), pairs


def reference_conv(features, weight, pairs, rows):
    out = np.zeros((rows, len(weight)))
    by_tap = weight.reshape(len(weight), len(pairs), -1).astype(np.float64)
    for tap, (inputs, outputs) in enumerate(pairs):
        np.add.at(out, list(outputs), features[list(inputs)] @ by_tap[:, tap].T)
    return out


def small_integers(rng, *shape):
    """Sums of these are exact."""
    return rng.integers(-4, 5, shape).astype(np.float32)


def check_layer(rng, coors, size, settings, channels=(3, 2)):
    pairs = lw.kernel_map(coors, size, **settings)
    cells, shape, expected = reference_pairs(coors, size, **settings)
    np.testing.assert_array_equal(pairs.coors, cells)
    assert pairs.spatial_shape == shape
    for layer, lists in (pairs, expected), (pairs.inverse(), [pair[::-1] for pair in expected]):
        x = small_integers(rng, len(layer.input_coors), channels[0])
        grad = small_integers(rng, len(layer.coors), channels[1])
        weight = small_integers(rng, channels[1], *layer.kernel_size, channels[0])
        np.testing.assert_array_equal(
            lw.sparse_conv(x, weight, layer), reference_conv(x, weight, lists, len(grad))
        )
        by_weight = np.stack([grad[list(o)].T @ x[list(i)] for i, o in lists], 1)
        np.testing.assert_array_equal(
            _core.sparse_conv_weight_gradient(grad, x, layer.table, layer.inverted),
            by_weight.reshape(weight.shape),
        )
        maxima = np.full((len(grad), channels[0]), -np.inf)
        for inputs, outputs in lists:
            np.maximum.at(maxima, list(outputs), x[list(inputs)])
        np.testing.assert_array_equal(lw.sparse_max_pool(x, layer), np.nan_to_num(maxima, neginf=0))


@pytest.mark.parametrize("repeats", [False, True])
def test_any_layer_has_the_pairs_of_the_definition(isa, repeats):
    rng = np.random.default_rng([repeats, len(isa)])
    for _ in range(20):
        size, settings = random_layer(rng)
        coors = scattered(rng, rng.choice([1, 9, 300, 600]), settings["spatial_shape"], 2, repeats)
        if rng.random() < 0.3:
            coors = coors[np.lexsort(coors.T[::-1])].astype(np.int64)
        check_layer(rng, coors, size, settings)


@pytest.mark.parametrize("channels", [(1, 1), (5, 16), (16, 33), (50, 100), (130, 7), (2, 150)])
def test_any_channel_counts(isa, channels):
    rng = np.random.default_rng(1)
    settings = {"spatial_shape": (20, 20), "submanifold": True}
    check_layer(rng, scattered(rng, 270, (20, 20)), 3, settings, channels)


@pytest.mark.parametrize("settings", [{"submanifold": True}, {"stride": 2, "padding": 1}])
@pytest.mark.parametrize("step", [(0, 1, 1, 2**30), (5, 2**13, 2**14, 2**15), (2**30, 0, 2**10, 9)])
def test_far_clusters_in_a_huge_grid(isa, settings, step):
    rng = np.random.default_rng(2)
    coors = scattered(rng, 300, (5, 6, 7)).astype(np.int64)
    coors += rng.integers(0, 2, (300, 1)) * step
    check_layer(rng, coors, 3, {"spatial_shape": (2**31 - 1,) * 3, **settings})


def test_keys_that_differ_by_2_to_the_32_are_not_neighbours(isa):
    coors = np.int32([[0, 0, 0], [0, 1, 2**16 - 2], [0, 2**16, 0], [0, 2**16, 1]])
    settings = {"spatial_shape": (2**17, 2**17), "submanifold": True}
    check_layer(np.random.default_rng(3), coors, 3, settings)


@pytest.mark.parametrize("size", [(3, 1), 3])
def test_a_full_grid_in_order_has_long_lists(size):
    coors = np.argwhere(np.ones((2, 13, 50)))
    settings = {"spatial_shape": (13, 50), "stride": (2, 1)}
    check_layer(np.random.default_rng(9), coors, size, settings)


def test_a_wide_kernel_and_a_crowded_cell():
    rng = np.random.default_rng(4)
    coors = np.concatenate([scattered(rng, 100, (2, 90)), np.zeros((600, 3), np.int32)])
    for settings in {"submanifold": True}, {"stride": (1, 7)}:
        check_layer(rng, coors, (1, 67), {"spatial_shape": (2, 90), **settings})


def results_of_a_large_layer():
    rng = np.random.default_rng(5)
    coors = scattered(rng, 5000, (9, 40, 40), repeats=True)
    x, weight = rng.normal(size=(5000, 5)), rng.normal(size=(17, 3, 3, 3, 5))
    x, weight, results = np.float32(x), np.float32(weight), []
    for settings in {"submanifold": True}, {"stride": 2}:
        pairs = lw.kernel_map(coors, 3, spatial_shape=(9, 40, 40), **settings)
        y = lw.sparse_conv(x, weight, pairs, scale=weight[:, 0, 0, 0, 0], shift=x[:17, 0])
        back = lw.sparse_conv(y, weight.swapaxes(0, -1), pairs.inverse())
        by_weight = _core.sparse_conv_weight_gradient(y, x, pairs.table, False)
        wide = _core.sparse_conv_weight_gradient(np.c_[y, y], x, pairs.table, False)
        np.testing.assert_array_equal(wide[17:], by_weight)  # The two take different paths.
        results += [pairs.coors, pairs.table, y, back, by_weight, lw.sparse_max_pool(x, pairs)]
    return [result.tobytes() for result in results]


@pytest.fixture(scope="module")
def usual_results():
    return results_of_a_large_layer()


def test_the_same_bits_everywhere(usual_results, tiny_caches, isa, threads):
    assert results_of_a_large_layer() == usual_results


@pytest.fixture
def layer():
    rng = np.random.default_rng(6)
    coors = scattered(rng, 300, (20, 20))
    pairs = lw.kernel_map(coors, 3, spatial_shape=(20, 20), submanifold=True)
    return small_integers(rng, 300, 6), small_integers(rng, 37, 3, 3, 6), pairs


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_epilogue_in_every_combination(layer, isa, dtype):
    x, weight, pairs = layer
    rng = np.random.default_rng(7)
    sums, packed = lw.sparse_conv(x, weight, pairs), lw.PackedWeight(weight.astype(dtype))
    parts = {name: small_integers(rng, 37).astype(dtype) for name in ("bias", "scale", "shift")}
    parts |= {"residual": small_integers(rng, 300, 37).astype(dtype), "relu": True}
    for chosen in itertools.product([False, True], repeat=5):
        given = dict(itertools.compress(parts.items(), chosen))
        expected = (sums + given.get("bias", 0)) * given.get("scale", 1) + given.get("shift", 0)
        expected = np.maximum(expected + given.get("residual", 0), 0 if chosen[4] else -np.inf)
        result = lw.sparse_conv(x.astype(dtype), packed, pairs, **given)
        np.testing.assert_array_equal(result, expected.astype(dtype), strict=True)


def test_out_may_be_the_residual_and_views_may_have_any_strides(layer):
    x, weight, pairs = layer
    expected = lw.sparse_conv(x, weight, pairs) + 1
    for view in np.asfortranarray, lambda array: np.repeat(array, 2, -1)[..., ::2]:
        out = np.ones_like(expected)
        assert lw.sparse_conv(view(x), view(weight), pairs, residual=out, out=out) is out
        np.testing.assert_array_equal(out, expected)


def test_a_packed_weight_is_a_copy_and_a_map_pickles(layer):
    x, weight, pairs = layer
    expected, packed = lw.sparse_conv(x, weight, pairs), lw.PackedWeight(weight)
    weight[...] = 0
    assert packed.shape == weight.shape
    loaded = pickle.loads(pickle.dumps(pairs))
    np.testing.assert_array_equal(lw.sparse_conv(x, packed, loaded), expected)


def test_nan_reaches_exactly_its_neighbours():
    coors = np.int32([[0, 0, 0], [0, 0, 1], [0, 0, 2], [0, 0, 3]])
    pairs = lw.kernel_map(coors, 3, spatial_shape=(1, 4), submanifold=True)
    x = np.float32([[-1], [np.nan], [-np.inf], [-2]])
    result = lw.sparse_conv(x, np.ones((1, 3, 3, 1), np.float32), pairs, relu=True)
    np.testing.assert_array_equal(result.ravel(), [np.nan, np.nan, np.nan, 0])
    np.testing.assert_array_equal(lw.sparse_max_pool(x, pairs).ravel(), [np.nan] * 3 + [-2])


@pytest.mark.parametrize("settings", [{"submanifold": True}, {"stride": 2}])
def test_empty_inputs(settings):
    coors = np.zeros((0, 4), np.int32)
    pairs = lw.kernel_map(coors, 3, spatial_shape=(5, 5, 5), **settings)
    x, weight = np.zeros((0, 2), np.float32), np.ones((2, 3, 3, 3, 2), np.float32)
    assert pairs.coors.shape == (0, 4)
    assert lw.sparse_conv(x, weight, pairs.inverse()).shape == (0, 2)
    assert lw.sparse_max_pool(x, pairs).shape == (0, 2)
    assert not _core.sparse_conv_weight_gradient(x, x, pairs.table, False).any()
    assert not lw.to_dense(x, coors, batch_size=1, spatial_shape=(5, 5, 5)).any()


def test_no_channels(layer):
    x, weight, pairs = layer
    assert lw.sparse_conv(x, weight[:0], pairs).shape == (300, 0)
    assert (lw.sparse_conv(x[:, :0], weight[..., :0], pairs, bias=x[:37, 0]) == x[:37, 0]).all()


@pytest.mark.parametrize("shape", [(7, 9), (3, 70, 50)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64])
def test_to_dense(shape, dtype):
    rng = np.random.default_rng(8)
    coors = scattered(rng, 200, shape, repeats=True)
    x = rng.integers(1, 99, (200, 3)).astype(dtype)
    expected = np.zeros((3, 3, *shape), dtype)
    for (b, *cell), row in zip(coors, x, strict=True):
        expected[(b, slice(None), *cell)] = row
    result = lw.to_dense(x, coors, batch_size=3, spatial_shape=shape)
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"coors": np.int32([[0, 1, 9]])}, ValueError, r"coors\[0\] is .*inside the spatial_shape"),
        ({"coors": np.int32([[0, 0, 0], [-1, 0, 0]])}, ValueError, r"coors\[1\]"),
        ({"coors": np.int64([[0, 2**32, 0]])}, ValueError, r"coors\[0\]"),
        ({"coors": np.int32([[0, 0, 0, 0]])}, ValueError, r"expected \[N, 3\]"),
        ({"coors": np.zeros((1, 3))}, TypeError, "int32 or int64"),
        ({"spatial_shape": [9]}, ValueError, "2 or 3 axes"),
        ({"kernel_size": (3, 3, 3)}, ValueError, "one number or 2"),
        ({"kernel_size": 2.0}, TypeError, "whole number"),
        ({"kernel_size": 2**30}, ValueError, "at most 32768 taps"),
        ({"kernel_size": 10}, ValueError, "does not fit"),
        ({"stride": 0}, ValueError, "stride is"),
        ({"padding": 2**31 - 1}, ValueError, "overflows"),
        ({"kernel_size": 2, "submanifold": True}, ValueError, "must be odd"),
        ({"stride": 2, "submanifold": True}, ValueError, "stride of 1"),
        ({"dilation": 2**31 - 1, "submanifold": True}, ValueError, "overflows"),
    ],
)
def test_bad_maps_are_refused(change, error, message):
    arguments = {"coors": np.int32([[0, 1, 2]]), "kernel_size": 3, "spatial_shape": (9, 9)}
    with pytest.raises(error, match=f"^kernel_map: .*{message}"):
        lw.kernel_map(**arguments | change)


def test_bad_convolutions_write_nothing(layer):
    x, weight, pairs = layer
    out = np.full((300, 37), 7, np.float32)
    for change, error, message in [
        ({"features": x[1:]}, ValueError, "one row for each input cell"),
        ({"features": x.astype(np.float64)}, TypeError, "float32, float16 or bfloat16"),
        ({"features": out[:, :6]}, ValueError, "overlap"),
        ({"weight": weight[..., 1:]}, ValueError, "weight has shape"),
        ({"weight": weight.reshape(37, 1, 9, 6)}, ValueError, "weight has shape"),
        ({"weight": weight[:, 0]}, ValueError, "weight has shape"),
        ({"bias": x[0]}, ValueError, "bias has shape"),
        ({"residual": x}, ValueError, "residual has shape"),
        ({"residual": out[::-1]}, ValueError, "overlap"),
        ({"out": out[::-1]}, ValueError, "contiguous"),
        ({"pairs": None}, TypeError, "kernel_map"),
        ({"pairs": pairs._replace(table=pairs.table[:-16])}, ValueError, "did not make"),
    ]:
        with pytest.raises(error, match=f"^sparse_conv: .*{message}"):
            lw.sparse_conv(**{"features": x, "weight": weight, "pairs": pairs, "out": out} | change)
    assert (out == 7).all()


def test_a_changed_table_is_refused_or_harmless(layer):
    x, weight, pairs = layer
    refused = 0
    for word in [*range(32), *range(32, len(pairs.table), 7)]:
        table = pairs.table.copy()
        table[word] = 2**30
        try:
            assert lw.sparse_conv(x, weight[:1], pairs._replace(table=table)).shape == (300, 1)
        except ValueError:
            refused += 1
    assert refused > len(pairs.table) // 14


def test_to_dense_refuses_cells_outside():
    x = np.ones((1, 2), np.float32)
    for cell in [2, 0, 0], [0, -1, 0], [0, 0, 4]:
        with pytest.raises(ValueError, match=r"to_dense: coors\[0\] .* outside"):
            lw.to_dense(x, np.int32([cell]), batch_size=2, spatial_shape=(4, 4))
    with pytest.raises(ValueError, match="overflows"):
        lw.to_dense(x, np.int32([[0, 0, 0]]), batch_size=2, spatial_shape=(2**40, 2**40))


@pytest.mark.parametrize(("inputs", "outputs"), [(96, 64), (45, 96), (131, 110), (200, 203)])
@pytest.mark.parametrize("flaw", [1, np.inf])
def test_skipping_zeros_changes_no_bit(inputs, outputs, flaw):
    """Only AVX2 skips them, and the portable path multiplies every value."""
    rng = np.random.default_rng(inputs)
    pairs = lw.kernel_map(
        scattered(rng, 300, (14, 14), repeats=True), (2, 1), spatial_shape=(14, 14)
    )
    features = rng.normal(size=(300, inputs)) * (rng.random((300, inputs)) < 0.3)
    features[::3], features[1, -1], features[2, 3] = 0, np.nan, 1e-42
    features[4], features[5], features[7, 0], features[8, 1:] = -0.0, 1, np.inf, 2
    weight = rng.normal(size=(outputs, 2, 1, inputs)).astype(np.float32)
    weight[-1, -1, -1, -1] = weight[5, 0, 0, 7] = flaw
    call = features.astype(np.float32), weight, pairs
    bias = np.full(outputs, -0.0, np.float32)
    actual = lw.sparse_conv(*call, bias=bias)
    _core.force_isa("portable")
    try:
        expected = lw.sparse_conv(*call, bias=bias)
    finally:
        _core.force_isa("auto")
    assert (expected == 0).any() and np.isnan(expected).any()
    bits = [np.where(np.isnan(x), -1, x.view(np.int32)) for x in (actual, expected)]
    assert np.array_equal(*bits)
