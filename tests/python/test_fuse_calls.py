"""How fused functions are traced and called, and what they refuse."""

import math
import operator
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise as lw

X = np.arange(1, 7, dtype="float32")
BITS = np.uint8([0b101])


@lw.fuse
def axpy(x, y, a=2):
    """Scales and adds."""
    return a * x + y


pair = lw.fuse(lambda x, y: (x + y, x - y))
keep = lw.fuse(lambda x, m, n, k: lw.select(lw.unpack_bits(m, n) & lw.unpack_bits(m, k), x, 0))


def test_traces_once_for_each_dtype():
    traced = []

    @lw.fuse
    def scale(x, rate):
        traced.append(x.dtype)
        return x * rate

    for rate in (0.5, 0.25, np.float32(4), np.float64(8)):
        for x in (X, X.reshape(2, 3), X.astype("float16")):
            assert np.array_equal(scale(x, rate), x * float(rate))
            assert np.array_equal(scale.foreach([x], rate)[0], x * float(rate))
    assert traced == ["float32", "float16"]


def test_behaves_like_the_function():
    assert (axpy.__name__, axpy.__doc__) == ("axpy", "Scales and adds.")
    assert np.array_equal(axpy(X, 1), 2 * X + 1)
    assert np.array_equal(axpy(a=X, y=3, x=-1), 3 - X)
    assert np.array_equal(axpy(y=X, a=3, x=-1), X - 3)
    assert np.array_equal(lw.fuse(lambda x: np.float32(3) * axpy(x, x))(X), 9 * X)
    assert pickle.loads(pickle.dumps(axpy)) is axpy
    assert axpy(np.array(2, "float32"), 1).shape == ()


def test_foreach_forms():
    xs = [X, X.reshape(3, 2)]
    sums, differences = pair.foreach(iter(xs), (X[:1], X[:2]))
    assert np.array_equal(sums[1], xs[1] + X[:2])
    assert np.array_equal(differences[0], X - 1)
    assert axpy.foreach(xs, 1, out=sums) is sums
    assert np.array_equal(sums[1], 2 * xs[1] + 1)
    assert axpy.foreach([], []) == []
    assert pair.foreach([], []) == ([], [])
    assert pair.foreach([], [], out=([], [])) == ([], [])
    assert lw.fuse(lambda mask: ~mask).foreach([]) == []


def test_a_shared_tensor_is_read_at_each_call_before_anything_is_written():
    traces = []
    kernel = lw.fuse(lambda x, scale: traces.append(scale.dtype) or x / scale)
    xs = [X * 2, X * 8]
    kernel.foreach(xs, xs[0][:1], out=xs)
    kernel.foreach(xs, xs[1][:1], out=xs)
    assert [x.tolist() for x in xs] == [(X / 4).tolist(), X.tolist()]
    assert traces == ["float32"]
    assert kernel.foreach([], X[:1]) == []


def test_a_list_shares_a_pytorch_tensor(torch):
    grads = [torch.arange(n, dtype=torch.bfloat16) for n in (3, 100)]
    scale = torch.tensor(0.3, dtype=torch.bfloat16)
    assert torch.equal(axpy.foreach(grads, 1, scale)[1], scale * grads[1] + 1)
    unless = lw.fuse(lambda x, skip: lw.select(skip, x, 0))
    assert torch.equal(unless.foreach(grads, torch.tensor([True]))[0], grads[0])
    with pytest.raises(RuntimeError, match="a requires grad"):
        axpy.foreach(grads, 1, scale.requires_grad_())


