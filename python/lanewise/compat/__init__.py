"""Stand-ins for other packages, so that programs written for them run on Lanewise."""

import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

__all__ = ["install"]

_STAND_INS = ("tbe", "cann_bench")


class _Aliases(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers ``import tbe.dsl`` with the very module ``lanewise.compat.tbe.dsl``."""

    def __init__(self) -> None:
        self.packages: list[str] = []

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] not in self.packages:
            return None
        if importlib.util.find_spec(f"{__name__}.{fullname}") is None:
            return None
        return ModuleSpec(fullname, self)

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever sys.modules holds once the loader has run.
        sys.modules[module.__name__] = importlib.import_module(f"{__name__}.{module.__name__}")


_aliases = _Aliases()


def _is_installed(package: str) -> bool:
    if sys.modules.get(package) is not None:
        return True
    spec = importlib.util.find_spec(package)
    # A mere folder of that name, which has no origin, is not the package.
    return spec is not None and spec.origin is not None


def install() -> list[str]:
    """Make ``import tbe`` and ``import cann_bench`` give Lanewise's stand-ins in this process.

    A package that is really installed is left alone. Calling this again does no harm.

    Returns:
        The names that now resolve to stand-ins.
    """
    for package in _STAND_INS:
        if package not in _aliases.packages and not _is_installed(package):
            _aliases.packages.append(package)
    if _aliases not in sys.meta_path:
        sys.meta_path.insert(0, _aliases)
    return list(_aliases.packages)
