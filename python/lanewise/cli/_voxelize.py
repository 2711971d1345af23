"""`lanewise voxelize`."""

from __future__ import annotations

import argparse

from lanewise import Voxelizer
from lanewise.cli import _options, _run
from lanewise.cli._console import UsageError, output_name, positive
from lanewise.cli._voxelize_job import VoxelizeJob

SUMMARY = "Voxelize point cloud files or whole folders."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_inputs(parser)

    add = parser.add_argument_group("grid", "A preset, explicit settings, or both.").add_argument
    add("--preset", metavar="NAME", help=", ".join(Voxelizer.presets()))
    add("--voxel-size", nargs=3, type=float, metavar=("X", "Y", "Z"), help="a voxel's edges")
    corners = ("X0", "Y0", "Z0", "X1", "Y1", "Z1")
    add("--range", nargs=6, type=float, metavar=corners, help="three minima, then three maxima")
    add("--max-points", type=positive, metavar="N", help="points kept in each voxel")
    add("--max-voxels", type=positive, metavar="N", help="voxels kept in each file")
    add(
        "--order",
        choices=("first_seen", "sorted"),
        default="first_seen",
        help="order of the voxels",
    )

    _options.add_reading_options(parser.add_argument_group("input").add_argument)

    add = parser.add_argument_group("output").add_argument
    add(
        "-o",
        "--output",
        type=output_name,
        metavar="PATH",
        help="a .npz file or a folder (default: only report)",
    )
    add(
        "--mode",
        choices=("hard", "mean", "pillars"),
        default="hard",
        help="each voxel's points, their mean, or PointPillars features (default: hard)",
    )
    add("--legacy", action="store_true", help="pillars in mmdetection3d's legacy layout")
    add("--with-distance", action="store_true", help="pillars with the distance from the origin")
    add("--no-z-offset", action="store_true", help="pillars without the z offset from the centre")
    add("--compress", action="store_true", help="smaller results that are slower to write")
    _options.add_report_options(add)
    _options.add_folder_options(parser)


def run(args: argparse.Namespace) -> int:
    return _run.run(_job(args), args)


def _job(args: argparse.Namespace) -> VoxelizeJob:
    needed = {
        "--voxel-size": args.voxel_size,
        "--range": args.range,
        "--max-points": args.max_points,
    }
    if args.preset is None and (missing := [flag for flag, v in needed.items() if v is None]):
        raise UsageError(
            f"give --preset ({', '.join(Voxelizer.presets())}), or {' and '.join(missing)}"
        )
    if args.mode != "pillars" and (args.legacy or args.with_distance or args.no_z_offset):
        raise UsageError("--legacy, --with-distance and --no-z-offset go with --mode pillars")
    given = {
        "voxel_size": args.voxel_size,
        "point_range": args.range,
        "max_points": args.max_points,
        "max_voxels": args.max_voxels,
        "order": args.order,
    }
    given = {name: value for name, value in given.items() if value is not None}
    try:
        voxelizer = (
            Voxelizer(**given) if args.preset is None else Voxelizer.preset(args.preset, **given)
        )
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(str(error)) from None
    return VoxelizeJob(
        voxelizer,
        args.preset,
        args.mode,
        args.legacy,
        args.with_distance,
        args.compress,
        not args.no_z_offset,
        request=_options.checked_request(args),
        force=args.force,
    )
