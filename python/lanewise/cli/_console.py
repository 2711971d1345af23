"""Messages and progress."""

import argparse
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from lanewise.cli._interrupts import stop_if_interrupted
from lanewise.io.messages import printable

_LOG_SECONDS = 30.0


class UsageError(ValueError):
    """The arguments are wrong, whatever the files hold."""


def describe(error: BaseException) -> str:
    """Describe an exception for the user."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory: {error}".removesuffix(": ")
    if isinstance(error, (ValueError, OverflowError, OSError, ImportError)):
        return str(error)
    return f"{type(error).__name__}: {error}"


def say(kind: str, message: str) -> None:
    """Print an error, warning or note, over the progress bar if there is one."""
    erase = "\r\x1b[K" if sys.stderr.isatty() else ""
    with contextlib.suppress(OSError):  # The work goes on even if nobody reads the messages.
        print(f"{erase}lanewise: {kind}: {printable(message)}", file=sys.stderr, flush=True)


def positive(text: str) -> int:
    """Parse a count for argparse."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"wanted a whole number from 1, got {text!r}")
    return int(text)


def output_name(text: str) -> str:
    """Check the name of an output for argparse."""
    if text == "-":
        raise argparse.ArgumentTypeError(
            "results cannot go to standard output; name a path, or write ./- for one named -"
        )
    return text


def size_text(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


@contextlib.contextmanager
def progress(total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar on a terminal, or an occasional line in a log."""
    from tqdm import tqdm

    def log(text: str) -> None:
        if text.strip():
            say("progress", text.strip())

    def advance(count: int) -> None:
        stop_if_interrupted()
        bar.update(count)

    # One thread draws the bar. tqdm's own thread may not fit a memory limit, and its lock between
    # processes would leak from a worker.
    tqdm.monitor_interval = 0
    tqdm.set_lock(threading.RLock())
    options: dict[str, Any] = {"dynamic_ncols": True}
    if not sys.stderr.isatty():
        options = {
            "file": SimpleNamespace(write=log),
            "bar_format": "{percentage:.0f}%, {n_fmt} of {total_fmt}, {remaining} left",
            "delay": _LOG_SECONDS,
            "mininterval": _LOG_SECONDS,
        }
    with tqdm(
        total=total, unit=unit, unit_scale=unit != "file", miniters=1, leave=False, **options
    ) as bar:
        yield advance
