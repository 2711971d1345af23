"""Ctrl-C, which must stop the run even if a library catches the `KeyboardInterrupt`."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import NoReturn

INTERRUPTED = 128 + signal.SIGINT


def unwind(exception: BaseException) -> NoReturn:
    """Raise from a signal's handler, which may run in a finalizer or in a constructor."""
    sys.unraisablehook = lambda _: None
    raise exception


def _first(*_: object) -> None:
    signal.signal(signal.SIGINT, _second)
    unwind(KeyboardInterrupt())


def _second(*_: object) -> None:
    os._exit(INTERRUPTED)


def stop_if_interrupted() -> None:
    if signal.getsignal(signal.SIGINT) is _second:
        raise KeyboardInterrupt


@contextlib.contextmanager
def two_interrupts(owns_process: bool) -> Iterator[None]:
    """Let the first Ctrl-C unwind the stack, and the second end the process at once."""
    usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    ours = usual and threading.current_thread() is threading.main_thread()
    hook = sys.unraisablehook
    try:
        if ours:
            signal.signal(signal.SIGINT, _first)
        yield
    finally:
        try:
            stop_if_interrupted()  # This takes the place of any error that the interrupt caused.
        finally:
            if ours and (signal.getsignal(signal.SIGINT) is _first or not owns_process):
                signal.signal(signal.SIGINT, signal.default_int_handler)
                sys.unraisablehook = hook
