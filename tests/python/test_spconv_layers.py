"""The stand-in for spconv's layers, against PyTorch's dense ones read at the active cells."""

import copy
import importlib.util
import pickle
import sys
from unittest import mock

import numpy as np
import pytest
from processes import run_python

import lanewise.compat

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
spconv = pytest.importorskip("lanewise.compat.spconv.pytorch")
nn, functional, assert_close = torch.nn, torch.nn.functional, torch.testing.assert_close

pytestmark = pytest.mark.usefixtures("one_pytorch_thread")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def cloud(shape=(7, 8, 9), channels=3):
    cells = (torch.rand(2, *shape) < 0.15).nonzero().int()
    cells = cells[torch.randperm(len(cells))]
    return spconv.SparseConvTensor(torch.randn(len(cells), channels), cells, np.array(shape), 2)


def at(grid, cells):
    return grid.movedim(1, -1)[tuple(cells.long().T)]


def spread(x, features=None):
    features = x.features if features is None else features
    grid = features.new_zeros(x.batch_size, *x.spatial_shape, features.shape[1])
    return grid.index_put(tuple(x.indices.long().T), features).movedim(-1, 1)


def mask(x):
    return spread(x, torch.ones(len(x.indices), 1))


def dense_twin(layer, grid, active):
    """Return the dense result of a regular or submanifold layer, and its active cells."""
    conv = getattr(functional, f"conv{layer.ndim}d")
    weight, window = layer.weight.movedim(-1, 1), (layer.stride, layer.padding, layer.dilation)
    if layer.subm:
        centre = [k // 2 * d for k, d in zip(layer.kernel_size, layer.dilation, strict=True)]
        window = 1, centre, layer.dilation
    else:
        active = conv(active, torch.ones(1, 1, *layer.kernel_size), None, *window).sign()
    return conv(grid, weight, layer.bias, *window) * active, active


def block(norm=nn.BatchNorm1d, **settings):
    layers = spconv.SubMConv3d(3, 5, 3, indice_key="a"), norm(5, **settings), nn.ReLU()
    for values in layers[1].state_dict().values():
        values.copy_(torch.rand(values.shape) + 0.3)
    return spconv.SparseSequential(*layers).eval()


def step_by_step(model, x):
    features = at(dense_twin(model[0], spread(x), mask(x))[0], x.indices)
    return model[2](model[1](features))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("SubMConv3d", {"kernel_size": 5, "padding": 1}),
        ("SubMConv3d", {"kernel_size": (1, 3, 3), "dilation": 2, "bias": False}),
        ("SubMConv2d", {"kernel_size": 3, "stride": 2}),
        ("SparseConv3d", {"kernel_size": 3, "stride": 2, "padding": (0, 1, 1)}),
        ("SparseConv3d", {"kernel_size": (3, 1, 1), "stride": np.array([2, 1, 1])}),
        ("SparseConv3d", {"kernel_size": 1, "stride": 2}),
        ("SparseConv2d", {"kernel_size": 2, "stride": 2}),
    ],
)
def test_values_and_gradients(name, settings):
    layer = getattr(spconv, name)(3, 4, **settings)
    x = cloud((7, 8, 9)[: layer.ndim])
    inputs = x.features.requires_grad_(), *layer.parameters()
    out, (expected, active) = layer(x), dense_twin(layer, spread(x), mask(x))
    assert torch.equal(out.indices, x.indices if layer.subm else active[:, 0].nonzero().int())
    assert_close(out.dense(), expected)
    assert_close(out.dense(channels_first=False), expected.movedim(1, -1))
    losses = out.dense().square().sum(), expected.square().sum()
    assert_close(*[torch.autograd.grad(loss, inputs) for loss in losses], rtol=1e-4, atol=1e-4)
    with torch.no_grad():
        assert torch.equal(layer(x).features, out.features)
        assert_close(layer(x, out).features, 2 * out.features)


@pytest.mark.parametrize("grad", [False, True])
def test_a_pointwise_weight_is_read_as_spconv_reads_it(grad):
    x = cloud()
    x.indices[1] = x.indices[0]
    for layer in (
        spconv.SubMConv3d(3, 4, 1, padding=1, indice_key="a"),
        spconv.SparseConv3d(3, 4, 1, indice_key="a"),
        spconv.SparseInverseConv3d(3, 4, 1, "a"),
    ):
        with torch.set_grad_enabled(grad):
            out = layer(x)
        assert layer.weight.shape == (4, 1, 1, 1, 3) and not out.indice_dict
        assert torch.equal(out.indices, x.indices) and out.spatial_shape == x.spatial_shape
        assert_close(out.features, x.features @ layer.weight.view(3, 4) + layer.bias)


