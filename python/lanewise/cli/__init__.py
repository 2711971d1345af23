"""The `lanewise` command."""

import argparse
import contextlib
import io
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from lanewise import __version__, runtime_info
from lanewise.cli import _downsample, _info, _swap, _voxelize
from lanewise.cli._console import UsageError, describe, say
from lanewise.cli._interrupts import INTERRUPTED, two_interrupts

__all__ = ["main"]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=layout, allow_abbrev=False, **options)
        # Before Python 3.14, argparse takes a number such as -1e3 for an option.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="lanewise", description="Run Lanewise's operators on files.")
    parser.add_argument("--version", action="version", version=f"lanewise {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    parser.set_defaults(run=lambda _: print(parser.format_help(), end="") or 0)
    modules = {"voxelize": _voxelize, "downsample": _downsample, "swap": _swap, "info": _info}
    for name, module in modules.items():
        command = commands.add_parser(name, help=module.SUMMARY, description=module.SUMMARY)
        command.epilog = f"example:\n  lanewise {name} {module.EXAMPLE}"
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments (by default the process's), and return its exit code."""
    with _standard_streams():
        try:
            with two_interrupts(owns_process=argv is None):
                args = _parser().parse_args(argv)
                runtime_info()  # A bad LANEWISE_ISA is one error, not one for every file.
                code: int = args.run(args)
                sys.stdout.flush()
        except BrokenPipeError:  # This happens in `lanewise info | head -1`.
            return 128 + signal.SIGPIPE
        except Exception as error:
            say("error", describe(error))
            return 2 if isinstance(error, UsageError) else 1
        except KeyboardInterrupt:
            say("error", "interrupted; no file was left half written")
            return INTERRUPTED
        return code


@contextlib.contextmanager
def _standard_streams() -> Iterator[None]:
    """Let output that is closed, or that takes no more, go nowhere."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # The encoding may lack a name's letters.
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # Python would try again at exit, and complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
