"""The stand-in for torch_scatter against PyTorch's own scatter_reduce, on dynamic voxels."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import lanewise as lw
from bench.data import as_torch, random_array, torch
from bench.harness import Contest, Group, Target, optional
from bench.scans import SOURCE, load_scan

# OpenPCDet's dynamic encoders take means of the points' columns, and maxima of their features.
CALLS = [("mean", 3), ("sum", 64), ("mean", 64), ("max", 64)]
PAIRS = [("kitti-pillars", "KITTI"), ("waymo-pillars", "Waymo"), ("waymo-centerpoint", "Waymo")]


def scatter(preset: str, scan: str, reduce: str, columns: int, backward: bool) -> Contest:
    from lanewise.compat import torch_scatter as stand_in

    voxelizer = lw.Voxelizer.preset(preset)
    coors = voxelizer.dynamic(load_scan(scan, shuffled=True))
    keys = np.ravel_multi_index(coors[coors[:, 0] >= 0].T, voxelizer.grid_size[::-1])
    cells, inverse = np.unique(keys, return_inverse=True)
    index = as_torch(inverse)
    src = as_torch(random_array((len(keys), columns), "float32")).requires_grad_(backward)
    grad = as_torch(random_array((len(cells), columns), "float32", seed=1))

    def with_package(package: Any) -> Any:
        result = getattr(package, f"scatter_{reduce}")(src, index, dim=0)
        return result[0] if reduce == "max" else result  # The positions are computed too.

    def with_torch() -> Any:
        how, ids = "amax" if reduce == "max" else reduce, index[:, None].expand_as(src)
        if reduce == "sum":
            return src.new_zeros(grad.shape).scatter_reduce_(0, ids, src, how)
        return src.new_zeros(grad.shape).scatter_reduce_(0, ids, src, how, include_self=False)

    def step(forward: Callable[[], Any]) -> Any:
        return torch.autograd.grad(forward(), src, grad)[0] if backward else forward()

    def check() -> bool:
        actual, expected = ours(), step(with_torch)
        if backward and reduce == "max":  # PyTorch shares the gradient among equal maxima.
            actual, expected = (
                torch.zeros_like(grad).index_add_(0, index, x) for x in (actual, expected)
            )
        return bool(torch.allclose(actual, expected, 1e-5, 1e-3))

    ours, real = partial(step, partial(with_package, stand_in)), optional("torch_scatter")
    others = {"torch_scatter": real and partial(step, partial(with_package, real))}
    return Contest(ours, check, {"Tensor.scatter_reduce": partial(step, with_torch)}, others=others)


def ranges(reduce: str, columns: int) -> Contest:
    """Pools a sweep's points, as Point Transformer V3 does."""
    from lanewise.compat.torch_scatter import segment_csr

    counts = np.unique(np.floor(load_scan("1 sweep")[:, :3] / 0.1), axis=0, return_counts=True)[1]
    indptr = as_torch(np.append(0, counts.cumsum()))
    src = as_torch(random_array((int(counts.sum()), columns), "float32"))
    ours = partial(segment_csr, src, indptr, reduce=reduce)
    theirs = partial(torch.segment_reduce, src, reduce, offsets=indptr)
    return Contest(
        ours, lambda: torch.allclose(ours(), theirs(), 1e-5, 1e-3), {"torch.segment_reduce": theirs}
    )


def groups() -> Iterator[Group]:
    if torch is None:
        return
    for backward, title, times in ((False, "", 2), (True, " with its gradient", None)):
        cases = {
            f"{preset}, {reduce} of {columns} columns": partial(
                scatter, preset, scan, reduce, columns, backward
            )
            for preset, scan in PAIRS
            for reduce, columns in CALLS
        }
        yield Group(
            f"torch_scatter stand-in{title}, {SOURCE}",
            cases,
            against_peer=Target(times),
            one_thread_only=True,
        )
    cases = {f"{how} of {columns} columns": partial(ranges, how, columns) for how, columns in CALLS}
    yield Group(f"segment_csr, {SOURCE}", cases, one_thread_only=True)
