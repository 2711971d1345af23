"""lanewise.torch.segment_reduce and the stand-in for torch_scatter, against plain loops."""

import importlib
import itertools
import sys
from unittest import mock

import numpy as np
import pytest
from processes import run_python

import lanewise as lw
import lanewise.compat

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
lwt = pytest.importorskip("lanewise.torch")
stand_in = pytest.importorskip("lanewise.compat.torch_scatter")

needs_the_compiler = pytest.mark.skipif(
    torch.__version__ < "2.5", reason="the operators compile from PyTorch 2.5 on"
)
each_reduction = pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])

INDEX = torch.tensor([3, 0, 3, 1, 3, 0])


def distinct(*shape):
    order = torch.randperm(int(np.prod(shape)), generator=torch.Generator().manual_seed(0))
    return (order - 5).double().reshape(shape).requires_grad_()


def with_ties(*shape, dtype=torch.float32):
    return torch.randint(-2, 2, shape, generator=torch.Generator().manual_seed(0)).to(dtype)


def random_index(*shape):
    return torch.randint(0, 4, shape, generator=torch.Generator().manual_seed(1))


def reference(src, dim, size, reduce, out=None, index=INDEX):
    """Return the results and the positions of the extremes, one element at a time."""
    before = dim % src.dim() if index.dim() == 1 else 0
    index = index.reshape(*[1] * before, *index.shape, *[1] * (src.dim() - index.dim() - before))
    indices, length = np.moveaxis(index.expand(src.shape).numpy(), dim, -1), src.size(dim)
    values = np.moveaxis(src.double().numpy(), dim, -1)
    shape = (*values.shape[:-1], size)
    start = np.zeros(shape) if out is None else np.moveaxis(out.double().numpy(), dim, -1)
    results, positions = start.copy(), np.full(shape, length)
    for at in np.ndindex(shape):
        members = [(values[at[:-1]][i], i) for i in range(length) if indices[at[:-1]][i] == at[-1]]
        if reduce in ("sum", "mean"):
            results[at] += sum(value for value, _ in members)
            results[at] /= max(len(members), 1) if reduce == "mean" else 1
        elif members:
            members = [(start[at], length)] * (out is not None) + members
            results[at], positions[at] = {"min": min, "max": max}[reduce](
                members, key=lambda m: m[0]
            )
    results = results if src.is_floating_point() else np.floor(results)
    results, positions = (torch.from_numpy(np.moveaxis(x, -1, dim)) for x in (results, positions))
    return (
        results.to(src.dtype) if reduce in ("sum", "mean") else (results.to(src.dtype), positions)
    )


def first(result):
    return result[0] if isinstance(result, tuple) else result


@each_reduction
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64, torch.int64])
@pytest.mark.parametrize(
    ("shape", "dim"), [((6,), -1), ((6, 3), 0), ((3, 6), 1), ((2, 6, 3), -2), ((6, 0, 2), 0)]
)
def test_results(reduce, dtype, shape, dim):
    src, function = with_ties(*shape, dtype=dtype), getattr(stand_in, f"scatter_{reduce}")
    for size in (None, 6):
        expected = reference(src, dim, size or 4, reduce)
        result = function(src, INDEX, dim, dim_size=size)
        torch.testing.assert_close(result, expected, rtol=0, atol=0)
        assert first(result).is_contiguous()
        assert torch.equal(stand_in.scatter(src, INDEX, dim, None, size, reduce), first(expected))
    out = with_ties(*first(expected).shape, dtype=dtype).flip(dim)
    expected = reference(src, dim, 6, reduce, out)
    result = function(src, INDEX, dim, out)
    torch.testing.assert_close(result, expected, rtol=0, atol=0)
    assert first(result) is out


def test_every_spelling_of_an_index_along_one_axis():
    src = with_ties(2, 6, 3)
    expected = reference(src, 1, 4, "max")
    column = INDEX.view(1, 6, 1)
    for index in (INDEX.int(), INDEX.view(1, 6), column, column.expand(2, 6, 3)):
        torch.testing.assert_close(stand_in.scatter_max(src, index, 1), expected)
    for size in (INDEX.max() + 1, np.int64(4)):
        torch.testing.assert_close(stand_in.scatter_max(src, INDEX, 1, dim_size=size), expected)
    for index in (torch.tensor(0), torch.tensor([0])):
        assert torch.equal(stand_in.scatter_add(src, index, 1), src.sum(1, keepdim=True))


