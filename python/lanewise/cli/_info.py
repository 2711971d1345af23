"""`lanewise info`."""

from __future__ import annotations

import argparse
import importlib.util
import json
import platform

import numpy as np

from lanewise import Voxelizer, __version__, runtime_info
from lanewise.cli._voxelize_job import grid_settings
from lanewise.io._formats import READERS

SUMMARY = "Show the version, instruction set, threads, extras and presets."
_EXTRAS = {
    "las": ("laspy", "lazrs"),
    "e57": ("pye57",),
    "feather": ("pyarrow",),
    "plot": ("matplotlib",),
    "dask": ("distributed",),
    "torch": ("torch",),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    facts = {
        "version": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        **runtime_info(),
        "formats": list(READERS),
    }
    extras = {name: all(map(importlib.util.find_spec, needs)) for name, needs in _EXTRAS.items()}
    presets = {name: grid_settings(Voxelizer.preset(name)) for name in Voxelizer.presets()}
    if args.json:
        print(json.dumps({**facts, "extras": extras, "presets": presets}, indent=2))
        return 0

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
    return 0


def _words(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return " ".join(map(_words, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
