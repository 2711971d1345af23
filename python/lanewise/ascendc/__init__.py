"""Compiles Ascend C kernels, and runs them on NumPy arrays under the checker."""

from lanewise.ascendc._compiler import CompileError
from lanewise.ascendc._module import Entry, Module, load
from lanewise.ascendc._report import Finding, KernelError, KernelWarning, Report, Traffic

__all__ = [
    "CompileError",
    "Entry",
    "Finding",
    "KernelError",
    "KernelWarning",
    "Module",
    "Report",
    "Traffic",
    "load",
]
