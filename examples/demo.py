"""Runs four operators and a sparse backbone, checks each against NumPy, and times it."""

import argparse
import importlib.util
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise.cli._plot import write_picture
from simulate import simulate_scan

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))
try:
    from bench.bandwidth import bandwidth_loops, read_and_fill
except ImportError:  # The loops are native code, which `make demo` builds and pip does not.
    bandwidth_loops = read_and_fill = None


def median_times(calls):
    """Return the milliseconds of each call. The calls are timed in alternation."""
    rounds = []
    for _ in range(8):
        marks = [time.perf_counter()]
        for call in calls:
            call()
            marks.append(time.perf_counter())
        rounds.append(np.diff(marks) * 1e3)
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def report(name, call, correct, reads, writes, make_loops=bandwidth_loops):
    loops = make_loops(reads, writes) if make_loops else {}
    ours, *plain = median_times([call, *loops.values()])
    verdict = "equals NumPy" if correct else "WRONG"
    best = f"{min(plain):>9.2f} ms{min(plain) / ours:>14.2f}" if loops else f"{'-':>12}{'-':>14}"
    print(f"{name:<44}{ours:>7.2f} ms{best}   {verdict}")
    return correct


def voxelize_in_numpy(points, voxelizer):
    wide = np.promote_types(points.dtype, np.float32)
    size, low = np.array(voxelizer.voxel_size, wide), np.array(voxelizer.point_range[:3], wide)
    with np.errstate(all="ignore"):
        cells = np.floor((points[:, :3].astype(wide) - low) / size)
    inside = ((cells >= 0) & (cells < voxelizer.grid_size)).all(axis=1)
    members = {}
    for row, cell in zip(np.flatnonzero(inside), cells[inside].astype(int).tolist(), strict=True):
        members.setdefault(tuple(cell[::-1]), []).append(row)
    kept = [rows[: voxelizer.max_points] for rows in members.values()][: voxelizer.max_voxels]
    voxels = np.zeros((len(kept), voxelizer.max_points, points.shape[1]), points.dtype)
    for voxel, rows in zip(voxels, kept, strict=True):
        voxel[: len(rows)] = points[rows]
    return voxels, np.reshape(list(members)[: len(kept)], (-1, 3)), [len(rows) for rows in kept]


def show_voxelize(points, voxelizer):
    result = voxelizer(points)
    expected = voxelize_in_numpy(points, voxelizer)
    correct = all(
        np.array_equal(*pair, equal_nan=True) for pair in zip(result, expected, strict=True)
    )
    name = f"voxelize, {len(points)} points"
    return report(name, lambda: voxelizer(points), correct, [points], result, read_and_fill)


def show_swap(rng):
    x = rng.random((4000, 8000), np.float32).view(np.complex64)
    out = lw.swap_last2_axes(x)
    name = "swap_last2_axes, complex64 4000 x 4000"
    correct = np.array_equal(out, x.T)
    return report(name, lambda: lw.swap_last2_axes(x, out=out), correct, [x], [out])


def show_addcdiv(rng):
    lists = [[rng.random(1 << 20, np.float32) + 0.1 for _ in range(16)] for _ in range(3)]
    out = lw.foreach_addcdiv(*lists, 0.37)
    expected = [a + b / c * np.float32(0.37) for a, b, c in zip(*lists, strict=True)]
    name = "foreach_addcdiv, float32 16 x 1M"
    correct = np.array_equal(out, expected)
    return report(name, lambda: lw.foreach_addcdiv(*lists, 0.37, out=out), correct, lists, [out])


def show_compare(rng):
    a, b = (rng.random(32 << 20, np.float32) for _ in range(2))
    out = lw.compare(a, b, mode="bit")
    name = "compare to bits, float32 32M"
    correct = np.array_equal(out, np.packbits(a < b, bitorder="little"))
    return report(name, lambda: lw.compare(a, b, mode="bit", out=out), correct, [a, b], [out])


def convolve(features, weight, coors, shape, stride):
    pairs = lw.kernel_map(
        coors, 3, spatial_shape=shape, stride=stride, padding=1, submanifold=stride == 1
    )
    return lw.sparse_conv(features, weight, pairs, relu=True), pairs


