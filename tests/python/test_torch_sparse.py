"""The values and gradients of the sparse operators, against PyTorch's dense layers."""

import numpy as np
import pytest
from test_sparse import random_layer, scattered

import lanewise as lw

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
lwt = pytest.importorskip("lanewise.torch")

pytestmark = pytest.mark.usefixtures("one_pytorch_thread")
F = torch.nn.functional


def normal(rng, *shape):
    return torch.tensor(rng.normal(size=shape), dtype=torch.float32, requires_grad=True)


def densified(features, coors, shape, fill=0.0):
    grid = features.new_full((2, *shape, features.shape[1]), fill, dtype=torch.float64)
    return grid.index_put(tuple(coors.long().T), features.double()).movedim(-1, 1)


def at_cells(grid, coors):
    return grid.movedim(1, -1)[tuple(coors.long().T)]


def assert_same_function(rng, ours, theirs, inputs):
    """Compares the values, their gradients, and the gradients of those."""
    seed = normal(rng, *ours.shape)
    directions = [normal(rng, *tensor.shape).detach() for tensor in inputs]

    def derivatives(result):
        first = torch.autograd.grad((result * seed).sum(), inputs, create_graph=True)
        total = sum((grad * step).sum() for grad, step in zip(first, directions, strict=True))
        second = torch.autograd.grad(total, [seed, *inputs], allow_unused=True)
        return [result, *first, *(torch.zeros(()) if grad is None else grad for grad in second)]

    for got, expected in zip(derivatives(ours), derivatives(theirs), strict=True):
        tolerance = 2e-5 * max(expected.abs().flatten().tolist(), default=0)
        assert torch.allclose(got.double(), expected.double(), rtol=0, atol=tolerance)