@pytest.mark.parametrize("left", [np.float32(3), np.float64(3), np.int64(3), np.uint8(3)], ids=repr)
def test_a_numpy_scalar_may_stand_left_of_any_operator(left):
    for name in ("add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "ne"):
        f = getattr(operator, name)
        result = lw.fuse(lambda x, f=f: f(left, x))(X)
        assert (result.dtype, result.tolist()) == (f(3, X).dtype, f(3, X).tolist())
    kernel = lw.fuse(lambda x, n: x + left**n + left // n + left % n)
    assert np.array_equal(kernel(X, 2), X + 11)
    kernel = lw.fuse(lambda x: np.True_ ^ (np.False_ | (np.True_ & (x > 2))))
    assert np.array_equal(kernel(X), X <= 2)


def test_threads_trace_and_run_at_once():
    kernel = lw.fuse(lambda x, n: sum(x * n for _ in range(200)))
    x = np.ones(5000, "float32")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: kernel(x, n), range(16)))
    assert all((result == 200 * n).all() for n, result in enumerate(results))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, n: x if x > 0 else -x, "lw.select"),
        (lambda x, n: x if n else -x, "lw.select"),
        (lambda x, n: max(x, 0), "lw.maximum"),
        (lambda x, n: x * math.sqrt(n), "lw.sqrt"),
        (lambda x, n: np.where(x > 0, x, n), "NumPy's where cannot .*; use lw.select$"),
        (lambda x, n: np.sqrt(x), "NumPy's sqrt cannot .*; use lw.sqrt$"),
        (lambda x, n: x * np.exp(n), "NumPy's exp cannot .*; use lw.exp$"),
        (lambda x, n: np.maximum(np.float32(0), x), "use lw.maximum$"),
        (lambda x, n: np.abs(x), "use lw.abs$"),
        (lambda x, n: np.round(x), "use lw.round$"),
        (lambda x, n: np.clip(x, 0, n), r"use lw.minimum\(lw.maximum"),
        (lambda x, n: np.multiply(x, n), r"use the operator \*$"),
        (lambda x, n: np.tanh(x), "NumPy's tanh .* no such function.* lw.exp"),
        (lambda x, n: np.sum(x), "NumPy's sum .* element-wise"),
        (lambda x, n: np.add.reduce(x), "NumPy's add.reduce .* element-wise"),
        (lambda x, n: np.asarray(x), "cannot become a number or an array"),
        (lambda x, n: x > X, "pass it as an argument"),
        (lambda x, n: np.array(2.0) * x, "pass it as an argument"),
        (lambda x, n: operator.iadd(X.copy(), x), "pass it as an argument"),
        (lambda x, n: X + x, "pass it as an argument"),
        (lambda x, n: x + "1", "got str"),
        (lambda x, n: None, "result got NoneType"),
        (lambda x, n: x**3, "exponent"),
        (lambda x, n: x // 2, "lw.floor"),
        (lambda x, n: x & x, "logical_and got float32, expected bool"),
        (lambda x, n: x * ~n, "logical_not got a number of type float"),
        (lambda x, n: x + lw.cast(x, "int32"), "float32 and int32; cast"),
        (lambda x, n: lw.cast(x, "int32") * n, "int32 and a float"),
        (lambda x, n: lw.sqrt(lw.cast(x, "int32")), "sqrt got int32"),
        (lambda x, n: lw.cast(x, float), "dtype is float, expected"),
        (lambda x, n: lw.select(x, x, n), "the condition is float32"),
        (lambda x, n: lw.pack_bits(x), "pack_bits got float32"),
        (lambda x, n: lw.pack_bits(x > 0) * x, "lw.unpack_bits"),
        (lambda x, n: lw.select(x > 0, x, n, out=x), "out= and foreach cannot"),
    ],
)
def test_refuses_what_cannot_be_traced(function, words):
    with pytest.raises(TypeError, match=words):
        lw.fuse(function)(X, 0.5)


