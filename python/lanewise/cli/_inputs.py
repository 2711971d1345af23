"""Finding the input files, and giving each a result name of its own."""

import errno
import os
from collections import Counter, deque
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from lanewise.cli._identity import spellings
from lanewise.cli._job import Job
from lanewise.cli._names import fitting_path
from lanewise.cli._records import RECORDS_FOLDER
from lanewise.io.formats import READ_SUFFIXES, TEXT_SUFFIXES, suffix_of

Task = tuple[Path, Path | None]  # an input, and where its result goes
_UNKNOWN = f"without a known suffix ({' '.join(READ_SUFFIXES)}; --glob takes other names)"


def plan(
    job: Job, inputs: list[Path], output: Path | None, pattern: str | None
) -> tuple[list[Task], list[OSError]]:
    """Return one task for each file, and the errors of folders that could not be listed.

    Raises `ValueError` if there is neither a task nor an error.
    """
    given = {spelling for path in inputs for spelling in spellings(path)}
    hint = " (it matches file names, not paths)" if os.sep in (pattern or "") else ""
    unmatched = f"that --glob {pattern!r} does not match{hint}" if pattern else _UNKNOWN
    errors: list[OSError] = []
    passed_over: Counter[str] = Counter()  # by what they are, where \0 stands for a plural's s
    sources: dict[str, Path] = {}  # by absolute path
    for path, named in _walk(inputs, errors):
        fits = fnmatchcase(path.name, pattern) if pattern else suffix_of(path) in READ_SUFFIXES
        if not named and path.name.startswith("."):
            passed_over["hidden file\0 or folder\0"] += 1
        elif not (named or fits):
            passed_over[f"file\0 {unmatched}"] += 1
        elif job.is_result(path, named, given, output):
            passed_over["result\0 of this command"] += 1
        else:
            sources.setdefault(os.path.abspath(path), path)
    if not sources and not errors:
        parts = [f"{n:,} {what}".replace("\0", "s" * (n > 1)) for what, n in passed_over.items()]
        reason = f"passed over {' and '.join(parts)}" if parts else "there are no files"
        raise ValueError(f"nothing to read in {', '.join(map(str, inputs))}: {reason}")
    if output is None:
        return [(source, None) for source in sources.values()], errors
    return _with_targets(job, sources, inputs, output), errors


def usual_suffix(sources: list[Path]) -> str | None:
    """Return the suffix of a folder's scans. Tables may be other data, and .txt files often are."""
    counts = Counter(source.suffix for source in sources if source.suffix.lower() != ".txt")
    return max(counts, key=lambda s: (s.lower() not in TEXT_SUFFIXES, counts[s]), default=None)


def _with_targets(
    job: Job, sources: dict[str, Path], inputs: list[Path], output: Path
) -> list[Task]:
    """Give each source the path of its result, and refuse paths that collide.

    A result's path is its input's path below the inputs' common folder, with the name that the job
    gives it. So adding files to a folder never renames the results of others.
    """
    folders = (path if path.is_dir() else path.parent for path in inputs)
    root = os.path.commonpath([os.path.abspath(folder) for folder in folders])
    files = {key: source for source in sources.values() if (key := _file_key(source))}
    targets: dict[Path, Path] = {}
    for absolute, source in sources.items():
        folder = (output / absolute[len(root) :].lstrip(os.sep)).parent
        target = fitting_path(folder, job.result_name(source))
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
    return [(source, target) for target, source in targets.items()]


def _file_key(path: Path) -> tuple[int, int] | None:
    """Return what all the paths to one file share, or None if this path leads to no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _walk(inputs: list[Path], errors: list[OSError]) -> Iterator[tuple[Path, bool]]:
    """Yield each file and each hidden folder, and whether the user named it.

    Each folder is visited once. Links wait for the real folders, so that a file keeps its own path.
    """
    waiting, visited = deque(inputs), set()

    def entries(folder: Path) -> list[os.DirEntry[str]]:
        """List a folder that has not been visited, with its last name first."""
        if (key := _file_key(folder) or folder) in visited:
            return []
        visited.add(key)
        try:
            with os.scandir(folder) as listing:
                found = [entry for entry in listing if entry.name != RECORDS_FOLDER]
        except OSError as error:
            errors.append(error)
            return []
        return sorted(found, key=lambda entry: entry.name, reverse=True)

    while waiting:
        if not os.path.isdir(path := waiting.popleft()):
            yield path, True
            continue
        stack = entries(path)  # A tree may be deeper than Python's own stack.
        while stack:
            path = Path(entry := stack.pop())
            try:
                is_folder = not entry.name.startswith(".") and entry.is_dir()
            except OSError as error:
                if error.errno not in (errno.ELOOP, errno.ENOTDIR):
                    errors.append(error)
                    continue
                is_folder = False  # The link leads nowhere, which matters only if it names a cloud.
            if not is_folder:
                yield path, False
            elif entry.is_symlink():
                waiting.append(path)
            else:
                stack += entries(path)
