"""Finding the input files, and giving each a result name of its own."""

from __future__ import annotations

import errno
import os
from collections import deque
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from lanewise.cli._results import is_result
from lanewise.io._formats import READERS

Task = tuple[Path, Path | None]  # an input, and where its result goes


def plan(
    inputs: Sequence[Path], output: Path | None, pattern: str | None
) -> tuple[list[Task], list[OSError]]:
    """One task for each file, and the errors of folders that could not be listed.

    A result's name is the input's whole path below the inputs' common folder, plus `.npz`. So no
    two inputs share one, and adding files to a folder never renames the results of others.
    """
    folders = (path if path.is_dir() else path.parent for path in inputs)
    root = os.path.commonpath([os.path.abspath(folder) for folder in folders])
    errors: list[OSError] = []
    sources: dict[str, Path] = {}
    visited: set[tuple[int, int]] = set()
    # Links wait until the real folders are done, so that a file keeps its own name if it has one.
    waiting = deque(inputs)
    while waiting:
        path = waiting.popleft()
        found = _walk(path, pattern, errors, visited, waiting) if os.path.isdir(path) else [path]
        for source in found:
            sources.setdefault(os.path.abspath(source), source)

    tasks: list[Task] = []
    for absolute, source in sources.items():
        target = output / f"{absolute[len(root) :].lstrip(os.sep)}.npz" if output else None
        if target and (other := sources.get(os.path.abspath(target))):
            raise ValueError(
                f"the result of {source} would replace the input {other}; "
                "choose another output folder"
            )
        tasks.append((source, target))
    return tasks, errors


def _walk(
    folder: Path,
    pattern: str | None,
    errors: list[OSError],
    visited: set[tuple[int, int]],
    links: deque[Path],
) -> Iterator[Path]:
    """The point clouds below a folder not yet visited. Links to folders are added to `links`."""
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
        elif _is_input(path, pattern):
            yield path


def _is_input(path: Path, pattern: str | None) -> bool:
    wanted = fnmatchcase(path.name, pattern) if pattern else path.suffix.lower() in READERS
    return wanted and not (path.suffix == ".npz" and path.is_file() and is_result(path))
