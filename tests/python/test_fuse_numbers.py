"""No number in a fused formula is frozen, or lost to the range of a dtype."""

import collections
import dataclasses
import functools
import itertools
import math
import operator
import types

import ml_dtypes
import numpy as np
import pytest
from fuse_values import assert_same_bits, numpy_cast, sample

import lanewise as lw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ONE = np.ones(1, "float32")
RATE = 2.0
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass(slots=True)
class Slotted:
    rate: float


class Layer:
    shared = 2.0

    def __init__(self):
        self.rate = 2.0

    @property
    def computed(self):
        return self.rate

    def scale(self, x, depth=1):
        return self.scale(x, depth - 1) if depth else x * self.rate

    def __call__(self, x):
        return sum(self.scale(x) for _ in range(1))

    def unnamed(*arguments):
        return arguments[0].rate * arguments[1]

    @classmethod
    def by_class(cls, x):
        return x * cls.shared


def readers(change):
    """Return two lists of functions that multiply by 2, and by 3 once `change` has been called.

    Those of the first list must not be traced again while nothing changes.
    """
    rate, name, layer, slotted = 2.0, "rate", Layer(), Slotted(2.0)
    module, table, items, array = types.ModuleType("m"), {"rate": 2.0}, [[2.0]], np.array([2.0])
    module.rate, pair, flags, factors = 2.0, Pair(layer, items), set(), [2.0]
    ordered = collections.OrderedDict(table)
    inner = lw.fuse(lambda x: x * rate)

    def helper(x, factor=2.0, *, other=2.0):
        return x * factor * other / helper.divisor

    def replaced(x):
        return x * 2

    def recursive(x, depth=2):
        return recursive(x, depth - 1) if depth else x * RATE

    def through_a_local(x):
        alias = replaced
        return x * alias.rate

    def imports(x):
        from test_fuse_numbers import RATE

        return x * RATE

    def apply():
        nonlocal rate
        rate = layer.rate = slotted.rate = module.rate = table["rate"] = items[0][0] = 3.0
        array[0] = ordered["rate"] = replaced.rate = globals()["RATE"] = Layer.shared = 3.0
        helper.__defaults__, helper.__kwdefaults__["other"], helper.divisor = (3.0,), 4.0, 4.0
        replaced.__code__ = (lambda x: x * 3).__code__
        flags.add("more")
        factors.append(1.5)

    helper.divisor = replaced.rate = 2.0
    change.append(apply)
    watched = [
        *(lambda x: x * rate, lambda x: x * RATE, lambda x: x * module.rate),
        *(lambda x: x * layer.rate, lambda x: x * slotted.rate, lambda x: x * layer.shared),
        *(lambda x: x * table["rate"], lambda x: x * table[name], lambda x: x * table.get(name)),
        *(
            lambda x: x * items[0][-1],
            lambda x: x * pair.first.rate,
            lambda x, t=table: x * t[name],
        ),
        *(lambda x: x * math.prod(factors), lambda x: x * (3 if "more" in flags else 2)),
        *(lambda x: layer.scale(x), layer.scale, layer, Layer.by_class, lambda x: inner(x), inner),
        *(helper, replaced, recursive, through_a_local, functools.partial(recursive, depth=1)),
        functools.partial(lambda t, x: x * t["rate"], table),
        lambda x: sum([x * rate for _ in range(1)]),
        lambda x: lw.select(lw.compare(x, np.float32(0), "gt"), x * float(np.sqrt(rate**2)), 0),
        lambda x: x * (2 if rate < 2.5 else 3),
    ]
    others = [
        *(lambda x: x * layer.computed, lambda x: x * getattr(layer, name), lambda x: layer(x)),
        *(lambda x: x * array[0], lambda x: x * array.item(), lambda x: x * ordered["rate"]),
        *(lambda x: x * globals()["RATE"], lambda x: x * operator.attrgetter(name)(layer)),
        *(lambda x: x * vars(layer)["rate"], lambda x: x * (layer if name else slotted).rate),
        *(functools.partial(Layer.scale, layer), layer.unnamed, imports),
    ]
    return watched, others


def test_a_formula_sees_every_change_outside_it(monkeypatch):
    monkeypatch.setitem(globals(), "RATE", 2.0)
    monkeypatch.setattr(Layer, "shared", 2.0)
    formulas, new_formula = [], lw._core.new_formula
    monkeypatch.setattr(lw._core, "new_formula", lambda: formulas.append(1) or new_formula())
    change = []
    watched, others = readers(change)
    kernels = [lw.fuse(function) for function in watched + others]
    for expected in (2, 3):
        assert [kernel(ONE).item() for kernel in kernels] == [expected] * len(kernels)
        for kernel in kernels:
            formulas.clear()
            assert kernel.foreach([ONE])[0].item() == expected
            assert not formulas or kernel._function in others
        change[0]()


def test_a_function_with_state_of_its_own_runs_at_each_call():
    calls, counter, stack = 0, itertools.count(1), [3, 2, 1]

    def counting(x):
        nonlocal calls
        calls += 1
        return x * calls

    for function in (counting, lambda x: x * next(counter), lambda x: x * stack.pop()):
        kernel = lw.fuse(function)
        assert [kernel(ONE).item() for _ in range(3)] == [1, 2, 3]


