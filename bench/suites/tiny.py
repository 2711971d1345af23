"""The cost of a call on tiny arrays, against the same call in PyTorch."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import lanewise as lw
from bench.data import as_torch, random_array, torch
from bench.harness import Contest, Group, Target

CALLS = {
    "swap": (lambda a, b: lw.swap_last2_axes(a), lambda a, b: a.mT.contiguous(), lambda a, b: a.T),
    "compare": (lambda a, b: lw.compare(a, b), lambda a, b: torch.lt(a, b), np.less),
    "compare, scalar": (
        lambda a, b: lw.compare(a, 0.5),
        lambda a, b: torch.lt(a, 0.5),
        lambda a, b: a < 0.5,
    ),
    "foreach_addcdiv": (
        lambda a, b: lw.foreach_addcdiv([a], [a], [b], 0.5)[0],
        lambda a, b: torch._foreach_addcdiv([a], [a], [b], 0.5)[0],
        lambda a, b: a + a / b * 0.5,
    ),
}


def contest(name: str, use_torch: bool) -> Contest:
    ours, peer, reference = CALLS[name]
    arrays = [random_array((4, 4), "float32", seed) for seed in (1, 2)]
    tensors = [as_torch(array) for array in arrays]
    call = partial(ours, *(tensors if use_torch else arrays))
    peers = {"torch": torch and partial(peer, *tensors)}
    return Contest(call, lambda: np.array_equal(np.asarray(call()), reference(*arrays)), peers)


def groups() -> Iterator[Group]:
    cases = {
        f"{name}, {library}": partial(contest, name, library == "PyTorch")
        for name in CALLS
        for library in (["NumPy", "PyTorch"] if torch else ["NumPy"])
    }
    yield Group("a call on 4 x 4 arrays", cases, against_peer=Target(worst=1), one_thread_only=True)
