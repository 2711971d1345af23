"""compare against NumPy, PyTorch and Polars, and cropping points with compare and compress."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

import lanewise as lw
from bench.bandwidth import bandwidth_loops
from bench.data import as_torch, random_array, torch
from bench.harness import Contest, Group, Target, optional

polars = optional("polars")

SIZES = {"32K": 1 << 15, "256K": 1 << 18, "1M": 1 << 20, "8M": 1 << 23, "64M": 1 << 26}
FORMS = ("into out", "allocating")
FLOATS = ("float32", "float64")


def contest(size: int, dtype: str, operand: str, form: str, mode: str, peer: str) -> Contest:
    scalar, allocate = operand == "scalar", form == "allocating"
    lhs = random_array(size, dtype, 1)
    rhs = 0.25 if scalar else random_array(size, dtype, 2)
    bools = np.ones(size, bool)
    out = bools if mode == "bool" else np.ones(size // 8, np.uint8)
    ours_out, their_out = (None, None) if allocate else (out, bools)

    def finish(mask):
        return mask if mode == "bool" else np.packbits(np.asarray(mask), bitorder="little")

    def ours():
        return lw.compare(lhs, rhs, "lt", mode=mode, out=ours_out)

    peers = {"numpy": lambda: np.less(lhs, rhs, out=their_out)}
    if peer == "polars":  # Its masks are packed bits, and it views NumPy's memory.
        columns = polars and (polars.Series(lhs), rhs if scalar else polars.Series(rhs))
        peers = {peer: polars and (lambda: columns[0] < columns[1])}
    elif peer == "torch":
        tensors = as_torch(lhs), rhs if scalar else as_torch(rhs)
        options = {} if allocate else {"out": as_torch(bools)}
        peers = {peer: torch and (lambda: finish(torch.lt(*tensors, **options)))}
    large = size == SIZES["64M"]
    return Contest(
        ours,
        lambda: np.array_equal(ours(), finish(lhs < rhs)),
        peers,
        bandwidth_loops([lhs] if scalar else [lhs, rhs], [out]) if large else {},
        settles=peer == "torch",
    )


def cases(sizes: dict, dtypes: tuple, forms: tuple, mode: str, peer: str) -> dict:
    return {
        ", ".join((name, *rest)): partial(contest, sizes[name], *rest, mode, peer)
        for name, *rest in product(sizes, dtypes, ("tensor", "scalar"), forms)
    }


@lw.fuse
def within(x, limit):
    return lw.pack_bits((x > -limit) & (x < limit))


def crop_contest(rows: int, columns: int, two_sided: bool, peer: str) -> Contest:
    """Keep about half of the points, which are in no order."""
    points = random_array((rows, columns), "float32")
    x = points[:, 0]

    def ours():
        return lw.compress(within(x, 0.7) if two_sided else lw.compare(x, 0, mode="bit"), points)

    def mask():
        return (x > -0.7) & (x < 0.7) if two_sided else x < 0

    peers = {
        "np.compress": lambda: np.compress(mask(), points, axis=0),
        "indexing": lambda: points[mask()],
    }
    return Contest(
        ours, lambda: np.array_equal(ours(), points[mask()]), {peer: peers[peer]}, settles=False
    )


def groups() -> Iterator[Group]:
    bools = cases(SIZES, FLOATS, FORMS, "bool", "numpy")
    yield Group("compare to bools", bools, against_peer=Target(mean=1.1, worst=0.97))
    # NumPy takes about 1.2 us here, so this ratio allows 0.15 us more.
    small = cases({"4096": 4096}, FLOATS, FORMS, "bool", "numpy")
    yield Group(
        "compare, one short call", small, against_peer=Target(worst=0.89), one_thread_only=True
    )
    bits = cases(SIZES, FLOATS, ("allocating",), "bit", "polars")
    yield Group("compare to bits", bits, Target(worst=0.95), Target(worst=1))
    for mode, target in {"bit": Target(mean=3), "bool": Target(mean=1.5, worst=1)}.items():
        sizes = {name: SIZES[name] for name in ("1M", "64M")}
        both = cases(sizes, ("float16", "float32"), FORMS, mode, "torch")
        yield Group(f"compare in {mode} mode, against PyTorch", both, Target(mean=0.9), target)
    for peer, least in {"np.compress": 2.5, "indexing": 8}.items():
        crops = {
            f"[{rows}, {columns}], {bounds}": partial(
                crop_contest, rows, columns, bounds == "two bounds", peer
            )
            for rows, columns, bounds in product(
                (120_000, 2_000_000), (4, 5), ("one bound", "two bounds")
            )
        }
        yield Group(f"cropping points, against {peer}", crops, against_peer=Target(worst=least))
