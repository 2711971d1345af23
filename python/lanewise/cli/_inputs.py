"""Finding the input files, and giving each a result name of its own."""

from __future__ import annotations

import errno
import os
from collections import deque
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from lanewise.cli._identity import spellings
from lanewise.cli._job import Job
from lanewise.io._formats import READERS

Task = tuple[Path, Path | None]  # an input, and where its result goes


def plan(
    job: Job, inputs: list[Path], output: Path | None, pattern: str | None
) -> tuple[list[Task], list[OSError]]:
    """Return one task for each file, and the errors of folders that could not be listed.

    A result's path is its input's path below the inputs' common folder, with the name that the job
    gives it. So adding files to a folder never renames the results of others.
    """
    folders = (path if path.is_dir() else path.parent for path in inputs)
    root = os.path.commonpath([os.path.abspath(folder) for folder in folders])
    given = {spelling for path in inputs for spelling in spellings(path)}
    errors: list[OSError] = []
    sources: dict[str, Path] = {}
    visited: set[tuple[int, int]] = set()
    # Links wait until the real folders are done, so that a file keeps its own name if it has one.
    waiting = deque(inputs)
    while waiting:
        path = waiting.popleft()
        named = not os.path.isdir(path)
        for source in [path] if named else _walk(path, pattern, errors, visited, waiting):
            if not job.is_result(source, named, given, output):
                sources.setdefault(os.path.abspath(source), source)
    if output is None:
        return [(source, None) for source in sources.values()], errors

    files = {key: source for source in sources.values() if (key := _file_key(source))}
    targets: dict[Path, Path] = {}
    for absolute, source in sources.items():
        target = (output / absolute[len(root) :].lstrip(os.sep)).with_name(job.result_name(source))
        # A link may lead to another input. The job itself refuses one that leads to its own.
        key = _file_key(target)
        linked = files.get(key) if key and key != _file_key(source) else None
        if other := sources.get(os.path.abspath(target), linked):
            raise ValueError(
                f"the result of {source} would replace the input {other}; "
                "choose another output folder"
            )
        if (other := targets.setdefault(target, source)) is not source:
            raise ValueError(
                f"{other} and {source} would both give {target}; rename one, or choose with --glob"
            )
    return [(source, target) for target, source in targets.items()], errors


def _file_key(path: Path) -> tuple[int, int] | None:
    """Return what all the paths to one file share, or None if this path leads to no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _walk(
    folder: Path,
    pattern: str | None,
    errors: list[OSError],
    visited: set[tuple[int, int]],
    links: deque[Path],
) -> Iterator[Path]:
    """Yield the clouds below a folder not yet visited, and add links to folders to `links`."""
    try:
        status = folder.stat()
        if (status.st_dev, status.st_ino) in visited:
            return
        visited.add((status.st_dev, status.st_ino))
        with os.scandir(folder) as listing:
            entries = sorted((e.name, e) for e in listing if not e.name.startswith("."))
    except OSError as error:
        errors.append(error)
        return
    for name, entry in entries:
        path = folder / name
        try:
            is_folder = entry.is_dir()
        except OSError as error:
            if error.errno not in (errno.ELOOP, errno.ENOTDIR):
                errors.append(error)
                continue
            is_folder = False  # The link leads nowhere, which matters only if it names a cloud.
        if is_folder and entry.is_symlink():
            links.append(path)
        elif is_folder:
            yield from _walk(path, pattern, errors, visited, links)
        elif fnmatchcase(name, pattern) if pattern else path.suffix.lower() in READERS:
            yield path
