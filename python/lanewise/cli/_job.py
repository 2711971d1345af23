"""What the commands do with one file. A worker runs this, here or on a cluster."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from lanewise import Cloud
from lanewise.cli._console import describe
from lanewise.cli._identity import same_content, same_place
from lanewise.cli._interrupts import stop_if_interrupted
from lanewise.cli._lock import locked
from lanewise.io.files import refuse_overwrite
from lanewise.io.formats import TEXT_SUFFIXES, NotACloudError, ReadOptions, Warn, is_raw, suffix_of
from lanewise.io.messages import printable

KEEP_OR_FORCE = "choose another output folder, or replace it with --force"


class Record(NamedTuple):
    """How a result was made."""

    settings: dict[str, Any]
    source: dict[str, Any]
    statistics: dict[str, int]


class ForeignFileError(ValueError):
    """A file is not a result of the kind and version that this code writes."""

    def __init__(self, path: Path, problem: str = "is not a result of this command") -> None:
        super().__init__(f"{path} exists and {problem}")


@dataclass
class Outcome:
    """What became of one input."""

    source: Path
    target: Path | None
    status: Literal["done", "skipped", "failed"]
    statistics: dict[str, int] | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    reductions: dict[str, str] | None = None  # how `downsample` reduced each field
    stray: bool = False  # whether it failed because it holds something other than points

    @classmethod
    def failure(cls, source: Path, target: Path | None, cause: str | Exception) -> "Outcome":
        stop_if_interrupted()  # A library may have turned Ctrl-C into this error.
        message = printable(cause if isinstance(cause, str) else describe(cause))
        prefix = printable(f"{source}: ")
        error = prefix + message.removeprefix(prefix)
        return cls(source, target, "failed", error=error, stray=isinstance(cause, NotACloudError))


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """The settings that all the files of a run share. Each command has a subclass."""

    SUFFIXES: ClassVar[tuple[str, ...]]  # those that a result may have

    options: ReadOptions
    force: bool = False
    among: str | None = None  # the suffix of the scans beside which tables were found
    merged: list[Path] = field(default_factory=list)  # the files that together give one result
    named: bool = False  # whether the user named the result, and not only its folder
    alone: bool = False  # whether this is a run's only result
    picture: Path | None = None

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Return all that decides a result's content, as its record stores it."""

    @abstractmethod
    def report_rows(self) -> dict[str, str]:
        """Return the statistics that the report shows, with their labels."""

    @abstractmethod
    def result_name(self, source: Path) -> str:
        """Return the name that an input's result gets in an output folder."""

    @abstractmethod
    def is_result(self, path: Path, named: bool, inputs: set[Path], output: Path | None) -> bool:
        """Whether a file that was found, or `named` among the inputs, must be left out of them.

        `inputs` has the `spellings` of all the files and folders that the user gave.
        """

    @abstractmethod
    def record(self, target: Path) -> Record | None:
        """Return the record of a result, or None if it may be written.

        Raises `ForeignFileError` if some other file is in the way.
        """

    @abstractmethod
    def process(self, source: Path, target: Path | None) -> Outcome:
        """Read one file, and write its result if there is a target."""

    def __call__(self, source: Path, target: Path | None, again: bool = False) -> Outcome:
        """Process a file unless it is done and not wanted `again`. Errors are returned."""
        try:
            if target and not again and (record := self.finished(source, target)):
                return Outcome(source, target, "skipped", record.statistics)
            return self.process(source, target)
        except Exception as error:
            return Outcome.failure(source, target, error)

    def reading_settings(self) -> dict[str, Any]:
        options, dtype = self.options, self.options.dtype
        return {
            "fields": options.fields,
            "columns": options.columns,
            "dtype": None if dtype is None else str(dtype) if dtype.names else dtype.str,
        }

    def options_for(self, source: Path) -> ReadOptions:
        """Return the options for one file. `columns` and `dtype` apply to raw files only."""
        raw = is_raw(source, self.options)
        return self.options if raw else replace(self.options, columns=None, dtype=None)

    def check_stray(self, source: Path, facts: Cloud, warn: Warn) -> None:
        """Doubt a table that was found among scans, since it may be about them."""
        if not self.among or suffix_of(source) not in TEXT_SUFFIXES or self.options.fields:
            return
        apart = source.suffix != self.among or re.match("(?i)pose|traj|odom", source.name)
        if apart and any(re.fullmatch(r"(?i)q_?w|yaw|.*\.w", n) for n in facts.header["columns"]):
            raise NotACloudError(f"{source}: has a rotation in each row, so it looks like poses")
        if source.suffix.lower() == ".txt" and facts.header.get("bare"):
            warn(
                f"{source}: has no header and lies among {self.among} files, so it may not be a "
                f"point cloud; --glob '*{self.among}' leaves it out"
            )

    def finished(self, source: Path, target: Path) -> Record | None:
        """Return the record of an up-to-date result, and refuse to replace any other's file."""
        record = self._own_record(source, target)
        if record is None or record.settings != self.settings():
            return None
        edited = same_place(record.source, source) and not same_content(record.source, source)
        return None if edited else record

    @contextlib.contextmanager
    def claim(self, source: Path, target: Path) -> Iterator[None]:
        """Keep other runs from `target`, and refuse what was put there during the work."""
        stop_if_interrupted()
        with locked(target):
            self._own_record(source, target)
            yield

    def _own_record(self, source: Path, target: Path) -> Record | None:
        """Return the record of this input's earlier result, or None if `target` is free to take."""
        if self.force or self.named:
            return None
        refuse_overwrite(source, target)
        try:
            record = self.record(target)
        except ForeignFileError as error:
            raise ValueError(f"{error}; {KEEP_OR_FORCE}") from None
        if record and not any(same(record.source, source) for same in (same_place, same_content)):
            earlier = record.source.get("path")
            raise ValueError(f"{target} is the result of another input, {earlier}; {KEEP_OR_FORCE}")
        return record
