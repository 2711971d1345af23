"""Sparse convolution against spconv and the processor's peak, on the cells of real backbones."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import lanewise as lw
from bench import _loops
from bench.data import as_torch, random_array, torch
from bench.harness import Call, Contest, Group, Target, optional
from bench.scans import SOURCE, load_scan

spconv = optional("spconv.pytorch")

# The preset, the scan, the channels of the four stages, and the submanifold layers in each.
BACKBONES = {
    "SECOND": ("kitti-second", "KITTI", (16, 32, 64, 64), 2),
    "CenterPoint": ("nuscenes-centerpoint", "10 sweeps", (16, 32, 64, 128), 4),
}
SAME: dict[str, Any] = {"kernel_size": 3, "submanifold": True}
# These layers follow the four stages.
STRIDED: list[dict[str, Any]] = [
    {"kernel_size": 3, "stride": 2, "padding": 1},
    {"kernel_size": 3, "stride": 2, "padding": 1},
    {"kernel_size": 3, "stride": 2, "padding": (0, 1, 1)},
    {"kernel_size": (3, 1, 1), "stride": (2, 1, 1), "padding": 0},
]


class Cells(NamedTuple):
    coors: NDArray[Any]
    shape: tuple[int, ...]

    def map(self, settings: dict[str, Any]) -> lw.KernelMap:
        return lw.kernel_map(self.coors, spatial_shape=self.shape, **settings)


@cache
def cells_of(backbone: str, stage: int, shuffled: bool = False) -> Cells:
    """The first stage has the voxelizer's order, and the later ones ascend."""
    if shuffled:
        coors, shape = cells_of(backbone, stage)
        return Cells(np.random.default_rng(0).permutation(coors), shape)
    if stage > 0:
        return Cells(*cells_of(backbone, stage - 1).map(STRIDED[stage - 1])[:2])
    preset, scan, *_ = BACKBONES[backbone]
    voxelizer = lw.Voxelizer.preset(preset)
    nx, ny, nz = voxelizer.grid_size
    return Cells(voxelizer([load_scan(scan)]).coors, (nz + 1, ny, nx))


def random_weight(inputs: int, outputs: int, size: Any = 3) -> NDArray[Any]:
    shape = (outputs, *np.broadcast_to(size, 3), inputs)
    return random_array(shape, "float32", 1) / np.float32(3 * inputs**0.5)


def count_pairs(pairs: lw.KernelMap) -> int:
    ones = np.ones((len(pairs.input_coors), 1), np.float32)
    counts = lw.sparse_conv(ones, np.ones((1, *pairs.kernel_size, 1), np.float32), pairs)
    return int(counts.sum(dtype=np.float64))


