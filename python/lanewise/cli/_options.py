"""The options that several commands share."""

import argparse
import contextlib
import math
import os
from pathlib import Path

from lanewise.cli._console import UsageError, output_name, positive
from lanewise.io.formats import READ_SUFFIXES, ReadOptions


def _fields(text: str) -> list[str | int]:
    names = [name.strip() for name in text.split(",")]
    if len(names) < 3 or not all(names):
        raise argparse.ArgumentTypeError(f"wanted three or more, such as x,y,z; got {text!r}")
    return [int(name) if name.isdecimal() else name for name in names]


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("input").add_argument
    add("--fields", type=_fields, metavar="A,B,C", help="columns, by name or position from 0")
    add("--columns", type=positive, metavar="N", help="values per point in raw files")
    record = "or of a whole point: x:f4,y:f4,z:f4,ring:u2"
    add("--dtype", metavar="TYPE", help=f"type of raw values (default: float32), {record}")
    line = "most characters in a line of text (default: 1048576)"
    add("--max-line-length", type=positive, metavar="N", help=line)
    expanded = "most bytes to unpack from a file (default: 200 times its size, at least 256 MiB)"
    add("--max-expanded-bytes", type=positive, metavar="N", help=expanded)


def add_shared(parser: argparse.ArgumentParser, results: tuple[str, ...], size: bool) -> None:
    """Add what `voxelize` and `downsample` both take. `size` is whether --voxel-size is needed."""
    add, known = parser.add_argument, " ".join(READ_SUFFIXES)
    # Inputs that follow --voxel-size are given to that option, and `voxel_size` takes them back.
    inputs = add("inputs", nargs="+", type=Path, metavar="INPUT", help=f"a folder, or {known}")
    inputs.required = False
    add("--voxel-size", nargs="+", required=size, metavar="S", help="one edge, or those of x, y, z")
    where = f"a folder, or {' '.join(results)} (default: only report)"
    add("-o", "--output", type=output_name, metavar="PATH", help=where)
    add("--plot", type=Path, metavar="PICTURE", help="draw one file's result (.png .jpg .svg .pdf)")
    add("--json", action="store_true", help="print the report as JSON")
    add_reading(parser)
    add = parser.add_argument_group("many files").add_argument
    add("--glob", metavar="PATTERN", help="in folders, take only file names like '*.bin'")
    add("-j", "--jobs", type=positive, metavar="N", help="processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    add("--force", action="store_true", help="redo finished work, and replace what is in the way")


def voxel_size(args: argparse.Namespace) -> list[float]:
    """Return three edges, or none if none is given. Any words after the numbers join the inputs."""
    words, sizes = args.voxel_size or [], []
    with contextlib.suppress(ValueError):
        for word in words[:3]:
            sizes.append(float(word))
    if len(sizes) == 2 and os.path.exists(words[1]):  # A folder may well be named 00.
        sizes.pop()
    if words and (len(sizes) not in (1, 3) or not all(0 < size < math.inf for size in sizes)):
        given = " ".join(words[: len(sizes) or 1])
        raise UsageError(f"--voxel-size takes one or three positive numbers, got {given}")
    args.inputs = [*(args.inputs or ()), *map(Path, words[len(sizes) :])]
    if not args.inputs:
        raise UsageError("name a file or a folder to read")
    return (sizes * 3)[:3]


def reading(args: argparse.Namespace) -> ReadOptions:
    limits = args.max_line_length, args.max_expanded_bytes
    try:
        return ReadOptions(args.fields, args.columns, args.dtype, *limits)
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(str(error)) from None
