"""The LiDAR cases of the GPU benchmark. A case takes points on any device, so that the tests can
check it on the CPU."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

import lanewise as lw
from bench.gpu_timing import ROUNDS, as_graph, burst_seconds, medians, verdict, wall_seconds
from bench.harness import Call


@dataclass
class Case:
    ours: Call
    check: Callable[[], bool]  # It runs `ours`, or for a graph looks at what the replay left.
    peer: Call | None = None
    graph: bool = False  # Whether `ours` and `peer` are timed as replayed graphs.
    most_ms: float | None = None
    least_ratio: float | None = None


def same(seen: object, wanted: object) -> bool:
    if isinstance(seen, Tensor):
        return torch.equal(seen.cpu(), wanted.cpu())
    return all(same(*pair) for pair in zip(seen, wanted, strict=True))


def voxelize_in_torch(points: Tensor, voxelizer: lw.Voxelizer) -> tuple[Tensor, ...]:
    """Return the same result from PyTorch's own operators, as it has no voxelizer."""
    low, size, grid = map(
        points.new_tensor, (voxelizer.point_range[:3], voxelizer.voxel_size, voxelizer.grid_size)
    )
    cells = (points[:, :3] - low) / size
    inside = ((cells >= 0) & (cells < grid)).all(1).nonzero()[:, 0]
    cells = cells[inside].long()
    nx, ny, _ = voxelizer.grid_size
    keys, order = ((cells[:, 2] * ny + cells[:, 1]) * nx + cells[:, 0]).sort(stable=True)
    counts = keys.unique_consecutive(return_counts=True)[1]
    starts = counts.cumsum(0) - counts
    kept = order[starts].argsort()[: voxelizer.max_voxels]
    starts, counts = starts[kept], counts[kept].clamp(max=voxelizer.max_points)
    slots = torch.arange(voxelizer.max_points, device=points.device)
    rows = inside[order][(starts[:, None] + slots).clamp(max=len(order) - 1)]
    voxels = torch.where((slots < counts[:, None])[..., None], points[rows], 0)
    return voxels, cells[order[starts]].flip(1).int(), counts.int()


def voxelize(points: Tensor, preset: str, strategy: str) -> Case:
    voxelizer = lw.Voxelizer.preset(preset, strategy=strategy)
    ours, peer = partial(voxelizer, points), partial(voxelize_in_torch, points, voxelizer)
    return Case(ours, lambda: same(ours(), peer()), peer)


def into(points: Tensor, strategy: str, clouds: int = 1, most_ms: float | None = None) -> Case:
    """Fill the float16 pillar buffers of an inference loop, from one cloud or a batch of copies."""
    voxelizer = lw.Voxelizer.preset("nuscenes-pillars", strategy=strategy)
    rows = clouds * voxelizer.max_voxels

    def prepare(cloud: Tensor) -> tuple[Call, dict[str, Tensor]]:
        shape = rows, voxelizer.max_points, cloud.shape[1] + 6
        buffers = {
            "pillars": cloud.new_ones(shape, dtype=torch.float16),
            "coors": cloud.new_ones((rows, 3 + (clouds > 1)), dtype=torch.int32),
            "count": cloud.new_ones(1, dtype=torch.int32),
        }
        return partial(
            voxelizer.into, [cloud] * clouds if clouds > 1 else cloud, **buffers
        ), buffers

    ours, seen = prepare(points)
    on_cpu, wanted = prepare(points.cpu())
    on_cpu()
    return Case(ours, lambda: same(seen.values(), wanted.values()), graph=True, most_ms=most_ms)


def canvas(points: Tensor, dtype: torch.dtype, clouds: int) -> Case:
    """The peer is a memset of the canvas."""
    voxelizer = lw.Voxelizer.preset("nuscenes-pillars")
    coors = voxelizer([points] * clouds).coors
    features = torch.randn(len(coors), 64, device=points.device).to(dtype)
    nx, ny, _ = voxelizer.grid_size
    out, wanted = (features.new_full((clouds, 64, ny, nx), fill) for fill in (1, 0))
    b, _, y, x = coors.long().T
    wanted[b, :, y, x] = features
    ours = partial(lw.bev_canvas, features, coors, batch_size=clouds, grid_size=(nx, ny), out=out)
    memset = torch.empty_like(out).zero_
    return Case(ours, lambda: torch.equal(out, wanted), memset, graph=True, least_ratio=0.85)


def reduce_in_torch(values: Tensor, ids: Tensor, count: int, reduce: str) -> Tensor:
    index = ids[:, None].expand_as(values)
    how = {"max": "amax"}.get(reduce, reduce)
    out = values.new_zeros(count, values.shape[1])
    return out.scatter_reduce_(0, index, values, how, include_self=False)


def close(seen: Tensor, wanted: Tensor) -> bool:
    """PyTorch adds in another order on each run, so its sums only come close to ours."""
    return seen.shape == wanted.shape and torch.allclose(seen, wanted, rtol=1e-3, atol=1e-3)


def point_features(points: Tensor) -> tuple[Tensor, Tensor]:
    """Return 64 features and the pillar of each point in range, as a dynamic encoder has."""
    coors = lw.Voxelizer.preset("nuscenes-pillars").dynamic(points)
    coors = coors[coors[:, 0] >= 0]
    return torch.randn(len(coors), 64, device=points.device), coors


def scatter(points: Tensor, reduce: str) -> Case:
    features, coors = point_features(points)

    def peer() -> Tensor:
        cells, ids = torch.unique(coors, dim=0, return_inverse=True)
        return reduce_in_torch(features, ids, len(cells), reduce)

    ours = partial(lw.scatter_reduce, features, coors, reduce)
    return Case(ours, lambda: close(ours().features, peer()), peer, least_ratio=3)


