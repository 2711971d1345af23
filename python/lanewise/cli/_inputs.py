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


def plan(
    job: Job, inputs: list[Path], output: Path | None, pattern: str | None
) -> tuple[list[Task], list[OSError]]:
    """Return one task for each file, and the errors of folders that could not be listed.

    Raises `ValueError` if there is neither a task nor an error.
    """
    given = {spelling for path in inputs for spelling in spellings(path)}
    search = _Search(pattern)
    sources: dict[str, Path] = {}  # by absolute path
    for source, named in search.files(inputs):
        if job.is_result(source, named, given, output):
            search.passed_over["results"] += 1
        else:
            sources.setdefault(os.path.abspath(source), source)
    if not sources and not search.errors:
        raise ValueError(f"nothing to read in {', '.join(map(str, inputs))}: {search.why_empty()}")
    if output is None:
        return [(source, None) for source in sources.values()], search.errors
    return _with_targets(job, sources, inputs, output), search.errors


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


class _Search:
    """A search of whole trees that visits each folder once, and counts what it passes over."""

    def __init__(self, pattern: str | None) -> None:
        self.errors: list[OSError] = []
        self.passed_over: Counter[str] = Counter()
        self._pattern = pattern
        self._visited: set[tuple[int, int]] = set()
        # Links wait until the real folders are done, so that a file keeps its own path.
        self._waiting: deque[Path] = deque()

    def files(self, inputs: list[Path]) -> Iterator[tuple[Path, bool]]:
        """Yield each file, and whether the user named it rather than a folder above it."""
        self._waiting.extend(inputs)
        while self._waiting:
            path = self._waiting.popleft()
            if os.path.isdir(path):
                yield from ((found, False) for found in self._walk(path))
            else:
                yield path, True

    def why_empty(self) -> str:
        """Say why a finished search gave no input."""
        if not self._pattern:
            unmatched = (
                f"without a known suffix ({' '.join(READ_SUFFIXES)}; --glob takes other names)"
            )
        else:
            hint = " (it matches file names, not paths)" if os.sep in self._pattern else ""
            unmatched = f"that --glob {self._pattern!r} does not match{hint}"
        labels = {
            "results": ("result of this command", "results of this command"),
            "unmatched": (f"file {unmatched}", f"files {unmatched}"),
            "hidden": ("hidden file or folder", "hidden files or folders"),
        }
        parts = [
            f"{count:,} {one if count == 1 else many}"
            for reason, (one, many) in labels.items()
            if (count := self.passed_over[reason])
        ]
        return f"passed over {' and '.join(parts)}" if parts else "there are no files"

    def _entries(self, folder: Path) -> list[os.DirEntry[str]]:
        """List a folder that has not been visited, with its last name first."""
        try:
            status = folder.stat()
            if (status.st_dev, status.st_ino) in self._visited:
                return []
            self._visited.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as listing:
                entries = [entry for entry in listing if entry.name != RECORDS_FOLDER]
        except OSError as error:
            self.errors.append(error)
            return []
        return sorted(entries, key=lambda entry: entry.name, reverse=True)

    def _walk(self, folder: Path) -> Iterator[Path]:
        stack = self._entries(folder)  # A tree may be deeper than Python's own stack.
        while stack:
            entry = stack.pop()
            if entry.name.startswith("."):
                self.passed_over["hidden"] += 1
                continue
            path = Path(entry.path)
            try:
                is_folder = entry.is_dir()
            except OSError as error:
                if error.errno not in (errno.ELOOP, errno.ENOTDIR):
                    self.errors.append(error)
                    continue
                is_folder = False  # The link leads nowhere, which matters only if it names a cloud.
            if is_folder and entry.is_symlink():
                self._waiting.append(path)
            elif is_folder:
                stack += self._entries(path)
            elif self._matches(path):
                yield path
            else:
                self.passed_over["unmatched"] += 1

    def _matches(self, path: Path) -> bool:
        if self._pattern:
            return fnmatchcase(path.name, self._pattern)
        return suffix_of(path) in READ_SUFFIXES
