"""The values that fused kernels give, against NumPy."""

import operator
import random

import ml_dtypes
import numpy as np
import pytest
from fuse_values import DTYPES, FLOATS, NUMBERS, assert_same_bits, numpy_cast, sample
from ulps import worst_float64_error

import lanewise as lw

COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.gt, operator.le, operator.ge]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def extreme(function, negative_zero_wins):
    """NumPy leaves the choice between zeros open."""

    def reference(a, b):
        first = np.signbit(a.astype("float64")) == negative_zero_wins
        return np.where(a == b, np.where(first, a, b), function(a, b))

    return reference


def whole(function):
    return lambda x: x if x.dtype == "int32" else function(x)


# Our function, NumPy's, the number of operands, and their dtypes.
OPERATIONS = [
    *[(f, f, 2, NUMBERS) for f in (operator.add, operator.sub, operator.mul)],
    *[(f, f, 1, NUMBERS) for f in (operator.neg, abs)],
    *[(f, f, 2, DTYPES) for f in COMPARISONS],
    *[(f, f, 2, ["bool"]) for f in (operator.and_, operator.or_, operator.xor)],
    (operator.invert, operator.invert, 1, ["bool"]),
    (lambda x: lw.unpack_bits(~lw.pack_bits(x)), operator.invert, 1, ["bool"]),
    (operator.truediv, operator.truediv, 2, FLOATS),
    (lw.minimum, extreme(np.minimum, True), 2, NUMBERS),
    (lw.maximum, extreme(np.maximum, False), 2, NUMBERS),
    (lw.sqrt, np.sqrt, 1, FLOATS),
    (lw.reciprocal, np.reciprocal, 1, FLOATS),
    (lw.floor, whole(np.floor), 1, NUMBERS),
    (lw.ceil, whole(np.ceil), 1, NUMBERS),
    (lw.round, whole(np.rint), 1, NUMBERS),
    *[(lambda x, t=t: lw.cast(x, t), lambda x, t=t: numpy_cast(x, t), 1, DTYPES) for t in DTYPES],
]

# Runs of these pass their values on in registers.
CHAINED = [
    (ours, theirs, count, ["float32", "float64"])
    for ours, theirs, count, _ in OPERATIONS
    if ours in (operator.add, operator.sub, operator.mul, operator.truediv, operator.neg)
    or ours in (abs, lw.sqrt, lw.minimum, lw.maximum)
]
CHAINED += [
    (
        lambda a, b, c, d, f=f: lw.select(f(a, b), c, d),
        lambda a, b, c, d, f=f: np.where(f(a, b), c, d),
        4,
        ["float32", "float64"],
    )
    for f in COMPARISONS
]


def test_each_operation_equals_numpy(isa):
    for ours, theirs, count, dtypes in OPERATIONS:
        for dtype in dtypes:
            operands = [sample(dtype, 1 << 16, seed) for seed in range(count)]
            if operands[0].itemsize == 2:
                operands[0] = np.arange(1 << 16, dtype="uint16").view(dtype)
            kernel = lw.fuse(lambda *x, ours=ours: ours(*x))
            assert_same_bits(kernel(*operands), theirs(*operands))


@pytest.mark.parametrize("short", ["int8", "uint8", "int16", "uint16"])
def test_casts_of_short_integers_equal_numpy(isa, short):
    patterns = np.arange(-1, 1 << 16).astype("uint16")
    edges = np.add.outer([0, 127, -128, 255, 32767, -32768, 65535], [-1, -0.5, 0, 0.5, 1]).ravel()
    for other in [*DTYPES, "int8", "uint8", "int16", "uint16"]:
        if (size := np.dtype(other).itemsize) >= 4:
            spread = np.arange(0, 1 << 32, 65537 * 3, "uint64") << (8 * size - 32)
            spread = spread.astype(f"u{size}").view(other)
            x = np.concatenate([edges.astype(other), sample(other, 999, 0), spread])
        else:
            x = sample(other, 99, 0) if other == "bool" else patterns.view(other)
        assert_same_bits(lw.cast(x, short), numpy_cast(x, short))
        assert_same_bits(
            lw.cast(patterns.view(short), other), numpy_cast(patterns.view(short), other)
        )


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_a_cast_from_float64_rounds_once(isa, half):
    """Rounding to float32 first would move the values beside a tie onto the tie."""
    top = np.array(np.inf, half).view("uint16")
    values = np.arange(top + 1, dtype="uint16").view(half)
    lower, upper = values[:-1], values[1:]
    steps = np.diff(lower.astype("float64"))
    ties = lower.astype("float64") + np.append(steps, steps[-1]) / 2
    even = np.where(lower.view("uint16") % 2 == 0, lower, upper)
    for x, nearest in ((np.nextafter(ties, 0), lower), (ties, even), (ties * (1 + 2**-52), upper)):
        assert_same_bits(lw.cast(x, half), nearest)
        assert_same_bits(lw.cast(-x, half), -nearest)
    assert np.isnan(lw.cast(np.uint64([0x7FF0000000000001]).view("float64"), half))


