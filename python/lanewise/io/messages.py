"""Text from files and users, as it is shown in a message."""

import importlib
import unicodedata
from types import ModuleType

__all__ = ["need", "printable", "quote"]


def printable(value: object) -> str:
    """Return text in which escapes stand for all that could control a terminal or hide a name."""

    def is_plain(c: str) -> bool:  # Some scripts need other spaces, and the two joiners.
        return c.isprintable() or unicodedata.category(c) == "Zs" or c in "\u200c\u200d"

    return "".join(c if is_plain(c) else ascii(c)[1:-1] for c in str(value))


def quote(text: str) -> str:
    """Show a piece of a file in a one-line message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def need(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        problem = f"needs {module}: pip install 'lanewise[{extra}]'"
    except ImportError as error:  # A memory limit may leave no room for its libraries.
        problem = f"needs {module}, which does not load: {error}"
    raise ImportError(printable(f"{purpose} {problem}"))
