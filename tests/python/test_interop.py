"""Tensors from PyTorch and other DLPack producers."""

import gc

import numpy as np
import pytest
from processes import run_python

import lanewise as lw


class Producer:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class LegacyProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.mark.parametrize("producer", [Producer, LegacyProducer])
def test_dlpack_in_gives_numpy_out(producer):
    x = np.arange(12.0).reshape(3, 4)[:, ::2]
    result = lw.swap_last2_axes(producer(x))
    assert type(result) is np.ndarray
    assert np.array_equal(result, x.T)


@pytest.mark.skipif(np.__version__ < "2.1", reason="this NumPy exports no DLPack flags")
def test_dlpack_is_written_only_if_it_says_so():
    x, out = np.arange(4.0), np.zeros(4, bool)
    with pytest.raises(ValueError, match="out is read-only"):
        lw.compare(x, 2, out=LegacyProducer(out))
    with pytest.raises(ValueError, match="out is read-only"):
        lw.compare(x, 2, out=Producer(np.broadcast_to(out, 4)))
    assert not out.any()
    lw.compare(x, 2, out=Producer(out))
    assert out.tolist() == [True, True, False, False]


@pytest.mark.parametrize("name", ["bfloat16", "complex64", "bool", "int64", "float8_e5m2"])
def test_torch_in_gives_torch_out(torch, name):
    if "float8" in name and not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch may export no float8")
    x = torch.arange(24).reshape(2, 3, 4).to(getattr(torch, name))[:, 1:, ::2]
    result = lw.swap_last2_axes(x)
    assert (type(result), result.dtype, result.is_contiguous()) == (torch.Tensor, x.dtype, True)
    assert result.tolist() == x.mT.tolist()


def test_empty_and_scalar_torch_tensors(torch):
    assert lw.swap_last2_axes(torch.empty(2, 0, 3)).shape == (2, 3, 0)
    assert lw.compare(torch.tensor(1.0), torch.tensor(2.0)).tolist() is True


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32"])
def test_stepwise_equals_the_torch_expression(torch, name):
    generator = torch.Generator().manual_seed(0)
    x1, x2, x3 = torch.randn(3, 100_000, generator=generator).to(getattr(torch, name))
    [result] = lw.foreach_addcdiv([x1], [x2], [x3], 0.37, rounding="stepwise")
    assert torch.equal(result, x1 + (x2 / x3) * 0.37)


def test_lazy_tensors_give_the_values_they_show(torch):
    z = torch.tensor([[1 + 2j, 3 - 4j]])
    assert lw.swap_last2_axes(z.conj()).tolist() == [[1 - 2j], [3 + 4j]]
    assert lw.compare(z.conj().imag, 0).tolist() == [[True, False]]
    with pytest.raises(ValueError, match="out is lazily conjugated or negated"):
        lw.swap_last2_axes(torch.ones(2, 1, dtype=z.dtype), out=z.conj())
    negated = [z.conj().imag]
    with pytest.raises(ValueError, match=r"x1\[0\] is lazily"):
        lw.foreach_addcdiv(negated, negated, negated, 1, out=negated)


def test_writing_raises_the_version_counter(torch):
    x, mask, turned = torch.ones(2, 2), torch.zeros(2, 2, dtype=torch.bool), torch.zeros(2, 2)
    weight = torch.ones(2, 2, requires_grad=True)
    loss = (weight * x).sum()
    lw.compare(x, 2, out=mask)
    lw.swap_last2_axes(x, out=turned)
    assert x._version == 0
    lw.foreach_addcdiv([x], [x], [x], 1, out=[x])
    assert [tensor._version for tensor in (x, mask, turned)] == [1, 1, 1]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_gradient_is_never_dropped_silently(torch):
    weights = [torch.nn.Parameter(torch.ones(2, 2)) for _ in range(2)]
    ones = [torch.ones(2, 2)] * 2
    with pytest.raises(RuntimeError, match="x requires grad"):
        lw.swap_last2_axes(weights[0])
    with pytest.raises(RuntimeError, match=r"x2\[1\] requires grad"):
        lw.foreach_addcdiv(ones, [ones[0], weights[1]], ones, 1)
    mixed = [ones[0], np.ones((2, 2), np.float32), weights[0]]
    with pytest.raises(RuntimeError, match=r"x1\[2\] requires grad"):
        lw.foreach_addcdiv(mixed, mixed, mixed, 1)
    assert lw.compare(weights[0], 2).all()
    with torch.no_grad():
        lw.foreach_addcdiv(weights, ones, ones, 1, out=weights)
    assert all((weight == 2).all() for weight in weights)


