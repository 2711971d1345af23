"""`lanewise info`."""

import argparse
import importlib.util
import json
import platform
from pathlib import Path

import numpy as np

from lanewise import Voxelizer, __version__, runtime_info
from lanewise.cli import _options
from lanewise.cli._console import say
from lanewise.cli._voxelize_job import grid_settings
from lanewise.io.fields import XYZ, meanings
from lanewise.io.formats import READ_SUFFIXES, read_chunks
from lanewise.io.messages import printable

SUMMARY = "Describe a point cloud file, or else this installation and its presets."
EXAMPLE = "survey.laz --json"
_EXTRAS = {
    "las": ("laspy", "lazrs"),
    "e57": ("pye57",),
    "feather": ("pyarrow",),
    "plot": ("matplotlib",),
    "dask": ("distributed",),
    "torch": ("torch",),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="a point cloud")
    parser.add_argument("--json", action="store_true", help="print JSON")
    _options.add_reading(parser)


def run(args: argparse.Namespace) -> int:
    (_describe_file if args.file else _describe_installation)(args)
    return 0


def _describe_file(args: argparse.Namespace) -> None:
    count, low, high = 0, np.full(3, np.inf), np.full(3, -np.inf)
    for cloud in read_chunks(args.file, _options.reading(args), lambda text: say("warning", text)):
        xyz = np.array([cloud[axis] for axis in XYZ], np.float64)
        count, finite = count + len(cloud), np.isfinite(xyz).all(axis=0)
        low = np.minimum(low, xyz.min(axis=1, where=finite, initial=np.inf))
        high = np.maximum(high, xyz.max(axis=1, where=finite, initial=-np.inf))
    bounds = {"min": low.tolist(), "max": high.tolist()} if low[0] <= high[0] else None
    fields = {
        name: {
            "dtype": "str" if cloud[name].dtype.hasobject else cloud[name].dtype.name,
            "shape": cloud[name].shape[1:],
            "meaning": meaning,
        }
        for name, meaning in meanings(cloud.fields).items()
    }
    facts = {"format": cloud.format, "count": count, "bounds": bounds, "crs": cloud.crs}
    if args.json:
        print(json.dumps({"file": str(args.file), **facts, "fields": fields}, indent=2))
        return
    rows = {"format": cloud.format, "points": count, "coordinate system": cloud.crs or "not stated"}
    for axis, least, most in zip(XYZ if bounds else (), low, high, strict=False):
        rows[axis] = f"{least:.10g} to {most:.10g}"
    print(printable(args.file))
    for label, value in rows.items():
        print(printable(f"  {label:<20}{' '.join(str(value).split())}"))
    print("fields")
    for name, field in fields.items():
        kind = f"{field['dtype']}{list(field['shape']) or ''}"
        print(printable(f"  {name:<19} {kind:<12} {field['meaning']}"))


def _describe_installation(args: argparse.Namespace) -> None:
    facts = {
        "version": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        **runtime_info(),
        "formats": list(READ_SUFFIXES),
    }
    extras = {name: all(map(importlib.util.find_spec, needs)) for name, needs in _EXTRAS.items()}
    presets = {name: grid_settings(Voxelizer.preset(name)) for name in Voxelizer.presets()}
    if args.json:
        print(json.dumps({**facts, "extras": extras, "presets": presets}, indent=2))
        return

    for name, value in facts.items():
        print(f"{name:<22}{_words(value)}")
    print("\nextras")
    for name, installed in extras.items():
        state = "installed" if installed else f"missing: pip install 'lanewise[{name}]'"
        print(f"  {name:<20}{state}")
    row = "{:<24}{:<17}{:<33}{:<12}{}".format
    print("\n" + row("presets", "voxel size", "range", "max points", "max voxels"))
    for name, preset in presets.items():
        keys = ("voxel_size", "point_range", "max_points", "max_voxels")
        print(row(f"  {name}", *(_words(preset[key]) for key in keys)))


def _words(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return " ".join(map(_words, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