@each_reduction
@pytest.mark.parametrize("dtype", [torch.float32, torch.int16])
def test_every_index_that_broadcasts(reduce, dtype):
    function = getattr(stand_in, f"scatter_{reduce}")
    src = with_ties(2, 5, 3, dtype=dtype)
    shapes = [*itertools.product((1, 2), (1, 5)), *itertools.product((1, 2), (1, 5), (1, 3))]
    indices = [random_index(*shape) for shape in shapes]
    indices += [random_index(2, 1, 3).int().expand(2, 5, 3), random_index(3, 5, 2).permute(2, 1, 0)]
    for index, dim in itertools.product(indices, (0, 1, -1)):
        result = function(src, index, dim)
        expected = reference(src, dim, int(index.max()) + 1, reduce, index=index)
        torch.testing.assert_close(result, expected, rtol=0, atol=0)
        assert first(result).is_contiguous()
        out = with_ties(*first(function(src, index, dim, dim_size=5)).shape, dtype=dtype).flip(dim)
        expected = reference(src, dim, 5, reduce, out, index)
        torch.testing.assert_close(function(src, index, dim, out), expected, rtol=0, atol=0)


@each_reduction
def test_a_sample_has_the_same_bits_alone_as_in_a_batch(reduce):
    src = torch.randn(3, 2, 900, generator=torch.Generator().manual_seed(0))
    index = random_index(3, 1, 900)
    alone = [stand_in.scatter(x, i[0], reduce=reduce) for x, i in zip(src, index, strict=True)]
    assert torch.equal(stand_in.scatter(src, index, reduce=reduce), torch.stack(alone))


@each_reduction
@pytest.mark.parametrize("shape", [(0, 2, 6), (2, 0, 6), (2, 2, 0)])
def test_an_empty_batch(reduce, shape):
    src = torch.zeros(shape, requires_grad=True)
    for index in (random_index(*shape), random_index(shape[0], 1, shape[2])):
        result = stand_in.scatter(src, index, dim_size=4, reduce=reduce)
        assert torch.equal(result, torch.zeros(*shape[:2], 4))
        assert torch.autograd.grad(result.sum(), src)[0].shape == shape


@pytest.mark.parametrize("index", [torch.tensor([0, 0]), torch.tensor([[0, 0], [0, 0]])])
def test_integers_are_exact_or_refused(index):
    def call(function, start, *values):
        out = None if start is None else torch.full((2, 1), start, dtype=torch.int8)
        try:
            return function(torch.tensor([values] * 2, dtype=torch.int8), index, 1, out)[1].item()
        except ValueError as error:
            assert "int8" in str(error) and (out is None or (out == start).all())
            return "refused"

    assert call(stand_in.scatter_sum, None, 100, 100) == "refused"
    assert call(stand_in.scatter_sum, 100, 20, 20) == "refused"
    assert call(stand_in.scatter_sum, -100, 100, 100) == 100
    assert call(stand_in.scatter_mean, None, 127, 126) == 126
    assert call(stand_in.scatter_mean, 51, 100, 101) == 126
    assert call(stand_in.scatter_mean, 100, 100, 100) == "refused"


@each_reduction
def test_no_rows(reduce):
    src = torch.zeros(0, 3, requires_grad=True)
    assert stand_in.scatter(src, INDEX[:0], 0, reduce=reduce).shape == (0, 3)
    result = stand_in.scatter(src, INDEX[:0, None], 0, dim_size=2, reduce=reduce)
    assert torch.equal(result, torch.zeros(2, 3))
    assert torch.autograd.grad(result.sum(), src)[0].shape == (0, 3)


def test_infinities_and_nans_are_extremes():
    inf, nan = float("inf"), float("nan")
    values, positions = stand_in.scatter_max(torch.tensor([1, -inf, nan, 2, 5, -inf]), INDEX)
    torch.testing.assert_close(values, torch.tensor([-inf, 2, 0, nan]), equal_nan=True)
    assert positions.tolist() == [1, 3, 6, 2]