@pytest.mark.parametrize(("kernel", "padding"), [(1, 0), (2, 0), (3, 1)])
def test_the_inverse_returns_to_the_earlier_cells(kernel, padding):
    x, up = cloud(), spconv.SparseInverseConv3d(4, 5, kernel, "down")
    coarse = spconv.SparseConv3d(3, 4, kernel, 2, padding, indice_key="down")(x)
    out = up(coarse)
    weight = up.weight.view(4, 5, 1, 1, 1) if kernel == 1 else up.weight.movedim(-1, 0)
    expected = functional.conv_transpose3d(spread(coarse), weight, up.bias, 2, padding, 1)
    assert torch.equal(out.indices, x.indices) and out.spatial_shape == [7, 8, 9]
    assert_close(out.features, at(expected, x.indices))
    assert not x.indice_dict and coarse.find_indice_pair("down").spatial_shape == [7, 8, 9]


def test_the_pool_takes_the_maximum_of_the_active_cells():
    x = cloud()
    out = spconv.SparseMaxPool3d(2, indice_key="pool", record_voxel_count=True)(x)
    expected = functional.max_pool3d(spread(x).masked_fill(mask(x) == 0, -torch.inf), 2)
    assert out.features.min() < 0
    assert torch.equal(spconv.ToDense()(out), expected.nan_to_num(neginf=0))
    assert torch.equal(spconv.SparseInverseConv3d(3, 2, 2, "pool")(out).indices, x.indices)


def test_sums_and_from_dense():
    a, b = cloud(), cloud()
    assert_close(spconv.functional.sparse_add(a, b).dense(), spread(a) + spread(b))
    assert torch.equal((a + a).features, (a.features + a).features)
    again = spconv.SparseConvTensor.from_dense(a.dense(False))
    assert len(again.indices) == len(a.indices) and torch.equal(again.dense(), spread(a))


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_map_is_shared_but_does_not_outlive_its_cells(mode):
    keyed, plain = spconv.SubMConv3d(3, 3, 3, indice_key="a"), spconv.SubMConv3d(3, 3, 3)
    with mode():
        x = keyed(cloud())
        assert keyed(plain(x)).find_indice_pair("a") is x.find_indice_pair("a")
        x.indices.numpy()[:, 1] *= 2
        x.spatial_shape = [14, 8, 9]
        for _ in range(2):
            for layer in (keyed, plain):
                assert_close(layer(x).dense(), dense_twin(layer, spread(x), mask(x))[0])
            x = keyed(x)
            x.indices = x.indices.flip(0)

        x = cloud()
        cells = x.indices.clone()
        coarse = spconv.SparseConv3d(3, 3, 2, 2, indice_key="down")(x)
        up = spconv.SparseInverseConv3d(3, 3, 2, "down")
        x.indices.zero_()
        up(coarse).indices.zero_()
        assert torch.equal(up(coarse).indices, cells)
        coarse.indices[0] = coarse.indices[1]
        with pytest.raises(ValueError, match="not those that the layer with the indice_key 'down'"):
            up(coarse)


@pytest.mark.parametrize(
    ("norm", "settings"),
    [(nn.BatchNorm1d, {}), (nn.BatchNorm1d, {"affine": False}), (nn.SyncBatchNorm, {"eps": 0.1})],
)
def test_inference_folds_the_normalization(monkeypatch, norm, settings):
    model, x = block(norm, **settings), cloud()
    expected = step_by_step(model, x)
    with torch.no_grad():
        for name in ("batch_norm", "relu"):
            monkeypatch.delattr(functional, name)
        assert_close(model(x).features, expected)


class Shifted(nn.BatchNorm1d):
    def forward(self, x):
        return super().forward(x) - 0.5


