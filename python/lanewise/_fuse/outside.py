"""Finds what a function reads besides its arguments, so that no trace outlives those values.

A trace may be used again only if every such value is known to be unchanged. Whatever this module
does not understand, such as a property or a random generator, counts as changed at every call.
"""

import builtins
import functools
import inspect
import math
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from lanewise._fuse.bytecode import Path, Reads, reads_of

_MISSING = object()
_MOST_VALUES = 256  # Checking more values would take longer than tracing most functions.

# A check (read, holder, key, value) holds while `read(holder, key, _MISSING) is value`.
Check = tuple[Callable[..., object], Any, Any, object]
NEVER: list[Check] = [(getattr, None, "", None)]

_IMMUTABLE = (type(None), bool, int, float, complex, str, bytes, range)
_PURE_BUILTINS = """abs all any bool callable dict divmod enumerate filter float int isinstance iter
    len list map max min next pow print range reversed round sorted str sum tuple zip"""
_FORMULA_FUNCTIONS = """abs cast ceil compare exp floor log maximum minimum pack_bits reciprocal
    round select sqrt unpack_bits""".split()  # noqa: SIM905
_PURE = {
    id(function): function
    for function in (
        *(getattr(builtins, name) for name in _PURE_BUILTINS.split()),
        *(x for x in vars(builtins).values() if isinstance(x, type) and issubclass(x, Exception)),
        *(x for x in (*vars(math).values(), *vars(operator).values()) if inspect.isbuiltin(x)),
        *(x for x in vars(np).values() if isinstance(x, np.ufunc)),
        *(functools.reduce, np.dtype, np.finfo, np.iinfo),
    )
}

# These descriptors run no code of the user's when an attribute is read.
_PLAIN_DESCRIPTORS = (
    *(types.FunctionType, types.MethodDescriptorType, types.MemberDescriptorType),
    *(staticmethod, classmethod, type(Reads.paths)),
)


class _UnknownError(Exception):
    """The function reads something whose changes cannot be seen."""


def _is_constant(value: Any) -> bool:
    kind = type(value)
    if kind is types.FunctionType:
        ours = value.__globals__.get("__name__", "").startswith("lanewise._")
        return ours and value.__name__ in _FORMULA_FUNCTIONS
    return (
        kind in _IMMUTABLE
        or id(value) in _PURE
        or issubclass(kind, np.number | np.bool_ | np.dtype)
        or (kind is type and issubclass(value, np.generic))
        or (kind.__module__, kind.__name__) == ("torch", "dtype")
    )


def _items(container: Any) -> tuple[object, ...]:
    return (*container, *container.values()) if type(container) is dict else tuple(container)


def _has_items(container: Any, items: tuple[object, ...], _: object) -> bool:
    now = _items(container)
    return len(now) == len(items) and all(map(operator.is_, now, items))


def _item(container: Any, key: object, _: object) -> object:
    return container[key]


def _has_method(holder: object, method: tuple[str, object], _: object) -> bool:
    return bool(getattr(holder, method[0]) == method[1])  # Each lookup makes a new object.


