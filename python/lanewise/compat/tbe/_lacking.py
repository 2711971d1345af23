"""The error for a name of TBE that the stand-in does not have."""

from collections.abc import Callable
from typing import Any


def lacking(module: str) -> Callable[[str], Any]:
    """Make a module's ``__getattr__``, which explains that the stand-in lacks a name."""

    def __getattr__(name: str) -> Any:
        raise AttributeError(f"{module}.{name} is not part of Lanewise's stand-in for TBE")

    return __getattr__
