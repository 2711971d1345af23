"""Packed masks and `lw.select` in fused kernels."""

import numpy as np
import pytest
from fuse_values import DTYPES, assert_same_bits, pack, sample

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_uint8_is_a_number_under_a_cast_and_a_mask_elsewhere(isa):
    @lw.fuse
    def brighten(image, where, gain):
        brighter = lw.cast(lw.round(lw.cast(image, "float32") * gain), "uint8")
        return lw.select(where, brighter, lw.cast(image, "uint8"))

    image = np.random.default_rng(0).integers(0, 256, (5, 77), "uint8")
    where, gain = sample("bool", (5, 77), 1), np.linspace(0, 3, 77, dtype="float32")
    expected = np.where(where, np.rint(image * gain).clip(0, 255).astype("uint8"), image)
    assert_same_bits(brighten(image, pack(where), gain), expected)
    brighten.foreach([image], [pack(where)], [gain], out=[image])
    assert_same_bits(image, expected)


@pytest.mark.parametrize("columns", [1, 5, 8, 9, 64, 77, 256, 1001])
def test_packed_masks_in_and_out(isa, columns):
    a, b = (sample("float16", (6, columns), seed) for seed in (1, 2))
    mask = sample("bool", (6, columns), 3)

    @lw.fuse
    def kernel(bits, a, b):
        return lw.select(bits, a, b), ~bits | lw.compare(a, b, "le", mode="bit")

    for rows in (mask, mask[0]):
        chosen, bits = kernel(pack(rows), a, b)
        assert_same_bits(chosen, np.where(rows, a, b))
        assert_same_bits(bits, pack(~rows | (a <= b)))


@pytest.mark.parametrize("shape", [(5,), (3, 1), (3, 13), (2, 64), (2, 3, 77), (3, 1001)])
def test_a_stated_row_length_keeps_the_padding_zero(isa, shape):
    a, b = (sample("bool", shape, seed) for seed in (1, 2))
    n = shape[-1]
    dirty = ~pack(~a)  # Its padding bits are set.
    column = sample("float32", (*shape[:-1], 1), 3)

    @lw.fuse
    def kernel(a, b, n):
        return ~a, a ^ b, lw.pack_bits(lw.unpack_bits(a, n) == lw.unpack_bits(b))

    for actual, expected in zip(kernel(dirty, pack(b), n), (~a, a ^ b, a == b), strict=True):
        assert_same_bits(actual, pack(expected))
    assert_same_bits(lw.unpack_bits(dirty, length=n), a)
    choose = lw.fuse(lambda bits, x: lw.select(lw.unpack_bits(bits, n), x, 0))
    assert_same_bits(choose(dirty, column), np.where(a, column, 0))


def test_masks_alone_have_eight_elements_a_byte():
    assert lw.fuse(lambda bits: ~bits)(np.uint8([0b101])).tolist() == [0b11111010]
    assert lw.unpack_bits(np.uint8([0b101])).tolist() == [1, 0, 1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("dtype", [*DTYPES, "uint8", "int8", "int16", "int64", "uint64"])
def test_select_takes_every_real_dtype(isa, dtype):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 100, (2, 5, 131)).astype(dtype)
    mask = rng.random((5, 131)) < 0.5
    for condition in (mask, (mask.view("uint8") * 7).view(bool), lw.pack_bits(mask)):
        assert_same_bits(lw.select(condition, a, b[0]), np.where(mask, a, b[0]))
        assert_same_bits(lw.select(condition, True, b), np.where(mask, np.ones_like(b), b))
    expected = np.where(mask, a, b)
    assert lw.select(mask, a, b, out=b) is b
    assert_same_bits(b, expected)


def test_select_between_numbers():
    mask = np.array([True, False, True])
    assert_same_bits(lw.select(mask, 1, 0.5), np.array([1, 0.5, 1], "float32"))
    assert_same_bits(lw.select(mask, 1, -1), np.array([1, -1, 1], "int32"))
    assert lw.select(False, 1, 2) == 2


ADVICE = r"lw.unpack_bits\(mask, length\) for bits, or lw.cast\(mask, .bool.\) for flags"


