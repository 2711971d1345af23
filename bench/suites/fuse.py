"""Fused formulas against eager PyTorch, numexpr and torch.compile."""

import os
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from unittest import mock

import numpy as np

import lanewise as lw
from bench.bandwidth import bandwidth_loops
from bench.data import as_torch, random_array, torch
from bench.harness import Call, Contest, Group, Target, optional

numexpr = optional("numexpr")

BYTES = 128 << 20
SHIFT, SCALE = 0.5, 0.25


def formula(select, a, b, c, shift, scale):
    """Apply eight operations, with the `select` of any library."""
    return select(a > b, (a - b) * c + shift, a * b - c * scale)


def first_call_ms(call: Call) -> float:
    start = time.perf_counter()
    call()
    return round(1e3 * (time.perf_counter() - start), 1)


def formula_contest(peer: str, allocating: bool = True, dtype: str = "float32") -> Contest:
    size = BYTES // np.dtype(dtype).itemsize
    a, b, c = arrays = [random_array(size, dtype, seed) for seed in range(3)]
    tensors = [as_torch(x) for x in arrays]
    written = np.ones_like(a)
    out = None if allocating else written
    ours = partial(lw.fuse(partial(formula, lw.select)), a, b, c, SHIFT, SCALE, out=out)

    def check() -> bool:
        return np.array_equal(ours(), formula(np.where, a, b, c, SHIFT, SCALE))

    contest = Contest(ours, check, bandwidth=bandwidth_loops([[x] for x in arrays], [[written]]))
    if peer == "numexpr":
        # Python floats would make it compute in float64.
        names = {"a": a, "b": b, "c": c, "shift": a.dtype.type(SHIFT), "scale": a.dtype.type(SCALE)}
        text = "where(a > b, (a - b) * c + shift, a * b - c * scale)"
        contest.peers = {peer: numexpr and partial(numexpr.evaluate, text, names, out=out)}
    elif peer == "torch" or torch is None:
        contest.peers = {peer: torch and partial(formula, torch.where, *tensors, SHIFT, SCALE)}
    else:
        compiled = partial(torch.compile(formula), torch.where, *tensors, SHIFT, SCALE)
        contest.peers = {peer: compiled}
        with (
            tempfile.TemporaryDirectory() as empty,
            mock.patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=empty),
        ):
            contest.notes = {
                "first call, ms": first_call_ms(ours),
                "torch.compile's first call with an empty cache, ms": first_call_ms(compiled),
            }
    return contest


def groups() -> Iterator[Group]:
    title = "fuse, eight operations on 32M float32"
    bandwidth = Target(worst=0.75)
    forms = {
        "allocating": partial(formula_contest, "numexpr"),
        "into out": partial(formula_contest, "numexpr", allocating=False),
    }
    yield Group(f"{title}, against numexpr", forms, bandwidth, Target(worst=1.5))
    doubles = {name: partial(case, dtype="float64") for name, case in forms.items()}
    yield Group(
        "fuse, eight operations on 16M float64, against numexpr",
        doubles,
        bandwidth,
        in_smoke_run=False,
    )
    for peer, target in (("torch", Target(worst=4)), ("torch.compile", Target())):
        cases = {"allocating": partial(formula_contest, peer)}
        yield Group(f"{title}, against {peer}", cases, bandwidth, target)
