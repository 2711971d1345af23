"""foreach_addcdiv against PyTorch's multi-tensor operator."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import lanewise as lw
from bench.bandwidth import bandwidth_loops
from bench.data import as_torch, random_array, torch
from bench.harness import Contest, Group, Target

SCALAR = -1e-3
DTYPES = ["float32", "float16", "bfloat16"]


def transformer(width: int = 768, layers: int = 12) -> list[tuple[int, ...]]:
    """The parameter shapes of GPT-2 small: 148 tensors, 124M elements."""
    linear = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
    layer = [*linear, *[shape[1:] for shape in linear], *[(width,)] * 4]
    return [(50257, width), (1024, width), *layer * layers, (width,), (width,)]


def contest(shapes: list, dtype: str, form: str) -> Contest:
    def make(seed: int, positive: bool = False) -> list:
        return [random_array(shape, dtype, seed, positive) for shape in shapes]

    arrays = [make(1), make(2), make(3, positive=True)]
    written = arrays[0] if form == "in place" else [np.ones_like(x) for x in arrays[0]]
    lists = [[as_torch(x) for x in operand] for operand in arrays] if torch else arrays
    out = {"allocating": None, "in place": lists[0], "into out": written}[form]
    ours = partial(lw.foreach_addcdiv, *lists, SCALAR, out=out)

    def check() -> bool:
        a, b, c = (operand[-1].astype(np.float32) for operand in arrays)
        expected = (a + b / c * np.float32(SCALAR)).astype(arrays[0][0].dtype)
        result = ours()[-1]
        if isinstance(result, np.ndarray):
            return np.array_equal(result, expected)
        return torch.equal(result, as_torch(expected))

    name = {"allocating": "_foreach_addcdiv", "in place": "_foreach_addcdiv_"}.get(form)
    peers = {"torch": torch and partial(getattr(torch, name), *lists, SCALAR)} if name else {}
    return Contest(ours, check, peers, bandwidth_loops(arrays, [written]))


def groups() -> Iterator[Group]:
    lists = {"32 x 1M": [(1 << 20,)] * 32, "transformer": transformer()}
    targets = {"allocating": Target(mean=2.5), "in place": Target(worst=1), "into out": Target()}
    for form, target in targets.items():
        cases = {
            f"{dtype} {name}": partial(contest, shapes, dtype, form)
            for name, shapes in lists.items()
            for dtype in DTYPES
        }
        yield Group(f"foreach_addcdiv, {form}", cases, Target(mean=0.90), target)
    in_cache = {"1 x 16K": (1, 14), "1 x 64K": (1, 16), "16 x 16K": (16, 14), "4 x 256K": (4, 18)}
    cases = {
        f"float32 {name}": partial(contest, [(1 << bits,)] * count, "float32", "in place")
        for name, (count, bits) in in_cache.items()
    }
    yield Group("foreach_addcdiv, in place in cache", cases, against_peer=Target(worst=1.3))
    small = {
        f"{dtype} 1000 x 1024": partial(contest, [(1024,)] * 1000, dtype, "in place")
        for dtype in DTYPES
    }
    yield Group("foreach_addcdiv, small tensors in place", small, against_peer=Target(worst=1))