class _Watch:
    """Collects the checks of one function."""

    def __init__(self, kernel_type: type) -> None:
        self.checks: dict[tuple[int, object], Check] = {}
        self.attributes: set[str] = set()
        self.callables: list[object] = []
        self._kernel_type = kernel_type
        self._seen: dict[object, object] = {}

    def whole(self, value: Any) -> None:
        """Watch a value that the function may use in any way."""
        kind = type(value)
        key = (id(value.__func__), id(value.__self__)) if kind is types.MethodType else id(value)
        if _is_constant(value) or key in self._seen:
            return
        self._seen[key] = value
        if kind in (tuple, list, dict, set, frozenset):
            if len(self._seen) + len(value) > _MOST_VALUES:
                raise _UnknownError
            if kind not in (tuple, frozenset):
                self.checks[id(value), None] = _has_items, value, _items(value), True
            for item in _items(value):
                self.whole(item)
            return
        self.callables.append(value)
        if kind is types.FunctionType:
            self._function(value, _MISSING)
        elif kind is types.MethodType and type(value.__func__) is types.FunctionType:
            self._function(value.__func__, value.__self__)
        elif kind is functools.partial:
            self.whole((value.func, value.args, value.keywords))
        elif kind is self._kernel_type:
            self.whole(value._function)
        elif kind is types.BuiltinMethodType and type(value.__self__) in (list, dict):
            if value.__name__ != "append":  # A list that is only appended to tells nothing.
                self.whole(value.__self__)
        else:
            raise _UnknownError

    def follow(self, value: Any, path: Path) -> None:
        """Watch each link of a path, and the whole of the value that it leads to."""
        for step in path:
            if value is _MISSING or _is_constant(value):
                break
            if isinstance(step, str):
                value = self._attribute(value, step)
            elif type(value) in (dict, list, tuple):
                value = self._read(_item, value, step[0])
            else:
                break
        if value is not _MISSING:
            self.whole(value)

    def _read(self, read: Callable[..., Any], holder: object, key: object) -> Any:
        value = read(holder, key, _MISSING)
        self.checks[id(holder), (read, key)] = read, holder, key, value
        return value

    def _attribute(self, holder: object, name: str) -> object:
        if type(holder) is types.ModuleType and name in vars(holder):
            return self._read(dict.get, vars(holder), name)
        stored = inspect.getattr_static(holder, name, _MISSING)
        plain = type(stored) in _PLAIN_DESCRIPTORS
        if not plain and hasattr(type(stored), "__get__"):
            raise _UnknownError
        value = getattr(holder, name, _MISSING)
        if value is not stored and not plain:
            raise _UnknownError
        if value is not stored and type(value) in (types.MethodType, types.BuiltinMethodType):
            self.checks[id(holder), name] = _has_method, holder, (name, value), True
            return value
        return self._read(getattr, holder, name)

    def _function(self, function: Any, bound_to: object) -> None:
        code = self._read(getattr, function, "__code__")
        reads = reads_of(code)
        if reads is None or len(self.checks) > _MOST_VALUES:
            raise _UnknownError
        self.attributes |= reads.attributes
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self.whole(self._read(getattr, function, name))
        if bound_to is not _MISSING and code.co_argcount == 0:
            self.whole(bound_to)
        for scope, name, path in reads.paths:
            if scope == "first":
                value = bound_to
            elif scope == "cell":
                cell = function.__closure__[code.co_freevars.index(name)]
                value = self._read(getattr, cell, "cell_contents")
            elif (value := self._read(dict.get, function.__globals__, name)) is _MISSING:
                value = self._read(dict.get, function.__builtins__, name)
            self.follow(value, path)


def watch(function: Callable[..., Any], kernel_type: type) -> list[Check]:
    """Return checks that hold for as long as the function would compute what it does now.

    A fused kernel, which is of ``kernel_type``, counts as its function.
    """
    watched = _Watch(kernel_type)
    try:
        is_object = (
            inspect.isfunction(type(function).__call__) and type(function) is not kernel_type
        )
        watched.follow(function, ("__call__",) if is_object else ())
        # A local variable may hold one of the callables, and read its attributes.
        done: set[tuple[int, str]] = set()
        while left := [
            (x, name)
            for x in watched.callables
            for name in watched.attributes
            if (id(x), name) not in done
        ]:
            for x, name in left:
                done.add((id(x), name))
                watched.follow(x, (name,))
    except (_UnknownError, LookupError, ValueError, TypeError, RecursionError):
        return NEVER
    return list(watched.checks.values())


def hold(checks: list[Check]) -> bool:
    try:
        for read, holder, key, value in checks:
            if read(holder, key, _MISSING) is not value:
                return False
    except Exception:  # Tracing raises it again if the function really reads this.
        return False
    return True
