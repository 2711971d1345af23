"""Finding the input files, and giving each a result name of its own."""

from __future__ import annotations

import os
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
    for path in inputs:
        for source in _walk(path, pattern, errors, ()) if path.is_dir() else [path]:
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
    folder: Path, pattern: str | None, errors: list[OSError], above: tuple[str, ...]
) -> Iterator[Path]:
    """The point clouds below a folder in name order. Follows links, but not in circles."""
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted((e.name, e.is_dir()) for e in listing if not e.name.startswith("."))
    except OSError as error:
        errors.append(error)
        return
    for name, is_folder in entries:
        path = folder / name
        if is_folder:
            yield from _walk(path, pattern, errors, (*above, real))
            continue
        wanted = fnmatchcase(name, pattern) if pattern else path.suffix.lower() in READERS
        if wanted and not (path.suffix == ".npz" and path.is_file() and is_result(path)):
            yield path