@pytest.mark.parametrize("seed", range(16))
def test_a_layer_and_its_inverse_match_the_dense_ones(seed):
    rng = np.random.default_rng(seed)
    size, settings = random_layer(rng)
    shape, rank = settings["spatial_shape"], len(size)
    coors = torch.from_numpy(scattered(rng, 300, shape))
    pairs = lwt.kernel_map(coors, size, **settings)
    dense = {name: settings[name] for name in ("stride", "padding", "dilation")}
    if settings["submanifold"]:
        dense["padding"] = [k // 2 * d for k, d in zip(size, dense["dilation"], strict=True)]
    x, weight, bias = normal(rng, len(coors), 3), normal(rng, 2, *size, 3), normal(rng, 2)
    convolve = getattr(F, f"conv{rank}d")
    grid = convolve(
        densified(x, coors, shape), weight.movedim(-1, 1).double(), bias.double(), **dense
    )
    assert pairs.spatial_shape == grid.shape[2:]
    ours = lwt.sparse_conv(x, weight, pairs, bias=bias)
    assert_same_function(rng, ours, at_cells(grid, pairs.coors), [x, weight, bias])

    y = normal(rng, len(pairs.coors), 3)
    dense["output_padding"] = [
        (n + 2 * p - d * (k - 1) - 1) % s
        for n, k, s, p, d in zip(shape, size, *dense.values(), strict=True)
    ]
    transposed = getattr(F, f"conv_transpose{rank}d")
    grid = transposed(
        densified(y, pairs.coors, pairs.spatial_shape), weight.movedim(-1, 0).double(), **dense
    )
    ours = lwt.sparse_conv(y, weight, pairs.inverse())
    assert_same_function(rng, ours, at_cells(grid, coors), [y, weight])


@pytest.fixture
def layer():
    rng = np.random.default_rng(0)
    coors = torch.from_numpy(scattered(rng, 90, (9, 11)))
    return rng, coors, normal(rng, 90, 3), normal(rng, 3, 3, 3, 3)


def test_the_epilogue_has_gradients(layer):
    rng, coors, x, weight = layer
    pairs = lwt.kernel_map(coors, 3, spatial_shape=(9, 11), submanifold=True)
    bias, scale, shift, residual = *(normal(rng, 3) for _ in range(3)), normal(rng, 90, 3)
    ours = lwt.sparse_conv(
        x, weight, pairs, bias=bias, scale=scale, shift=shift, residual=residual, relu=True
    )
    theirs = ((lwt.sparse_conv(x, weight, pairs) + bias) * scale + shift + residual).relu()
    assert_same_function(rng, ours, theirs, [x, weight, bias, scale, shift, residual])


def test_the_pool_and_to_dense_match_the_dense_ones(layer):
    rng, coors, x, _ = layer
    pairs = lwt.kernel_map(coors, 3, spatial_shape=(9, 11), stride=2, padding=1)
    grid = F.max_pool2d(densified(x, coors, (9, 11), -np.inf), 3, 2, 1)
    assert_same_function(rng, lwt.sparse_max_pool(x, pairs), at_cells(grid, pairs.coors), [x])
    coors = torch.from_numpy(scattered(rng, 90, (4, 5, 6)))
    ours = lwt.to_dense(x, coors, batch_size=2, spatial_shape=(4, 5, 6))
    assert_same_function(rng, ours, densified(x, coors, (4, 5, 6)), [x])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_features_round_the_float32_result_once(layer, dtype):
    _, coors, x, weight = layer
    pairs = lwt.kernel_map(coors, 3, spatial_shape=(9, 11))
    half = x.detach().to(dtype).requires_grad_()
    wide = half.detach().float().requires_grad_()
    ours, theirs = lwt.sparse_conv(half, weight, pairs), lwt.sparse_conv(wide, weight, pairs)
    assert torch.equal(ours, theirs.to(dtype))
    by_half, by_weight = torch.autograd.grad(ours.sum(), [half, weight])
    by_wide, expected = torch.autograd.grad(theirs.sum(), [wide, weight])
    assert torch.equal(by_half, by_wide.to(dtype))
    assert torch.equal(by_weight, expected)


def test_a_packed_weight_never_drops_a_gradient(layer):
    _, coors, x, weight = layer
    pairs = lwt.kernel_map(coors, 3, spatial_shape=(9, 11))
    packed = lw.PackedWeight(weight.detach())
    assert torch.equal(
        lwt.sparse_conv(x.detach(), packed, pairs), lwt.sparse_conv(x, weight, pairs)
    )
    with pytest.raises(RuntimeError, match="requires grad"):
        lwt.sparse_conv(x, packed, pairs)


def test_a_map_of_numpy_cells_gives_gradients_too(layer):
    _, coors, x, weight = layer
    results = []
    for cells in coors, coors.numpy():
        pairs = lw.kernel_map(cells, 3, spatial_shape=(9, 11))
        total = (lwt.sparse_conv(x, weight, pairs) * lwt.sparse_max_pool(x, pairs)).sum()
        results.append(torch.autograd.grad(total, [x, weight]))
    assert all(map(torch.equal, *results))


def network(x, weight, coors):
    same = lwt.kernel_map(coors, 3, spatial_shape=(9, 11), submanifold=True)
    down = lwt.kernel_map(coors, 3, spatial_shape=(9, 11), stride=2, padding=1)
    x = lwt.sparse_conv(x, weight, same, bias=weight[0, 0, 0], relu=True)
    coarse = lwt.sparse_conv(x, weight, down) + lwt.sparse_max_pool(x, down)
    x = lwt.sparse_conv(coarse, weight, down.inverse(), residual=x)
    return x, lwt.to_dense(coarse, down.coors, batch_size=2, spatial_shape=down.spatial_shape)


@pytest.mark.skipif(torch.__version__ < "2.5", reason="needs PyTorch 2.5")
def test_a_network_compiles_to_one_graph(layer):
    _, coors, x, weight = layer
    compiled = torch.compile(network, fullgraph=True, backend="aot_eager", dynamic=True)
    for rows in 90, 50:
        features = x[:rows].detach().requires_grad_()
        results = []
        for function in network, compiled:
            outputs = function(features, weight, coors[:rows].clone())
            loss = sum(output.square().sum() for output in outputs)
            results.append([*outputs, *torch.autograd.grad(loss, [features, weight])])
        torch.testing.assert_close(*results)


@pytest.mark.skipif(torch.__version__ < "2.5", reason="needs PyTorch 2.5")
def test_the_fakes_describe_the_results(layer):
    _, coors, x, weight = layer
    settings = [3, 3], [9, 11], [2, 2], [1, 1], [1, 1]
    cells, table = torch.ops.lanewise.kernel_map(coors, *settings, False)
    y = lwt.sparse_conv(
        x, weight, lwt.kernel_map(coors, 3, spatial_shape=(9, 11), stride=2, padding=1)
    )
    for name, *arguments in [
        ("kernel_map", coors.long(), *settings, False),
        ("sparse_conv", y.half(), weight, table, True, 90),
        ("sparse_conv_weight_gradient", y.half(), x.half(), table, False, [3, 3]),
        ("sparse_max_pool", x, table, False, len(cells)),
        ("to_dense", x, coors, 2, [9, 11]),
        ("to_dense_backward", torch.ones(2, 3, 9, 11), coors),
    ]:
        arguments = [value.detach() if torch.is_tensor(value) else value for value in arguments]
        operator = getattr(torch.ops.lanewise, name).default
        torch.library.opcheck(operator, arguments, test_utils=("test_schema", "test_faketensor"))
