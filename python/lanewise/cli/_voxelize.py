"""`lanewise voxelize`."""

import argparse
from dataclasses import replace

from lanewise import Voxelizer
from lanewise.cli import _options, _run
from lanewise.cli._console import UsageError, positive
from lanewise.cli._voxelize_job import VoxelizeJob

SUMMARY = "Voxelize point cloud files or whole folders."
EXAMPLE = "scan.bin --preset kitti-pillars -o scan.npz --plot scan.png"
_RAW_COLUMNS = {"kitti": 4, "nuscenes": 5}  # by the first word of a preset's name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_shared(parser, VoxelizeJob.SUFFIXES, size=False)
    add = parser.add_argument_group("grid", "A preset, explicit settings, or both.").add_argument
    add("--preset", metavar="NAME", help=", ".join(Voxelizer.presets()))
    corners = ("X0", "Y0", "Z0", "X1", "Y1", "Z1")
    add("--range", nargs=6, type=float, metavar=corners, help="three minima, then three maxima")
    add("--max-points", type=positive, metavar="N", help="points kept in each voxel")
    add("--max-voxels", type=positive, metavar="N", help="voxels kept in each file")
    orders = "first_seen", "sorted"
    add("--order", choices=orders, default="first_seen", help="order of the voxels")

    add = parser.add_argument_group("output").add_argument
    modes = "each voxel's points, their mean, or PointPillars features (default: hard)"
    add("--mode", choices=("hard", "mean", "pillars"), default="hard", help=modes)
    add("--legacy", action="store_true", help="pillars in mmdetection3d's legacy layout")
    add("--with-distance", action="store_true", help="pillars with the distance from the origin")
    add("--no-z-offset", action="store_true", help="pillars without the z offset from the centre")
    add("--compress", action="store_true", help="smaller results that are slower to write")


def run(args: argparse.Namespace) -> int:
    size = _options.voxel_size(args) or None
    needed = {"--voxel-size": size, "--range": args.range, "--max-points": args.max_points}
    if args.preset is None and (missing := [flag for flag, v in needed.items() if v is None]):
        raise UsageError(
            f"give --preset ({', '.join(Voxelizer.presets())}), or {' and '.join(missing)}"
        )
    if args.mode != "pillars" and (args.legacy or args.with_distance or args.no_z_offset):
        raise UsageError("--legacy, --with-distance and --no-z-offset go with --mode pillars")
    given = {
        "voxel_size": size,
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
    likely = _RAW_COLUMNS.get((args.preset or "").partition("-")[0])
    options = replace(_options.reading(args), likely_columns=likely)
    product = args.mode, args.legacy, args.with_distance, args.compress, not args.no_z_offset
    job = VoxelizeJob(voxelizer, args.preset, *product, options=options, force=args.force)
    return _run.run(job, args)