@each_reduction
def test_gradcheck(reduce):
    skipping = torch.tensor([3, -1, 3, 1, 3, 0])
    for function, inputs in [
        (lambda x: lwt.segment_reduce(x, skipping, 5, reduce), [distinct(6, 2)]),
        (lambda x: lwt.segment_reduce(x, skipping, 5, reduce), [distinct(6)]),
        (lambda x: stand_in.scatter(x, INDEX, 1, reduce=reduce), [distinct(2, 6, 2)]),
        (lambda x: stand_in.scatter(x, random_index(2, 1, 4), reduce=reduce), [distinct(2, 2, 4)]),
        (lambda x: stand_in.scatter(x, random_index(4, 2), 0, reduce=reduce), [distinct(4, 2)]),
        (
            lambda x, out: stand_in.scatter(x, INDEX, 0, out + 0.5, reduce=reduce),
            [distinct(6, 2), distinct(5, 2)],
        ),
    ]:
        assert torch.autograd.gradcheck(function, inputs)
        assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("reduce", ["min", "max", "mode"])
def test_the_first_of_equal_rows_gets_the_gradient(reduce):
    values = torch.ones(6, requires_grad=True)
    results = [lwt.segment_reduce(values, INDEX, 4, reduce)]
    assert torch.equal(results[0], lw.segment_reduce(values.detach(), INDEX, 4, reduce))
    if reduce != "mode":
        results.append(stand_in.scatter(values, INDEX, reduce=reduce))
    for result in results:
        (grad,) = torch.autograd.grad(result, values, torch.tensor([1.0, 2, 3, 4]))
        assert grad.tolist() == [4, 1, 0, 2, 0, 0]


@each_reduction
@pytest.mark.parametrize("index", [INDEX, random_index(6, 2)], ids=["vector", "matrix"])
def test_source_and_result_may_be_changed_before_the_backward_pass(reduce, index):
    grads = []
    for change in (torch.Tensor.add, torch.Tensor.add_):
        leaf = distinct(6, 2)
        src = leaf * 1
        result = stand_in.scatter(src, index, 0, reduce=reduce)
        grads.append(torch.autograd.grad(change(result, 1).sum() + change(src, 1).sum(), leaf))
    torch.testing.assert_close(*grads)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"index": INDEX - 1}, IndexError, "index holds -1"),
        ({"dim_size": 3}, IndexError, "index holds 3, but the result has size 3"),
        ({"dim_size": -1}, ValueError, "dim_size is -1"),
        ({"dim": 2}, IndexError, "dim is 2"),
        ({"index": INDEX.float()}, TypeError, "index has dtype torch.float32"),
        ({"index": INDEX.numpy()}, TypeError, "index is of type ndarray, expected a PyTorch"),
        ({"src": torch.ones(6, 2).numpy()}, TypeError, "src is of type ndarray"),
        ({"out": torch.ones(4, 2).numpy()}, TypeError, "out is of type ndarray"),
        ({"index": INDEX[:5]}, ValueError, r"shape \[5\], which does not broadcast"),
        ({"index": INDEX.view(6, 1, 1)}, ValueError, "does not broadcast"),
        ({"index": torch.stack([INDEX, INDEX - 1], 1)}, IndexError, "index holds -1"),
        ({"index": torch.stack([INDEX + 1, INDEX], 1), "dim_size": 4}, IndexError, "holds 4"),
        ({"out": torch.ones(4, 3)}, ValueError, "out has shape"),
        ({"out": torch.ones(4, 2).double()}, TypeError, "out has dtype"),
        ({"out": torch.ones(3, 2)}, IndexError, "the result has size 3"),
        ({"src": torch.ones(6, 2).bool()}, TypeError, "dtype bool"),
        ({"reduce": "mul"}, NotImplementedError, "not part of Lanewise's stand-in"),
        ({"reduce": "amax"}, ValueError, "reduce is 'amax'"),
    ],
)
def test_bad_arguments_are_named(changes, error, message):
    for reduce in ("mean", "max"):
        arguments = {"src": torch.ones(6, 2), "index": INDEX, "dim": 0, "reduce": reduce} | changes
        with pytest.raises(error, match=message):
            stand_in.scatter(**arguments)
        assert "out" not in changes or (changes["out"] == 1).all()


