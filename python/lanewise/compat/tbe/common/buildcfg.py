"""``tbe.common.buildcfg``: options for ``tvm.build``."""

from contextvars import ContextVar
from typing import Any

from lanewise.compat.tbe._lacking import lacking

__all__ = ["build_config", "get_current_build_config"]
__getattr__ = lacking("tbe.common.buildcfg")

_entered: ContextVar[tuple[dict[str, Any], ...]] = ContextVar("lanewise_build_config", default=())


class _Config:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options

    def __call__(self, **options: Any) -> "_Config":
        return _Config({**self._options, **options})

    def __enter__(self) -> None:
        _entered.set((self._options, *_entered.get()))

    def __exit__(self, *error: object) -> None:
        _entered.set(_entered.get()[1:])


# Scripts write both `with build_config:` and `with build_config(key=value):`.
build_config = _Config({})


def get_current_build_config(key: str) -> Any:
    """Return an option of the innermost ``build_config`` that has it, or else None."""
    return next((options[key] for options in _entered.get() if key in options), None)