CHANGES = [
    lambda model: model[0].weight.data.mul_(2),
    lambda model: model[0].weight.detach().numpy()[-1, 1, 1, 1].fill(3),
    lambda model: setattr(model[0], "weight", nn.Parameter(model[0].weight.flip(1))),
    lambda model: model[0].bias.data.add_(1),
    lambda model: model[1].running_mean.data.sub_(1),
    lambda model: model.load_state_dict(block().state_dict()),
    lambda model: model.train(),
    lambda model: model[1].register_forward_pre_hook(lambda _, inputs: -inputs[0]),
    lambda model: model[2].register_forward_hook(lambda _, inputs, out: out + 1),
    lambda model: setattr(model[2], "forward", torch.tanh),
    lambda model: model.add_module("1", Shifted(5).eval()),
    lambda model: model.add_module("1", nn.BatchNorm1d(5, track_running_stats=False).eval()),
    lambda model: nn.utils.parametrize.register_parametrization(model[0], "weight", nn.ReLU()),
]


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_meets_a_stale_copy(change):
    model, x = block(), cloud()
    with torch.no_grad():
        before = model(x).features
        change(model)
        assert_close(model(x).features, step_by_step(model, x))
        assert not torch.allclose(model(x).features, before)


def test_hooks_see_every_layer_unfolded():
    model, x, seen = block(), cloud(), []
    with torch.no_grad():
        with model[0].register_forward_hook(lambda _, inputs, out: seen.append(out.features)):
            model(x)
        assert torch.equal(seen.pop(), model[0](x).features)
        with nn.modules.module.register_module_forward_pre_hook(lambda m, _: seen.append(m)):
            model(x)
    assert seen == [model, *model]


def test_modules_and_tensors_are_copied_and_pickled():
    model, x = block(), cloud()
    with torch.no_grad():
        out = model(x)
        for duplicate in (copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))):
            assert torch.equal(duplicate(model)(x).features, out.features)
            assert torch.equal(
                model(duplicate(out).replace_feature(x.features)).dense(), out.dense()
            )
    assert [key for key in model.state_dict() if key[0] == "0"] == ["0.weight", "0.bias"]


def test_autocast_and_the_compiler():
    model, x = block(), cloud()
    expected = model(x).features
    for grad in (False, True):
        with torch.set_grad_enabled(grad), torch.autocast("cpu", torch.bfloat16):
            out = model(x).features
        assert out.dtype == torch.bfloat16
        assert_close(out.float(), expected, rtol=0.03, atol=0.03)
    out.sum().backward()
    assert model[0].weight.grad.dtype == torch.float32 and model[0].weight.grad.any()
    assert torch.equal(torch.compile(lambda x: model(x).features, backend="eager")(x), expected)


@pytest.mark.parametrize("training", [False, True])
def test_an_empty_tensor_passes_through(training):
    model = spconv.SparseSequential(block(), down=spconv.SparseConv3d(5, 2, 2, 2))
    model.add(spconv.ToDense())
    x = spconv.SparseConvTensor(torch.ones(0, 3), torch.ones(0, 4).int(), [4, 4, 4], 2)
    with torch.set_grad_enabled(training):
        assert torch.equal(model.train(training)(x), torch.zeros(2, 2, 2, 2, 2))


def test_a_network_trains_to_the_loss_of_its_dense_twin():
    x = cloud((6, 8, 8))
    target = at(functional.avg_pool3d(spread(x), 3, 1, 1), x.indices) * 10
    sparse = spconv.SparseSequential(
        spconv.SubMConv3d(3, 8, 3, bias=False),
        nn.BatchNorm1d(8),
        nn.ReLU(),
        spconv.SparseConv3d(8, 8, 3, 2, 1, indice_key="down"),
        nn.Tanh(),
        spconv.SparseInverseConv3d(8, 3, 3, "down"),
    )
    twin = copy.deepcopy(sparse)

    def run_twin():
        fine = twin[2](twin[1](at(dense_twin(twin[0], spread(x), mask(x))[0], x.indices)))
        coarse = dense_twin(twin[3], spread(x, fine), mask(x))[0].tanh()
        weight, bias = twin[5].weight.movedim(-1, 0), twin[5].bias
        return at(functional.conv_transpose3d(coarse, weight, bias, 2, 1, 1), x.indices)

    histories = []
    for model, run in ((sparse, lambda: sparse(x).features), (twin, run_twin)):
        optimizer, losses = torch.optim.SGD(model.parameters(), 0.5, momentum=0.9), []
        for _ in range(40):
            optimizer.zero_grad()
            losses.append(functional.mse_loss(run(), target))
            losses[-1].backward()
            optimizer.step()
        histories.append(torch.stack(losses).detach())
    assert histories[0][-1] < histories[0][0] / 10
    assert_close(*histories, rtol=1e-3, atol=0)


