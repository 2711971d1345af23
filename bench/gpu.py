"""Time the CUDA back end beside PyTorch and a device-to-device copy: python -m bench.gpu."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

import lanewise as lw
from bench.harness import Call
from bench.suites.foreach import SCALAR, transformer

ROUNDS = 9
BURST = 10  # Calls between two events.


@dataclass
class Case:
    ours: Call
    peer: Call
    right: bool
    moved: int  # Bytes read and written.


def random(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype, device="cuda")
    return torch.randint(0, 100, shape, dtype=dtype, device="cuda")


def swap(shape: tuple[int, ...], dtype: torch.dtype) -> Case:
    x = random(shape, dtype)
    out = lw.swap_last2_axes(x)
    ours = partial(lw.swap_last2_axes, x, out=out)
    return Case(ours, partial(out.copy_, x.mT), torch.equal(out, x.mT), 2 * x.nbytes)


def compare(dtype: torch.dtype, other: str, mode: str) -> Case:
    lhs = random((16384, 16384), dtype)
    rhs = 1 if other == "scalar" else random(lhs.shape[other == "row" :], dtype)
    mask = lhs < rhs
    out = lw.compare(lhs, rhs, mode=mode)
    bits = torch.arange(8, dtype=torch.uint8, device="cuda")
    seen = out if mode == "bool" else (out[..., None] >> bits & 1).flatten(-2).bool()
    return Case(
        partial(lw.compare, lhs, rhs, mode=mode, out=out),
        partial(torch.lt, lhs, rhs, out=mask),  # PyTorch cannot pack, so it is spared that.
        torch.equal(seen, mask),
        lhs.nbytes + getattr(rhs, "nbytes", 0) + out.nbytes,
    )


def addcdiv(shapes: list, dtype: torch.dtype, rounding: str) -> Case:
    x1, x2, x3 = ([random(shape, dtype) for shape in shapes] for _ in range(3))
    x3 = [x.abs() + 0.1 for x in x3]
    ours = partial(lw.foreach_addcdiv, x1, x2, x3, SCALAR, rounding=rounding, out=x1)
    expected = lw.foreach_addcdiv(
        [x1[-1].cpu()], [x2[-1].cpu()], [x3[-1].cpu()], SCALAR, rounding=rounding
    )
    right = torch.equal(ours()[-1].cpu(), expected[0])
    peer = partial(torch._foreach_addcdiv_, x1, x2, x3, SCALAR)
    return Case(ours, peer, right, 4 * sum(x.nbytes for x in x1))


def streaming_cases() -> Iterator[tuple[str, Callable[[], Case]]]:
    def name(dtype: torch.dtype) -> str:
        return str(dtype).removeprefix("torch.")

    many = 32_000_000
    shapes = [(8192, 8192), (8000, 8000), (8195, 8193), (64, 512, 1024), (262144, 16, 16)]
    swaps = [(torch.complex64, shape) for shape in [*shapes, (many, 3), (3, many)]]
    swaps.append((torch.complex128, (8192, 8192)))
    for dtype in (torch.float32, torch.float16, torch.uint8):
        swaps += [
            (dtype, s) for s in [(16384, 16384), (16387, 16385), (2 * many, 3), (3, 2 * many)]
        ]
    for dtype, shape in swaps:
        yield f"swap {name(dtype)} {' x '.join(map(str, shape))}", partial(swap, shape, dtype)

    for dtype in (torch.float32, torch.float16, torch.int8):
        for other in ("tensor", "scalar", "row"):
            for mode in ("bool", "bit"):
                title = f"compare {name(dtype)} with a {other}, {mode}"
                yield title, partial(compare, dtype, other, mode)

    lists = {"32 x 4M": [(1 << 22,)] * 32, "GPT-2": transformer(), "1000 x 1024": [(1024,)] * 1000}
    for title, shapes in lists.items():
        for dtype in (torch.float32, torch.float16, torch.bfloat16):
            yield f"addcdiv {name(dtype)} {title}", partial(addcdiv, shapes, dtype, "once")
    stepwise = partial(addcdiv, transformer(), torch.bfloat16, "stepwise")
    yield "addcdiv bfloat16 GPT-2, stepwise", stepwise


def burst_seconds(call: Call) -> float:
    """The stream's time for each of several calls, with any gaps that the host leaves."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()
    start.record()
    for _ in range(BURST):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / BURST


