"""``lw.fuse``: sorts a call's arguments, traces once for their types, and runs the kernel."""

import functools
import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from lanewise import _core
from lanewise._fuse import outside
from lanewise._fuse.dtypes import PACKED
from lanewise._fuse.numbers import NumberProgram, as_number
from lanewise._fuse.trace import Trace, active

# An argument's kind is the type of a number, the dtype of a tensor that a whole list shares, or
# None for any other tensor or list.
_Kind = type | str | None


class _Compiled(NamedTuple):
    kernel: object
    numbers: NumberProgram
    order: list[int] | None
    returns_tuple: bool
    compares_arguments: bool


class FusedKernel:
    """A function that runs as one pass over memory. Make one with :func:`fuse`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"fuse: got {type(function).__name__}, expected a function")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name: str = getattr(function, "__name__", "<lambda>").replace("<lambda>", "fuse")
        # The traces are valid while the checks of what the function reads from outside hold.
        self._traces: tuple[list[outside.Check], dict[object, _Compiled]] = outside.NEVER, {}
        parameters = inspect.signature(function).parameters.values()
        if any(parameter.name == "out" for parameter in parameters):
            raise TypeError(f"{self._name}: the name 'out' is taken by the kernel's own argument")
        self._names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]

    def __repr__(self) -> str:
        return f"<fused {self._function!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function is pickled by name, as it would be without the decorator.
        name = getattr(self, "__qualname__", "")
        if getattr(inspect.getmodule(self._function), name, None) is self:
            return name
        return type(self), (self._function,)

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """Run on tensors, which broadcast together, and numbers.

        Args:
            out: Receives the result and is returned: a tensor, or a tuple of them for several
                results. Each may be exactly an input, which updates it in place.
        """
        if active.get() is not None and out is None:
            return self._function(*args, **kwargs)  # It is traced into the caller's formula.
        if out is None:
            return self._run(args, kwargs, None, False)
        self._run(args, kwargs, out if isinstance(out, tuple | list) else (out,), False)
        return out

    def foreach(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """Run on each position of lists of tensors, in one parallel pass.

        Each tensor argument becomes a list with one dtype. A number, or a tensor with one element
        in place of a list, is shared by all positions. The result is a list, or a tuple of lists
        for several results.

        Args:
            out: Receives the results in the same form. A list may be one of the arguments.
        """
        if out is None:
            return self._run(args, kwargs, None, True)
        if not isinstance(out, list | tuple) and _is_list(out):
            out = list(out)
        several = isinstance(out, list | tuple) and len(out) > 0 and _is_list(out[0])
        self._run(args, kwargs, out if several else (out,), True)
        return out

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any, foreach: bool) -> Any:
        if active.get() is not None:
            raise TypeError(f"{self._name}: out= and foreach cannot be used in a fused function")
        names = self._names[: len(args)]
        if len(names) < len(args):
            names += [f"argument {i}" for i in range(len(names), len(args))]
        names += kwargs
        kinds: list[_Kind] = []
        numpy_types: tuple[tuple[str, type], ...] = ()
        numbers: list[float] = []
        tensors: list[Any] = []
        tensor_names: list[str] = []
        unsorted = (*args, *kwargs.values())
        if not foreach and all(map(_core.is_tensor, unsorted)):
            kinds, tensors, tensor_names, unsorted = [None] * len(names), [*unsorted], names, ()
        for place, value in enumerate(unsorted):
            if type(value) in (float, int, bool):
                kinds.append(type(value))
                numbers.append(value)
                continue
            name, is_tensor = names[place], _core.is_tensor(value)
            if is_tensor and foreach:
                dtype, element = self._read_shared(name, value)
                kinds.append(dtype)
                numbers.append(element)
            elif is_tensor or (number := as_number(value)) is None:
                kinds.append(None)
                tensors.append(value)
                tensor_names.append(name)
            else:
                kinds.append(type(number))
                numbers.append(number)
                if isinstance(value, np.generic):
                    numpy_types += ((name, type(value)),)
        if not tensors:
            wanted = "a list of tensors" if foreach else "a tensor"
            raise TypeError(f"{self._name}: at least one argument must be {wanted}")
        checks, cache = self._traces
        if checks and not outside.hold(checks):
            checks, cache = self._traces = outside.watch(self._function, FusedKernel), {}
        compiled = None

        def prepare(dtypes: list[str]) -> tuple[object, list[float], list[int] | None]:
            nonlocal compiled
            key = (*kinds, *dtypes, *kwargs)
            compiled = cache.get(key) or cache.get((key, numpy_types))
            if compiled is None:
                compiled = self._trace(names, len(args), kinds, dtypes, dict(numpy_types))
                cache[(key, numpy_types) if compiled.compares_arguments else key] = compiled
            return compiled.kernel, compiled.numbers.run(numbers), compiled.order

        try:
            results = _core.run_fused(self._name, tensor_names, tensors, out, foreach, prepare)
        except _NoDtypesError:
            return []
        assert compiled is not None
        return tuple(results) if compiled.returns_tuple or not results else results[0]

    def _read_shared(self, name: str, tensor: Any) -> tuple[str, Any]:
        """Return the dtype and the value of a tensor that was passed in place of a list."""
        dtype, shape = _core.describe_tensor(self._name, name, tensor, False)
        if math.prod(shape) != 1:
            raise TypeError(
                f"{self._name}: {name} is a tensor of shape {list(shape)}, expected a list of "
                "tensors, or a tensor with one element for all positions to share"
            )
        return dtype, (tensor if hasattr(tensor, "item") else np.from_dlpack(tensor)).item()

    def _type_of(self, name: str, dtype: str) -> str:
        return PACKED if dtype == "uint8" else dtype

    def _trace(
        self,
        names: list[str],
        positional: int,
        kinds: list[_Kind],
        dtypes: list[str],
        numpy_types: dict[str, type],
    ) -> _Compiled:
        if "" in dtypes:
            return self._trace_empty(names, positional, kinds, dtypes)
        trace = Trace()
        unused = iter(dtypes)
        values = []
        for name, kind in zip(names, kinds, strict=True):
            if kind is None:
                values.append(trace.tensor_argument(name, self._type_of(name, next(unused))))
            elif isinstance(kind, str):
                values.append(trace.shared_argument(name, kind))
            else:
                numpy = np.dtype(numpy_types[name]).name if name in numpy_types else None
                values.append(trace.number_argument(name, kind.__name__, numpy))
        keywords = dict(zip(names[positional:], values[positional:], strict=True))
        token = active.set(trace)
        try:
            result = self._function(*values[:positional], **keywords)
            several = isinstance(result, tuple | list)
            kernel = trace.compile(list(result) if several else [result], self._name)
        finally:
            active.reset(token)
        order = None if trace.order == sorted(trace.order) else trace.order
        return _Compiled(kernel, trace.numbers, order, several, trace.compares_arguments)

    def _trace_empty(
        self, names: list[str], positional: int, kinds: list[_Kind], dtypes: list[str]
    ) -> _Compiled:
        """Trace with float32 to learn the number of results, since empty lists have no dtype."""
        if any(dtypes):
            lists = [name for name, kind in zip(names, kinds, strict=True) if kind is None]
            full = next(name for name, dtype in zip(lists, dtypes, strict=True) if dtype)
            raise ValueError(f"{self._name}: {lists[dtypes.index('')]} is empty but {full} is not")
        try:
            return self._trace(names, positional, kinds, ["float32"] * len(dtypes), {})
        except TypeError:
            raise _NoDtypesError from None


class FixedKernel(FusedKernel):
    """A kernel of Lanewise's own, whose function reads nothing that can change."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._traces = [], {}


class _NoDtypesError(Exception):
    """All lists are empty, and the function cannot be traced without their dtypes."""


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not _core.is_tensor(value)


def fuse(function: Callable[..., Any]) -> FusedKernel:
    """Turn an element-wise function into a kernel that makes one pass over memory.

    The function uses Python's operators and ``lw`` functions such as ``lw.select`` and ``lw.sqrt``,
    and returns a value or a tuple of them. It is traced once for each set of argument dtypes.
    Numbers passed to the kernel are run-time values, and a change to any other that the function
    reads makes it trace again. Each operation rounds to its dtype, as in NumPy.

    Example::

        @lw.fuse
        def leaky_relu(x, slope):
            return lw.select(x > 0, x, x * slope)

        y = leaky_relu(x, 0.01)
        leaky_relu.foreach(xs, 0.01, out=xs)
    """
    return FusedKernel(function)