def first_rows_are_right(cells: Cells, x: NDArray[Any], weight: NDArray[Any], y: Any) -> bool:
    """Checks a submanifold layer with a kernel of 3."""
    for row in range(0, len(y), len(y) // 8):
        gaps = cells.coors - cells.coors[row]
        near = (abs(gaps) <= [0, 1, 1, 1]).all(1)
        expected = np.einsum("opi,pi->o", weight[(slice(None), *(gaps[near, 1:] + 1).T)], x[near])
        if not np.allclose(y[row], expected, atol=1e-4):
            return False
    return True


def backbone(name: str) -> Contest:
    _, scan, widths, depth = BACKBONES[name]
    cells = cells_of(name, 0)
    x = random_array((len(cells.coors), load_scan(scan).shape[1]), "float32")
    layers = [(SAME, random_weight(x.shape[1], widths[0]))]
    for stage, (width, wider) in enumerate(zip(widths, (*widths[1:], 128), strict=True)):
        layers += [(SAME, random_weight(width, width))] * (depth - (stage == 0 and depth == 2))
        layers.append((STRIDED[stage], random_weight(width, wider, STRIDED[stage]["kernel_size"])))
    packed = [lw.PackedWeight(weight) for _, weight in layers]

    def ours() -> tuple[Cells, Any]:
        y, active, last = x, cells, None
        for (settings, _), weight in zip(layers, packed, strict=True):
            if settings is not last:
                pairs, last = active.map(settings), settings
            y, active = lw.sparse_conv(y, weight, pairs), Cells(*pairs[:2])
        return active, y

    if spconv is None or torch is None:
        return Contest(ours, lambda: bool(np.isfinite(ours()[1]).all()), {"spconv": None})
    network, stage = spconv.SparseSequential(), 0
    for settings, weight in layers:
        channels = weight.shape[-1], len(weight)
        if settings is SAME:
            network.add(spconv.SubMConv3d(*channels, 3, bias=False, indice_key=str(stage)))
        else:
            network.add(spconv.SparseConv3d(*channels, bias=False, **settings))
            stage += 1
        network[-1].weight.data = as_torch(weight)
    network.eval().requires_grad_(False)

    def theirs() -> Any:
        return network(spconv.SparseConvTensor(as_torch(x), as_torch(cells.coors), cells.shape, 1))

    def check() -> bool:
        (active, y), expected = ours(), theirs()
        order = np.lexsort(expected.indices.numpy().T[::-1])
        error = abs(y - expected.features.numpy()[order]).max()
        return np.array_equal(active.coors, expected.indices[order]) and error < 1e-4 * abs(y).max()

    return Contest(ours, check, {"spconv": theirs})


def layer(name: str, stage: int, width: int, shuffled: bool = False) -> Contest:
    cells = cells_of(name, stage, shuffled)
    pairs, weight = cells.map(SAME), random_weight(width, width)
    x = random_array((len(cells.coors), width), "float32")
    ours = partial(lw.sparse_conv, x, lw.PackedWeight(weight), pairs)
    count = count_pairs(pairs)
    return Contest(
        ours,
        lambda: first_rows_are_right(cells, x, weight, ours()),
        {"the peak": partial(_loops.multiply_add, count * width**2, 0.5)},
        notes={"cells": len(x), "pairs": count},
    )


def kernel_map(name: str, stage: int, strided: bool, shuffled: bool = False) -> Contest:
    cells, settings = cells_of(name, stage, shuffled), STRIDED[stage] if strided else SAME
    ours = partial(cells.map, settings)
    if spconv is None:
        return Contest(ours, lambda: count_pairs(ours()) >= len(ours().coors), {"spconv": None})
    defaults = {"kernel_size": 3, "stride": 1, "padding": 1, "dilation": 1, "out_padding": 0}
    sizes = [np.broadcast_to(settings.get(key, n), 3).tolist() for key, n in defaults.items()]
    arguments = as_torch(cells.coors), 1, list(cells.shape), spconv.ConvAlgo.Native, *sizes
    theirs = partial(spconv.ops.get_indice_pairs, *arguments, not strided)

    def check() -> bool:
        """For a submanifold layer, spconv counts one of each two mirrored taps."""
        coors, _, counts = theirs()
        count = counts.sum() if strided else 2 * counts[:13].sum() + len(coors)
        return len(ours().coors) == len(coors) and count_pairs(ours()) == count

    return Contest(ours, check, {"spconv": theirs})


def on_one_thread(call: Call) -> None:
    threads = lw.get_num_threads()
    lw.set_num_threads(1)
    call()
    lw.set_num_threads(threads)


def threaded(name: str) -> Contest:
    ours = backbone(name).ours
    peers = {"one thread": partial(on_one_thread, ours)}
    return Contest(ours, lambda: np.isfinite(ours()[1]).all(), peers, settles=False)  # type: ignore[index]


def backward(name: str, stage: int, strided: bool) -> Contest:
    import lanewise.torch

    cells, widths = cells_of(name, stage), (*BACKBONES[name][2], 128)
    settings = STRIDED[stage] if strided else SAME
    pairs = lanewise.torch.kernel_map(as_torch(cells.coors), spatial_shape=cells.shape, **settings)
    weight = random_weight(widths[stage], widths[stage + strided], settings["kernel_size"])
    x = random_array((len(cells.coors), widths[stage]), "float32")
    inputs = as_torch(x).requires_grad_(), as_torch(weight).requires_grad_()
    forward = partial(lanewise.torch.sparse_conv, *inputs, pairs)
    y = forward()
    ours = partial(torch.autograd.grad, y, inputs, y.detach(), retain_graph=True)

    def check() -> bool:
        """The layer is linear in each input, so each gives back the square of the result."""
        sums = [(grad.double() * tensor).sum() for grad, tensor in zip(ours(), inputs, strict=True)]
        return all(torch.isclose(total, y.double().square().sum(), rtol=1e-4) for total in sums)

    return Contest(ours, check, {"the forward pass": forward})


def tenfold(name: str) -> Contest:
    """Runs a submanifold and a strided layer, with their maps, on a batch of ten scans."""
    one, weight = cells_of(name, 0), random_weight(16, 16)
    ten = Cells(np.concatenate([one.coors + np.int32([b, 0, 0, 0]) for b in range(10)]), one.shape)
    x = random_array((len(ten.coors), 16), "float32")

    def run(cells: Cells) -> Any:
        y = lw.sparse_conv(x[: len(cells.coors)], weight, cells.map(SAME))
        return lw.sparse_conv(y, weight, cells.map(STRIDED[0]))

    def memory(cells: Cells) -> int:
        lw.release_memory()
        run(cells)
        return lw.release_memory()

    expected = run(one)
    return Contest(
        partial(run, ten),
        lambda: np.array_equal(run(ten)[: len(expected)], expected),
        {"one scan, ten times": lambda: sum(len(run(one)) for _ in range(10))},
        notes={"times the memory": round(memory(ten) / memory(one), 1)},
    )


def dense(name: str) -> Contest:
    cells = cells_of(name, 4)
    x = random_array((len(cells.coors), 128), "float32")
    ours = partial(lw.to_dense, x, cells.coors, batch_size=1, spatial_shape=cells.shape)
    theirs = spconv and spconv.SparseConvTensor(as_torch(x), as_torch(cells.coors), cells.shape, 1)
    return Contest(
        ours,
        lambda: np.array_equal(np.moveaxis(ours(), 1, -1)[tuple(cells.coors.T)], x),
        {"spconv": theirs and theirs.dense},
    )


def groups() -> Iterator[Group]:
    def alone(title: str, cases: dict[str, Callable[[], Contest]], target: Target) -> Group:
        return Group(f"sparse, {title}", cases, against_peer=target, one_thread_only=True)

    def by_backbone(contest: Callable[[str], Contest]) -> dict[str, Callable[[], Contest]]:
        return {name: partial(contest, name) for name in BACKBONES}

    def by_layer(contest: Callable[..., Contest]) -> dict[str, Callable[[], Contest]]:
        return {
            f"{name}, stage {stage + 1}{', strided' * strided}": partial(
                contest, name, stage, strided
            )
            for name in BACKBONES
            for stage in range(4)
            for strided in (False, True)
        }

    def by_width(widths: range) -> dict[str, Callable[[], Contest]]:
        layers = [
            (name, stage, n, False)
            for name in BACKBONES
            for stage, n in enumerate(BACKBONES[name][2])
        ]
        layers += [("CenterPoint", 0, 32, True), ("SECOND", 1, 96, True), ("SECOND", 3, 256, False)]
        return {
            f"{name}, stage {stage + 1}, {n} channels{', shuffled' * shuffled}": partial(
                layer, name, stage, n, shuffled
            )
            for name, stage, n, shuffled in layers
            if n in widths
        }

    times_spconv = 3.5 if lw.runtime_info()["isa"] == "avx512" else 2
    yield alone(f"backbones, {SOURCE}", by_backbone(backbone), Target(worst=times_spconv))
    yield alone("wide layers against the peak", by_width(range(64, 257)), Target(0.85))
    yield alone("narrow layers against the peak", by_width(range(64)), Target(0.55))
    yield alone("kernel maps", by_layer(kernel_map), Target(6))
    yield alone("to_dense", by_backbone(dense), Target(10))
    yield alone("ten times the cells", by_backbone(tenfold), Target(worst=10 / 11))
    if torch is not None:
        yield alone("backward against forward", by_layer(backward), Target(worst=1 / 2.5))
    cases, target = by_backbone(threaded), Target(worst=1.75)
    yield Group("sparse, threads", cases, against_peer=target, several_threads_only=True)
