"""`lanewise downsample`."""

import argparse
import math
import os
from dataclasses import replace
from pathlib import Path

from lanewise.cli import _options, _run
from lanewise.cli._console import UsageError, positive, say
from lanewise.cli._downsample_job import DownsampleJob
from lanewise.cli._inputs import plan, usual_suffix
from lanewise.cli._poses import in_order, read_poses
from lanewise.cli._reductions import REDUCTIONS
from lanewise.io.files import refuse_overwrite
from lanewise.io.formats import WRITE_SUFFIXES, NotACloudError, read_chunks

SUMMARY = "Thin point cloud files or whole folders to one point for each voxel."
EXAMPLE = "survey.laz --voxel-size 0.25 --reduce intensity=max -o thin.ply"


def _rule(text: str) -> tuple[str, str]:
    """Parse a --reduce option. An empty name stands for all fields."""
    name, _, how = text.rpartition("=")
    if how not in REDUCTIONS or not (name or text == "first"):
        raise argparse.ArgumentTypeError(
            f"wanted FIELD=HOW with one of {', '.join(REDUCTIONS)}, or just first; got {text!r}"
        )
    return name, how


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_shared(parser, WRITE_SUFFIXES, size=True)
    add = parser.add_argument_group("thinning").add_argument
    corner = "a corner of any one voxel (default: 0 0 0)"
    add("--origin", nargs=3, type=float, default=[0.0] * 3, metavar=("X", "Y", "Z"), help=corner)
    add("--min-points", type=positive, default=1, metavar="N", help="drop voxels with fewer points")
    rules = (
        f"{', '.join(REDUCTIONS)}; may be repeated. By default positions, intensities, colours and "
        "normals take the mean, classes the mode, and all else comes from one real point. "
        "`--reduce first` keeps first points"
    )
    add("--reduce", type=_rule, action="append", default=[], metavar="FIELD=HOW", help=rules)
    formats = [suffix[1:] for suffix in WRITE_SUFFIXES]
    add("--format", choices=formats, help="of the results in a folder (default: each input's)")
    chunk = "most points read at once; the result does not depend on it (default: a few MB)"
    add("--chunk-points", type=positive, default=0, metavar="N", help=chunk)

    add = parser.add_argument_group("one map of many scans").add_argument
    add("--merge", action="store_true", help="thin all the inputs into one file")
    add("--poses", type=Path, metavar="FILE", help="merge, with a KITTI or TUM pose for each scan")
    add("--calib", metavar="FILE", help="KITTI's calib.txt, if the poses are the camera's")


def run(args: argparse.Namespace) -> int:
    grid = _options.voxel_size(args), args.origin, args.min_points
    if not all(map(math.isfinite, args.origin)):
        raise UsageError("--origin takes three finite numbers")
    output, suffix = Path(args.output or "."), args.format and f".{args.format}"
    if suffix and output.suffix.lower() in {*WRITE_SUFFIXES} - {suffix} and not output.is_dir():
        raise UsageError(f"--format {args.format} contradicts the name {output}")
    rules, options = dict(args.reduce), _options.reading(args)
    job = DownsampleJob(*grid, rules, suffix, args.chunk_points, options=options, force=args.force)
    if args.calib and not args.poses:
        raise UsageError("--calib goes with --poses")
    return _run.run(_merging(job, args) if args.merge or args.poses else job, args)


def _merging(job: DownsampleJob, args: argparse.Namespace) -> DownsampleJob:
    output = args.output and Path(args.output)
    if args.scheduler or args.jobs or (output and (output.suffix.lower() not in WRITE_SUFFIXES)):
        raise UsageError("--merge makes one file: name it with -o, without --jobs or --scheduler")
    others = [Path(name).resolve() for name in (args.poses, args.calib) if name]
    scans: list[Path] = []
    for path in args.inputs:
        tasks, unlisted = plan(job, [path], None, args.glob)
        if unlisted:
            raise unlisted[0]
        found = [scan for scan, _ in tasks if scan.resolve() not in others]
        if path.is_dir() and not args.glob:
            job = replace(job, among=usual_suffix(found))
            found = [scan for scan in found if not _is_stray(job, scan)]
        scans += in_order(found)
    if not args.poses:  # A file that is named twice must not count twice.
        scans = list({os.path.abspath(scan): scan for scan in scans}.values())
    if not scans:
        raise UsageError("name the scans to merge")
    for picture_or_map in filter(None, (output, args.plot)):
        for source in (*scans, *others):
            refuse_overwrite(source, picture_or_map)
    poses = read_poses(args.poses, args.calib, scans) if args.poses else None
    return replace(job, merged=scans, poses=poses)


def _is_stray(job: DownsampleJob, path: Path) -> bool:
    """Whether a file among a folder's scans holds something else, such as their times."""
    try:
        if path.suffix != job.among:
            job.check_stray(path, next(read_chunks(path, job.options_for(path), bool)), bool)
    except NotACloudError as error:
        say("warning", f"passed over {error}")
        return True
    return False
