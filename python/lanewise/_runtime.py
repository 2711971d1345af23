"""Threads, instruction sets and pooled memory."""

import operator
from typing import Any

from lanewise import _core


def set_num_threads(n: int) -> None:
    """Set the most threads that a call may use, from 1 to 1024, for the whole process.

    0 restores the default: ``LANEWISE_NUM_THREADS``, or else ``OMP_NUM_THREADS``, or else the cores
    that CPU affinity and the cgroup quota allow. The count never changes a result.
    """
    n = operator.index(n)
    if abs(n) >= 2**31:
        raise ValueError(f"set_num_threads: the thread count is {n}, expected 1 to 1024")
    _core.set_num_threads(n)


def get_num_threads() -> int:
    """Return the most threads that a call may use. Small inputs use fewer."""
    return _core.get_num_threads()


def runtime_info() -> dict[str, Any]:
    """Return ``version``, ``isa`` (in use), ``available_isas``, ``threads`` and ``memory``."""
    return {**_core.runtime_info(), "memory": _core.usable_memory()}


def release_memory() -> int:
    """Give the idle memory of the result pool back to the system, and return its size in bytes.

    Large results are recycled once you drop them, since fresh pages cost more than the operators
    do. The pool keeps at most 1 GiB, or an eighth of memory if that is less.
    """
    return _core.release_memory()
