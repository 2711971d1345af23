"""permute against PyTorch and NumPy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from bench.bandwidth import bandwidth_loops
from bench.baseline import baseline
from bench.data import as_torch, random_array, torch
from bench.harness import Contest, Group, Target, optional

cv2 = optional("cv2")

Case = tuple[str, tuple[int, ...], tuple[int, ...]]

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
MOVING_THE_LAST_AXIS = [(0, 2, 1), (1, 2, 0), (2, 0, 1), (2, 1, 0)]

# The first cube has a radar's chirps, antennas and samples.
CUBES_AND_IMAGES: list[Case] = [
    *(("complex64", (128, 16, 512), axes) for axes in MOVING_THE_LAST_AXIS),
    *(("float32", (300, 256, 320), axes) for axes in MOVING_THE_LAST_AXIS),
    *((dtype, (64, 3, 224, 224), TO_NHWC) for dtype in ("uint8", "float32")),
    *((dtype, (64, 224, 224, 3), TO_NCHW) for dtype in ("uint8", "float32")),
    *((dtype, (32, 64, 112, 112), TO_NHWC) for dtype in ("float16", "float32")),
    *((dtype, (32, 112, 112, 64), TO_NCHW) for dtype in ("float16", "float32")),
]
OTHER: list[Case] = [
    ("uint8", (1080, 1920, 3), (1, 0, 2)),
    ("uint8", (1080, 1920, 3), (2, 1, 0)),
    ("float32", (2000, 2000, 2), (1, 0, 2)),
    ("float16", (16, 1024, 16, 64), (0, 2, 1, 3)),
    ("complex64", (4, 512, 1024), (2, 1, 0)),
    ("complex64", (1024, 512, 4), (2, 1, 0)),
    ("float32", (8, 16, 2, 2, 128, 128), (0, 1, 4, 2, 5, 3)),
    ("float32", (48, 48, 48, 48), (3, 2, 1, 0)),
]


def placed(array: NDArray[Any], offset: int | None) -> NDArray[Any]:
    """Return a copy that starts so many bytes into a cache line, or the array itself for None."""
    if offset is None:
        return array
    memory = np.empty(array.nbytes + 128, np.uint8)
    copy = memory[-memory.ctypes.data % 64 + offset :][: array.nbytes].view(array.dtype)
    copy[:] = array.reshape(-1)
    return copy.reshape(array.shape)


def contest(
    dtype: str,
    shape: tuple[int, ...],
    axes: tuple[int, ...],
    allocate: bool,
    offset: int | None = None,
    with_numpy: bool = True,
) -> Contest:
    x = placed(random_array(shape, dtype), offset)
    view = x.transpose(axes)
    out = placed(np.ones(view.shape, x.dtype), offset)
    torch_view, torch_out = as_torch(view), as_torch(out)
    if allocate:
        ours = partial(lw.permute, x, axes)
        peers = {"torch": torch and torch_view.contiguous, "numpy": view.copy}
    else:
        ours = partial(lw.permute, x, axes, out=out)
        peers = {
            "torch": torch and partial(torch_out.copy_, torch_view),
            "numpy": partial(np.copyto, out, view),
        }
    if not with_numpy:
        del peers["numpy"]
    earlier = baseline() and partial(baseline().permute, x, axes, out=None if allocate else out)
    return Contest(
        ours,
        lambda: np.array_equal(ours(), view),
        peers,
        bandwidth_loops([x], [out]),
        others={"make baseline": earlier} if earlier else {},
    )


def image_contest(dtype: str, shape: tuple[int, ...]) -> Contest:
    result = contest(dtype, shape, (1, 0, 2), allocate=False)
    x, out = result.ours.args[0], result.ours.keywords["out"]
    result.peers = {"cv2": cv2 and partial(cv2.transpose, x, out)}
    return result


def normalizing_contest() -> Contest:
    """Turn uint8 HWC into normalized float32 CHW in one call. The peer takes two."""
    x, out = random_array((1080, 1920, 3), "uint8"), np.ones((3, 1080, 1920), np.float32)
    view = x.transpose(2, 0, 1)
    normalize = lw.fuse(lambda pixels: (lw.cast(pixels, "float32") - 127.5) * 0.125)
    ours = partial(normalize, view, out=out)
    return Contest(
        ours,
        lambda: np.array_equal(ours(), (view - np.float32(127.5)) * 0.125),
        {"two calls": lambda: normalize(lw.permute(x, (2, 0, 1)), out=out)},
        settles=False,
    )


def conjugate_contest(shape: tuple[int, ...]) -> Contest:
    x = random_array(shape, "complex64")
    out = np.ones(x.T.shape, x.dtype)
    stored, torch_out = as_torch(x), as_torch(out)
    ours = partial(lw.permute, stored.conj(), (1, 0), out=torch_out)
    return Contest(
        ours,
        lambda: np.array_equal(ours().numpy(), x.T.conj()),
        {"torch": partial(torch_out.copy_, stored.mH)},
        bandwidth_loops([x], [out]),
        others={"unconjugated": partial(lw.permute, stored, (1, 0), out=torch_out)},
    )


def groups() -> Iterator[Group]:
    def cases(listed: list[Case], allocate: bool) -> dict:
        return {
            f"{dtype} {' x '.join(map(str, shape))} to {''.join(map(str, axes))}": partial(
                contest, dtype, shape, axes, allocate
            )
            for dtype, shape, axes in listed
        }

    for form, allocate in (("into out", False), ("allocating", True)):
        listed = cases(CUBES_AND_IMAGES, allocate)
        yield Group(f"permute, cubes and images, {form}", listed, against_peer=Target(3, 1))
    yield Group("permute, other orders, into out", cases(OTHER, False))
    sizes = ("float16", 8), ("float32", 8), ("float16", 64)
    heads = [(dtype, (batch, 1024, 16, 64), (0, 2, 1, 3)) for dtype, batch in sizes]
    yield Group("permute, attention heads", cases(heads, False), against_peer=Target(worst=1.5))
    images = {
        f"{dtype} {height} x {width} x 3": partial(image_contest, dtype, (height, width, 3))
        for dtype in ("uint8", "int16", "float32")
        for height, width in ((480, 640), (1080, 1920), (3000, 4000))
    }
    yield Group("permute, RGB images, against OpenCV", images, against_peer=Target(worst=1.5))
    normalizing = {"uint8 1080 x 1920 x 3": normalizing_contest}
    yield Group("a formula on a permuted view", normalizing, against_peer=Target(worst=1))
    if torch:
        conjugates = {
            f"complex64 {n} x {n}": partial(conjugate_contest, (n, n)) for n in (500, 4000)
        }
        yield Group("permute, lazy conjugates, into out", conjugates)
