import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from voxel_reference import SMALL, assert_all_same

import lanewise as lw

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
lwt = pytest.importorskip("lanewise.torch")

OLD = torch.__version__ < "2.5"
needs_the_compiler = pytest.mark.skipif(OLD, reason="the operators compile from PyTorch 2.5 on")

COORS = torch.tensor([[0, 0, 1, 2], [1, 0, 0, 0], [0, 0, 1, 2], [1, 0, 2, 3], [0, 0, 1, 2]]).int()
INVALID = torch.cat([COORS, -COORS[:1]])


def values(*shape, grad=True):
    generator = torch.Generator().manual_seed(sum(shape))
    return (torch.rand(shape, dtype=torch.float64, generator=generator) + 0.5).requires_grad_(grad)


def pair(grad=True):
    return [values(3, 2, grad=grad), values(5, grad=grad)]


SAMPLES = {
    "swap_last2_axes": lambda: (values(2, 3, 4),),
    "compare": lambda: (values(3, 1), values(11), "ge", "bit"),
    "compare_scalar": lambda: (values(3, 11), 1.0, "lt", "bool"),
    "compare_numpy_scalar": lambda: (values(3, 11), torch.tensor(1.0), "lt", "bit"),
    "foreach_addcdiv": lambda: (pair(), pair(), pair(), 0.3, "once"),
    "foreach_addcdiv_": lambda: (pair(False), pair(False), pair(False), 0.3, "once"),
    "voxelize": lambda: (
        values(30, 4),
        [0.5] * 3,
        [0.0] * 3 + [2.0] * 3,
        3,
        None,
        "sorted",
    ),
    "scatter_reduce": lambda: (values(6, 3), INVALID, "max"),
    "segment_reduce_backward": lambda: (
        values(2, 3),
        values(3, 3, grad=False),
        torch.tensor([1, -1, 0]),
        "mean",
    ),
    "bev_canvas": lambda: (values(5, 2), COORS, 3, 4, 3),
    "bev_canvas_backward": lambda: (values(2, 2, 3, 4), COORS),
}


@needs_the_compiler
@pytest.mark.parametrize("name", SAMPLES)
def test_opcheck(name):
    torch.library.opcheck(getattr(torch.ops.lanewise, name).default, SAMPLES[name]())


def addcdiv(*tensors):
    return tuple(lwt.foreach_addcdiv(tensors[0:2], tensors[2:4], tensors[4:6], -0.7))


