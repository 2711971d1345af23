"""swap_last2_axes against PyTorch and NumPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import lanewise as lw
from bench.bandwidth import bandwidth_loops
from bench.baseline import baseline
from bench.data import as_torch, random_array, torch
from bench.harness import Contest, Group, Target

LARGE = [
    (8192, 8192),
    (8000, 8000),
    (4099, 4097),
    (64, 512, 1024),
    (65536, 16, 16),
    (8_000_000, 3),
    (3, 8_000_000),
]
NARROW = [(4096, 4096), (6000, 5000), (8195, 8193)]
OTHER = [
    (1_000_003, 17),
    (17, 1_000_003),
    (200_000, 100),
    (100, 200_000),
    (500_000, 5, 7),
    (2_000_000, 3, 3),
    (4000, 65, 63),
    (40, 700, 900),
]


def contest(shape: tuple[int, ...], dtype: str, allocate: bool) -> Contest:
    x = random_array(shape, dtype)
    swapped = x.swapaxes(-1, -2)
    out = np.ones(swapped.shape, x.dtype)
    torch_swapped, torch_out = as_torch(swapped), as_torch(out)
    if allocate:
        ours = partial(lw.swap_last2_axes, x)
        peers = {"torch": torch and torch_swapped.contiguous, "numpy": swapped.copy}
    else:
        ours = partial(lw.swap_last2_axes, x, out=out)
        peers = {
            "torch": torch and partial(torch_out.copy_, torch_swapped),
            "numpy": partial(np.copyto, out, swapped),
        }

    def check() -> bool:  # In bands, as NumPy is slow on a whole large transpose.
        result = ours()
        bands = (np.s_[..., i : i + 512] for i in range(0, result.shape[-1], 512))
        return all(np.array_equal(result[band], swapped[band]) for band in bands)

    earlier = baseline() and partial(baseline().swap_last2_axes, x, out=None if allocate else out)
    others = {"make baseline": earlier} if earlier else {}
    return Contest(ours, check, peers, bandwidth_loops([x], [out]), others)


def groups() -> Iterator[Group]:
    def cases(shapes: list, dtypes: list[str], allocate: bool) -> dict:
        return {
            f"{dtype} {' x '.join(map(str, shape))}": partial(contest, shape, dtype, allocate)
            for shape in shapes
            for dtype in dtypes
        }

    for form, allocate in (("into out", False), ("allocating", True)):
        large = cases(LARGE, ["complex64"], allocate)
        yield Group(f"swap, large, {form}", large, Target(0.85, 0.70), Target(3.5, 1.3))
        every_width = cases(NARROW, ["uint8", "float16"], allocate) | cases(
            LARGE[:4], ["complex64"], allocate
        )
        yield Group(f"swap, large matrices of 1, 2 and 8 bytes, {form}", every_width, Target(0.7))
        cached = cases([(256, 256), (1024, 1024)], ["complex64"], allocate)
        yield Group(f"swap, in cache, {form}", cached, against_peer=Target(worst=2))
        widths = ["uint8", "float16", "float32", "complex128"]
        other = cases([(256, 256), (1024, 1024), (6000, 5000)], widths, allocate)
        yield Group(f"swap, other widths, {form}", other, against_peer=Target(worst=2))
    yield Group("swap, other shapes, into out", cases(OTHER, ["complex64", "float16"], False))
