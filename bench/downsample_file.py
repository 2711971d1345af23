"""Measures the peak resident memory of `lanewise downsample` on a large file.

The cloud is a terrain with one occupied voxel above each square of the ground. It is scanned in
several passes, so that a voxel's points lie far apart in the file, and no voxel is finished early.
Each result is checked, and the files are deleted afterwards. If `make baseline` has built an
earlier Lanewise, that is timed too.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import lanewise as lw

BASELINE = Path(__file__).parents[1] / "build/baseline/python"
VOXEL_SIZE = 0.25
COMMAND = "-m", "lanewise", "downsample", f"--voxel-size={VOXEL_SIZE}"
PASSES = 20
STRIP_POINTS = 1_000_000
MAX_RESIDENT_BYTES = 1e9
BYTES_PER_POINT = 40  # This covers the largest input and its result.
PLY_TYPES = {"x": "float", "y": "float", "z": "float", "intensity": "float"}
PLY_TYPES |= dict.fromkeys(("red", "green", "blue", "label"), "uchar")
POINT = np.dtype([(name, "<f4" if kind == "float" else "u1") for name, kind in PLY_TYPES.items()])


def cells(first: int, last: int, voxels: int) -> tuple[np.ndarray, ...]:
    y, x = np.divmod(np.arange(first, last), math.isqrt(voxels))
    return x, y, (x // 50 + y // 70) % 40


def strips(voxels: int) -> Iterator[np.ndarray]:
    """Yield the points. A voxel's label is wrong in every fifth pass."""
    rng = np.random.default_rng(0)
    for number in range(PASSES):
        for first in range(0, voxels, STRIP_POINTS):
            cell = cells(first, min(voxels, first + STRIP_POINTS), voxels)
            points = np.empty(len(cell[0]), POINT)
            for axis, index in zip("xyz", cell, strict=True):
                points[axis] = (index + 0.1 + 0.8 * rng.random(len(index), np.float32)) * VOXEL_SIZE
            points["intensity"] = 2 * number
            for channel in ("red", "green", "blue"):
                points[channel] = rng.integers(0, 256, len(points), np.uint8)
            points["label"] = cell[2] + (number % 5 == 0)
            yield points


def write_input(path: Path, voxels: int) -> None:
    if path.suffix == ".las":
        write_las(path, voxels)
        return
    with path.open("wb") as file:
        if path.suffix == ".ply":
            lines = ["ply", "format binary_little_endian 1.0", f"element vertex {PASSES * voxels}"]
            lines += [f"property {kind} {name}" for name, kind in PLY_TYPES.items()]
            file.write("\n".join([*lines, "end_header\n"]).encode())
        for points in strips(voxels):
            stored = points if path.suffix == ".ply" else lw.pack_points(points, POINT.names[:4])
            file.write(stored.view(np.uint8).data)


def write_las(path: Path, voxels: int) -> None:
    """Write point format 7, where the time, the returns and the flight line vary in each voxel."""
    import laspy

    header = laspy.LasHeader(version="1.4", point_format=7)
    header.scales = [0.001] * 3
    with laspy.open(path, "w", header=header) as writer:
        for points in strips(voxels):
            las = laspy.ScaleAwarePointRecord.zeros(len(points), header=header)
            for name in POINT.names[:-1]:
                las[name] = points[name]
            number = points["intensity"].astype(np.uint8) // 2
            las.classification, las.gps_time = points["label"], number * 600.0
            las.return_number, las.number_of_returns = 1 + number % 2, np.full_like(number, 2)
            las.point_source_id = number // 7
            writer.write_points(las)


def check_output(path: Path, voxels: int) -> None:
    label = {".ply": ["label"], ".las": ["classification"]}.get(path.suffix, [])
    result = lw.read_points(path, fields=["x", "y", "z", "intensity", *label])
    wanted = np.stack(cells(0, voxels, voxels), axis=1)
    if not np.array_equal(np.floor(result[:, :3] / VOXEL_SIZE), wanted):
        sys.exit(f"{path.name} does not have one point in each voxel, in first-seen order")
    if (result[:, 3] != PASSES - 1).any() or (label and (result[:, 4] != wanted[:, 2]).any()):
        sys.exit(f"{path.name} has a wrong mean or mode")


def measure(*arguments: object, **variables: str) -> tuple[float, int]:
    """Return the seconds and the peak resident bytes of Python with these arguments."""
    started = time.perf_counter()
    words = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, env=os.environ | variables)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"python {' '.join(map(str, arguments))} failed")
    return time.perf_counter() - started, usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", default=tempfile.gettempdir(), help="for the large files")
    parser.add_argument("--voxels", type=int, default=5_000_000, help=f"of {PASSES} points each")
    formats = ["bin", "ply", "las"]
    parser.add_argument("--formats", nargs="+", choices=formats, default=formats)
    args = parser.parse_args()
    needed = BYTES_PER_POINT * PASSES * args.voxels
    if shutil.disk_usage(args.folder).free < needed:
        sys.exit(f"{args.folder} needs {needed / 1e9:.1f} GB free; choose another --folder")

    most = 0
    for suffix in args.formats:
        # A child inherits its parent's peak, so the parent leaves the large arrays to a helper.
        with (
            tempfile.TemporaryDirectory(dir=args.folder) as folder,
            ProcessPoolExecutor(1) as helper,
        ):
            source, target = Path(folder, f"in.{suffix}"), Path(folder, f"out.{suffix}")
            helper.submit(write_input, source, args.voxels).result()
            command = *COMMAND, source, "-o", target
            seconds, resident = measure(*command)
            helper.submit(check_output, target, args.voxels).result()
            size = source.stat().st_size
            print(
                f".{suffix}: {PASSES * args.voxels:,} points ({size / 1e9:.1f} GB) "
                f"to {args.voxels:,} in {seconds:.1f} s, {resident / 1e9:.2f} GB resident",
                flush=True,
            )
            if BASELINE.exists():
                earlier, _ = measure(*command, PYTHONPATH=str(BASELINE))
                print(f"  {earlier / seconds:.1f} times as fast as the baseline", flush=True)
        most = max(most, resident)
    if most > MAX_RESIDENT_BYTES:
        sys.exit(f"the command used more than {MAX_RESIDENT_BYTES / 1e9:g} GB")


if __name__ == "__main__":
    main()