DIFFERENTIABLE = {
    "swap": (lwt.swap_last2_axes, [values(2, 3, 4)]),
    "addcdiv": (addcdiv, [x.detach().add(i).requires_grad_() for i in range(3) for x in pair()]),
    "sum": (lambda x: lwt.scatter_reduce(x, INVALID, "sum").features, [values(6, 3)]),
    "mean": (lambda x: lwt.scatter_reduce(x, INVALID, "mean").features, [values(6, 3)]),
    "max": (lambda x: lwt.scatter_reduce(x, INVALID, "max").features, [values(6, 3)]),
    "gather": (lambda x: lwt.gather_to_points(x, torch.tensor([1, -1, 1])), [values(2, 3)]),
    "canvas": (lambda x: lwt.bev_canvas(x, COORS, batch_size=3, grid_size=(4, 3)), [values(5, 2)]),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradcheck(name):
    assert torch.autograd.gradcheck(*DIFFERENTIABLE[name])
    assert torch.autograd.gradgradcheck(*DIFFERENTIABLE[name], fast_mode=True)


def test_results_are_those_of_the_library():
    a, b = values(3, 11, grad=False), values(11, grad=False)
    assert torch.equal(lwt.swap_last2_axes(a), a.T)
    assert torch.equal(lwt.compare(a, b, "gt"), a > b)
    assert torch.equal(lwt.compare(a, 1, mode="bit"), lw.compare(a, 1, mode="bit"))
    assert lwt.foreach_addcdiv([], [], [], 1) == []
    expected = a + (a / (a + 1)) * 0.3
    assert torch.equal(lwt.foreach_addcdiv([a], [a], [a + 1], 0.3)[0], expected)
    version = a._version
    lwt.foreach_addcdiv_([a], [a], [a + 1], 0.3)
    assert torch.equal(a, expected)
    assert a._version > version
    assert_all_same(lwt.voxelize(a, **SMALL), lw.voxelize(a, **SMALL))


def test_no_gradient_is_lost_in_silence():
    with pytest.raises(RuntimeError, match="requires grad"):
        lwt.foreach_addcdiv_(pair(), pair(), pair(), 1)


@needs_the_compiler
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_one_compiled_graph_holds_every_operator(backend, monkeypatch):
    from lanewise.compat import torch_scatter

    if backend == "inductor":
        from torch._inductor import config

        # Inductor still plans every buffer, and checks the shapes and strides of our results. It is
        # only spared compiling C++ for PyTorch's own operators.
        monkeypatch.setattr(config.cpp, "vec_isa_ok", False)
        monkeypatch.setattr(config, "compile_threads", 1)
        monkeypatch.setattr(config, "fallback_by_default", True, raising=False)
    static = lwt.Voxelizer(**SMALL, max_voxels=3, static_shapes=True)

    def network(points, weights):
        voxels, coors, _ = lwt.voxelize(points, **SMALL)
        (scale,) = lwt.foreach_addcdiv([weights], [weights], [weights], 0.5)
        pillars = lwt.scatter_reduce(voxels[:, 0], coors, "mean")
        features = lwt.scatter_reduce(scale, INVALID, "max")
        canvas = lwt.bev_canvas(features.features, features.coors, batch_size=2, grid_size=(4, 3))
        means = static.mean(weights - 1).features
        largest, _ = torch_scatter.scatter_max(means, torch.tensor([1, 0, 1]), dim=0)
        each = torch_scatter.scatter_mean(weights.T[:, None], INVALID.T[1:, None].abs())
        mask = lwt.compare(canvas, 1.5, mode="bit")
        return lwt.swap_last2_axes(canvas) + largest.sum() + each.sum(), mask, pillars.features

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        compiled = torch.compile(network, backend=backend, fullgraph=True)
        results = []
        for function in (network, compiled):
            weights = values(6, 3)
            outputs = function(values(40, 4, grad=False), weights)
            outputs[0].square().sum().backward()
            results.append((*outputs, weights.grad))
    torch.testing.assert_close(*results)


@pytest.mark.skipif(not OLD, reason="this PyTorch keeps the operators in the graph")
def test_an_old_compiler_breaks_the_graph_or_names_the_version_that_is_needed():
    def network(x):
        return lwt.scatter_reduce(x * 2, INVALID, "mean").features.square()

    with pytest.raises(RuntimeError, match=r"scatter_reduce needs PyTorch 2\.5 or later"):
        torch.compile(network, backend="aot_eager", fullgraph=True)(values(6, 3))
    torch._dynamo.reset()
    x, compiled = values(6, 3), torch.compile(network, backend="aot_eager")
    torch.testing.assert_close(*[torch.autograd.grad(f(x).sum(), x) for f in (network, compiled)])


def test_a_pytorch_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.0.1"))
    with pytest.raises(ImportError, match=r"needs PyTorch 2\.1 or later, but this is 2\.0\.1"):
        runpy.run_path(lwt._register.__file__)


def default_threads(_):
    seen = [lw.get_num_threads()]
    for threads in (3, 0):
        lw.set_num_threads(threads)
        seen.append(lw.get_num_threads())
    return seen


def threads_started_by_a_large_call(_):
    before = len(list(Path("/proc/self/task").iterdir()))
    lw.swap_last2_axes(torch.ones(2000, 2000))
    return len(list(Path("/proc/self/task").iterdir())) - before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_loader_worker_defaults_to_one_thread(monkeypatch):
    def in_worker(function):
        (result,) = torch.utils.data.DataLoader(
            [0], num_workers=1, collate_fn=function, multiprocessing_context="fork"
        )
        return result

    monkeypatch.delenv("LANEWISE_NUM_THREADS", raising=False)
    lw.set_num_threads(5)
    try:
        assert in_worker(default_threads) == [1, 3, 1]
        assert in_worker(threads_started_by_a_large_call) == 0
        assert lw.get_num_threads() == 5
    finally:
        lw.set_num_threads(0)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_training_example_learns(monkeypatch, one_pytorch_thread):
    examples = Path(__file__).parents[2] / "examples"
    monkeypatch.syspath_prepend(examples)  # As Python does for a script.
    example = runpy.run_path(str(examples / "train_pillars.py"))
    losses = example["train"](steps=16)
    assert max(losses[-3:]) < 0.6 * losses[0]


@pytest.mark.parametrize("gather", [lw.gather_to_points, lwt.gather_to_points])
def test_gather_neither_wraps_the_fill_nor_takes_a_mask_for_ids(gather):
    labels, ids = torch.tensor([1, 2], dtype=torch.uint8), torch.tensor([1, -1])
    assert gather(labels, ids, 255).tolist() == [2, 255]
    for fill in (-1, 0.5, float("nan")):
        with pytest.raises(ValueError, match="cannot hold"):
            gather(labels, ids, fill)
    with pytest.raises(TypeError, match="voxel_ids has dtype"):
        gather(labels, ids > 0)
    assert gather(labels.half(), ids, -torch.inf).tolist() == [2, -torch.inf]
    assert gather(labels.half(), ids, 65504).tolist() == [2, 65504]
    assert gather(labels.double(), ids, torch.finfo(torch.double).min).isfinite().all()
    for fill in (-1e9, 65520):
        with pytest.raises(ValueError, match="cannot hold"):
            gather(labels.half(), ids, fill)


def test_numpy_scalars_are_numbers():
    x = torch.tensor([0.3, 2.0])
    assert lwt.compare(x, np.float32(0.3), "eq").tolist() == [True, False]
    for rhs, op in itertools.product([np.float64(0.3), np.int64(2), 0.3], ["eq", "ne", "lt", "ge"]):
        expected = getattr(torch, op)(x.double() if isinstance(rhs, np.generic) else x, float(rhs))
        assert torch.equal(lwt.compare(x, rhs, op), expected)
    assert torch.equal(lwt.foreach_addcdiv([x], [x], [x], np.float32(0.5))[0], x + 0.5)


@needs_the_compiler
def test_numpy_scalars_are_numbers_when_compiled():
    def function(x, number):
        masks = lwt.compare(x, number, "gt"), lwt.compare(x.long(), number, "le", mode="bit")
        return *masks, *lwt.foreach_addcdiv([x], [x], [x], number)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    x = torch.tensor([0.1, 0.3, 2.0])
    for number in (np.float64(0.1), np.float64(0.3), np.float32(0.1), np.int64(2)):
        torch.testing.assert_close(compiled(x, number), function(x, number), rtol=0, atol=0)


@pytest.mark.skipif(not hasattr(torch.Tag, "cudagraph_unsafe"), reason="this PyTorch lacks the tag")
def test_operators_that_read_on_the_host_stay_out_of_cuda_graphs():
    import lanewise.compat.torch_scatter  # noqa: F401

    def is_unsafe(name):
        return torch.Tag.cudagraph_unsafe in getattr(torch.ops.lanewise, name).default.tags

    reading = "_torch_scatter _torch_scatter_extremes scatter_reduce voxelize"
    assert all(map(is_unsafe, reading.split()))
    assert is_unsafe("foreach_addcdiv_scalars") and is_unsafe("foreach_addcdiv_scalars_")
    assert not any(map(is_unsafe, ["segment_reduce", "bev_canvas", "voxel_products", "permute"]))
