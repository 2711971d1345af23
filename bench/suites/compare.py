"""compare against PyTorch and NumPy. Both pack bits with np.packbits."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

import lanewise as lw
from bench.bandwidth import bandwidth_loops
from bench.data import as_torch, random_array, torch
from bench.harness import Contest, Group, Target


def contest(size: int, dtype: str, scalar: bool, mode: str, allocate: bool) -> Contest:
    lhs = random_array(size, dtype, 1)
    rhs = 0.25 if scalar else random_array(size, dtype, 2)
    bools = np.ones(size, bool)
    out = bools if mode == "bool" else np.ones(size // 8, np.uint8)
    ours = partial(lw.compare, lhs, rhs, "lt", mode=mode, out=None if allocate else out)

    def finish(mask):
        return mask if mode == "bool" else np.packbits(np.asarray(mask), bitorder="little")

    numpy_less = partial(np.less, lhs, rhs, out=None if allocate else bools)
    torch_less = torch and partial(
        torch.lt,
        as_torch(lhs),
        rhs if scalar else as_torch(rhs),
        **({} if allocate else {"out": as_torch(bools)}),
    )
    peers = {
        "torch": torch and (lambda: finish(torch_less())),
        "numpy": lambda: finish(numpy_less()),
    }
    bandwidth = bandwidth_loops([lhs] if scalar else [lhs, rhs], [out])
    return Contest(ours, lambda: np.array_equal(ours(), finish(lhs < rhs)), peers, bandwidth)


def groups() -> Iterator[Group]:
    peer_targets = {"bit": Target(mean=3), "bool": Target(mean=1.5, worst=1)}
    for (mode, target), millions in product(peer_targets.items(), (1, 64)):
        cases = {
            f"{dtype}, {rhs}, {form}": partial(
                contest, millions << 20, dtype, rhs == "scalar", mode, form == "allocating"
            )
            for dtype, rhs, form in product(
                ("float16", "float32"), ("tensor", "scalar"), ("into out", "allocating")
            )
        }
        bandwidth = Target(mean=0.90) if millions == 64 else Target()
        yield Group(f"compare, {mode} mode, {millions}M", cases, bandwidth, target)
