"""Each private part of PyTorch that Lanewise uses still exists, and does what we rely on."""

import re
from pathlib import Path

import numpy as np
import pytest
from processes import run_python

import lanewise as lw
from lanewise import _core

torch = pytest.importorskip("torch", reason="PyTorch is not installed: make test TORCH=1")
private = pytest.importorskip("lanewise._torch_private")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

ONE = torch.ones(())


def test_no_other_file_names_a_private_part():
    package = Path(lw.__file__).parent
    sources = [*package.rglob("*.py"), *(Path(__file__).parents[2] / "python").rglob("*.cpp")]
    # PyTorch documents its _foreach functions, which our docstrings mention.
    name = re.compile(r"(?<![\w.])torch(?!\.ops\.)(\.\w+)*\._(?!_|foreach)\w+")
    found = {path.name for path in sources if name.search(path.read_text())}
    assert found == {"_torch_private.py"}


def test_the_quick_answers_are_there():
    assert private.is_jit_tracing is not torch.jit.is_tracing and not private.is_jit_tracing()
    assert private.count_dispatch_modes() == 0 and not private.is_profiling()
    assert not private.any_may_require_grad(ONE, [ONE], 1) or torch.__version__ < "2.5"
    assert private.any_may_require_grad(1, [ONE, torch.nn.Parameter(ONE)])
    assert private.increment_version is not torch.autograd.graph.increment_version
    assert private.dual_level() < 0
    with torch.autograd.forward_ad.dual_level():
        assert private.dual_level() == 0


def test_without_the_quick_answers_nothing_is_frozen_or_dropped():
    run_python("""
        import pytest, torch
        from torch.autograd import forward_ad
        from torch.fx.experimental.proxy_tensor import make_fx

        with pytest.MonkeyPatch.context() as patch:
            for name in ("_is_tracing", "_len_torch_dispatch_stack", "_any_requires_grad"):
                patch.delattr(torch._C, name, raising=False)
            import lanewise._torch_private
        x = torch.ones(2, 2)
        with pytest.MonkeyPatch.context() as patch:
            patch.delattr(forward_ad, "_current_level")
            assert lanewise._torch_private.dual_level() >= 0
        assert torch.equal(lw.swap_last2_axes(x), x)
        for trace in (lambda f: make_fx(f)(x), lambda f: torch.jit._trace.trace(f, x)):
            with pytest.raises(RuntimeError, match="cannot record this call"):
                trace(lambda x: lw.swap_last2_axes(x))
        with pytest.raises(RuntimeError, match="requires grad"):
            lw.foreach_addcdiv([x, torch.nn.Parameter(x)], [x, x], [x, x], 1)
    """)


@pytest.mark.skipif(torch.__version__ < "2.5", reason="this PyTorch is asked in another way")
def test_a_tracer_that_cannot_be_asked_is_an_error(monkeypatch):
    monkeypatch.delattr("torch.fx.experimental.proxy_tensor.get_proxy_mode")
    with torch.device("cpu"), pytest.raises(AttributeError, match="get_proxy_mode"):
        lw.swap_last2_axes(torch.ones(2, 2))


def test_autograd_can_be_passed_over():
    weight = torch.ones(1, requires_grad=True)
    with private.below_autograd():
        assert not (weight * 2).requires_grad


def test_transforms_can_be_seen_and_left():
    def function(x):
        assert private.inside_a_transform()
        with private.outside_transforms():
            assert torch.empty(1).data_ptr() != 0
        return x

    torch.func.grad(function)(ONE)
    assert not private.inside_a_transform()


def test_a_module_parses_its_device_with_the_known_function():
    seen = []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(private.parses_a_device(function))
            return function(*args, **(kwargs or {}))

    with Watch():
        torch.nn.Identity().to("cpu")
    assert any(seen)


def test_a_running_trace_can_be_read():
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            assert private.unfinished_traced_functions() == [Function]
            return x + 1

    def function(x):
        assert private.depends_on_traced_inputs(Function.apply(x) * 2)
        assert not private.depends_on_traced_inputs(torch.ones(1) * 2)
        assert private.unfinished_traced_functions() == []
        return x + 1

    torch.jit._trace.trace(function, ONE, check_trace=False)


def test_the_allocator_for_gpus_works_inside_a_transform():
    def function(x):
        tensor, address = _core.allocate_like(np.ones((2, 3), np.float32))
        assert tensor.data_ptr() == address != 0 and tensor.shape == (2, 3)
        assert private.inside_a_transform()
        return x * 2

    assert torch.func.grad(function)(ONE) == 2
    assert torch.func.jvp(function, (ONE,), (ONE,))[1] == 2


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_the_allocator_for_gpus_needs_no_unsigned_dtype(monkeypatch, bits):
    like = np.ones(5, f"uint{bits}")
    if hasattr(torch, like.dtype.name):
        assert _core.allocate_like(like)[0].dtype == getattr(torch, like.dtype.name)
        monkeypatch.delattr(torch, like.dtype.name)
    assert _core.allocate_like(like)[0].dtype == getattr(torch, f"int{bits}")