def test_a_name_that_comes_or_goes(monkeypatch):
    table = {"rate": -2}
    kernel = lw.fuse(lambda x: x * abs(table["rate"]))
    assert kernel(ONE) == 2
    monkeypatch.setitem(globals(), "abs", operator.pos)
    assert kernel(ONE) == -2
    table.clear()
    with pytest.raises(KeyError, match="rate"):
        kernel(ONE)


OUT_OF_RANGE = {
    "float16": [65536.0, -(10**5), 1e-8, 3e-7, 2.0**-30, 1e60],
    "bfloat16": [3.4e38, 2**130, -1e-45, 1e-39],
    "float32": [1e39, 10**40, -1e-50, 1e-44],
}


@pytest.mark.parametrize("dtype", OUT_OF_RANGE)
def test_a_number_out_of_range_rounds_only_the_result(isa, dtype):
    def formula(x, n, least=lw.minimum):
        return x * n, x / n, n / x, x + n, n - x, least(x, abs(n))

    x = sample(dtype, 2000, 0) * np.array(float(ml_dtypes.finfo(dtype).max) ** 0.5, dtype)
    x = np.concatenate([x, np.array(1, dtype) / x])
    for n in OUT_OF_RANGE[dtype]:
        wide = "float32" if dtype == "float16" and n < 1e38 else "float64"
        exact = formula(x.astype(wide), np.array(float(n), wide), np.minimum)
        for results in (lw.fuse(formula)(x, n), lw.fuse(lambda x, n=n: formula(x, n))(x)):
            for actual, expected in zip(results, exact, strict=True):
                assert_same_bits(actual, numpy_cast(expected, dtype))


def test_a_scale_may_leave_the_range_and_return():
    grads, unscale = [np.float16([1024, 0])], lw.fuse(lambda g, scale: g / scale + 1)
    for scale in (2.0**15, 2.0**16, np.float32(2**17), 2**16, 2.0**15):
        assert unscale.foreach(grads, scale)[0].tolist() == [1024 / scale + 1, 1]
    unscale.foreach(grads, 2.0**16, out=grads)
    assert grads[0].tolist() == [1 + 2**-6, 1]


def test_a_comparison_with_a_number_out_of_range():
    x = np.float16([0, 1e-7, 65504, np.inf])
    kernel = lw.fuse(lambda x, n: (x == n, x < n))
    assert [y.tolist() for y in kernel(x, 1e5)] == [[0, 0, 0, 0], [1, 1, 1, 0]]
    assert [y.tolist() for y in kernel(x, 1e-9)] == [[0, 0, 0, 0], [1, 0, 0, 0]]
    assert [y.tolist() for y in kernel(x, 1e-7)] == [[0, 1, 0, 0], [1, 0, 0, 0]]


def test_a_number_is_never_stored_as_an_infinity():
    x, mask = np.float16([1, 2]), np.array([True, False])
    for call in (
        lambda: lw.select(mask, x, -1e9, out=x),
        lambda: lw.select(mask, 1e39, 0),
        lambda: lw.minimum(x, -1e9),
        lambda: lw.fuse(lambda x: x / lw.maximum(65536.0, x))(x),
        lambda: lw.fuse(lambda x: lw.select(x > 1, x, 70000))(x, out=x),
        lambda: lw.fuse(lambda x: (x, 1e39))(x),
    ):
        with pytest.raises(ValueError, match=r"would be stored as float\d+, which cannot hold it"):
            call()
    assert lw.select(mask, x, -np.inf).tolist() == [1, -np.inf]
    assert lw.select(mask, x, 1e-9).tolist() == [1, 0]
    weigh = lw.fuse(lambda x, n: x * lw.select(x > 1, 1e39, n))
    assert weigh(np.float64([1, 2]), 1e-60).tolist() == [1e-60, 2e39]


@pytest.mark.parametrize("n", [1e5, 1e-7, 1e-9, 0.1])
def test_a_cast_rounds_a_number(n):
    x = np.float16([1000])
    kernel = lw.fuse(lambda x, m: (x * lw.cast(m, "float16"), x * lw.cast(n, "float16")))
    assert [y.item() for y in kernel(x, n)] == [(x * np.float16(n)).item()] * 2


def test_integers_stay_exact():
    assert lw.minimum(2**63 + 1, 2**70) == lw.maximum(-1, 2**63 + 1) == 2**63 + 1
    with pytest.raises(ValueError, match="which int32 cannot hold"):
        lw.fuse(lambda x: x * 2**31)(np.int32([1]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_comparison_does_not_round_a_numpy_scalar(dtype):
    x = np.array([0.1, 2**12, 2**14], dtype)
    for op in (operator.lt, operator.le, operator.eq, operator.ge):
        kernel = lw.fuse(lambda x, n, op=op: (op(x, n), op(x, n * 1), x * n))
        for n in (np.float64(0.1), 0.1, np.float32(0.1), np.float16(0.1), np.int16(2**12 + 1)):
            exact = op(x.astype("float64"), float(np.array(n, dtype) if type(n) is float else n))
            direct, computed, product = kernel(x, n)
            constant = lw.fuse(lambda x, n=n, op=op: op(x, n))(x)
            assert direct.tolist() == computed.tolist() == constant.tolist() == exact.tolist()
            assert product.dtype == dtype
    on_the_left = lw.fuse(lambda x: np.float64(4096.0001) > x)
    assert on_the_left(x).tolist() == [True, True, False]
