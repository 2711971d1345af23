"""Downsampling one file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lanewise._running_grid import RunningGrid
from lanewise.cli._attributes import choose_reductions, converted, from_reduced, to_reduce
from lanewise.cli._console import progress
from lanewise.cli._identity import identity, spellings
from lanewise.cli._job import Drawing, Job, Outcome, Record
from lanewise.cli._plot import draw_downsampled
from lanewise.cli._records import (
    read_record,
    record_path,
    recorded_sources,
    remove_record,
    write_record,
)
from lanewise.io._atomic import check_output, require_writable
from lanewise.io._chunks import read_chunks
from lanewise.io._cloud import Cloud
from lanewise.io._fields import XYZ, Fields, gather
from lanewise.io._formats import is_raw, is_text, unchanged
from lanewise.io._raw import columns_by_name
from lanewise.io._request import Array, ReadError, Request
from lanewise.io._write import WRITERS, writing
from lanewise.io._write_las import load_laspy

_NEAREST_FORMAT = {".npz": ".npy", ".e57": ".ply", ".feather": ".ply"}


@dataclass
class _Reduced:
    """One row for each voxel of a file, before `min_points` is applied."""

    fields: Fields
    counts: Array
    reductions: dict[str, str]
    points: int
    not_finite: int


@dataclass(frozen=True)
class DownsampleJob(Job):
    SUFFIXES = tuple(WRITERS)

    voxel_size: list[float]
    origin: list[float]
    min_points: int
    rules: dict[str, str]  # the reductions that the user chose, where "" stands for all fields
    suffix: str | None  # that of the results in a folder, if the user chose one

    def settings(self) -> dict[str, Any]:
        return {
            "voxel_size": self.voxel_size,
            "origin": self.origin,
            "min_points": self.min_points,
            "reduce": self.rules,
            **self.reading_settings(),
        }

    def losses(self) -> dict[str, str]:
        return {"lost_to_min_points": f"under min_points ({self.min_points})"}

    def result_name(self, source: Path) -> str:
        if self.suffix:
            return source.stem + self.suffix
        if source.suffix.lower() in WRITERS:
            return source.name
        other = ".csv" if is_text(source, self.request) else ".bin"
        return source.name + _NEAREST_FORMAT.get(source.suffix.lower(), other)

    def is_result(self, path: Path, named: bool, inputs: set[Path], output: Path | None) -> bool:
        """Leave a result out only if this run also reads its input, or writes to its folder."""
        if not os.path.exists(record_path(path)):
            return False
        if output and _lies_in(output, inputs) and _lies_in(path, spellings(output)):
            return True
        return any(_lies_in(source, inputs) for source in recorded_sources(path))

    def record(self, target: Path) -> Record | None:
        return read_record(target)

    def process(self, source: Path, target: Path | None) -> Outcome:
        return self._downsample(source, target, shown=False)[0]

    def process_alone(
        self, source: Path, target: Path | None, drawn: bool
    ) -> tuple[Outcome, Drawing]:
        outcome, reduced = self._downsample(source, target, shown=True)

        def drawing() -> Any:
            xy = gather([reduced.fields["x"], reduced.fields["y"]])
            grid = self.voxel_size, self.origin, self.min_points
            return draw_downsampled(xy, reduced.counts, *grid, source.name, reduced.points)

        return outcome, drawing

    def _downsample(
        self, source: Path, target: Path | None, shown: bool
    ) -> tuple[Outcome, _Reduced]:
        if target:
            check_output(source, target)
            if not self.named:
                require_writable(record_path(target))
            if target.suffix.lower() in (".las", ".laz"):
                load_laspy(target)  # A missing extra is reported before the work.
        request = self.request_for(source)
        try:
            with unchanged(source):
                origin = identity(source) if target and not self.named else {}
                reduced = self._reduce(source, request, shown)
        except ReadError:
            raise
        except (ValueError, OverflowError) as error:
            message = str(error)
            if message.startswith("the point at index"):  # The remedy names the command's options.
                message = f"{message.partition(';')[0]}; raise --voxel-size, or move --origin"
            raise ValueError(f"{source}: {message}") from None

        kept = reduced.counts >= self.min_points
        statistics = {
            "points": reduced.points,
            "kept": int(reduced.counts[kept].sum()),
            "not_finite": reduced.not_finite,
            "lost_to_min_points": int(reduced.counts[~kept].sum()),
            "voxels": int(kept.sum()),
        }
        doubts = self.doubts_after(source, request)
        if not statistics["voxels"]:
            doubts.append(self._why_empty(reduced))
        if target:
            fields = {n: v if kept.all() else v[kept] for n, v in reduced.fields.items()}
            cloud = self._cloud(fields, source, target, request)
            record = Record(self.settings(), origin, statistics)
            with writing(target, cloud, partial(self._commit, source, target, record)):
                pass
        warnings = [f"{source}: {doubt}" for doubt in doubts]
        outcome = Outcome(source, target, "done", statistics, warnings, None, reduced.reductions)
        return outcome, reduced

    @contextlib.contextmanager
    def _commit(self, source: Path, target: Path, record: Record, file: BinaryIO) -> Iterator[None]:
        """Let a result and its record change together, as other runs see them."""
        with self.claim(source, target):
            if not self.named:
                write_record(target, file, record)
            yield
            if self.named:  # An earlier run's record does not describe this file.
                remove_record(target)

    def _reduce(self, source: Path, request: Request, shown: bool) -> _Reduced:
        grid, advance = None, None
        with contextlib.ExitStack() as stack:
            for chunk in stack.enter_context(contextlib.closing(read_chunks(source, request))):
                if grid is None:
                    how = choose_reductions(chunk, self.rules, request.gapped_integers)
                    stored = {name: values[:0].copy() for name, values in chunk.items()}
                    grid = RunningGrid(self.voxel_size, self.origin, how)
                    if shown and request.count and request.count > (request.chunk_points or 0):
                        advance = stack.enter_context(progress(request.count, "point"))
                xyz = gather([chunk[axis] for axis in XYZ])
                grid.add(xyz, {n: to_reduce(n, values, how[n]) for n, values in chunk.items()})
                if advance:
                    advance(len(xyz))
        assert grid is not None
        fields = {n: from_reduced(n, values, stored[n]) for n, values in grid.finish().items()}
        return _Reduced(fields, grid.counts, how, grid.points, grid.skipped)

    def _cloud(self, fields: Fields, source: Path, target: Path, request: Request) -> Cloud:
        """Prepare the reduced fields for the target's format."""
        header, doubts = request.header, request.doubts
        # A raw result with the layout of its raw input needs no warning on how to read it back.
        whole_rows = is_raw(source, request) and header.get("bare") and request.fields is None
        header["same_layout"] = whole_rows and columns_by_name(source) == columns_by_name(target)
        if "las" in header and target.suffix.lower() not in (".las", ".laz"):
            records = [*header["las"].vlrs, *header["las"].evlrs]
            if any(record.user_id == "LASF_Projection" for record in records):
                doubts.append(f"a {target.suffix} file cannot store its coordinate system")
        return Cloud(converted(fields, source.suffix, target.suffix, doubts), header, doubts)

    def _why_empty(self, reduced: _Reduced) -> str:
        if not reduced.points:
            return "the file holds no points"
        if not len(reduced.counts):
            return "no point has finite coordinates"
        return (
            f"no voxel has {self.min_points} points, and the fullest has "
            f"{int(np.max(reduced.counts))}; lower --min-points or raise --voxel-size"
        )


def _lies_in(path: Path, places: set[Path]) -> bool:
    """Whether `path` is one of `places` or lies below one."""
    return any(not places.isdisjoint([own, *own.parents]) for own in spellings(path))
