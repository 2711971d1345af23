"""Proof that a test ran on the threads that it asked for."""

import contextlib

import lanewise as lw
from lanewise import _core


@contextlib.contextmanager
def on_threads(count):
    """Gives even small calls `count` threads, and asserts that so many ran tasks of one call."""
    lw.set_num_threads(count)
    _core.watch_threads(True)
    _core.take_threads_that_ran()
    try:
        yield
    finally:
        _core.watch_threads(False)
        lw.set_num_threads(0)
    ran = _core.take_threads_that_ran()
    assert ran == count, f"{count} threads were asked for, but {ran} ran"