def test_inference_mode(torch):
    with torch.inference_mode():
        x = [torch.ones(3)]
        assert lw.foreach_addcdiv(x, x, x, 1, out=x)[0].tolist() == [2, 2, 2]


def test_every_kind_of_output_is_written_without_an_error(torch):
    one, double = torch.ones(2, 2), lw.fuse(lambda x: x + x)
    for inference in (False, True):
        with torch.inference_mode(inference):
            out = [torch.zeros(2, 2) for _ in range(6)] + [torch.zeros(2, 2, dtype=bool)]
        lw.foreach_addcdiv(out[:2], [one] * 2, [one] * 2, 2, out=out[:2])
        double.foreach([one] * 2, out=out[2:4])
        double(one, out=out[4])
        lw.swap_last2_axes(one + 1, out=out[5])
        lw.compare(one, 2, out=out[6])
        assert [x.unique().tolist() for x in out] == [[2]] * 6 + [[True]]
        assert inference or [x._version for x in out] == [1] * 7


def test_tensors_without_plain_memory_are_refused(torch):
    freed = torch.ones(100, 100)
    views = freed[1:], freed[:1]
    freed.untyped_storage().resize_(0)
    with pytest.raises(TypeError, match="x is not a dense tensor"):
        torch.func.functionalize(lambda a: lw.swap_last2_axes(a[1:]))(torch.ones(2, 3))
    for x in (torch.eye(2).to_sparse(), torch.empty(2, 2, device="meta"), *views):
        with pytest.raises(TypeError, match=r"^swap_last2_axes: x is not a dense tensor"):
            lw.swap_last2_axes(x)
    with pytest.raises(
        TypeError, match=r"lhs has an unsupported dtype|float8 types are not supported"
    ):
        lw.compare(torch.zeros(2).to(torch.float8_e5m2), 1)


def test_results_outlive_inputs_and_later_calls(torch):
    results = [lw.swap_last2_axes(torch.full((512, 512), float(i)))[5:] for i in range(4)]
    gc.collect()
    lw.release_memory()
    assert [result.unique().tolist() for result in results] == [[0], [1], [2], [3]]


def test_torch_without_the_exchange_table_or_versions_of_lists(torch):
    run_python("""
        import pytest, test_interop, torch
        increment = torch.autograd.graph.increment_version

        def increment_one(tensor):
            if not isinstance(tensor, torch.Tensor) or tensor.is_inference():
                raise RuntimeError("expected one tensor that has a version counter")
            increment(tensor)

        torch.autograd.graph.increment_version = increment_one
        torch.Tensor.__dlpack_c_exchange_api__ = None
        test_interop.test_every_kind_of_output_is_written_without_an_error(torch)
        x = torch.arange(6.0).reshape(2, 3).bfloat16()
        assert torch.func.grad(lambda w: (w * lw.swap_last2_axes(x)).sum())(torch.ones(())) == 15
        with pytest.raises(TypeError, match="x is not a dense tensor"):
            torch.func.jvp(lw.swap_last2_axes, (x,), (x,))
        assert torch.equal(lw.swap_last2_axes(x), x.T)
        mask = lw.compare(x, 3)
        assert mask.dtype == torch.bool and torch.equal(lw.swap_last2_axes(mask), x.T < 3)
        assert torch.equal(lw.select(mask, x, -x), x.where(x < 3, -x))
        y = [torch.ones(2)]
        assert lw.foreach_addcdiv(y, y, y, 1, out=y)[0].tolist() == [2, 2] and y[0]._version == 1
    """)


def test_flush_to_zero_changes_nothing_and_is_kept(torch, isa):
    tiny = np.array([1, 2, 3], np.uint32).view(np.float32)
    torch.set_flush_denormal(True)
    try:
        [doubled] = lw.foreach_addcdiv([tiny], [tiny], [np.ones(3, np.float32)], 1)
        less = lw.compare(tiny, tiny[::-1])
        above = lw.compare(tiny, 1.4e-45, "gt")
        flushed = tiny + tiny
    finally:
        torch.set_flush_denormal(False)
    assert doubled.view(np.uint32).tolist() == [2, 4, 6]
    assert (less.tolist(), above.tolist()) == ([True, False, False], [False, True, True])
    assert not flushed.any()