def chain(*layers):
    return spconv.SparseSequential(*layers)(cloud())


def keyed(kind="SubMConv3d", kernel=3):
    return getattr(spconv, kind)(3, 3, kernel, indice_key="a")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: spconv.SubMConv3d(4, 4, 3, groups=2), NotImplementedError, "groups is 2"),
        (lambda: spconv.SparseConvTranspose3d(4, 4, 3), NotImplementedError, "ConvTranspose3d"),
        (lambda: spconv.SubMConv4d(4, 4, 3), NotImplementedError, "SubMConv4d"),
        (lambda: spconv.SubMConv3d(4, 4, (3, 3)), ValueError, "kernel_size is"),
        (lambda: spconv.SparseConv3d(4, 4, 1, padding=1), ValueError, "padding is 1"),
        (lambda: chain(keyed().to("meta")), RuntimeError, "on meta, but .* no GPU kernel"),
        (lambda: chain(keyed("SubMConv2d")), ValueError, "expected 2 axes"),
        (lambda: chain(keyed(), keyed(kernel=5)), ValueError, "an earlier layer has the"),
        (lambda: chain(keyed(), keyed("SparseConv3d")), ValueError, "an earlier layer has the"),
        (lambda: chain(keyed(), keyed("SparseInverseConv3d")), ValueError, "no regular conv"),
        (
            lambda: chain(keyed("SparseConv3d"), keyed("SparseInverseConv3d", 1)),
            ValueError,
            "kernel_size is",
        ),
        (lambda: keyed()(torch.ones(2, 3)), TypeError, "expected a SparseConvTensor"),
        (lambda: setattr(cloud(), "features", None), ValueError, "replace_feature"),
        (lambda: spconv.functional.sparse_add(cloud(), cloud(channels=2)), ValueError, "agree"),
        (
            lambda: spconv.SparseConvTensor(torch.ones(1, 1), torch.ones(1, 3), [2, 2], 1),
            TypeError,
            "expected int32",
        ),
    ],
)
def test_what_is_refused_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_it_is_installed_only_by_name():
    run_python("""
        import importlib.util, pytest, lanewise.compat
        if importlib.util.find_spec("spconv"):
            assert lanewise.compat.install("spconv") == []
            sys.exit()
        assert "spconv" not in lanewise.compat.install()
        names = lanewise.compat.install("spconv")
        assert "spconv" in names and lanewise.compat.install("spconv") == names
        import spconv, cumm.tensorview as tv
        from spconv.utils import Point2VoxelCPU3d
        assert float(spconv.__version__[2:]) >= 2.2 and "torch" not in sys.modules
        spconv.constants.SPCONV_USE_DIRECT_TABLE = False
        generator = Point2VoxelCPU3d([1, 1, 1], [0, 0, 0, 2, 2, 2], 3, 9, 9)
        assert generator.point_to_voxel(tv.from_numpy(np.ones((4, 3), "f4")))[2].numpy() == [4]
        with pytest.raises(ImportError):
            from spconv.utils import VoxelGeneratorV2
    """)


@pytest.mark.skipif(bool(importlib.util.find_spec("spconv")), reason="the real one is installed")
def test_the_layers_have_their_own_names(monkeypatch):
    monkeypatch.setattr("lanewise.compat._aliases.packages", [])
    with mock.patch.dict(sys.modules):
        lanewise.compat.install("spconv")
        import spconv.pytorch as layers
        from spconv.core import ConvAlgo
        from spconv.pytorch import SparseConv4d
        from spconv.pytorch.conv import SparseConvolution
        from spconv.pytorch.utils import PointToVoxel

        with pytest.raises(ImportError, match="hash is not part of Lanewise's"):
            importlib.import_module("spconv.pytorch.hash")
    assert layers is spconv and PointToVoxel is lanewise.compat.spconv.PointToVoxel
    layer = layers.SubMConv3d(1, 1, 3, algo=ConvAlgo.Native)
    assert isinstance(layer, SparseConvolution) and not isinstance(layer, SparseConv4d)
    assert layers.modules.is_spconv_module(layer)
