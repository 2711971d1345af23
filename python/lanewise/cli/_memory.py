"""How much memory the limits on this process leave it."""

import contextlib
import os
import resource
from pathlib import Path

from lanewise import runtime_info

_PAGE = resource.getpagesize()
# A worker takes about this much with its libraries, and a file up to so many times its size.
_WORKER_BYTES, _GROWTH = 256 << 20, 32


def usable_memory() -> int:
    return int(runtime_info()["memory"])


def free_memory() -> int:
    """Return the bytes that the machine, the cgroup and `ulimit` let this process add."""
    mapped = resident = data = 0
    with contextlib.suppress(OSError):
        pages = Path("/proc/self/statm").read_text().split()
        mapped, resident, data = (int(pages[i]) * _PAGE for i in (0, 1, 5))
    free = usable_memory() - resident
    for kind, used in ((resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            free = min(free, limit - used)
    return max(0, free)


def most_workers() -> int:
    return max(1, usable_memory() // _WORKER_BYTES)


def may_reach_a_limit(*sources: Path) -> bool:
    """Whether a limit is set that the work on these files could come near.

    A cgroup kills the process that reaches its limit, and some libraries abort at that of `ulimit`.
    """
    limits = {resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)}
    whole_machine = usable_memory() >= os.sysconf("SC_PHYS_PAGES") * _PAGE
    if whole_machine and limits == {resource.RLIM_INFINITY}:
        return False
    try:
        return _WORKER_BYTES + _GROWTH * sum(s.stat().st_size for s in sources) > free_memory()
    except OSError:
        return False
