"""What the tests that need a GPU share."""

import os

import pytest

torch = pytest.importorskip("torch")

needs_gpu = pytest.mark.skipif(
    not os.environ.get("LANEWISE_REQUIRE_GPU"), reason="needs a GPU: make gpu-check"
)

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def assert_same(on_gpu, on_cpu):
    assert on_gpu.is_cuda
    assert (on_gpu.dtype, on_gpu.shape) == (on_cpu.dtype, on_cpu.shape)
    assert torch.equal(on_gpu.cpu().flatten().view(torch.uint8), on_cpu.flatten().view(torch.uint8))


def on_cpu(value):
    if isinstance(value, list):
        return [on_cpu(item) for item in value]
    return value.detach().cpu() if torch.is_tensor(value) else value


def assert_as_on_cpu(function, *arguments):
    """Call a function as given and with its tensors on the CPU, and compare all results."""
    seen, wanted = function(*arguments), function(*map(on_cpu, arguments))
    if torch.is_tensor(wanted):
        seen, wanted = [seen], [wanted]
    for pair in zip(seen, wanted, strict=True):
        assert_same(*pair)


def scan(count, dtype=torch.float32):
    """Return points that crowd near the origin, as a sensor's do."""
    spread = torch.tensor([20, 20, 1, 1, 1], device="cuda")
    return (torch.randn(count, 5, device="cuda") ** 3 * spread).to(dtype)
