"""Voxelizing one file. This is what a worker runs, here or on a cluster."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from lanewise import Voxelizer, VoxelStatistics
from lanewise.cli._console import EXPECTED_ERRORS, describe
from lanewise.cli._identity import identity, same_content, same_place
from lanewise.cli._results import ForeignFileError, Record, read_record, write_result
from lanewise.io._atomic import refuse_overwrite
from lanewise.io._formats import is_raw, read
from lanewise.io._request import Array, Request

_RAW_COLUMNS = {"kitti": 4, "nuscenes": 5}  # by the first word of a preset's name
_PRODUCTS = {"hard": "voxels", "mean": "means", "pillars": "pillars"}
KILLED = "its worker was killed, perhaps for lack of memory"


def grid_settings(voxelizer: Voxelizer) -> dict[str, Any]:
    return {
        "voxel_size": list(voxelizer.voxel_size),
        "point_range": list(voxelizer.point_range),
        "max_points": voxelizer.max_points,
        "max_voxels": voxelizer.max_voxels,
        "order": voxelizer.order,
    }


@dataclass
class Outcome:
    """What became of one input."""

    source: Path
    target: Path | None
    status: Literal["done", "skipped", "failed"]
    statistics: dict[str, int] | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None

    @classmethod
    def failure(cls, source: Path, target: Path | None, message: str) -> Outcome:
        named = message if message.startswith(f"{source}: ") else f"{source}: {message}"
        return cls(source, target, "failed", error=named)


@dataclass(frozen=True)
class Job:
    """Everything that is the same for all the files of a run."""

    voxelizer: Voxelizer
    preset: str | None
    mode: str
    legacy: bool
    with_distance: bool
    request: Request
    compress: bool = False
    force: bool = False
    with_z_offset: bool = True
    among: str | None = None  # the suffix of the scans beside which .txt files were found

    def settings(self) -> dict[str, Any]:
        """All that decides the arrays of a result, as it is stored there."""
        request, dtype = self.request, self.request.dtype
        return {
            "preset": self.preset,
            **grid_settings(self.voxelizer),
            "mode": self.mode,
            "legacy": self.legacy,
            "with_distance": self.with_distance,
            # Results from before this option lack the key, and must still count as done.
            **({} if self.with_z_offset else {"with_z_offset": False}),
            "fields": None if request.fields is None else list(request.fields),
            "columns": request.columns,
            "dtype": None if dtype is None else str(dtype) if dtype.names else dtype.str,
        }

    def __call__(self, source: Path, target: Path | None) -> Outcome:
        """Process one file of many: skip it if it is done, and report an error, not raise it."""
        return self.check(source, target) or self.run(source, target)

    def check(self, source: Path, target: Path | None) -> Outcome | None:
        """The outcome of a file that is done or must not be done. This writes nothing."""
        try:
            record = self.finished(source, target) if target and not self.force else None
        except EXPECTED_ERRORS as error:
            return Outcome.failure(source, target, describe(error))
        return Outcome(source, target, "skipped", record.statistics) if record else None

    def run(self, source: Path, target: Path | None) -> Outcome:
        """Process a file that has passed `check`. Running this twice gives the same outcome."""
        try:
            return self.process(source, target)[0]
        except EXPECTED_ERRORS as error:
            return Outcome.failure(source, target, describe(error))

    def process(
        self, source: Path, target: Path | None, *wanted: str
    ) -> tuple[Outcome, Array, dict[str, Any]]:
        """Read, voxelize and write one file. Also returns its points and the `wanted` products."""
        if target:
            refuse_overwrite(source, target)
            origin = identity(source)  # before reading, so that a change meanwhile is noticed later
        points, doubts = self._read(source)
        stored = (_PRODUCTS[self.mode], "coors", "num_points") if target else ()
        names = list(dict.fromkeys(("statistics", *stored, *wanted)))
        layout = self.legacy, self.with_distance, self.with_z_offset
        grouped = self.voxelizer._products("voxelize", points, *names, layout=layout)
        products = dict(zip(names, grouped, strict=True))
        statistics = dict(zip(VoxelStatistics._fields, map(int, grouped[0]), strict=True))
        if not statistics["voxels"]:
            doubts.append(self._why_empty(points))
        if target:
            record = Record(self.settings(), origin, statistics)
            keys = "voxels" if self.mode == "hard" else "features", *stored[1:]
            arrays = {key: products[name] for key, name in zip(keys, stored, strict=True)}
            write_result(target, arrays, record, self.compress)
        warnings = [f"{source}: {doubt}" for doubt in doubts]
        return Outcome(source, target, "done", statistics, warnings), points, products

    def _read(self, source: Path) -> tuple[Array, list[str]]:
        if is_raw(source, self.request):
            likely = _RAW_COLUMNS.get((self.preset or "").partition("-")[0])
            request = replace(self.request, likely_columns=likely, doubts=[])
        else:
            request = replace(self.request, columns=None, dtype=None, doubts=[])
        points = read(source, request)
        stray = self.among and source.suffix.lower() == ".txt" and request.took_by_position
        if stray and not request.doubts:
            request.doubts.append(
                f"has no header and lies among {self.among} files, so it may not be a point cloud; "
                f"--glob '*{self.among}' leaves it out"
            )
        return points, request.doubts

    def finished(self, source: Path, target: Path) -> Record | None:
        """The record of an up-to-date result. Refuses to let anything else's file be replaced."""
        remedy = "choose another output folder, or replace it with --force"
        refuse_overwrite(source, target)
        try:
            record = read_record(target)
        except ForeignFileError as error:
            raise ValueError(f"{target} exists and {error}; {remedy}") from None
        if record is None:
            return None
        unchanged = same_content(record.source, source)
        if not unchanged and not same_place(record.source, source):
            earlier = record.source.get("path")
            raise ValueError(f"{target} is the result of another input, {earlier}; {remedy}")
        return record if unchanged and record.settings == self.settings() else None

    def _why_empty(self, points: Array) -> str:
        if not len(points):
            return "the file holds no points"
        finite = points[np.isfinite(points[:, :3]).all(axis=1), :3]
        if not len(finite):
            return "no point has finite coordinates"
        bounds = self.voxelizer.point_range
        return (
            f"every point is out of range: the cloud spans {_box(finite.min(0), finite.max(0))}, "
            f"and the range is {_box(bounds[:3], bounds[3:])}; set it with --range"
        )


def _box(low: Any, high: Any) -> str:
    return ", ".join(
        f"{axis} {round(float(a), 2):.10g} to {round(float(b), 2):.10g}"
        for axis, a, b in zip("xyz", low, high, strict=True)
    )