def test_what_is_absent_says_so():
    from lanewise.compat.torch_scatter import segment_coo

    with pytest.raises(NotImplementedError, match="segment_coo is not part of Lanewise's stand-in"):
        segment_coo(torch.ones(6), INDEX)
    assert not hasattr(stand_in, "scatter_median")


def test_it_is_installed_only_by_name():
    run_python("""
        import importlib.util, pytest, lanewise.compat
        if importlib.util.find_spec("torch_scatter"):
            assert lanewise.compat.install("torch_scatter") == []
            sys.exit()
        assert "torch_scatter" not in lanewise.compat.install()
        assert importlib.util.find_spec("torch_scatter") is None
        with pytest.raises(ValueError, match="no stand-in for 'mmcv'"):
            lanewise.compat.install("torch_scatter", "mmcv")
        assert "torch_scatter" in lanewise.compat.install("torch_scatter")
        assert "torch" not in sys.modules
    """)


def test_it_imports_under_its_own_name(monkeypatch):
    monkeypatch.setattr("lanewise.compat._aliases.packages", [])
    with mock.patch.dict(sys.modules):
        if not lanewise.compat.install("torch_scatter"):
            pytest.skip("the real one is installed")
        import torch_scatter

        assert torch_scatter is sys.modules["lanewise.compat.torch_scatter"]
        with pytest.raises(ImportError, match="composite is not part of Lanewise's"):
            importlib.import_module("torch_scatter.composite")


