"""Whole sparse networks in inference, on the stand-in for spconv's layers against the original.

They have the layers of OpenPCDet's backbones and of Pointcept's SpUNet, and seeded weights.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import lanewise as lw
from bench.data import as_torch, random_array, torch
from bench.harness import Contest, Group, Target, optional
from bench.scans import SOURCE, load_scan

WIDE = lw.runtime_info()["isa"] == "avx512"


def normalized(spconv: Any, conv: Any) -> Any:
    return spconv.SparseSequential(conv, torch.nn.BatchNorm1d(conv.out_channels), torch.nn.ReLU())


def residual(spconv: Any, inputs: int, outputs: int, key: str, bias: bool = False) -> Any:
    """As in those projects, the block calls its normalizations itself, so they are not folded."""

    class Block(spconv.SparseModule):  # type: ignore[misc]
        def forward(self, x: Any) -> Any:
            out = self.first(x)
            out = self.second(out.replace_feature(self.norms[0](out.features).relu()))
            total = self.norms[1](out.features) + self.shortcut(x).features
            return out.replace_feature(total.relu())

    block = Block()
    block.first = spconv.SubMConv3d(inputs, outputs, 3, bias=bias, indice_key=key)
    block.second = spconv.SubMConv3d(outputs, outputs, 3, bias=bias, indice_key=key)
    block.norms = torch.nn.ModuleList(torch.nn.BatchNorm1d(outputs) for _ in range(2))
    block.shortcut = spconv.SparseSequential()
    if inputs != outputs:
        block.shortcut.add(spconv.SubMConv3d(inputs, outputs, 1, bias=False))
        block.shortcut.add(torch.nn.BatchNorm1d(outputs))
    return block


def backbone(widths: list[int], residuals: bool, spconv: Any, columns: int) -> Any:
    layers = [normalized(spconv, spconv.SubMConv3d(columns, 16, 3, bias=False, indice_key="0"))]
    for stage, width in enumerate(widths):
        if stage:
            padding = (0, 1, 1) if stage == 3 else 1
            conv = spconv.SparseConv3d(widths[stage - 1], width, 3, 2, padding, bias=False)
            layers.append(normalized(spconv, conv))
        for _ in range(2 if stage or residuals else 1):
            if residuals:
                layers.append(residual(spconv, width, width, str(stage), bias=True))
            else:
                conv = spconv.SubMConv3d(width, width, 3, bias=False, indice_key=str(stage))
                layers.append(normalized(spconv, conv))
    last = spconv.SparseConv3d(widths[-1], 128, (3, 1, 1), (2, 1, 1), bias=False)
    return spconv.SparseSequential(*layers, normalized(spconv, last), spconv.ToDense())


def unet(spconv: Any, columns: int) -> Any:
    class Level(spconv.SparseModule):  # type: ignore[misc]
        def forward(self, x: Any) -> Any:
            out = self.below(x)
            return out.replace_feature(torch.cat([out.features, x.features], dim=1))

    down, up, depths = [32, 32, 64, 128, 256], [96, 96, 128, 256, 256], [0, 2, 3, 4, 6]

    def level(i: int) -> list[Any]:
        layers = [residual(spconv, down[i], down[i], str(i)) for _ in range(depths[i])]
        if i == 4:
            return layers
        skip, key = Level(), f"down {i}"
        first = spconv.SparseConv3d(down[i], down[i + 1], 2, 2, bias=False, indice_key=key)
        last = spconv.SparseInverseConv3d(up[i + 1], up[i], 2, key, bias=False)
        skip.below = spconv.SparseSequential(
            normalized(spconv, first), *level(i + 1), normalized(spconv, last)
        )
        blocks = [residual(spconv, width, up[i], str(i)) for width in (up[i] + down[i], up[i])]
        return [*layers, skip, *blocks]

    stem = normalized(spconv, spconv.SubMConv3d(columns, 32, 5, bias=False))
    return spconv.SparseSequential(stem, *level(0), spconv.SubMConv3d(96, 16, 1))


def voxels(preset: str, scan: str) -> tuple[Any, Any, list[int]]:
    voxelizer = lw.Voxelizer.preset(preset)
    result = voxelizer.mean([load_scan(scan)])
    nx, ny, nz = voxelizer.grid_size
    return result.features, result.coors, [nz + 1, ny, nx]


def shuffled_cells() -> tuple[Any, Any, list[int]]:
    """Pointcept orders its cells of 5 cm by a hash."""
    points = load_scan("1 sweep")[:, :4]
    cells, rows = np.unique(np.floor(points[:, :3] / 0.05), axis=0, return_index=True)
    order = np.random.default_rng(0).permutation(len(rows))
    cells = np.pad(cells - cells.min(0), [(0, 0), (1, 0)]).astype(np.int32)
    return points[rows[order]], cells[order], (cells[:, 1:].max(0) + 96).tolist()


def last_cells(preset: str, scan: str) -> tuple[Any, Any, list[int]]:
    _, cells, shape = voxels(preset, scan)
    cells = np.unique(cells // [1, 21, 8, 8], axis=0).astype(np.int32)
    return random_array((len(cells), 128), "float32"), cells, [2, shape[1] // 8, shape[2] // 8]


def contest(build: Callable[[Any, int], Any], load: Callable[[], Any]) -> Contest:
    from lanewise.compat.spconv import pytorch as stand_in

    features, cells, shape = load()

    def prepare(spconv: Any) -> Callable[..., Any]:
        torch.manual_seed(0)
        model = build(spconv, features.shape[1]).eval()
        for layer in model.modules():
            if isinstance(layer, spconv.conv.SparseConvolution):
                torch.nn.init.kaiming_normal_(layer.weight)
                layer.train()  # spconv refuses a bias otherwise.

        def run(grad: bool = False) -> Any:
            with torch.set_grad_enabled(grad):
                out = model(spconv.SparseConvTensor(as_torch(features), as_torch(cells), shape, 1))
            return getattr(out, "features", out)

        return run

    real = optional("spconv.pytorch")
    ours, theirs = prepare(stand_in), real and prepare(real)

    def check() -> bool:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # spconv gives wrong rows on more.
        expected = theirs() if theirs else ours(grad=True).detach()  # That folds nothing.
        torch.set_num_threads(threads)
        return bool((ours() - expected).abs().max() < 1e-4 * expected.abs().max())

    return Contest(ours, check, {"spconv": theirs})


def groups() -> Iterator[Group]:
    if torch is None:
        return
    inputs = {
        "SECOND": ("kitti-second", "KITTI"),
        "CenterPoint": ("nuscenes-centerpoint", "10 sweeps"),
    }
    builds = partial(backbone, [16, 32, 64, 64], False), partial(backbone, [16, 32, 64, 128], True)
    cases = {
        name: partial(contest, build, partial(voxels, *inputs[name]))
        for name, build in zip(inputs, builds, strict=True)
    }
    title = f"sparse backbones, with normalizations and dense(), {SOURCE}"
    yield Group(title, cases, against_peer=Target(4 if WIDE else 2.5), in_smoke_run=False)
    cases = {"1 sweep": partial(contest, unet, shuffled_cells)}
    target = Target(3 if WIDE else 1.8)
    yield Group(f"SpUNet, {SOURCE}", cases, against_peer=target, in_smoke_run=False)
    cases = {
        name: partial(contest, lambda spconv, _: spconv.ToDense(), partial(last_cells, *source))
        for name, source in inputs.items()
    }
    yield Group(f"dense() after a backbone, {SOURCE}", cases, against_peer=Target(10))