def test_refuses_a_value_that_outlived_its_trace():
    kept = []
    lw.fuse(lambda x: kept.append(x) or x)(X)
    for use in (lambda: kept[0] + 1, lambda: lw.fuse(lambda x: x + kept[0])(X)):
        with pytest.raises(ValueError, match="outside the call"):
            use()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda o: axpy(X, X[:4], out=o), ValueError, r"axpy: y has shape \[4\]"),
        (lambda o: axpy(X, [1], out=o), TypeError, "axpy: y is of type list"),
        (lambda o: axpy(1, 2, out=o), TypeError, "at least one argument must be a tensor"),
        (lambda o: axpy(X.astype("int64"), 1, out=o), TypeError, "got int64"),
        (lambda o: pair(X.astype("int64"), X.astype("float64")), TypeError, "float64 and int64"),
        (lambda o: axpy(X.astype("float16"), 1, out=o), TypeError, "out has dtype float32"),
        (lambda o: axpy(X[:3], 1, out=o), ValueError, "out has shape"),
        (lambda o: axpy(o[1:], 1, out=o[:-1]), ValueError, "overlaps x"),
        (lambda o: axpy(X.view("int32"), 2**31), ValueError, "y is 2147483648, which int32"),
        (lambda o: pair(X, X, out=o), ValueError, "number of outputs is 1, expected 2"),
        (lambda o: pair(X, X, out=(o, o)), ValueError, "overlaps"),
        (lambda o: pair(X, X, out=(o, np.broadcast_to(X, 6))), ValueError, "read-only"),
        (lambda o: axpy.foreach([X, X], [X], out=[o]), ValueError, "y has 1 tensors but x has 2"),
        (lambda o: axpy.foreach([X], []), ValueError, "y is empty but x is not"),
        (
            lambda o: axpy.foreach([X], X),
            TypeError,
            r"y is a tensor of shape \[6\], expected a list",
        ),
        (lambda o: axpy.foreach([X], X[:0], out=[o]), TypeError, "a tensor with one element"),
        (lambda o: axpy.foreach(X[:1], 1), TypeError, "must be a list of tensors"),
        (lambda o: axpy.foreach([X], np.array(1j), out=[o]), TypeError, "y has dtype complex128"),
        (lambda o: axpy.foreach([X], np.array(1.0), out=[o]), TypeError, "expected float64"),
        (lambda o: axpy.foreach([X, X > 0], 1), TypeError, r"x\[1\] has dtype bool"),
        (lambda o: axpy.foreach([X, o], 1, out=[o, X + 0]), ValueError, r"overlaps x\[1\]"),
        (lambda o: lw.select(np.ones(6, "uint8"), X, 0, out=o), ValueError, "last axis of 1"),
        (lambda o: lw.unpack_bits(BITS, 9), ValueError, "rows of 9 elements need a last axis of 2"),
        (lambda o: lw.unpack_bits(BITS, -1), ValueError, "length of unpack_bits is -1"),
        (lambda o: lw.unpack_bits(BITS, 5.0), TypeError, "length is a float"),
        (lambda o: lw.unpack_bits(BITS, X), TypeError, "length is a tensor"),
        (lambda o: lw.unpack_bits(X, 6), TypeError, "unpack_bits got float32"),
        (lambda o: keep(X, BITS, 1, 1, out=o), ValueError, r"is 1, but .* shape \[6\]"),
        (lambda o: keep(X, BITS, 6, 5, out=o), ValueError, "the lengths 6 and 5"),
        (lambda o: lw.fuse(lambda m: (~m, lw.cast(m, "int32")))(BITS), TypeError, "m is used both"),
        (lambda o: lw.fuse(lambda m: lw.cast(~m, "int32"))(BITS), TypeError, "unpack_bits first"),
        (lambda o: lw.fuse(lambda image: image + 1)(BITS), TypeError, "lw.cast if it holds"),
        (lambda o: lw.cast(X.astype("int64"), "int8"), TypeError, "cannot cast int64 to int8"),
        (lambda o: lw.pack_bits(np.array(True)), ValueError, "no axes"),
        (lambda o: lw.fuse(lambda x, out: x), TypeError, "'out' is taken"),
    ],
)
def test_refuses_bad_arguments_and_writes_nothing(call, error, words):
    out = X.copy()
    with pytest.raises(error, match=words):
        call(out)
    assert np.array_equal(out, X)