class Encoder(torch.nn.Module):
    """The steps of a dynamic voxel encoder."""

    def forward(self, points, index):
        centred = points - stand_in.scatter_mean(points, index, dim=0)[index]
        largest, positions = stand_in.scatter_max(centred, index, dim=0)
        across = stand_in.scatter(points.t(), index, dim=1, dim_size=9, reduce="min")
        each = stand_in.scatter_mean(points.t()[:, None], torch.stack([index, index // 2])[:, None])
        ranges = stand_in.segment_csr(points, (index // 2).sort().values, reduce="max")
        return largest, positions, across, each, ranges, lwt.segment_reduce(points, index, 9, "max")


@needs_the_compiler
def test_it_stays_in_compiled_and_exported_graphs():
    model, points = Encoder(), distinct(6, 2)
    exported = torch.export.export(model, (points.detach(), INDEX)).module()
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        for graph in (exported, torch.compile(model, backend="aot_eager", fullgraph=True)):
            for index in (INDEX, INDEX * 2, INDEX * 0):
                results = [function(points, index) for function in (graph, model)]
                torch.testing.assert_close(*results)
                losses = [sum(part.square().sum() for part in result) for result in results]
                torch.testing.assert_close(*[torch.autograd.grad(loss, points) for loss in losses])


@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit._trace.TracerWarning"
)
def test_torchscript_fixes_no_size():
    points = distinct(6, 2).detach()
    traced = torch.jit._trace.trace(Encoder(), (points, INDEX))
    torch.testing.assert_close(
        traced(points[:4], INDEX[:4] * 2), Encoder()(points[:4], INDEX[:4] * 2)
    )
    scripted = torch.jit._script.script(stand_in.scatter)
    assert torch.equal(scripted(points, INDEX, 0, reduce="max"), reference(points, 0, 4, "max")[0])
    scripted = torch.jit._script.script(stand_in.segment_csr)
    assert torch.equal(scripted(points, torch.tensor([1, 3]))[0], points[1] + points[2])
    # A trace of an index that is only repeated must not assume that of the next one.
    traced = torch.jit._trace.trace(
        lambda x, i: stand_in.scatter(x, i, 0), (points, INDEX[:, None].expand(6, 2))
    )
    index = random_index(6, 2)
    assert torch.equal(traced(points, index), reference(points, 0, 4, "sum", index=index))
    with pytest.raises(RuntimeError, match="dim_size depends on the inputs"):
        torch.jit._trace.trace(
            lambda x, i: stand_in.scatter(x, i, 0, dim_size=i.max() + 1), (points, INDEX)
        )


@needs_the_compiler
@pytest.mark.parametrize("name", ["segment_reduce", "_torch_scatter", "_torch_scatter_extremes"])
def test_opcheck(name):
    arguments = distinct(6, 2), INDEX, 5 if name == "segment_reduce" else None, "max"
    torch.library.opcheck(getattr(torch.ops.lanewise, name).default, arguments)


@needs_the_compiler
@pytest.mark.parametrize("name", ["_torch_scatter", "_torch_scatter_extremes"])
def test_opcheck_with_an_index_for_each_sample(name):
    arguments = distinct(6, 3, 2), random_index(6, 1, 2), None, "max"
    torch.library.opcheck(getattr(torch.ops.lanewise, name).default, arguments)


def test_a_float16_mean_into_out_does_not_overflow():
    src, out = torch.full((70_000, 2), 1000.0).half(), torch.zeros(2, 2).half()
    assert stand_in.scatter_mean(src, torch.zeros(70_000, dtype=torch.int64), 0, out) is out
    assert out.tolist() == [[1000, 1000], [0, 0]]


@each_reduction
@pytest.mark.parametrize(
    ("shape", "indptr"),
    [
        ((6,), [0, 2, 2, 6]),
        ((6, 3), [1, 2, 5]),
        ((6, 2, 2), [3]),
        ((0, 2), [0, 0]),
        ((2, 6, 3), [[0, 2, 5, 6]]),
        ((2, 6), [[1, 1, 4], [0, 3, 6]]),
        ((2, 2, 6, 2), [[[1, 1, 4]], [[0, 3, 5]]]),
    ],
)
def test_segment_csr_reduces_each_range(reduce, shape, indptr):
    src, indptr = distinct(*shape), torch.tensor(indptr)
    dim = indptr.dim() - 1
    expected = src.new_zeros(*shape[:dim], indptr.size(-1) - 1, *shape[dim + 1 :]) + 0 * src.sum()
    for at in np.ndindex(shape[:dim]):
        for i, (begin, end) in enumerate(itertools.pairwise(indptr.expand(*shape[:dim], -1)[at])):
            if begin < end:
                name = {"min": "amin", "max": "amax"}.get(reduce, reduce)
                expected[(*at, i)] = getattr(src[at][begin:end], name)(0)
    actual = stand_in.segment_csr(src, indptr, reduce=reduce)
    torch.testing.assert_close(actual, expected)
    gradients = [torch.autograd.grad(x.square().sum(), src) for x in (actual, expected)]
    torch.testing.assert_close(*gradients)
    out = torch.full_like(actual, 99)
    assert stand_in.segment_csr(src.detach(), indptr.int(), out, reduce) is out
    assert torch.equal(out, actual)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"indptr": torch.tensor([0, 4, 3])}, IndexError, "never decrease"),
        ({"indptr": torch.tensor([0, 7])}, IndexError, "within 0 to 6"),
        ({"indptr": torch.tensor([-1, 6])}, IndexError, "within 0 to 6"),
        ({"indptr": torch.tensor([0.0, 6])}, TypeError, "indptr has dtype"),
        ({"indptr": torch.zeros(3, 2).long()}, ValueError, "indptr has shape"),
        ({"indptr": torch.tensor(0)}, ValueError, "indptr has shape"),
        ({"indptr": [0, 6]}, TypeError, "indptr is of type list"),
        ({"out": torch.ones(2, 2)}, ValueError, "out has shape"),
        ({"out": torch.ones(1, 2).double()}, TypeError, "out has dtype"),
        ({"reduce": "mode"}, ValueError, "reduce is 'mode'"),
    ],
)
def test_bad_arguments_of_segment_csr_are_named(changes, error, message):
    with pytest.raises(error, match=message):
        stand_in.segment_csr(**{"src": torch.ones(6, 2), "indptr": torch.tensor([0, 6])} | changes)


@needs_the_compiler
@pytest.mark.parametrize("indptr", [[1, 2, 6], [[1, 2, 6], [0, 0, 4], [0, 3, 6]]])
def test_opcheck_of_ranges(indptr):
    arguments = distinct(6, 3, 2), torch.tensor(indptr), "max"
    torch.library.opcheck(torch.ops.lanewise._torch_scatter_csr.default, arguments)
