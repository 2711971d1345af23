"""permute on a GPU, against PyTorch. `make gpu-check` runs these tests."""

import os
from itertools import permutations

import pytest

import lanewise as lw

torch = pytest.importorskip("torch")
lwt = pytest.importorskip("lanewise.torch")

pytestmark = pytest.mark.skipif(
    not os.environ.get("LANEWISE_REQUIRE_GPU"), reason="needs a GPU: make gpu-check"
)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32, torch.complex128])
@pytest.mark.parametrize("shape", [(2, 3, 56, 72), (2, 64, 33, 31), (3, 40, 48, 2), (2, 0, 3, 4)])
def test_every_order(shape, dtype):
    x = torch.randint(0, 256, shape, device="cuda").to(dtype)
    for axes in permutations(range(4)):
        result = lw.permute(x, axes)
        assert result.is_contiguous() and torch.equal(result, x.permute(axes))
        assert torch.equal(lw.swap_last2_axes(x.permute(axes)), result.mT)


def test_a_strided_output():
    x = torch.randn(30, 40, 50, device="cuda")
    padded = torch.zeros(50, 30, 44, device="cuda")
    lw.permute(x, (2, 0, 1), out=padded[..., :40])
    assert torch.equal(padded[..., :40], x.permute(2, 0, 1)) and not padded[..., 40:].any()


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_a_lazy_conjugate_needs_no_temporary(dtype):
    x = torch.randn(128, 4, 256, dtype=dtype, device="cuda").conj()
    for axes in permutations(range(3)):
        out = torch.empty(x.permute(axes).shape, dtype=dtype, device="cuda")
        torch.cuda.reset_peak_memory_stats()
        lw.permute(x, axes, out=out)
        assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()
        assert torch.equal(out, x.permute(axes))


def test_the_gradient():
    x = torch.randn(30, 40, 50, device="cuda", requires_grad=True)
    grad = torch.randn(50, 30, 40, device="cuda")
    lwt.permute(x, (2, 0, 1)).backward(grad)
    assert torch.equal(x.grad, grad.permute(1, 2, 0))
