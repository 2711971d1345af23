"""Messages, progress and optional packages."""

from __future__ import annotations

import argparse
import importlib
import sys
import time
from types import ModuleType

EXPECTED_ERRORS = (ValueError, OSError, ImportError, MemoryError)
_BAR_CELLS = 24
_LOG_SECONDS = 30.0


class UsageError(ValueError):
    """The arguments are wrong, whatever the files hold."""


def describe(error: BaseException) -> str:
    """An exception as one line."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        text = f"{error.filename}: {error.strerror}"
    elif isinstance(error, MemoryError):
        text = f"out of memory: {error}".removesuffix(": ")
    elif isinstance(error, EXPECTED_ERRORS):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}"
    return " ".join(text.splitlines())


def say(kind: str, message: str) -> None:
    """Print an error, warning or note, over the progress bar if there is one."""
    erase = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(f"{erase}lanewise: {kind}: {message}", file=sys.stderr, flush=True)


def need(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(f"{purpose} needs {module}: pip install 'lanewise[{extra}]'") from None


def positive(text: str) -> int:
    """An argparse type."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"wanted a whole number from 1, got {text!r}")
    return int(text)


def size_text(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


class Progress:
    """A bar on a terminal, and an occasional line in a log. It needs no optional package."""

    def __init__(self, total: int, unit: str) -> None:
        self._total, self._unit, self._done = total, unit, 0
        self._terminal = sys.stderr.isatty()
        self._started = time.monotonic()
        self._due = self._started + (0 if self._terminal else _LOG_SECONDS)

    def __enter__(self) -> Progress:
        self.advance(0)
        return self

    def __exit__(self, *_: object) -> None:
        if self._terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def advance(self, amount: int) -> None:
        self._done += amount
        now = time.monotonic()
        if now < self._due or not self._total:
            return
        self._due = now + (0.1 if self._terminal else _LOG_SECONDS)
        share = self._done / self._total
        if self._unit == "bytes":
            text = f"{share:4.0%}  {size_text(self._done)} of {size_text(self._total)}"
        else:
            text = f"{share:4.0%}  {self._done:,} of {self._total:,} {self._unit}"
        if share:
            minutes, seconds = divmod(round((now - self._started) * (1 / share - 1)), 60)
            text += f", {minutes}:{seconds:02} left"
        if self._terminal:
            bar = ("#" * int(share * _BAR_CELLS)).ljust(_BAR_CELLS, "-")
            print(f"\r[{bar}] {text}\x1b[K", end="", file=sys.stderr, flush=True)
        else:
            say("progress", text.strip())
