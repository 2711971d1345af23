"""The options that `voxelize` and `downsample` share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

from lanewise.cli._console import UsageError, positive
from lanewise.io._formats import READERS
from lanewise.io._request import Request

AddArgument = Callable[..., argparse.Action]


def _fields(text: str) -> list[str | int]:
    names = [name.strip() for name in text.split(",")]
    if len(names) < 3 or not all(names):
        raise argparse.ArgumentTypeError(f"wanted three or more, such as x,y,z; got {text!r}")
    return [int(name) if name.isdecimal() else name for name in names]


def add_inputs(parser: argparse.ArgumentParser) -> argparse.Action:
    return parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help=f"a folder, or {' '.join(READERS)}"
    )


def add_reading_options(add: AddArgument) -> None:
    add("--fields", type=_fields, metavar="A,B,C", help="columns, by name or position from 0")
    add("--columns", type=positive, metavar="N", help="values per point in raw files")
    add(
        "--dtype",
        metavar="TYPE",
        help="type of raw values (default: float32), or of a whole point: x:f4,y:f4,z:f4,ring:u2",
    )
    add("--glob", metavar="PATTERN", help="in folders, take only file names like '*.bin'")
    add(
        "--max-line-length",
        type=positive,
        metavar="N",
        help="most characters in a line of text (default: 1048576)",
    )
    add(
        "--max-expanded-bytes",
        type=positive,
        metavar="N",
        help="most bytes to unpack from a file (default: 200 times its size, at least 256 MiB)",
    )


def add_report_options(add: AddArgument) -> None:
    add("--plot", type=Path, metavar="PICTURE", help="draw one file's result (.png .jpg .svg .pdf)")
    add("--json", action="store_true", help="print the report as JSON")


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("many files").add_argument
    add("-j", "--jobs", type=positive, metavar="N", help="processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")
    add("--force", action="store_true", help="redo finished work, and replace what is in the way")


def checked_request(args: argparse.Namespace) -> Request:
    try:
        return Request.checked(
            args.fields,
            args.columns,
            args.dtype,
            max_line_length=args.max_line_length,
            max_expanded_bytes=args.max_expanded_bytes,
        )
    except (ValueError, TypeError, OverflowError) as error:
        raise UsageError(str(error)) from None