def wall_seconds(call: Call) -> float:
    """The time from one call to its finished result."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def medians(calls: list[Call], timer: Callable[[Call], float], rounds: int) -> list[float]:
    samples = [[timer(call) for call in calls] for _ in range(1 + rounds)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def report_streaming(only: str) -> None:
    print("| Case | Time (ms) | GB/s | Of a copy's speed | Against PyTorch |")
    print("| --- | --- | --- | --- | --- |")
    for title, make in streaming_cases():
        if only not in title:
            continue
        case = make()
        if not case.right:
            raise SystemExit(f"{title}: the result is wrong")
        source = random((case.moved // 2,), torch.uint8)
        copy = partial(torch.empty_like(source).copy_, source)
        ours, limit, peer = medians([case.ours, copy, case.peer], burst_seconds, ROUNDS)
        figures = f"{ours * 1e3:.3f} | {case.moved / ours / 1e9:.0f} | {limit / ours:.2f}"
        print(f"| {title} | {figures} | {peer / ours:.2f}x |", flush=True)


def voxelize_in_torch(points: torch.Tensor, voxelizer: lw.Voxelizer) -> tuple[torch.Tensor, ...]:
    """The same result from PyTorch's own operators, as it has no voxelizer."""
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
    slots = torch.arange(voxelizer.max_points, device="cuda")
    rows = inside[order][(starts[:, None] + slots).clamp(max=len(order) - 1)]
    voxels = torch.where((slots < counts[:, None])[..., None], points[rows], 0)
    return voxels, cells[order[starts]].flip(1).int(), counts.int()


def clouds() -> Iterator[tuple[str, str, torch.Tensor]]:
    """Yield the name of a cloud, a preset and the points."""
    spread = torch.tensor([20, 20, 1, 1], device="cuda")
    for preset in lw.Voxelizer.presets():
        yield "normal", preset, random((250_000, 4), torch.float32) * spread
    yield "normal", "waymo-centerpoint", random((2_500_000, 4), torch.float32) * spread
    yield "one cell", "waymo-centerpoint", torch.rand(250_000, 4, device="cuda") / 1000 + 0.02
    if not os.environ.get("LANEWISE_DATA"):
        return
    for name, file, layout in [
        ("KITTI", "kitti_full_000002.bin", {"columns": 4}),
        ("nuScenes", "nuscenes_multisweep_fp16.bin", {"columns": 5, "dtype": "float16"}),
        ("Waymo", "waymo_spconv_benchmark.npy", {}),
    ]:
        points = lw.read_points(Path(os.environ["LANEWISE_DATA"], file), **layout)
        for preset in lw.Voxelizer.presets():
            if preset.startswith(name.lower()):
                yield name, preset, torch.tensor(points, dtype=torch.float32, device="cuda")


def report_voxelize() -> None:
    print("\n| Cloud | Preset | Points | Voxels | Time (ms) | Against PyTorch |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, preset, points in clouds():
        voxelizer = lw.Voxelizer.preset(preset)
        calls = [partial(voxelizer, points), partial(voxelize_in_torch, points, voxelizer)]
        result, expected = (call() for call in calls)
        if not all(map(torch.equal, result, expected)):
            raise SystemExit(f"{name}, {preset}: the result is wrong")
        ours, peer = medians(calls, wall_seconds, 51)
        figures = f"{len(points):,} | {len(result.coors):,} | {ours * 1e3:.3f} | {peer / ours:.1f}x"
        print(f"| {name} | `{preset}` | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    only = parser.parse_args().only
    if not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no GPU")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    report_streaming(only)
    if only in "voxelize":
        report_voxelize()


if __name__ == "__main__":
    main()