def test_pytorch_tensors(torch):
    x = torch.linspace(-2, 2, 100, dtype=torch.bfloat16)
    assert torch.equal(axpy(x, x * x), 2 * x + x * x)
    assert torch.equal(lw.select((x > 0).numpy(), x, 0), x.relu())
    assert torch.equal(lw.cast(x, torch.float16), x.half())
    weight = torch.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match="x requires grad"):
        axpy(weight, 1)
    with torch.no_grad():
        axpy.foreach([weight], 1, out=[weight])
    assert (weight.tolist(), weight._version) == ([3, 3, 3], 1)


@pytest.mark.parametrize("half", ["float16", np.float16, np.dtype("float16")], ids=repr)
def test_a_traced_dtype_equals_the_dtype_that_it_names(half):
    kernel = lw.fuse(lambda x: (x + (x.dtype == half), x + (x.dtype != half)))
    assert [y.item() for y in kernel(np.float16([0]))] == [1, 0]
    assert [y.item() for y in kernel(np.float32([0]))] == [0, 1]


def test_pytorch_dtypes_and_functions_in_a_formula(torch):
    kernel = lw.fuse(lambda x: x + (x.dtype in (torch.float16, torch.bfloat16)))
    assert kernel(torch.zeros(1, dtype=torch.bfloat16)).item() == 1
    assert kernel(torch.zeros(1)).item() == 0
    with pytest.raises(TypeError, match=r"PyTorch's where .* lw\.select"):
        lw.fuse(lambda x: torch.where(x > 0, x, 0))(X)
    with pytest.raises(TypeError, match="pass it as an argument"):
        lw.fuse(lambda x: torch.ones(6) * x)(X)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, n: x.astype("float16"), "no method astype; use lw.cast$"),
        (lambda x, n: x.float(), "no method float; use lw.cast$"),
        (lambda x, n: x.clamp(0, n), r"no method clamp; use lw.minimum\(lw.maximum"),
        (lambda x, n: x.shape, "no attribute 'shape'"),
        (lambda x, n: n.dtype, "a scalar argument has no dtype"),
    ],
)
def test_a_method_of_a_traced_value_names_its_replacement(function, words):
    with pytest.raises(AttributeError, match=words):
        lw.fuse(function)(X, 2)


@pytest.mark.parametrize("shape", [(5, 7, 3), (40, 50, 3), (33, 17, 64)])
def test_permuted_views_give_what_their_copies_give(shape):
    rng = np.random.default_rng(0)
    pixels, weights = rng.integers(0, 256, shape, np.uint8), rng.random(shape, np.float32)
    kernel = lw.fuse(lambda x, w, mean: ((lw.cast(x, "float32") - mean) * w, w > 0.5))
    for axes in [(2, 0, 1), (2, 1, 0), (1, 0, 2), (0, 2, 1)]:
        x, w = pixels.transpose(axes), weights.transpose(axes)
        mean = rng.random((x.shape[0], 1, 1), np.float32)
        expected = (x - mean) * w
        out = np.zeros(x.shape, np.float32), np.zeros(x.shape, bool)
        listed = [result[1] for result in kernel.foreach([x, x], [w.copy(), w], [mean, mean])]
        for values, mask in (kernel(x, w, mean), kernel(x, w, mean, out=out), listed):
            assert np.array_equal(values, expected) and np.array_equal(mask, w > 0.5)


def test_a_transposed_input_still_must_not_overlap_the_output():
    x = np.ones((64, 64), np.float32)
    with pytest.raises(ValueError, match="overlaps"):
        lw.fuse(lambda a: a + 1)(x.T, out=x)
