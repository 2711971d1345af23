from itertools import permutations

import numpy as np
import pytest

import lanewise as lw

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
lwt = pytest.importorskip("lanewise.torch")

needs_compiler = pytest.mark.skipif(torch.__version__ < "2.5", reason="needs PyTorch 2.5")


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", ["complex32", "complex64", "complex128"])
def test_a_lazy_conjugate_gives_the_values_that_it_shows(isa, tiny_caches, dtype):
    x = torch.randn(37, 3, 70, dtype=torch.complex128).to(getattr(torch, dtype))
    expected = torch.view_as_real(x) * torch.tensor([1, -1])
    for axes in permutations(range(3)):
        result = lw.permute(x.conj(), axes)
        assert result.dtype == x.dtype and not result.is_conj()
        assert torch.equal(torch.view_as_real(result), expected.permute(*axes, 3))


def test_a_lazy_conjugate_is_not_copied_first():
    x = torch.randn(4, 5, 6, dtype=torch.complex64).conj()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        results = [lw.swap_last2_axes(x), lwt.swap_last2_axes(x), lwt.permute(x, (0, 2, 1))]
    names = {event.name for event in profile.events()}
    assert "lanewise::permute" in names and not names & {"aten::clone", "aten::copy_"}
    assert all(torch.equal(result, x.mT) for result in results)


def test_a_lazily_negated_conjugate():
    x = torch.randn(4, 5, dtype=torch.complex64)
    assert torch.equal(lw.permute(torch._neg_view(x.conj()), (1, 0)), -x.mH)


@needs_compiler
def test_opcheck():
    x = torch.randn(2, 3, 4, requires_grad=True)
    torch.library.opcheck(torch.ops.lanewise.permute.default, (x, [-1, 0, 1]))


def test_gradients():
    def function(x):
        return lwt.permute(x.conj(), np.array([-1, 0, 1])).conj()

    x = torch.randn(2, 3, 2, dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(function, x)
    assert torch.autograd.gradgradcheck(function, x)


@needs_compiler
def test_compiled_with_a_lazy_conjugate():
    compiled = torch.compile(
        lambda a, b: lwt.permute(a, (2, 0, 1)) + lwt.permute(b.conj(), (2, 0, 1)),
        backend="aot_eager",
        fullgraph=True,
    )
    a, b = torch.randn(2, 3, 4, 5, dtype=torch.complex64)
    assert torch.equal(compiled(a.conj(), b), (a + b).conj().permute(2, 0, 1))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_recorded_call_keeps_its_operator_and_a_plain_one_gives_the_same():
    from torch.fx.experimental.proxy_tensor import make_fx

    def both(x):
        return lwt.swap_last2_axes(lwt.permute(x, (2, 0, 1)))

    x, y = torch.rand(2, 3, 4), torch.rand(2, 3, 4)
    expected = y.permute(2, 1, 0)
    for graph in (make_fx(both)(x), torch.jit._trace.trace(both, x)):
        assert "lanewise.permute" in graph.code
        assert torch.equal(graph(y), expected)
    assert torch.equal(both(y), expected)
    assert torch.equal(both(torch.complex(x, -y).conj().imag), expected)
