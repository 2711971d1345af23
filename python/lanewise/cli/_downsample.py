"""`lanewise downsample`."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
from dataclasses import replace
from pathlib import Path

from lanewise.cli import _options, _run
from lanewise.cli._attributes import REDUCTIONS
from lanewise.cli._console import UsageError, output_name, positive
from lanewise.cli._downsample_job import DownsampleJob
from lanewise.cli._inputs import plan
from lanewise.cli._poses import in_order, read_poses
from lanewise.io._atomic import refuse_overwrite
from lanewise.io._write import WRITERS

SUMMARY = "Thin point cloud files or whole folders to one point for each voxel."
_CHUNK_POINTS = 250_000


def _rule(text: str) -> tuple[str, str]:
    """Parse a --reduce option. An empty name stands for all fields."""
    name, _, how = text.rpartition("=")
    if how not in REDUCTIONS or not (name or text == "first"):
        raise argparse.ArgumentTypeError(
            f"wanted FIELD=HOW with one of {', '.join(REDUCTIONS)}, or just first; got {text!r}"
        )
    return name, how


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # Inputs that follow --voxel-size are given to that option, and `_grid` takes them back.
    _options.add_inputs(parser).required = False

    add = parser.add_argument_group("grid").add_argument
    add(
        "--voxel-size", nargs="+", required=True, metavar="S", help="one edge, or three for x, y, z"
    )
    add(
        "--origin",
        nargs=3,
        type=float,
        default=[0.0] * 3,
        metavar=("X", "Y", "Z"),
        help="a corner of any one voxel (default: 0 0 0)",
    )
    add("--min-points", type=positive, default=1, metavar="N", help="drop voxels with fewer points")
    add(
        "--reduce",
        type=_rule,
        action="append",
        default=[],
        metavar="FIELD=HOW",
        help=f"{', '.join(REDUCTIONS)}; may be repeated. By default floats, intensity and colours "
        "take the mean, and other integers the mode. `--reduce first` keeps first points",
    )

    add = parser.add_argument_group("input").add_argument
    _options.add_reading_options(add)
    add(
        "--chunk-points",
        type=positive,
        default=_CHUNK_POINTS,
        metavar="N",
        help=f"points read at once; the result does not depend on it (default: {_CHUNK_POINTS})",
    )

    add = parser.add_argument_group("one map of many scans").add_argument
    add("--merge", action="store_true", help="thin all the inputs into one file")
    add("--poses", type=Path, metavar="FILE", help="merge, with a KITTI or TUM pose for each scan")
    add("--calib", metavar="FILE", help="KITTI's calib.txt, if the poses are the camera's")

    add = parser.add_argument_group("output").add_argument
    suffixes = " ".join(WRITERS)
    add(
        "-o",
        "--output",
        type=output_name,
        metavar="PATH",
        help=f"a folder, or {suffixes} (default: only report)",
    )
    add(
        "--format",
        choices=[suffix[1:] for suffix in WRITERS],
        help="format of the results in a folder (default: that of each input)",
    )
    _options.add_report_options(add)
    _options.add_folder_options(parser)


def run(args: argparse.Namespace) -> int:
    voxel_size = _grid(args)
    output = Path(args.output or ".")
    suffix = args.format and f".{args.format}"
    if suffix and output.suffix.lower() in {*WRITERS} - {suffix} and not output.is_dir():
        raise UsageError(f"--format {args.format} contradicts the name {output}")
    request = _options.checked_request(args)
    request.chunk_points = args.chunk_points
    job = DownsampleJob(
        voxel_size,
        args.origin,
        args.min_points,
        dict(args.reduce),
        suffix,
        request=request,
        force=args.force,
    )
    if args.calib and not args.poses:
        raise UsageError("--calib goes with --poses")
    return _run.run(_merging(job, args) if args.merge or args.poses else job, args)


def _merging(job: DownsampleJob, args: argparse.Namespace) -> DownsampleJob:
    output = args.output and Path(args.output)
    if args.scheduler or args.jobs or (output and (output.suffix.lower() not in WRITERS)):
        raise UsageError("--merge makes one file: name it with -o, without --jobs or --scheduler")
    others = [Path(name).resolve() for name in (args.poses, args.calib) if name]
    scans: list[Path] = []
    for path in args.inputs:
        tasks, unlisted = plan(job, [path], None, args.glob)
        if unlisted:
            raise unlisted[0]
        scans += in_order([scan for scan, _ in tasks if scan.resolve() not in others])
    if not scans:
        raise UsageError("name the scans to merge")
    for picture_or_map in filter(None, (output, args.plot)):
        for source in (*scans, *others):
            refuse_overwrite(source, picture_or_map)
    poses = read_poses(args.poses, args.calib, scans) if args.poses else None
    return replace(job, merged=scans, poses=poses)


def _grid(args: argparse.Namespace) -> list[float]:
    """Check the grid and return the voxel size. Any words after its numbers join the inputs."""
    words, sizes = args.voxel_size, []
    with contextlib.suppress(ValueError):
        for word in words[:3]:
            sizes.append(float(word))
    if len(sizes) == 2 and os.path.exists(words[1]):  # A folder may well be named 00.
        sizes.pop()
    if len(sizes) not in (1, 3) or not all(0 < size < math.inf for size in sizes):
        given = " ".join(words[: len(sizes) or 1])
        raise UsageError(f"--voxel-size takes one or three positive numbers, got {given}")
    if not all(map(math.isfinite, args.origin)):
        raise UsageError("--origin takes three finite numbers")
    args.inputs = [*(args.inputs or ()), *map(Path, words[len(sizes) :])]
    if not args.inputs:
        raise UsageError("name a file or a folder to downsample")
    return sizes * (3 // len(sizes))