def test_a_cast_from_int32_to_bfloat16_rounds_once(isa):
    for bits in range(24, 31):
        low, step = 2**bits, 2 ** (bits - 7)
        x = np.int32([low + step // 2 + 1, low + step // 2, low + 3 * step // 2 - 1])
        for sign in (1, -1):
            rounded = lw.cast(sign * x, "bfloat16").astype("float64")
            assert (sign * rounded).tolist() == [low + step, low, low + step]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("compare", COMPARISONS)
def test_a_select_on_a_comparison_with_either_branch_in_registers(isa, dtype, compare):
    def formula(select, a, b):
        return select(compare(a, b), a + b, b), select(compare(a, b), a, a * b), compare(a, b)

    a, b = (sample(dtype, 5000, seed) for seed in (1, 2))
    results = lw.fuse(lambda a, b: formula(lw.select, a, b))(a, b)
    for actual, expected in zip(results, formula(np.where, a, b), strict=True):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_product_in_a_sum_is_rounded_first(isa, dtype):
    def formula(a, b, c, n):
        return a * b + c, c - a * b, b * c - a, n * a + b * n, a / b - n * c, c * c + (a - b) * c

    a, b, c = (sample(dtype, 5000, seed) for seed in range(3))
    expected = formula(a, b, c, 0.3)
    out = (a, b, c, *np.empty((3, 5000), dtype))
    for actual, wanted in zip(lw.fuse(formula)(a, b, c, 0.3, out=out), expected, strict=True):
        assert_same_bits(actual, wanted)


def random_graph(seed, inputs):
    """Returns a function, and the results of replaying it in NumPy."""
    rng = random.Random(seed)
    values, steps = list(inputs), []
    chained = rng.choice([0, 0.5, 0.9])

    def pick(name):
        dtype = np.dtype(name)
        places = [i for i, x in enumerate(values) if x.dtype == dtype]
        return rng.choice(places[-3:] if rng.random() < 0.6 else places)

    for _ in range(rng.randint(1, 60)):
        ours, theirs, count, dtypes = rng.choice(CHAINED if rng.random() < chained else OPERATIONS)
        dtype = rng.choice(dtypes)
        places = [pick(dtype) for _ in range(count)]
        if rng.random() < 0.15:
            ours, theirs, places = lw.select, np.where, [pick("bool"), pick(dtype), pick(dtype)]
        numbers = []
        if len(places) > 1 and dtype != "bool" and rng.random() < 0.3:
            places.pop()
            numbers = [rng.randint(-3, 3) if dtype == "int32" else rng.choice([0.1, -2.5, 0, 6e4])]
        steps.append((ours, places, numbers))
        operands = [values[i] for i in places] + [np.array(x, dtype) for x in numbers]
        values.append(np.asarray(theirs(*operands)))
    results = [len(values) - 1, *rng.choices(range(len(values)), k=rng.randint(0, 5))]

    def function(*traced):
        traced = list(traced)
        for ours, places, numbers in steps:
            traced.append(ours(*[traced[i] for i in places], *numbers))
        return [traced[i] for i in results]

    shape = np.broadcast_shapes(*(x.shape for x in inputs))
    return function, [np.broadcast_to(values[i], shape).copy() for i in results]


def random_layout(rng, dtype, shape):
    seed = rng.randrange(1 << 30)
    layout = rng.choice(["dense"] * 4 + ["row", "column", "transposed", "reversed"])
    shape = {"row": shape[1:], "column": (shape[0], 1)}.get(layout, shape)
    if layout == "transposed":
        return sample(dtype, shape[::-1], seed).T
    return sample(dtype, shape, seed)[..., :: -1 if layout == "reversed" else 1]


def test_random_graphs_equal_a_numpy_replay(isa):
    for seed in range(250):
        rng = random.Random(seed)
        shape = rng.choice([(1, 1), (3, 7), (2, 64), (5, 333), (1, 2100), (0, 4)])
        inputs = [random_layout(rng, dtype, shape) for dtype in DTYPES * 2]
        function, expected = random_graph(seed, inputs)
        kernel = lw.fuse(function)
        for actual, wanted in zip(kernel(*inputs), expected, strict=True):
            assert_same_bits(actual, wanted)

        # Again, over whichever inputs fit.
        spare, out = dict(enumerate(inputs)), []
        for wanted in expected:
            fits = [
                i for i, x in spare.items() if (x.dtype, x.shape) == (wanted.dtype, wanted.shape)
            ]
            out.append(spare.pop(rng.choice(fits)) if fits else np.empty_like(wanted))
        for actual, wanted in zip(kernel(*inputs, out=out), expected, strict=True):
            assert_same_bits(actual, wanted)


def test_large_lists_in_place(isa, threads):
    def update(x, y, rate):
        return x * rate + y, x - y

    sizes = [0, 1, 63, 300_001, 64, 200_000, 1000]
    xs, ys = ([sample("float32", n, seed) for n in sizes] for seed in (1, 2))
    expected = [update(x, y, 0.3) for x, y in zip(xs, ys, strict=True)]
    lw.fuse(update).foreach(xs, ys, 0.3, out=(xs, ys))
    for x, y, (wanted_x, wanted_y) in zip(xs, ys, expected, strict=True):
        assert_same_bits(x, wanted_x)
        assert_same_bits(y, wanted_y)


def test_a_chain_of_ten_thousand_nodes():
    def chain(x, rate):
        for i in range(5000):
            x = x * rate + i / 4096
        return x

    x = sample("float32", 200, 0)
    assert_same_bits(lw.fuse(chain)(x, 0.999), chain(x, 0.999))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize(("ours", "theirs"), [(lw.exp, np.exp), (lw.log, np.log)])
def test_exp_and_log_keep_their_bounds(isa, dtype, ours, theirs):
    if dtype == "float32":
        x = np.arange(0, 1 << 32, 16411).astype("uint32").view(dtype)
    else:
        x = np.arange(1 << 16, dtype="uint16").view(dtype)
    exact = theirs(x.astype("float64"))
    actual = ours(x)
    finite = np.isfinite(exact.astype(dtype))
    assert_same_bits(actual[~finite], exact.astype(dtype)[~finite])
    info = ml_dtypes.finfo(dtype)
    exponent = np.frexp(np.maximum(abs(exact[finite]), float(info.smallest_normal)))[1]
    ulps = abs(actual[finite].astype("float64") - exact[finite]) / 2.0 ** (
        exponent - 1 - info.nmant
    )
    assert ulps.max() < (1 if dtype == "float32" else 0.501)


@pytest.mark.parametrize("name", ["exp", "log"])
def test_exp_and_log_of_float64_are_within_one_ulp(isa, name):
    assert worst_float64_error(name, 20_000, seed=0) < 1


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values_of_exp_and_log(isa, dtype):
    inf, nan = np.inf, np.nan
    x = np.array([0.0, -0.0, inf, -inf, nan, 710, -750], dtype)
    assert_same_bits(lw.exp(x), np.array([1, 1, inf, 0, nan, inf, 0], dtype))
    x = np.array([1, 0.0, -0.0, inf, -inf, nan, -1], dtype)
    assert_same_bits(lw.log(x), np.array([0, -inf, -inf, inf, nan, nan, nan], dtype))


@pytest.mark.parametrize(
    ("a", "b"),
    [("float16", "float32"), ("bfloat16", "float32"), ("bool", "float16"), ("int32", "bool")]
    + [("float64", other) for other in DTYPES],
)
def test_mixed_dtypes_promote_as_in_numpy(a, b):
    x, y = sample(a, 100, 1), sample(b, 100, 2)
    assert_same_bits(lw.fuse(lambda x, y: x * y)(x, y), x * y)


def test_terms_of_masks_and_numbers_follow_a_float64_tensor():
    def formula(select, x, rate):
        term = select(x > 0, 0.1, rate) * 3 + (x < 1) * 0.7
        return x * term, term

    x = sample("float64", 100, 0)
    product, alone = lw.fuse(lambda x, rate: formula(lw.select, x, rate))(x, 0.3)
    assert_same_bits(product, formula(np.where, x, 0.3)[0])
    narrow = formula(lambda m, a, b: np.where(m, a, b).astype("float32"), x, 0.3)
    assert alone.dtype == "float32"
    np.testing.assert_allclose(alone, narrow[1], rtol=2e-7)
    rounded = lw.fuse(lambda x: x * lw.cast(lw.select(x > 0, 0.1, 0.3), "float32"))
    assert_same_bits(rounded(x), x * np.where(x > 0, 0.1, 0.3).astype("float32"))


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_list_shares_a_tensor_with_one_element(isa, dtype):
    def formula(x, shared, rate):
        return x * shared + rate, shared

    kernel = lw.fuse(formula)
    xs = [sample("int32" if dtype == "int32" else "float16", s, 0) for s in ((), 700, (3, 5))]
    for value, shape in ((2.7, ()), (0, (1,)), (-3.1, (1, 1, 1))):
        shared = np.full(shape, value).astype(dtype)
        for x, y, copy in zip(xs, *kernel.foreach(xs, shared, 2), strict=True):
            assert_same_bits(y, kernel(x, shared.reshape(()), 2)[0])
            assert_same_bits(copy, np.full(x.shape, shared.reshape(())))


def test_numbers_are_combined_in_python_and_then_rounded():
    def function(x, beta, step, flag):
        rate = lw.select(flag & (step % 2 == 1), 1 - beta**step, lw.sqrt(beta) + 2**-step)
        return (3 - x) ** 2 * rate + lw.maximum(step, 2) / x

    kernel = lw.fuse(function)
    for dtype in ("float16", "float32", "float64"):
        x = sample(dtype, 100, 0)
        for numbers in [(0.999, 1, True), (0.999, 2, True), (0.9, 7, False)]:
            assert_same_bits(kernel(x, *numbers), function(x, *numbers))


def test_casts_of_numbers():
    kernel = lw.fuse(lambda x, n: (lw.cast(n, "int32"), lw.cast(0.1, np.float16), x + 1, 2.5))
    results = kernel(np.zeros(2, "int32"), -16777217.9)
    assert [x[0] for x in results] == [-16777217, np.float16(0.1), 1, 2.5]
