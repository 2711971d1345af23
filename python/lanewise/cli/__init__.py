"""The `lanewise` command."""

from __future__ import annotations

import argparse
import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from lanewise import __version__, runtime_info
from lanewise.cli import _info, _swap, _voxelize
from lanewise.cli._console import EXPECTED_ERRORS, UsageError, describe, say

__all__ = ["main"]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # Before Python 3.14, argparse takes a number such as -1e3 for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="lanewise", description="Run Lanewise's operators on files.")
    parser.add_argument("--version", action="version", version=f"lanewise {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in (("voxelize", _voxelize), ("swap", _swap), ("info", _info)):
        command = commands.add_parser(
            name, help=module.SUMMARY, description=module.SUMMARY, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments (by default the process's), and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # file names need not be valid text
    try:
        args = _parser().parse_args(argv)
        runtime_info()  # a bad LANEWISE_ISA is one error, not one for every file
        code: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `lanewise info | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except EXPECTED_ERRORS as error:
        say("error", describe(error))
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        say("error", "interrupted; no file was left half written")
        return 128 + signal.SIGINT
    return code
