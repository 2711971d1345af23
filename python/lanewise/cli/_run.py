"""The options and the course of a run that `voxelize` and `downsample` share."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from lanewise.cli import _report
from lanewise.cli._console import EXPECTED_ERRORS, UsageError, describe, positive, progress, say
from lanewise.cli._inputs import Task, plan
from lanewise.cli._job import Job, Outcome
from lanewise.cli._plot import check_picture, save_figure
from lanewise.io._atomic import refuse_overwrite
from lanewise.io._formats import READERS, is_raw
from lanewise.io._request import Request

AddArgument = Callable[..., argparse.Action]


def _fields(text: str) -> list[str | int]:
    names = [name.strip() for name in text.split(",")]
    if len(names) < 3 or not all(names):
        raise argparse.ArgumentTypeError(f"wanted three or more, such as x,y,z; got {text!r}")
    return [int(name) if name.isdecimal() else name for name in names]


def add_inputs(parser: argparse.ArgumentParser) -> argparse.Action:
    return parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help=f"a folder, or {' '.join(READERS)}"
    )


def add_reading_options(add: AddArgument) -> None:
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


def add_report_options(add: AddArgument) -> None:
    add("--plot", type=Path, metavar="PICTURE", help="draw one file's result (.png, .svg, .pdf)")
    add("--json", action="store_true", help="print the report as JSON")


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("many files").add_argument
    add("-j", "--jobs", type=positive, metavar="N", help="processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    add("--force", action="store_true", help="redo finished work, and replace what is in the way")


def checked_request(args: argparse.Namespace) -> Request:
    try:
        return Request.checked(
            args.fields,
            args.columns,
            args.dtype,
            max_line_length=args.max_line_length,
            max_expanded_bytes=args.max_expanded_bytes,
        )
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(str(error)) from None


def run(job: Job, args: argparse.Namespace) -> int:
    """Process the inputs, print the report, and return the exit code."""
    if args.jobs and args.scheduler:
        raise UsageError("--jobs has no effect with --scheduler; give one of them")
    if args.output == "":
        raise UsageError(f"-o is empty; name {_a_file(job)} or a folder")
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
        print(_report.table(outcomes, job.losses()))
        if args.output and any(outcome.status != "failed" for outcome in outcomes):
            print(f"wrote {outcomes[0].target}" if one_file else f"results are in {args.output}")
        if args.plot:
            print(f"wrote {args.plot}")
    return int(any(outcome.status == "failed" for outcome in outcomes))


def _outcomes(job: Job, args: argparse.Namespace, one_file: bool) -> list[Outcome]:
    if one_file:
        args.inputs[0].stat()  # A wrong name comes before any other complaint.
        if args.glob:
            raise UsageError(f"--glob chooses files in a folder, and {args.inputs[0]} is a file")
    if args.plot and (not one_file or args.scheduler):
        raise UsageError("--plot draws one file; give a single file, without --scheduler")
    if not one_file:
        return _run_many(job, args, *_plan_folders(job, args))
    source = args.inputs[0]
    _check_raw_options(job.request, [source])
    target = _single_target(job, source, args.output)
    job = replace(job, named=bool(target) and target == Path(args.output))
    if args.scheduler:
        return _run_many(job, args, [(source, target)], [])
    return [_run_one(job, source, target, args.plot)]


def _check_raw_options(request: Request, sources: list[Path]) -> None:
    given = request.columns or request.dtype is not None
    if given and not any(is_raw(source, request) for source in sources):
        raise UsageError(
            "--columns and --dtype describe raw files, and no input is one; use --fields"
        )


def _a_file(job: Job) -> str:
    *others, last = job.SUFFIXES
    return f"a {', '.join(others)} or {last} file" if others else f"a {last} file"


def _single_target(job: Job, source: Path, output: str | None) -> Path | None:
    if output is None:
        return None
    path = Path(output)
    if path.is_dir() or output.endswith(os.sep) or not path.suffix:
        return path / job.result_name(source)
    if path.suffix.lower() not in job.SUFFIXES:
        raise UsageError(f"-o takes {_a_file(job)} or a folder, got {output}; end a folder with /")
    return path


def _run_one(job: Job, source: Path, target: Path | None, picture: Path | None) -> Outcome:
    if picture:
        check_picture(picture)
        refuse_overwrite(source, picture)
    if target and not job.named and not job.force:
        job.finished(source, target)  # The user did not name this file, so it may be another's.
    outcome, drawing = job.process_alone(source, target, drawn=bool(picture))
    _tell(outcome)
    if picture:
        save_figure(picture, drawing())
    return outcome


def _plan_folders(job: Job, args: argparse.Namespace) -> tuple[list[Task], list[OSError]]:
    output = Path(args.output) if args.output else None
    if (
        output
        and not output.is_dir()
        and (output.exists() or output.suffix.lower() in job.SUFFIXES)
    ):
        raise UsageError(f"with a folder or several files, -o must be a folder, not {output}")
    tasks, unlisted = plan(job, args.inputs, output, args.glob)
    if not tasks and not unlisted:
        kinds = args.glob or " ".join(READERS)
        raise ValueError(f"found no point clouds ({kinds}) in {', '.join(map(str, args.inputs))}")
    if tasks:
        _check_raw_options(job.request, [source for source, _ in tasks])
    if output:
        output.mkdir(parents=True, exist_ok=True)  # This gives one error, not one for every file.
    return tasks, unlisted


def _run_many(
    job: Job, args: argparse.Namespace, tasks: list[Task], unlisted: list[OSError]
) -> list[Outcome]:
    # These are imported here because multiprocessing and logging are slow to import.
    from lanewise.cli._cluster import run_on_cluster
    from lanewise.cli._workers import run_locally

    if not args.glob and any(map(os.path.isdir, args.inputs)):
        suffixes = Counter(s.suffix for s, _ in tasks if s.suffix.lower() != ".txt")
        job = replace(job, among=max(suffixes, key=suffixes.__getitem__, default=None))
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