def segments(points: Tensor, reduce: str) -> Case:
    features, coors = point_features(points)
    cells, ids = torch.unique(coors, dim=0, return_inverse=True)
    ours = partial(lw.segment_reduce, features, ids, len(cells), reduce)
    peer = partial(reduce_in_torch, features, ids, len(cells), reduce)
    return Case(ours, lambda: close(ours(), peer()), peer)


def gather(points: Tensor) -> Case:
    voxels = lw.scatter_reduce(*point_features(points))
    ours = partial(lw.gather_to_points, voxels.features, voxels.voxel_ids)
    peer = partial(voxels.features.index_select, 0, voxels.voxel_ids)
    return Case(ours, lambda: same(ours(), peer()), peer)


def cells_in_torch(points: Tensor, size: float) -> tuple[Tensor, ...]:
    cells = (points[:, :3].double() / size).floor().int()
    return torch.unique(cells, dim=0, return_inverse=True, return_counts=True)


# PyTorch multiplies by a scalar divisor's reciprocal on a GPU, which is exact for a power of two.
CELL = 0.125


def quantize(points: Tensor) -> Case:
    ours = partial(lw.quantize, points, CELL, order="sorted")
    peer = partial(cells_in_torch, points, CELL)
    return Case(ours, lambda: same([ours()[i] for i in (0, 2, 3)], peer()), peer)


def downsample(points: Tensor) -> Case:
    def peer() -> Tensor:
        cells, ids, _ = cells_in_torch(points, CELL)
        return reduce_in_torch(points, ids, len(cells), "mean")

    ours = partial(lw.downsample, points, CELL)
    first_seen = lw.quantize(points, CELL, order="sorted").index.argsort()
    return Case(ours, lambda: close(ours(), peer()[first_seen]), peer)


def normal_cloud(count: int, device: str) -> Tensor:
    return torch.randn(count, 4, device=device) * torch.tensor([20, 20, 1, 1], device=device)


def real_scans(device: str) -> Iterator[tuple[str, Tensor]]:
    folder = os.environ.get("LANEWISE_DATA")
    for name, file, layout in [
        ("KITTI", "kitti_full_000002.bin", {"columns": 4}),
        ("nuScenes", "nuscenes_multisweep_fp16.bin", {"columns": 5, "dtype": "float16"}),
        ("Waymo", "waymo_spconv_benchmark.npy", {}),
    ]:
        if folder:
            points = lw.read_points(Path(folder, file), **layout)
            yield name, torch.tensor(points, dtype=torch.float32, device=device)


def cases(device: str, count: int = 250_000) -> Iterator[tuple[str, Tensor, Callable[[], Case]]]:
    """Yield each case's title, its points and the function that prepares it."""
    clouds = {
        "normal": normal_cloud(count, device),
        "large normal": normal_cloud(10 * count, device),
        "one cell": torch.rand(count, 4, device=device) / 1000 + 0.02,
        **{name: points[: 2 * count] for name, points in real_scans(device)},
    }
    for name, points in clouds.items():
        presets = lw.Voxelizer.presets()
        if name != "normal":
            presets = [p for p in presets if p.startswith(name.lower())] or ["waymo-centerpoint"]
        makers = {}
        for strategy in ("sort", "hash"):
            for preset in presets:
                makers[f"voxelize `{preset}`, {strategy}"] = partial(
                    voxelize, points, preset, strategy
                )
            if name in ("normal", "one cell", "nuScenes"):
                target = 0.08 if name == "normal" else None  # The faster strategy is to meet it.
                makers[f"into, {strategy}"] = partial(into, points, strategy, most_ms=target)
                makers[f"into, batch of 4, {strategy}"] = partial(into, points, strategy, 4)
        if name in ("normal", "one cell", "nuScenes"):
            for reduce in ("mean", "max"):
                makers[f"scatter_reduce {reduce}"] = partial(scatter, points, reduce)
                makers[f"segment_reduce {reduce}"] = partial(segments, points, reduce)
            makers["gather_to_points"] = partial(gather, points)
        if name == "nuScenes" or name == "normal":
            makers["canvas float16"] = partial(canvas, points, torch.float16, 1)
            makers["canvas float32, batch of 4"] = partial(canvas, points, torch.float32, 4)
        makers |= {"quantize": partial(quantize, points), "downsample": partial(downsample, points)}
        for title, make in makers.items():
            yield f"{title}, {name}", points, make


def measure(title: str, case: Case) -> str:
    """Return the cells of a case's row from its time on."""
    calls = [case.ours] if case.peer is None else [case.ours, case.peer]
    if case.graph:
        calls = [as_graph(call) for call in calls]
        calls[0]()
    if not case.check():
        raise SystemExit(f"{title}: the result is wrong")
    timer, rounds = (burst_seconds, ROUNDS) if case.graph else (wall_seconds, 51)
    ours, *peer = medians(calls, timer, rounds)
    target = ""
    if case.most_ms is not None:
        target = verdict(ours * 1e3 <= case.most_ms, f"{case.most_ms} ms")
    if case.least_ratio is not None:
        target = verdict(peer[0] / ours >= case.least_ratio, f"{case.least_ratio}x")
    return f"{ours * 1e3:.3f} | {f'{peer[0] / ours:.2f}x' if peer else ''} | {target}"


def report(only: str) -> None:
    print("\n| Case | Points | Time (ms) | Against PyTorch | Target |")
    print("| --- | --- | --- | --- | --- |")
    for title, points, make in cases("cuda"):
        if only in title:
            print(f"| {title} | {len(points):,} | {measure(title, make())} |", flush=True)
