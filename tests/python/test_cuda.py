"""Swap, compare, addcdiv and the runtime on a GPU. `make gpu-check` runs these tests."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from on_gpu import FLOATS, assert_same, needs_gpu, torch

import lanewise as lw

pytestmark = needs_gpu


def random_bits(shape, dtype):
    shape = (*shape[:-1], shape[-1] * dtype.itemsize)
    return torch.randint(0, 256, shape, dtype=torch.uint8, device="cuda").view(dtype)


def need_memory(gibibytes):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < gibibytes << 30:
        pytest.skip(f"needs {gibibytes} GiB of GPU memory")


@pytest.mark.parametrize(
    "dtype", [torch.float8_e4m3fn, torch.bfloat16, torch.int32, torch.complex64, torch.complex128]
)
@pytest.mark.parametrize(
    "shape",
    [(1024, 1536), (1027, 515), (100_000, 3), (3, 100_001), (70_000, 4, 6), (70_000, 17, 1)],
)
def test_swap(shape, dtype):
    x = random_bits(shape, dtype)
    assert_same(lw.swap_last2_axes(x), lw.swap_last2_axes(x.cpu()))
    assert_same(lw.swap_last2_axes(x[1:, ::2]), lw.swap_last2_axes(x.cpu()[1:, ::2]))


def test_swap_shows_a_lazy_conjugate():
    x = torch.randn(40, 50, dtype=torch.complex64, device="cuda").conj()
    assert torch.equal(lw.swap_last2_axes(x), x.mT)


@pytest.mark.parametrize(
    "shape", [(66_000, 66_000), (66_001, 66_003), (1_440_000_000, 3), (70_000, 256, 256)]
)
def test_swap_beyond_32_bit_offsets(shape):
    need_memory(16)
    x = random_bits(shape, torch.uint8)
    assert torch.equal(lw.swap_last2_axes(x), x.mT)


def test_elementwise_beyond_32_bit_offsets():
    need_memory(40)
    x = torch.randn(2**32 + 4099, dtype=torch.bfloat16, device="cuda")
    assert torch.equal(lw.compare(x, 0.5), x < 0.5)
    assert torch.equal(lw.compare(x[1:], x[:-1]), x[1:] < x[:-1])
    x.abs_().add_(1)
    assert torch.equal(lw.foreach_addcdiv([x], [x], [x], 2)[0], x + 2)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.uint8, torch.int16, torch.int32, torch.int64])
@pytest.mark.parametrize("mode", ["bool", "bit"])
def test_compare(dtype, mode):
    lhs = random_bits((300, 1000), dtype)
    rhs = torch.where(torch.rand(300, 1000, device="cuda") < 0.3, lhs, lhs.flip(0))
    for op in ["eq", "ne", "lt", "gt", "le", "ge"]:
        for other in [rhs, rhs[0], rhs[:, :1], 0, 0.1]:
            on_cpu = other.cpu() if torch.is_tensor(other) else other
            expected = lw.compare(lhs.cpu(), on_cpu, op, mode=mode)
            assert_same(lw.compare(lhs, other, op, mode=mode), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("rounding", ["once", "stepwise"])
def test_addcdiv(dtype, rounding):
    def make():
        normal = [torch.randn(n, device="cuda").to(dtype) for n in [*range(200), 1_000_003]]
        return [*normal, random_bits((1 << 20,), dtype), random_bits((300, 200), dtype).T]

    lists = [make(), make(), make()]
    on_cpu = ([x.cpu() for x in operand] for operand in lists)
    expected = lw.foreach_addcdiv(*on_cpu, 0.37, rounding=rounding)
    results = lw.foreach_addcdiv(*lists, 0.37, rounding=rounding)
    lw.foreach_addcdiv(*lists, 0.37, rounding=rounding, out=lists[0])
    for result, updated, wanted in zip(results, lists[0], expected, strict=True):
        for seen in (result, updated):
            assert torch.equal(seen.isnan().cpu(), wanted.isnan())
            assert_same(seen[~seen.isnan()], wanted[~wanted.isnan()])


def test_work_follows_the_current_stream():
    x = torch.zeros(512, 512, device="cuda")
    lw.swap_last2_axes(x)  # Loading a kernel may wait for every stream.
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        x.fill_(2)
        lw.swap_last2_axes(x)
        torch.cuda._sleep(500_000_000)
        x.fill_(1)
        result = lw.swap_last2_axes(x)
        assert not stream.query(), "the call waited for the GPU"
        assert result.eq(1).all()


def test_calls_can_be_captured_in_a_graph():
    x = torch.rand(300, 200, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        swapped = lw.swap_last2_axes(x)
        (total,) = lw.foreach_addcdiv([swapped], [swapped], [swapped], 2)
        mask = lw.compare(total, 3.5)
    x.uniform_(1, 2)
    graph.replay()
    assert torch.equal(mask, x.T + 2 < 3.5)


def test_results_belong_to_pytorchs_allocator():
    x = torch.rand(512, 512, device="cuda")
    before = torch.cuda.memory_allocated()
    result = lw.swap_last2_axes(x)
    assert torch.cuda.memory_allocated() == before + result.nbytes
    assert result.untyped_storage().resizable()
    del result
    assert torch.cuda.memory_allocated() == before


def test_running_out_of_memory_is_pytorchs_error():
    x = torch.zeros(1, device="cuda").expand(1 << 20, 1 << 20)
    with pytest.raises(torch.OutOfMemoryError):
        lw.swap_last2_axes(x)


def test_threads():
    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.rand(200 + seed, 300, device="cuda")
            return all(torch.equal(lw.swap_last2_axes(x), x.T) for _ in range(50))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_nothing_moves_between_devices():
    x = torch.ones(4, 4, device="cuda")
    with pytest.raises(ValueError, match="lhs is on cuda:0 but rhs is on cpu"):
        lw.compare(x, x.cpu())
    with pytest.raises(ValueError, match="one device"):
        lw.swap_last2_axes(x.cpu().numpy(), out=x)
    with pytest.raises(ValueError, match=r"scalar is on cuda:0.*scalar\.item\(\)"):
        lw.foreach_addcdiv([x], [x], [x], x[0, 0])
    with pytest.raises(RuntimeError, match="no GPU kernel"):
        lw.select(x > 0, x, x)


def test_other_gpu_arrays_are_refused():
    class Foreign:
        def __dlpack__(self, **options):
            return torch.ones(4, 4, device="cuda").__dlpack__(**options)

    with pytest.raises(RuntimeError, match=r"torch\.from_dlpack"):
        lw.swap_last2_axes(Foreign())
