"""``tbe.common.register``. There is no graph compiler here, so functions are only recorded."""

from collections.abc import Callable
from typing import Any, TypeVar

from lanewise.compat.tbe._lacking import lacking

__all__ = ["get_op_compute", "get_operator", "register_op_compute", "register_operator"]
__getattr__ = lacking("tbe.common.register")

_F = TypeVar("_F", bound=Callable[..., Any])
_computes: dict[str, Callable[..., Any]] = {}
_operators: dict[str, Callable[..., Any]] = {}


def _recorder(table: dict[str, Callable[..., Any]], op_type: str) -> Callable[[_F], _F]:
    if not isinstance(op_type, str):
        raise RuntimeError(f"register: op_type is {op_type!r}, expected the operator's name")

    def record(function: _F) -> _F:
        table[op_type] = function
        return function

    return record


def register_op_compute(op_type: str, *args: object, **kwargs: object) -> Callable[[_F], _F]:
    """Decorate the function that composes an operator's tensors. Options have no effect."""
    return _recorder(_computes, op_type)


def register_operator(op_type: str, *args: object, **kwargs: object) -> Callable[[_F], _F]:
    """Decorate an operator function. Options have no effect."""
    return _recorder(_operators, op_type)


def get_op_compute(op_type: str, op_mode: object = None) -> Callable[..., Any] | None:
    """Return the function last registered under this name by ``register_op_compute``, or None."""
    return _computes.get(op_type)


def get_operator(op_type: str) -> Callable[..., Any] | None:
    """Return the function last registered under this name by ``register_operator``, or None."""
    return _operators.get(op_type)
