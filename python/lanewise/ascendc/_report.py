"""What a launch found, and how much it moved."""

from dataclasses import dataclass
from typing import NamedTuple

# These are in the order of lanewise::ascendc::Check.
CHECKS = (
    "capacity", "alignment", "bounds", "hang", "unwritten", "unsupported", "race", "usage", "order",
)  # fmt: skip


class Traffic(NamedTuple):
    """Accesses to global memory. A transfer is one copy call, however many bursts it has."""

    bytes_read: int
    bytes_written: int
    transfers: int
    scalar_accesses: int
    atomics: int


@dataclass(frozen=True)
class Finding:
    """A mistake of one call.

    ``core`` is the lowest block that made it, or -1 for the launch as a whole. ``callers`` has the
    file and line of each call that led to it, innermost first.
    """

    check: str
    is_error: bool
    call: str
    file: str
    line: int
    core: int
    message: str
    callers: tuple[tuple[str, int], ...] = ()

    def __str__(self) -> str:
        level = "error" if self.is_error else "warning"
        core = f" on core {self.core}" if self.core >= 0 else ""
        callers = "".join(f"\n  called from {file}:{line}" for file, line in self.callers)
        return f"{self.file}:{self.line}: {level}: {self.call}{core}: {self.message}{callers}"


@dataclass(frozen=True)
class Report:
    """The result of a launch.

    Errors come first in ``findings``. The keys of ``traffic_by_call`` are a call's name, file and
    line, and those that move the most bytes come first.
    """

    kernel: str
    blocks: int
    findings: tuple[Finding, ...]
    traffic: Traffic
    traffic_by_call: dict[tuple[str, str, int], Traffic]

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings)) or f"{self.kernel}: no findings"


class KernelError(RuntimeError):
    """A launch failed a check. Its ``report`` has every finding."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


class KernelWarning(UserWarning):
    """A launch did something questionable that production kernels also do."""
