"""Stand-ins for other packages, so that programs written for them run on Lanewise."""

import collections.abc
import importlib
import importlib.abc
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

__all__ = ["install"]

_BY_DEFAULT = ("tbe", "te", "topi", "cann_bench")
# Other libraries probe for these two, and would then use what the stand-ins lack.
_STAND_INS = (*_BY_DEFAULT, "spconv", "torch_scatter")
# spconv brings cumm with it, of which its callers need one module.
_CUMM = {"cumm": "spconv", "cumm.tensorview": "spconv.tensorview"}


def _own_name(alias: str) -> str:
    return f"{__name__}.{_CUMM.get(alias, alias)}"


def _spellings() -> dict[str, dict[str, Any]]:
    from lanewise.compat.tbe._spellings import MODULES

    return MODULES


def _fill(module: ModuleType) -> None:
    """Fill a module that has no file, and import those below it, as scripts expect."""
    from lanewise.compat.tbe._lacking import lacking

    names = _spellings()[module.__name__]
    vars(module).update(names, __all__=list(names), __getattr__=lacking(module.__name__))
    for child in _spellings():
        if child.rpartition(".")[0] == module.__name__:
            importlib.import_module(child)


class _Aliases(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers ``import tbe.dsl`` with the module ``lanewise.compat.tbe.dsl``.

    The modules of TBE's other names, such as ``te.lang.cce``, have no file, and come from a table.
    """

    def __init__(self) -> None:
        self.packages: list[str] = []

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] not in self.packages:
            return None
        if fullname in _spellings():
            return ModuleSpec(fullname, self, is_package=True)
        try:
            found = importlib.util.find_spec(_own_name(fullname))
        except ModuleNotFoundError:  # Its parent has no file either.
            found = None
        if found is None and fullname.startswith(("cumm.", "spconv.", "torch_scatter.")):
            raise ModuleNotFoundError(
                f"{fullname} is not part of Lanewise's stand-in", name=fullname
            )
        return found and ModuleSpec(fullname, self)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in _spellings():
            return _fill(module)
        # An import gives whatever sys.modules holds once the loader has run.
        sys.modules[module.__name__] = importlib.import_module(_own_name(module.__name__))


_aliases = _Aliases()


def _is_installed(package: str) -> bool:
    if sys.modules.get(package) is not None:
        return True
    spec = importlib.util.find_spec(package)
    # A mere folder of that name, which has no origin, is not the package.
    return spec is not None and spec.origin is not None


def install(*packages: str) -> list[str]:
    """Make the named packages import as Lanewise's stand-ins.

    A package that is really installed is left alone. Calling this again does no harm.

    Args:
        packages: The default is ``tbe``, ``te``, ``topi`` and ``cann_bench``. ``spconv`` and
            ``torch_scatter`` are installed only if they are named. The first brings
            ``cumm.tensorview`` with it.

    Returns:
        The names that now resolve to stand-ins.
    """
    for package in packages:
        if package not in _STAND_INS:
            raise ValueError(
                f"install: there is no stand-in for {package!r}, expected one of {_STAND_INS}"
            )
    for package in packages or _BY_DEFAULT:
        if package not in _aliases.packages and not _is_installed(package):
            _aliases.packages.append(package)
            if package == "spconv" and not _is_installed("cumm"):
                _aliases.packages.append("cumm")
    if "te" in _aliases.packages:
        # Scripts for `te` were written for Python 3.7, which still had this name.
        vars(collections).setdefault("Iterable", collections.abc.Iterable)
    if _aliases not in sys.meta_path:
        sys.meta_path.insert(0, _aliases)
    return list(_aliases.packages)
