"""Downsampling one file, or several into one."""

import contextlib
import io
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lanewise import Cloud, release_memory
from lanewise.cli import _records
from lanewise.cli._console import progress
from lanewise.cli._identity import identity, spellings
from lanewise.cli._job import Job, Outcome, Record
from lanewise.cli._merge import Merger, WidenedError
from lanewise.cli._plot import draw_downsampled, save_figure
from lanewise.cli._reductions import FieldError, Thinning
from lanewise.io.fields import XYZ, Array
from lanewise.io.files import atomic_write, check_output, require_writable, unchanged
from lanewise.io.formats import (
    TEXT_SUFFIXES,
    WRITE_SUFFIXES,
    Warn,
    is_raw,
    read_chunks,
    suffix_of,
    write_cloud,
)
from lanewise.io.messages import quote

_MEASURES = ("position", "intensity", "colour")
_NEAREST_FORMAT = {".npz": ".npy", ".e57": ".ply", ".feather": ".ply"}
_NEAREST_FORMAT |= {s: s for s in WRITE_SUFFIXES} | dict.fromkeys(TEXT_SUFFIXES, ".csv")


@dataclass(frozen=True)
class DownsampleJob(Job):
    SUFFIXES = WRITE_SUFFIXES

    voxel_size: list[float]
    origin: list[float]
    min_points: int
    rules: dict[str, str]  # the reductions that the user chose, where "" stands for all fields
    suffix: str | None  # that of the results in a folder, if the user chose one
    chunk_points: int = 0
    poses: list[Array] | None = None  # one for each of the merged files

    def settings(self) -> dict[str, Any]:
        grid = {"voxel_size": self.voxel_size, "origin": self.origin, "min_points": self.min_points}
        return {**grid, "reduce": self.rules, **self.reading_settings()}

    def report_rows(self) -> dict[str, str]:
        return {
            "points": "points in",
            "not_finite": "  NaN or infinite",
            "withheld": "  withheld",
            "lost_to_min_points": f"  under min_points ({self.min_points})",
            "voxels": "points out",
        }

    def result_name(self, source: Path) -> str:
        if not self.suffix and source.suffix.lower() not in WRITE_SUFFIXES:
            raw = is_raw(source, self.options)
            return source.name + (".bin" if raw else _NEAREST_FORMAT[suffix_of(source)])
        name = source.stem + (self.suffix or source.suffix)
        # A result has no COPC index, so its name must not promise one.
        return name[:-9] + name[-4:] if name.lower().endswith(".copc.laz") else name

    def is_result(self, path: Path, named: bool, inputs: set[Path], output: Path | None) -> bool:
        """Leave a result out only if this run also reads its input, or writes to its folder."""
        if not os.path.exists(_records.record_path(path)):
            return False
        if output and _lies_in(output, inputs) and _lies_in(path, spellings(output)):
            return True
        return any(_lies_in(source, inputs) for source in _records.recorded_sources(path))

    def record(self, target: Path) -> Record | None:
        return _records.read_record(target)

    def finished(self, source: Path, target: Path) -> Record | None:
        record = super().finished(source, target)
        if record is None or _records.states_reductions(target):
            return record
        # This result is from a time when dtypes chose the reductions. Some fields fared the same.
        with contextlib.closing(self._read(source, bool)) as chunks:
            first = next(chunks)
        thinning = Thinning(first, self.voxel_size, self.origin, self.rules)
        moved = suffix_of(source) != target.suffix.lower()
        if moved and (first.crs or target.suffix.lower() in (".pcd", ".las", ".laz")):
            return None
        for name, meaning in thinning.meanings.items():
            kind = first[name].dtype.kind
            old = "mean" if kind == "f" or meaning in _MEASURES else "mode"
            same = (thinning.how[name] == old and meaning != "normal") or {"", name} & {*self.rules}
            new = kind == "O" or name in (*first.no_data, "withheld")
            if not same or new or (moved and meaning == "colour"):
                return None
        return record

    def process(self, source: Path, target: Path | None) -> Outcome:
        outcome = Outcome(source, target, "done")
        warn, scans = outcome.warnings.append, self.merged or [source]
        if target:
            check_output(source, target)
            if not self.named:
                require_writable(_records.record_path(target))
            # A missing extra or a wrong name is reported before the work.
            nothing = Cloud(dict.fromkeys(XYZ, np.empty(0, np.float32)))
            write_cloud(io.BytesIO(), target, nothing, bool)
        with unchanged(source):
            origin = identity(source) if target and not self.named else {}
            thinning = self._merge(outcome) if self.merged[1:] else self._thin(scans, None, warn)
        release_memory()
        cloud, counts = thinning.result(self.min_points), thinning.grid.counts
        kept, placed = int(counts.sum(where=counts >= self.min_points)), int(counts.sum())
        outcome.reductions, points, withheld = thinning.how, thinning.points, thinning.withheld
        del thinning
        outcome.statistics = {
            "points": points,
            "kept": kept,
            "not_finite": points - withheld - placed,
            "lost_to_min_points": placed - kept,
            "voxels": len(cloud),
            **({"withheld": withheld} if withheld else {}),
        }
        if not kept:
            warn(f"{source}: {self._why_empty(points - withheld, counts)}")
        if self.poses:  # The scanner's frame and viewpoint no longer describe the points.
            cloud = replace(cloud, crs=None, header={"bare": cloud.header.get("bare")})
            if cloud.format == "pcd" and cloud["x"].dtype == np.float64:
                cloud.format = None  # Converting narrows what a pose has widened, or warns.
        if target:
            for name in list(cloud) if target.suffix.lower() not in (".csv", ".npy") else ():
                if cloud[name].dtype.hasobject:
                    warn(f"{source}: {quote(name)} was left out; only .csv and .npy hold words")
                    del cloud.fields[name], outcome.reductions[name]
            record = Record(self.settings(), origin, outcome.statistics)
            with atomic_write(target, partial(self._commit, outcome, target, record)) as file:
                write_cloud(file, target, cloud, warn)
        if self.picture:
            title = f"{len(self.merged):,} files" if self.merged[1:] else source.name
            title += f": {points:,} points in, {len(cloud):,} out"
            figure = draw_downsampled(cloud, counts, self.voxel_size, self.min_points, title)
            save_figure(self.picture, figure)
        return outcome

    @contextlib.contextmanager
    def _commit(
        self, done: Outcome, target: Path, record: Record, file: BinaryIO
    ) -> Iterator[None]:
        """Let a result and its record change together, as other runs see them."""
        with self.claim(done.source, target):
            if not self.named:
                _records.write_record(target, file, record, done.reductions)
            yield
            if self.named:  # An earlier run's record does not describe this file.
                _records.remove_record(target)

    def _read(self, scan: Path, warn: Warn) -> Generator[Cloud, None, None]:
        return read_chunks(scan, self.options_for(scan), warn, self.chunk_points)

    def _merge(self, outcome: Outcome) -> Thinning:
        merger = Merger((self._read(scan, bool) for scan in self.merged), bool(self.poses))
        while True:
            with contextlib.suppress(WidenedError):
                return self._thin(self.merged, merger, outcome.warnings.append)
            outcome.warnings.clear()

    def _thin(self, scans: list[Path], merger: Merger | None, warn: Warn) -> Thinning:
        """Add the scans to one map, and show the progress in scans or in points."""
        thinning = None
        with contextlib.ExitStack() as stack:
            scan_done = stack.enter_context(progress(len(scans), "file")) if merger else bool
            for i, scan in enumerate(scans):
                chunks = self._read(scan, warn)
                try:
                    for number, chunk in enumerate(chunks):
                        if not number:
                            self.check_stray(scan, chunk, warn)
                            count = chunk.header.get("count", 0) * (self.alone and not merger)
                            shown = count > len(chunk) and progress(count, "point")
                            advance = stack.enter_context(shown) if shown else bool
                        if not thinning:
                            first = merger.template(chunk) if merger else chunk
                            thinning = Thinning(first, self.voxel_size, self.origin, self.rules)
                        chunk = merger.fit(thinning.first, i, chunk) if merger else chunk
                        thinning.add(chunk, self.poses[i] if self.poses else None)
                        advance(len(chunk))
                except FieldError as error:
                    raise ValueError(f"{scan}: {error}") from None
                finally:
                    chunks.close()
                scan_done(1)
        assert thinning  # Every file gives a chunk.
        return thinning

    def _why_empty(self, points: int, counts: Array) -> str:
        if not len(counts):
            return "no point has finite coordinates" if points else "the file holds no points"
        return (
            f"no voxel has {self.min_points} points, and the fullest has {counts.max()}; lower "
            "--min-points or raise --voxel-size"
        )


def _lies_in(path: Path, places: set[Path]) -> bool:
    """Whether `path` is one of `places` or lies below one."""
    return any(not places.isdisjoint([own, *own.parents]) for own in spellings(path))
