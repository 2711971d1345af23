import ml_dtypes
import numpy as np
import pytest
from references import assert_same_bits

import lanewise as lw


def packed(mask):
    return np.packbits(mask, axis=-1, bitorder="little")


def with_padding_set(mask):
    return ~packed(~mask)


def random_mask(rng, rows):
    """Stretches that keep nothing, few, half, most and all of their rows."""
    density = np.repeat(rng.choice([0, 0.03, 0.5, 0.97, 1], rows // 150 + 1), 150)[:rows]
    return rng.random(rows) < density


def check(mask, x):
    for form in (mask, packed(mask), with_padding_set(mask)):
        result = lw.compress(form, x)
        assert result.dtype == x.dtype and result.flags.c_contiguous
        assert result.shape == x[mask].shape and result.tobytes() == x[mask].tobytes()


def test_every_row_width(isa, threads, tiny_caches):
    rng = np.random.default_rng(0)
    for width in [*range(1, 35), 63, 64, 65, 300]:
        rows = rng.integers(1500, 3000)
        check(random_mask(rng, rows), rng.integers(0, 256, (rows, width), np.uint8))


def test_every_short_length(isa):
    """A mask of one byte is packed bits too, so a crop never fails because few points are left."""
    rng = np.random.default_rng(1)
    for rows in range(140):
        x = rng.random(rows, np.float32)
        for mask in (x < 0.5, x < 0, x >= 0):
            check(mask, x)
            assert lw.count_true(mask) == lw.count_true(packed(mask)) == mask.sum()
            assert lw.count_true(with_padding_set(mask), length=rows) == mask.sum()


@pytest.mark.parametrize(
    "dtype", ["?", "i2", ">u4", "f2", "f8", "c8", "c16", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2]
)
def test_rows_keep_their_dtype_and_bits(dtype):
    rng = np.random.default_rng(2)
    x = rng.integers(0, 2 if dtype == "?" else 256, (300, 2, 48), np.uint8).view(dtype)
    check(random_mask(rng, 300), x)


def test_any_strides(threads):
    rng = np.random.default_rng(3)
    x = rng.random((1200, 6, 7), np.float32)
    wide = x.transpose(0, 2, 1)
    same = np.broadcast_to(x[0, 0], (1200, 7))
    for view in (x[::-1], x[::2], x[:, 0, :3], x[:, 0, 0], x[:, :2, ::3], wide, same, x[:, :0]):
        check(random_mask(rng, len(view)), view)
    mask = random_mask(rng, 1200)
    check(mask, np.asfortranarray(x[:, 0]))
    for form in (mask, packed(mask)):
        for strided in (np.repeat(form, 3)[::3], form[::-1].copy()[::-1]):
            assert_same_bits(lw.compress(strided, x), x[mask])


def test_every_byte_but_zero_is_true(isa):
    flags = np.arange(700).astype(np.uint8)
    assert lw.count_true(flags.view(bool)) == 697
    assert_same_bits(lw.compress(flags.view(bool), flags), flags[flags != 0])


def test_counts_of_any_shape(isa, threads):
    mask = np.random.default_rng(4).random((30, 41, 203)) < 0.3
    for view in (mask, mask.T, mask[::2, ::-1, 5:], np.broadcast_to(mask[0, 0], (9, 203))):
        count = np.count_nonzero(view)
        assert lw.count_true(view) == lw.count_true(packed(view)) == count
        padded = np.asfortranarray(with_padding_set(view))
        assert lw.count_true(padded, length=view.shape[-1]) == count
    assert lw.count_true(np.array(True)) == 1
    assert lw.count_true(mask[:0]) == 0


BOOLS, BITS, ROWS = np.ones(20, bool), np.ones(3, np.uint8), np.ones((20, 4))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: lw.compress(BOOLS[1:], ROWS), ValueError, r"\[19\], expected a last axis of 20"),
        (lambda: lw.compress(BOOLS[:1], ROWS), ValueError, "expected a last axis of 20"),
        (lambda: lw.compress(BITS[1:], ROWS), ValueError, "20 elements need a last axis of 3"),
        (lambda: lw.compress(BOOLS.view(np.uint8), ROWS), ValueError, "convert it to bool"),
        (lambda: lw.compress(ROWS > 0, ROWS), ValueError, "expected one axis"),
        (lambda: lw.compress(BOOLS, np.ones(())), ValueError, "x has no axes"),
        (lambda: lw.compress(np.arange(20), ROWS), TypeError, "mask has dtype int64"),
        (lambda: lw.compress(BOOLS, ROWS.astype(object)), TypeError, "x has dtype object"),
        (lambda: lw.count_true(ROWS), TypeError, "mask has dtype float64"),
        (lambda: lw.count_true(BITS, length=25), ValueError, "need a last axis of 4"),
        (lambda: lw.count_true(BOOLS, length=19), ValueError, "expected a last axis of 19"),
        (lambda: lw.count_true(BITS, length=-1), ValueError, "length is -1"),
        (lambda: lw.count_true(BITS, length=2**80), ValueError, "length is"),
        (lambda: lw.count_true(BITS, length=20.0), TypeError, "length is of type float"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize("mode", ["bool", "bit"])
def test_the_gradient_is_that_of_indexing(torch, mode):
    import lanewise.torch as lwt

    x = torch.randn(21, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    mask, keep = lwt.compare(x[:, 0], 0, mode=mode), x[:, 0] < 0
    assert lw.count_true(mask) == keep.sum()
    for dtype in (torch.bfloat16, torch.complex64, torch.float64):
        rows = x.to(dtype).requires_grad_()
        ours, theirs = lwt.compress(mask, rows), rows[keep]
        assert torch.equal(ours, theirs)
        grads = [torch.autograd.grad(y, rows, theirs.detach())[0] for y in (ours, theirs)]
        assert torch.equal(*grads)
    assert torch.autograd.gradgradcheck(lambda x: lwt.compress(mask, x) ** 2, x, fast_mode=True)
    with pytest.raises(RuntimeError, match="requires grad"):
        lw.compress(mask, x)
    if torch.__version__ >= "2.5":
        torch.library.opcheck(torch.ops.lanewise.compress.default, (mask, x))


def test_a_lazy_conjugate_gives_its_values(torch):
    z = torch.tensor([1 + 2j, 3 - 4j]).conj()
    assert lw.compress(torch.tensor([False, True]), z).tolist() == [3 + 4j]