def convolve_in_numpy(features, weight, pairs, stride):
    """Apply a kernel of 3 with a padding of 1, by looking up the neighbours of each output cell."""
    padded = [length + 2 for length in pairs.input_shape]
    keys = np.ravel_multi_index(pairs.input_coors[:, 1:].T + 1, padded)
    order = np.argsort(keys)
    out = np.zeros((len(pairs.coors), len(weight)), np.float32)
    for tap in np.ndindex(3, 3, 3):
        wanted = np.ravel_multi_index((pairs.coors[:, 1:] * stride + tap).T, padded)
        rows = order[np.searchsorted(keys, wanted, sorter=order) % max(len(keys), 1)]
        found = keys[rows] == wanted
        out[found] += features[rows[found]] @ weight[:, tap[0], tap[1], tap[2]].T
    return np.maximum(out, 0)


def show_backbone(points, rng):
    """Take the scan through a small backbone with random weights, to a bird's-eye view."""
    voxelizer = lw.Voxelizer.preset("kitti-second")
    features, coors = voxelizer.mean([points[:, :3].astype(np.float32)])[:2]
    shape, correct = voxelizer.grid_size[::-1], True
    print(f"\n{'A sparse backbone on kitti-second':<44}{'time':>10}{'cells':>12}{'channels':>14}")
    for channels, stride in [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (64, 2)]:
        weight = rng.normal(0, 0.1, (channels, 3, 3, 3, features.shape[1])).astype(np.float32)
        layer = partial(convolve, features, weight, coors, shape, stride)
        (out, pairs), [took] = layer(), median_times([layer])
        expected = convolve_in_numpy(features, weight, pairs, stride)
        agrees = np.allclose(out, expected, 0, 1e-5 * expected.max(initial=0))
        name = f"{'submanifold' if stride == 1 else 'strided'} convolution, with its map"
        verdict = "agrees with NumPy" if agrees else "WRONG"
        print(f"{name:<44}{took:>7.2f} ms{len(out):>12}{channels:>14}   {verdict}")
        features, coors, shape, correct = out, pairs.coors, pairs.spatial_shape, correct and agrees
    grid = lw.to_dense(features, coors, batch_size=1, spatial_shape=shape)
    print(f"The dense result has shape {list(grid.shape)}.\n")
    return correct


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cloud", nargs="?", help="a point cloud file (default: a simulated scan)")
    parser.add_argument("--preset", default="kitti-pillars", choices=lw.Voxelizer.presets())
    parser.add_argument("--picture", type=Path, default=Path("build/demo.png"))
    args = parser.parse_args()
    try:
        points = lw.read_points(args.cloud) if args.cloud else simulate_scan()
    except (OSError, ValueError, ImportError) as error:
        sys.exit(f"demo: {error}")

    print("Lanewise {version} with {isa} on {threads} threads\n".format(**lw.runtime_info()))
    voxelizer = lw.Voxelizer.preset(args.preset)
    counts = voxelizer.statistics(points)
    source = Path(args.cloud).name if args.cloud else "A simulated scan"
    print(f"{source}: {counts.voxels} voxels for {args.preset},", end=" ")
    print(f"holding {counts.kept} of {counts.points} points\n")

    print(f"{'':<44}{'time':>10}{'plain loop':>12}{'of bandwidth':>14}")
    rng = np.random.default_rng(0)
    results = [
        show_voxelize(points, voxelizer),
        show_swap(rng),
        show_addcdiv(rng),
        show_compare(rng),
    ]
    print("\nMemory bandwidth is that of the fastest plain loop that moves the same bytes.")
    if not bandwidth_loops:
        print("Those loops are not built for this Python; `make demo` builds them.")
    print("Voxelizing is bound by finding each point's voxel, not by memory.")
    results.append(show_backbone(points, rng))
    if importlib.util.find_spec("matplotlib"):
        write_picture(args.picture, points, voxelizer, source)
        print(f"Wrote {args.picture}")
    else:
        print("The picture needs Matplotlib, which the extra `plot` installs.")
    if not all(results):
        sys.exit("demo: a result was wrong")


if __name__ == "__main__":
    main()
