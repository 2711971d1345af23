"""Voxelizing one file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lanewise import Voxelizer, VoxelStatistics
from lanewise.cli._identity import identity
from lanewise.cli._job import Job, Outcome, Record
from lanewise.cli._plot import PRODUCTS, draw, save_figure
from lanewise.cli._results import is_result, read_record, refuse_edits, write_result
from lanewise.io.fields import Array
from lanewise.io.files import atomic_write, check_output, unchanged
from lanewise.io.formats import read_matrix

_PRODUCTS = {"hard": "voxels", "mean": "means", "pillars": "pillars"}


def grid_settings(voxelizer: Voxelizer) -> dict[str, Any]:
    return {
        "voxel_size": list(voxelizer.voxel_size),
        "point_range": list(voxelizer.point_range),
        "max_points": voxelizer.max_points,
        "max_voxels": voxelizer.max_voxels,
        "order": voxelizer.order,
    }


@dataclass(frozen=True)
class VoxelizeJob(Job):
    SUFFIXES = (".npz",)

    voxelizer: Voxelizer
    preset: str | None
    mode: str
    legacy: bool
    with_distance: bool
    compress: bool = False
    with_z_offset: bool = True

    def settings(self) -> dict[str, Any]:
        return {
            "preset": self.preset,
            **grid_settings(self.voxelizer),
            "mode": self.mode,
            "legacy": self.legacy,
            "with_distance": self.with_distance,
            # Results from before this option lack the key, and must still count as done.
            **({} if self.with_z_offset else {"with_z_offset": False}),
            **self.reading_settings(),
        }

    def report_rows(self) -> dict[str, str]:
        return {
            "points": "points",
            "kept": "  kept",
            "not_finite": "  NaN or infinite",
            "out_of_range": "  out of range",
            "lost_to_max_points": f"  over max_points ({self.voxelizer.max_points})",
            "lost_to_max_voxels": f"  over max_voxels ({self.voxelizer.max_voxels or 'none'})",
            "voxels": "voxels",
        }

    def result_name(self, source: Path) -> str:
        return f"{source.name}.npz"

    def is_result(self, path: Path, named: bool, inputs: set[Path], output: Path | None) -> bool:
        return not named and path.suffix == ".npz" and path.is_file() and is_result(path)

    def record(self, target: Path) -> Record | None:
        return read_record(target)

    def process(self, source: Path, target: Path | None) -> Outcome:
        warnings: list[str] = []
        if target:
            check_output(source, target)
            if not (self.force or self.named):
                refuse_edits(target)
        with unchanged(source):
            origin = identity(source) if target else {}
            points, facts = read_matrix(source, self.options_for(source), warnings.append)
        self.check_stray(source, facts, warnings.append)
        stored = (_PRODUCTS[self.mode], "coors", "num_points") if target else ()
        names = list(dict.fromkeys(("statistics", *stored, *(PRODUCTS if self.picture else ()))))
        layout = self.legacy, self.with_distance, self.with_z_offset
        grouped = self.voxelizer._products("voxelize", points, *names, layout=layout)
        products = dict(zip(names, grouped, strict=True))
        statistics = dict(zip(VoxelStatistics._fields, map(int, grouped[0]), strict=True))
        if not statistics["voxels"]:
            warnings.append(f"{source}: {self._why_empty(points)}")
        if target:
            record = Record(self.settings(), origin, statistics)
            keys = "voxels" if self.mode == "hard" else "features", *stored[1:]
            arrays = {key: products[name] for key, name in zip(keys, stored, strict=True)}
            with atomic_write(target, lambda _: self.claim(source, target)) as file:
                write_result(file, arrays, record, self.compress)
        if self.picture:
            save_figure(self.picture, draw(points, self.voxelizer, source.name, products))
        return Outcome(source, target, "done", statistics, warnings)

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
