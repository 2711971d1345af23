"""`lanewise voxelize`."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from lanewise import Voxelizer
from lanewise.cli import _report
from lanewise.cli._console import EXPECTED_ERRORS, UsageError, describe, positive, progress, say
from lanewise.cli._inputs import plan
from lanewise.cli._job import Job, Outcome
from lanewise.cli._plot import PRODUCTS, check_picture, write_picture
from lanewise.io._atomic import refuse_overwrite
from lanewise.io._formats import READERS, is_raw
from lanewise.io._request import Request

SUMMARY = "Voxelize point cloud files or whole folders."


def _fields(text: str) -> list[str | int]:
    names = [name.strip() for name in text.split(",")]
    if len(names) < 3 or not all(names):
        raise argparse.ArgumentTypeError(f"wanted three or more, such as x,y,z; got {text!r}")
    return [int(name) if name.isdecimal() else name for name in names]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help=f"a folder, or {' '.join(READERS)}")

    add = parser.add_argument_group("grid", "A preset, explicit settings, or both.").add_argument
    add("--preset", metavar="NAME", help=", ".join(Voxelizer.presets()))
    add("--voxel-size", nargs=3, type=float, metavar=("X", "Y", "Z"), help="a voxel's edges")
    corners = ("X0", "Y0", "Z0", "X1", "Y1", "Z1")
    add("--range", nargs=6, type=float, metavar=corners, help="three minima, then three maxima")
    add("--max-points", type=positive, metavar="N", help="points kept in each voxel")
    add("--max-voxels", type=positive, metavar="N", help="voxels kept in each file")
    add("--order", choices=("first_seen", "sorted"), default="first_seen", help="of the voxels")

    add = parser.add_argument_group("input").add_argument
    add("--fields", type=_fields, metavar="A,B,C", help="columns, by name or position from 0")
    add("--columns", type=positive, metavar="N", help="values per point in raw files")
    add(
        "--dtype",
        metavar="TYPE",
        help="of raw values (default: float32), or of a point: x:f4,y:f4,z:f4,ring:u2",
    )
    add("--glob", metavar="PATTERN", help="in folders, take only file names like '*.bin'")
    add(
        "--max-line-length",
        type=positive,
        metavar="N",
        help="characters in a line of text (default: 1048576)",
    )
    add(
        "--max-expanded-bytes",
        type=positive,
        metavar="N",
        help="of a compressed file (default: 200 times its size, and at least 256 MiB)",
    )

    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="PATH", help="a .npz file or a folder (default: only report)")
    add("--mode", choices=("hard", "mean", "pillars"), default="hard", help="(default: hard)")
    add("--legacy", action="store_true", help="pillars in mmdetection3d's legacy layout")
    add("--with-distance", action="store_true", help="pillars with the distance from the origin")
    add("--no-z-offset", action="store_true", help="pillars without z less the cell's centre")
    add("--compress", action="store_true", help="smaller results that are slower to write")
    add("--plot", type=Path, metavar="PICTURE", help="draw one file's result (.png, .svg, .pdf)")
    add("--json", action="store_true", help="print the report as JSON")

    add = parser.add_argument_group("many files").add_argument
    add("-j", "--jobs", type=positive, metavar="N", help="processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    add("--force", action="store_true", help="redo finished work, and replace what is in the way")


def run(args: argparse.Namespace) -> int:
    job = _job(args)
    if args.jobs and args.scheduler:
        raise UsageError("--jobs has no effect with --scheduler; give one of them")
    if args.output == "":
        raise UsageError("-o is empty; name a .npz file or a folder")
    one_file = len(args.inputs) == 1 and not os.path.isdir(args.inputs[0])
    try:
        outcomes = _outcomes(job, args, one_file)
    except EXPECTED_ERRORS as error:
        if isinstance(error, UsageError) or not (args.json and one_file):
            raise
        outcomes = [Outcome.failure(args.inputs[0], None, describe(error))]
        _tell(outcomes[0])
    if args.json:
        print(_report.as_json(outcomes, job.settings()))
    else:
        print(args.inputs[0] if one_file else _report.files_line(outcomes))
        print(_report.table(outcomes, job.settings()))
        if args.output and any(outcome.status != "failed" for outcome in outcomes):
            print(f"wrote {outcomes[0].target}" if one_file else f"results are in {args.output}")
        if args.plot:
            print(f"wrote {args.plot}")
    return int(any(outcome.status == "failed" for outcome in outcomes))


def _outcomes(job: Job, args: argparse.Namespace, one_file: bool) -> list[Outcome]:
    if one_file:
        args.inputs[0].stat()  # a wrong name comes before any other complaint
        if args.glob:
            raise UsageError(f"--glob chooses files in a folder, and {args.inputs[0]} is a file")
    if args.plot and (not one_file or args.scheduler):
        raise UsageError("--plot draws one file; give a single file, without --scheduler")
    if one_file and not args.scheduler:
        return _run_one(job, args)
    return _run_many(job, args, one_file)


def _job(args: argparse.Namespace) -> Job:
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
        request = Request.checked(
            args.fields,
            args.columns,
            args.dtype,
            max_line_length=args.max_line_length,
            max_expanded_bytes=args.max_expanded_bytes,
        )
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(str(error)) from None
    return Job(
        voxelizer,
        args.preset,
        args.mode,
        args.legacy,
        args.with_distance,
        request,
        args.compress,
        args.force,
        not args.no_z_offset,
    )


def _check_raw_options(request: Request, sources: list[Path]) -> None:
    given = request.columns or request.dtype is not None
    if given and not any(is_raw(source, request) for source in sources):
        raise UsageError(
            "--columns and --dtype describe raw files, and no input is one; use --fields"
        )


def _single_target(source: Path, output: str | None) -> Path | None:
    if output is None:
        return None
    path = Path(output)
    if path.is_dir() or output.endswith(os.sep) or not path.suffix:
        return path / f"{source.name}.npz"
    if path.suffix.lower() != ".npz":
        raise UsageError(f"-o takes a .npz file or a folder, got {output}; end a folder with /")
    return path


def _run_one(job: Job, args: argparse.Namespace) -> list[Outcome]:
    source = args.inputs[0]
    _check_raw_options(job.request, [source])
    if args.plot:
        check_picture(args.plot)
        refuse_overwrite(source, args.plot)
    target = _single_target(source, args.output)
    if target and target != Path(args.output) and not job.force:
        job.finished(source, target)  # the user did not name this file, so it may be another's
    outcome, points, products = job.process(source, target, *(PRODUCTS if args.plot else ()))
    _tell(outcome)
    if args.plot:
        write_picture(args.plot, points, job.voxelizer, source.name, products)
    return [outcome]


def _run_many(job: Job, args: argparse.Namespace, one_file: bool) -> list[Outcome]:
    # These are imported here because multiprocessing and logging are slow to import.
    from lanewise.cli._cluster import run_on_cluster
    from lanewise.cli._workers import run_locally

    output = Path(args.output) if args.output else None
    unlisted: list[OSError] = []
    if one_file:
        tasks = [(args.inputs[0], _single_target(args.inputs[0], args.output))]
    elif output and not output.is_dir() and (output.exists() or output.suffix.lower() == ".npz"):
        raise UsageError(f"with a folder or several files, -o must be a folder, not {output}")
    else:
        tasks, unlisted = plan(args.inputs, output, args.glob)
    if not tasks and not unlisted:
        kinds = args.glob or " ".join(READERS)
        raise ValueError(f"found no point clouds ({kinds}) in {', '.join(map(str, args.inputs))}")
    if tasks:
        _check_raw_options(job.request, [source for source, _ in tasks])
    if not args.glob and any(map(os.path.isdir, args.inputs)):
        suffixes = Counter(s.suffix for s, _ in tasks if s.suffix.lower() != ".txt")
        job = replace(job, among=max(suffixes, key=suffixes.__getitem__, default=None))
    if output and not one_file:
        output.mkdir(parents=True, exist_ok=True)  # one error now, not one for every file

    outcomes = [Outcome.failure(Path(error.filename), None, describe(error)) for error in unlisted]
    for outcome in outcomes:
        _tell(outcome)
    if args.scheduler:
        results = run_on_cluster(job, tasks, args.scheduler)
    else:
        results = run_locally(job, tasks, args.jobs)
    with progress(len(tasks), "file") as advance, contextlib.closing(results):
        for outcome in results:
            outcomes.append(outcome)
            _tell(outcome)
            advance(1)
    return outcomes


def _tell(outcome: Outcome) -> None:
    for warning in outcome.warnings:
        say("warning", warning)
    if outcome.error:
        say("error", outcome.error)