@pytest.mark.parametrize(
    ("flags_shape", "shape"),
    [
        ((3, 1), (3, 4)),
        ((3, 1), (8,)),
        ((3, 1), (3, 1)),
        ((1,), (5,)),
        ((3,), ()),
        ((3,), (3,)),
        ((), (9,)),
    ],
)
def test_uint8_flags_are_never_taken_for_bits(flags_shape, shape):
    flags, x = np.resize(np.uint8([2, 0, 1]), flags_shape), np.ones(shape, "float32")
    for call in (
        lambda: lw.select(flags, x, 0),
        lambda: lw.select(flags, 1, 0),
        lambda: lw.fuse(lambda m, x: lw.select(m, x, 0)).foreach([flags], [x]),
        lambda: lw.fuse(lambda m, n, x: lw.select(~m | n, x, 0))(flags, flags, x),
    ):
        with pytest.raises(ValueError, match=ADVICE):
            call()
    expected = np.where(flags, x, np.float32(0))
    assert_same_bits(lw.select(lw.cast(flags, "bool"), x, 0), expected)
    assert_same_bits(lw.fuse(lambda m, x: lw.select(lw.cast(m, "bool"), x, 0))(flags, x), expected)


@pytest.mark.parametrize(
    "formula",
    [
        lambda m, x: lw.select(lw.unpack_bits(m), x, 0),
        lambda m, x: lw.select(lw.unpack_bits(m & m, 3), x, 0),
        lambda m, x: lw.select(m & lw.pack_bits(x > 0), x, 0),
        lambda m, x: lw.select(m, x, 0) * lw.unpack_bits(m),
    ],
)
def test_a_formula_can_state_that_a_short_mask_is_packed(formula):
    bits, x = np.uint8([0b101]), np.float32([1, 2, 3])
    assert lw.fuse(formula)(bits, x).tolist() == [1, 0, 3]
    assert lw.select(lw.unpack_bits(bits, 3), x, 0).tolist() == [1, 0, 3]


@pytest.mark.parametrize("logic", [lambda m, n: m, lambda m, n: ~m, lambda m, n: m & n | m ^ n])
def test_returned_uint8_is_refused_where_it_would_not_keep_its_bytes(logic):
    m, n = np.uint8([[255], [1], [0]]), np.uint8([[129], [0], [16]])
    kernel = lw.fuse(lambda m, n, x: (logic(m, n), x + 1))
    for shape in [(3, 1), (3, 4), (7,), (9,), ()]:
        x = np.ones(shape, "float32")
        with pytest.raises(ValueError, match=ADVICE):
            kernel(m, n, x)
        with pytest.raises(ValueError, match=ADVICE):
            kernel.foreach([m], [n], [x])
    assert_same_bits(kernel(m, n, np.ones(8, "float32"))[0], logic(m, n))
    assert_same_bits(lw.fuse(logic)(m, n), logic(m, n))

    x = np.ones((3, 4), "float32")
    bits = lw.fuse(lambda m, n, x: lw.pack_bits(logic(lw.unpack_bits(m), lw.unpack_bits(n))))
    assert_same_bits(bits(m, n, x), logic(m, n) & 15)
    flags = lw.fuse(lambda m, n, x: logic(lw.cast(m, "bool"), lw.cast(n, "bool")))
    assert_same_bits(flags(m, n, x), logic(m != 0, n != 0).repeat(4, 1))


def test_unused_uint8_is_refused_only_where_it_decides_the_shape():
    kernel, m = lw.fuse(lambda m, x: x + 1), np.uint8([255])
    assert kernel(m, np.float32([1, 2])).tolist() == [2, 3]
    with pytest.raises(ValueError, match=ADVICE):
        kernel(m, np.ones((), "float32"))


def test_a_stated_mask_vouches_only_for_the_row_length():
    kernel = lw.fuse(lambda a, b: lw.select(a, lw.unpack_bits(b), False))
    assert kernel(np.uint8([3, 0]), np.uint8([6, 0])).nonzero()[0].tolist() == [1]
    with pytest.raises(ValueError, match=ADVICE):
        kernel(np.uint8([3]), np.uint8([6]))


def test_every_bool_byte_but_zero_is_true(isa):
    def formula(a, b):
        numbers = lw.cast(a, "uint8"), lw.cast(a, "float32"), a * 3
        return a, ~a, a & b, a ^ b, a == b, a < b, lw.pack_bits(a), lw.select(b, a, b), *numbers

    kernel = lw.fuse(formula)
    a, b = (x.astype("uint8").ravel() for x in np.meshgrid(range(256), [0, 1, 2, 128]))
    for shared in (b, b[-1:]):
        odd = kernel.foreach([a.view(bool)], [b.view(bool)] if shared is b else shared.view(bool))
        for (actual,), expected in zip(odd, kernel(a != 0, shared != 0), strict=True):
            assert_same_bits(actual, expected)
