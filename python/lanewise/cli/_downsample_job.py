"""Downsampling one file, or several into one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lanewise import VoxelMap, release_memory
from lanewise.cli._attributes import (
    choose_reductions,
    converted,
    from_reduced,
    to_reduce,
    turn_normals,
)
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
from lanewise.io._cloud import Cloud, holds
from lanewise.io._fields import XYZ, Fields
from lanewise.io._formats import is_raw, is_text, unchanged
from lanewise.io._raw import columns_by_name
from lanewise.io._request import Array, Request, quote
from lanewise.io._write import WRITERS, writing
from lanewise.io._write_las import load_laspy

_NEAREST_FORMAT = {".npz": ".npy", ".e57": ".ply", ".feather": ".ply"}


@dataclass(frozen=True)
class DownsampleJob(Job):
    SUFFIXES = tuple(WRITERS)

    voxel_size: list[float]
    origin: list[float]
    min_points: int
    rules: dict[str, str]  # the reductions that the user chose, where "" stands for all fields
    suffix: str | None  # that of the results in a folder, if the user chose one
    poses: list[Array] | None = None  # one for each of the merged files

    def settings(self) -> dict[str, Any]:
        return {
            "voxel_size": self.voxel_size,
            "origin": self.origin,
            "min_points": self.min_points,
            "reduce": self.rules,
            **self.reading_settings(),
        }

    def report_rows(self) -> dict[str, str]:
        return {
            "points": "points in",
            "not_finite": "  NaN or infinite",
            "lost_to_min_points": f"  under min_points ({self.min_points})",
            "voxels": "points out",
        }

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
        return self._downsample(source, target, shown=True)

    def _downsample(
        self, source: Path, target: Path | None, shown: bool
    ) -> tuple[Outcome, Drawing]:
        if target:
            check_output(source, target)
            if not self.named:
                require_writable(record_path(target))
            if target.suffix.lower() in (".las", ".laz"):
                load_laspy(target)  # A missing extra is reported before the work.
        requests = [self.request_for(scan) for scan in self.merged or [source]]
        with unchanged(source):
            origin = identity(source) if target and not self.named else {}
            fields, counts, reductions, points = self._reduce(source, requests, shown)

        kept, finite = int(counts.sum(where=counts >= self.min_points)), int(counts.sum())
        statistics = {
            "points": points,
            "kept": kept,
            "not_finite": points - finite,
            "lost_to_min_points": finite - kept,
            "voxels": len(fields["x"]),
        }
        doubts = [self.doubts_after(source, requests[0]), *(r.doubts for r in requests[1:])]
        if not kept:
            doubts[0].append(self._why_empty(points, counts))
        if target:
            cloud = self._cloud(fields, source, target, requests[0])
            record = Record(self.settings(), origin, statistics)
            with writing(target, cloud, partial(self._commit, source, target, record)):
                pass
        each = zip(self.merged or [source], doubts, strict=True)
        warnings = [f"{scan}: {doubt}" for scan, own in each for doubt in own]
        title = f"{len(self.merged):,} files" if self.merged[1:] else source.name
        title += f": {points:,} points in, {len(fields['x']):,} out"
        drawing = partial(draw_downsampled, fields, counts, self.voxel_size, self.min_points, title)
        return Outcome(source, target, "done", statistics, warnings, None, reductions), drawing

    @contextlib.contextmanager
    def _commit(self, source: Path, target: Path, record: Record, file: BinaryIO) -> Iterator[None]:
        """Let a result and its record change together, as other runs see them."""
        with self.claim(source, target):
            if not self.named:
                write_record(target, file, record)
            yield
            if self.named:  # An earlier run's record does not describe this file.
                remove_record(target)

    def _reduce(
        self, source: Path, requests: list[Request], shown: bool
    ) -> tuple[Fields, Array, dict[str, Any], int]:
        """Return the result, every voxel's count, the reductions, and the number of points read."""
        how: dict[str, Any] = {}
        points = 0
        with contextlib.closing(self._chunks(source, requests, shown)) as chunks:
            for scan, chunk, pose in chunks:
                try:
                    if not how:
                        how = choose_reductions(chunk, self.rules, requests[0].gapped_integers)
                        stored = {name: values[:0].copy() for name, values in chunk.items()}
                        grid = VoxelMap(self.voxel_size, origin=self.origin, reduce=how)
                    self._add(grid, _like(stored, chunk), how, pose)
                except ValueError as error:
                    raise ValueError(f"{scan}: {error}") from None
                points += len(chunk["x"])
        release_memory()
        result = grid.points(self.min_points)
        fields = {name: from_reduced(name, result[name], stored[name]) for name in how}
        return fields, grid.counts, how, points

    def _chunks(
        self, source: Path, requests: list[Request], shown: bool
    ) -> Generator[tuple[Path, Fields, Array | None]]:
        with contextlib.ExitStack() as stack:
            advance, several = None, len(requests) > 1
            scan_done = stack.enter_context(progress(len(requests), "file")) if several else None
            for i, (scan, request) in enumerate(
                zip(self.merged or [source], requests, strict=True)
            ):
                with unchanged(scan), contextlib.closing(read_chunks(scan, request)) as chunks:
                    for chunk in chunks:
                        count = request.count or 0
                        if (
                            shown
                            and not (advance or several)
                            and count > (request.chunk_points or 0)
                        ):
                            advance = stack.enter_context(progress(count, "point"))
                        yield scan, chunk, self.poses[i] if self.poses else None
                        if advance:
                            advance(len(chunk["x"]))
                if scan_done:
                    scan_done(1)

    def _add(self, grid: VoxelMap, chunk: Fields, how: dict[str, str], pose: Array | None) -> None:
        if pose is not None:
            chunk |= {a: chunk[a].astype(float) for a in XYZ if chunk[a].dtype.kind != "f"}
            turn_normals(chunk, pose[:3, :3])
        try:
            grid.add({n: to_reduce(n, values, how[n]) for n, values in chunk.items()}, pose=pose)
        except ValueError:  # The fields and the pose have been checked, so only the grid is left.
            far = max(
                np.abs(chunk[a], dtype=float).max(where=np.isfinite(chunk[a]), initial=0)
                for a in XYZ
            )
            raise ValueError(
                f"its coordinates reach {far:g}, and the grid ends 2^31 voxels from its origin; "
                "raise --voxel-size, or move --origin"
            ) from None

    def _cloud(self, fields: Fields, source: Path, target: Path, request: Request) -> Cloud:
        """Prepare the reduced fields for the target's format."""
        header, doubts = request.header, request.doubts
        if self.poses:  # The scanner's frame and viewpoint no longer describe the points.
            header = {"bare": header.get("bare")}
        # A raw result with the layout of its raw input needs no warning on how to read it back.
        whole_rows = is_raw(source, request) and header.get("bare") and request.fields is None
        header["same_layout"] = whole_rows and columns_by_name(source) == columns_by_name(target)
        if "las" in header and target.suffix.lower() not in (".las", ".laz"):
            records = [*header["las"].vlrs, *header["las"].evlrs]
            if any(record.user_id == "LASF_Projection" for record in records):
                doubts.append(f"a {target.suffix} file cannot store its coordinate system")
        return Cloud(converted(fields, source.suffix, target.suffix, doubts), header, doubts)

    def _why_empty(self, points: int, counts: Array) -> str:
        if not points:
            return "the file holds no points"
        if not len(counts):
            return "no point has finite coordinates"
        return (
            f"no voxel has {self.min_points} points, and the fullest has "
            f"{int(np.max(counts))}; lower --min-points or raise --voxel-size"
        )


def _like(first: Fields, chunk: Fields) -> Fields:
    """Give a chunk the dtypes of the first, which may be of another file."""
    if chunk.keys() != first.keys():
        raise ValueError(
            f"has the fields {quote(', '.join(chunk))}, and the first file has "
            f"{quote(', '.join(first))}; choose those that all have with --fields"
        )
    for name, values in chunk.items():
        wanted = first[name].dtype
        if values.shape[1:] != first[name].shape[1:] or (
            values.dtype != wanted and not holds(wanted, values)
        ):
            raise ValueError(f"its {quote(name)} does not fit the first file's, which is {wanted}")
    return {name: values.astype(first[name].dtype, copy=False) for name, values in chunk.items()}


def _lies_in(path: Path, places: set[Path]) -> bool:
    """Whether `path` is one of `places` or lies below one."""
    return any(not places.isdisjoint([own, *own.parents]) for own in spellings(path))
