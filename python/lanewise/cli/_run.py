"""Running a job on one file or on folders, for `voxelize` and `downsample`."""

import argparse
import contextlib
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from lanewise.cli import _report
from lanewise.cli._console import UsageError, progress, say
from lanewise.cli._inputs import Task, plan, usual_suffix
from lanewise.cli._job import Job, Outcome
from lanewise.cli._memory import may_reach_a_limit
from lanewise.cli._names import fitting_path
from lanewise.cli._plot import check_picture
from lanewise.io.files import check_output, make_folder, require_writable
from lanewise.io.formats import ReadOptions, is_raw
from lanewise.io.messages import printable


def run(job: Job, args: argparse.Namespace) -> int:
    """Process the inputs, print the report, and return the exit code."""
    if args.jobs and args.scheduler:
        raise UsageError("--jobs has no effect with --scheduler; give one of them")
    if args.output == "":
        raise UsageError(f"-o is empty; name {_a_file(job)} or a folder")
    one_file = bool(job.merged) or (len(args.inputs) == 1 and not os.path.isdir(args.inputs[0]))
    try:
        outcomes = _outcomes(job, args, one_file)
    except Exception as error:
        if isinstance(error, UsageError) or not (args.json and one_file):
            raise
        outcomes = [Outcome.failure(args.inputs[0], None, error)]
        _tell(outcomes[0])
    if args.json:
        print(_report.as_json(outcomes, job.settings()))
    else:
        name = f"{len(job.merged):,} files, merged" if job.merged[1:] else args.inputs[0]
        print(printable(name) if one_file else _report.files_line(outcomes))
        print(_report.table(outcomes, job.report_rows()))
        if args.output and any(outcome.status != "failed" for outcome in outcomes):
            where = f"wrote {outcomes[0].target}" if one_file else f"results are in {args.output}"
            print(printable(where))
        if args.plot:
            print(f"wrote {printable(args.plot)}")
    return int(any(outcome.status == "failed" for outcome in outcomes))


def _outcomes(job: Job, args: argparse.Namespace, one_file: bool) -> list[Outcome]:
    if one_file:
        args.inputs[0].stat()  # A wrong name comes before any other complaint.
        if args.glob and not job.merged:
            raise UsageError(f"--glob chooses files in a folder, and {args.inputs[0]} is a file")
    if args.plot and (not one_file or args.scheduler):
        raise UsageError("--plot draws one file; give a single file, without --scheduler")
    if args.plot:
        check_picture(args.plot)
    if not one_file:
        return _run_many(job, args, *_plan_folders(job, args))
    source, *_ = sources = job.merged or args.inputs
    _check_raw_options(job.options, sources)
    target = _single_target(job, source, args.output)
    job = replace(job, named=bool(target) and target == Path(args.output), picture=args.plot)
    if args.scheduler:
        return _run_many(job, args, [(source, target)], [])
    call = partial(_run_one, replace(job, alone=True))
    if may_reach_a_limit(*sources):
        from lanewise.cli._workers import run_apart

        return [run_apart(call, (source, target))]
    return [call(source, target)]


def _check_raw_options(options: ReadOptions, sources: list[Path]) -> None:
    given = options.columns or options.dtype is not None
    if given and not any(is_raw(source, options) for source in sources):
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
        return fitting_path(path, job.result_name(source))
    if path.suffix.lower() not in job.SUFFIXES:
        raise UsageError(f"-o takes {_a_file(job)} or a folder, got {output}; end a folder with /")
    return path


def _run_one(job: Job, source: Path, target: Path | None) -> Outcome:
    if job.picture:
        check_output(source, job.picture)
    if target:
        job.finished(source, target)  # A file in the way is refused before the work.
    _tell(outcome := job.process(source, target))
    return outcome


def _plan_folders(job: Job, args: argparse.Namespace) -> tuple[list[Task], list[OSError]]:
    output = Path(args.output) if args.output else None
    like_a_file = output and (output.exists() or output.suffix.lower() in job.SUFFIXES)
    if like_a_file and not os.path.isdir(args.output):
        raise UsageError(f"with a folder or several files, -o must be a folder, not {output}")
    tasks, unlisted = plan(job, args.inputs, output, args.glob)
    if tasks:
        _check_raw_options(job.options, [source for source, _ in tasks])
    if output:
        _prepare_folder(output, tasks, local=not args.scheduler)
    return tasks, unlisted


def _prepare_folder(output: Path, tasks: list[Task], local: bool) -> None:
    """Make the output folder. If it can take no result, raise one error instead of one for each."""
    make_folder(output)
    entries = [output / target.relative_to(output).parts[0] for _, target in tasks if target]
    # A read-only folder may still hold finished results, or folders that can be written. The
    # workers of a cluster may have other rights than this process.
    if local and entries and not any(map(os.path.lexists, entries)):
        require_writable(entries[0])


def _run_many(
    job: Job, args: argparse.Namespace, tasks: list[Task], unlisted: list[OSError]
) -> list[Outcome]:
    # These are imported here because multiprocessing and logging are slow to import.
    from lanewise.cli._cluster import run_on_cluster
    from lanewise.cli._workers import run_locally

    if not args.glob and any(map(os.path.isdir, args.inputs)):
        job = replace(job, among=usual_suffix([source for source, _ in tasks]))
    outcomes = [Outcome.failure(Path(error.filename), None, error) for error in unlisted]
    for outcome in outcomes:
        _tell(outcome)
    if args.scheduler:
        results = run_on_cluster(job, tasks, args.scheduler)
    else:
        results = run_locally(job, tasks, args.jobs)
    with progress(len(tasks), "file") as advance, contextlib.closing(results):
        for outcome in results:
            if outcome.stray and outcome.source not in args.inputs:
                say("warning", f"passed over {outcome.error}")
            else:
                outcomes.append(outcome)
                _tell(outcome)
            advance(1)
    if not outcomes:
        raise ValueError("no input is a point cloud")
    return outcomes


def _tell(outcome: Outcome) -> None:
    for warning in outcome.warnings:
        say("warning", warning)
    if outcome.error:
        say("error", outcome.error)
