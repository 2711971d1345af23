"""The 57 float32 transposes of Springer, Su and Bientinesi (HPTT, arXiv 1704.04374)."""

import ctypes
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

import lanewise as lw
from bench.harness import Contest, Group, Target
from bench.suites.permute import contest

HPTT = os.environ.get("HPTT")  # The path of libhptt.so, built from its source.

# Each order of the axes has three shapes, in C order.
SHAPES = {
    (1, 0): [(7264, 7264), (1216, 43408), (43408, 1216)],
    (1, 0, 2): [(384, 384, 368), (384, 64, 2144), (2307, 64, 368)],
    (0, 2, 1): [(355, 384, 384), (59, 384, 2320), (59, 2320, 384)],
    (2, 1, 0): [(384, 355, 384), (384, 59, 2320), (2320, 59, 384)],
    (2, 1, 0, 3): [(96, 75, 96, 80), (96, 75, 16, 464), (582, 75, 16, 80)],
    (3, 0, 2, 1): [(75, 96, 75, 96), (75, 96, 12, 608), (75, 608, 12, 96)],
    (2, 0, 3, 1): [(75, 96, 75, 96), (75, 96, 12, 608), (75, 608, 12, 96)],
    (1, 0, 3, 2): [(75, 75, 96, 96), (75, 12, 96, 608), (75, 12, 608, 96)],
    (3, 2, 1, 0): [(96, 75, 75, 96), (96, 75, 12, 608), (608, 75, 12, 96)],
    (1, 3, 2, 0, 4): [(48, 28, 28, 48, 32), (48, 28, 28, 8, 176), (298, 28, 28, 8, 32)],
    (4, 0, 3, 2, 1): [(28, 48, 28, 28, 48), (28, 48, 28, 4, 352), (28, 352, 28, 4, 48)],
    (1, 3, 0, 4, 2): [(28, 28, 48, 28, 48), (28, 28, 48, 4, 352), (28, 28, 352, 4, 48)],
    (2, 0, 4, 1, 3): [(28, 28, 28, 48, 48), (28, 28, 4, 48, 352), (28, 28, 4, 352, 48)],
    (4, 3, 2, 1, 0): [(48, 28, 28, 28, 48), (48, 28, 28, 4, 352), (352, 28, 28, 4, 48)],
    (4, 1, 0, 3, 2, 5): [
        (15, 15, 32, 15, 32, 16),
        (15, 15, 32, 15, 10, 48),
        (15, 15, 103, 15, 10, 16),
    ],
    (1, 4, 0, 5, 3, 2): [
        (15, 15, 32, 15, 15, 32),
        (15, 15, 32, 15, 5, 112),
        (15, 15, 112, 15, 5, 32),
    ],
    (2, 0, 4, 1, 5, 3): [
        (15, 15, 15, 32, 15, 32),
        (15, 15, 15, 32, 5, 112),
        (15, 15, 15, 112, 5, 32),
    ],
    (1, 5, 4, 0, 3, 2): [
        (15, 15, 32, 15, 15, 32),
        (15, 15, 32, 15, 5, 112),
        (15, 15, 112, 15, 5, 32),
    ],
    (5, 4, 3, 2, 1, 0): [
        (32, 15, 15, 15, 15, 32),
        (32, 15, 15, 15, 5, 112),
        (112, 15, 15, 15, 5, 32),
    ],
}


def drawn_at_random(count: int) -> Iterator[tuple[str, tuple[int, ...], tuple[int, ...]]]:
    """Yield permutations of 2 to 6 axes and of about 50 to 200 MB, for which nothing was tuned."""
    rng = np.random.default_rng(57)
    while count:
        dtype = str(rng.choice(["uint8", "float16", "float32", "complex64"]))
        rank = rng.integers(2, 7)
        elements = rng.uniform(50e6, 200e6) / np.dtype(dtype).itemsize
        shape = np.round(elements ** rng.dirichlet(np.full(rank, 4))).astype(int)
        axes = rng.permutation(rank)
        if shape.min() > 1 and (np.diff(axes) != 1).all():
            count -= 1
            yield dtype, tuple(shape.tolist()), tuple(axes.tolist())


def with_short_axes(count: int) -> Iterator[tuple[str, tuple[int, ...], tuple[int, ...]]]:
    """Yield permutations of about 30 MB, with one long axis and two to four of 2 to 12 elements."""
    rng = np.random.default_rng(58)
    while count:
        dtype = str(rng.choice(["uint8", "float16", "float32", "float64"]))
        shape = rng.integers(2, 13, rng.integers(3, 6))
        shape[0] = 30e6 / np.dtype(dtype).itemsize / shape[1:].prod()
        axes = rng.permutation(len(shape))
        if (np.diff(axes) != 1).any():
            count -= 1
            yield dtype, tuple(rng.permutation(shape).tolist()), tuple(axes.tolist())


def against_hptt(dtype: str, shape: tuple[int, ...], axes: tuple[int, ...], offset: int) -> Contest:
    """Time PyTorch and HPTT, and check that HPTT is called rightly."""
    result = contest(dtype, shape, axes, allocate=False, offset=offset, with_numpy=False)
    x, out = result.ours.args[0], result.ours.keywords["out"]
    result.peers = {**result.peers, "HPTT": None}
    if HPTT:
        transpose, ints = ctypes.CDLL(HPTT).sTensorTranspose, ctypes.c_int * len(shape)
        source = ints(*axes), len(shape), ctypes.c_float(1), x.ctypes, ints(*shape), None
        target = ctypes.c_float(0), out.ctypes, None
        result.peers["HPTT"] = lambda: transpose(*source, *target, lw.get_num_threads(), 1)
        result.peers["HPTT"]()
        assert np.array_equal(out, x.transpose(axes))
        out[...] = 0
    return result


def groups() -> Iterator[Group]:
    def group(title: str, listed: Iterable, make: Callable, offset: int, *targets: Target) -> Group:
        cases = {
            f"{dtype} {' x '.join(map(str, shape))} to {''.join(map(str, axes))}": partial(
                make, dtype, shape, axes, offset=offset
            )
            for dtype, shape, axes in listed
        }
        return Group(title, cases, *targets, in_smoke_run=False)

    whole = [("float32", shape, axes) for axes, shapes in SHAPES.items() for shape in shapes]
    odd = [(dtype, tuple(n - (n > 20) for n in shape), axes) for dtype, shape, axes in whole]
    for kind, listed, offset, bandwidth in (
        ("aligned", whole, 0, 0.78),
        ("as NumPy places them", whole, 16, 0.70),
        ("with odd sides", odd, 16, 0.60),
    ):
        targets = Target(bandwidth, 0.35), Target(2, 1)
        yield group(f"published transposes, {kind}", listed, against_hptt, offset, *targets)
    plain = partial(contest, allocate=False)
    yield group("transposes drawn at random", drawn_at_random(40), plain, 16)
    yield group("transposes of short axes", with_short_axes(40), plain, 16)
