"""An earlier Lanewise, loaded beside this one so that both are timed in one run."""

import importlib
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

FOLDER = Path(__file__).parents[1] / "build/baseline/python"


def _take_modules() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] == "lanewise"]
    return {name: sys.modules.pop(name) for name in names}


@cache
def baseline() -> ModuleType | None:
    """The package that `make baseline` built, or None."""
    if not any(FOLDER.glob("lanewise/_core*.so")):
        return None
    ours = _take_modules()
    sys.path.insert(0, str(FOLDER))
    try:
        return importlib.import_module("lanewise")
    finally:
        sys.path.remove(str(FOLDER))
        _take_modules()
        sys.modules.update(ours)
