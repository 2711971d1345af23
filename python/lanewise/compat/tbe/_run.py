"""Calls an operator function on arrays, as a framework's graph compiler would."""

import heapq
import inspect
import itertools
import math
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lanewise import _core
from lanewise.compat.tbe._build import Kernel, last_built
from lanewise.compat.tbe._graph import Tensor

_Shape = tuple[int, ...]
_LAYOUT = ("format", "ori_format")


def _description(shape: _Shape, dtype: str, given: Mapping[str, Any]) -> dict[str, Any]:
    layout = given.get("format", "ND")
    shape = tuple(given.get("shape", shape))
    defaults = {"shape": shape, "ori_shape": shape, "format": layout, "ori_format": layout}
    return {**defaults, "dtype": dtype, "range": [(n, n) for n in shape], **given}


class _Call:
    """The arguments of an operator function, with dicts in place of arrays."""

    def __init__(self, operator: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self.name = getattr(operator, "__name__", "run")
        self.inputs: list[tuple[str, Any]] = []
        self._described: list[dict[str, Any]] = []
        self.output_shapes: list[_Shape | None] = []
        self.guessed: list[str] = []  # Omitted parameters, which are assumed to be outputs.
        signature = inspect.signature(operator)
        self.bound = signature.bind_partial(*args, **kwargs)
        arguments = self.bound.arguments
        outputs = [n for n, x in arguments.items() if isinstance(x, Mapping) and "value" not in x]
        for name, value in arguments.items():
            arguments[name] = self._describe_inputs(name, value)
        first = self._described[0] if self._described else _description((), "float32", {})
        for name, parameter in signature.parameters.items():
            rule = str(getattr(operator, "_rules", {}).get(name, ""))
            missing = name not in arguments and parameter.default is parameter.empty
            missing = missing and parameter.kind == parameter.POSITIONAL_OR_KEYWORD
            if missing and re.search("OPTION_(INPUT|ATTR)", rule):
                arguments[name] = None
            elif missing and rule and not re.search("OUTPUT|dict", rule):
                raise TypeError(f"{self.name}: the argument {name!r} is missing")
            elif missing or name in outputs:
                if missing and not rule:
                    self.guessed.append(name)
                given = arguments.get(name, {})
                self.output_shapes.append(given.get("shape"))
                like = _LAYOUT if "shape" in given else (*_LAYOUT, "ori_shape")
                inherited = {} if "format" in given else {key: first[key] for key in like}
                arguments[name] = _description(
                    first["shape"], first["dtype"], {**inherited, **given}
                )

    def _describe_inputs(self, name: str, value: Any) -> Any:
        if isinstance(value, list | tuple) and any(
            _core.is_tensor(x) or isinstance(x, Mapping) for x in value
        ):
            return [self._describe_inputs(f"{name}[{i}]", x) for i, x in enumerate(value)]
        given = {"value": value} if _core.is_tensor(value) else value
        if not isinstance(given, Mapping) or "value" not in given:
            return value
        if not given.get("unused"):
            self.inputs.append((name, given["value"]))
        dtype, shape = _core.describe_tensor(self.name, name, given["value"], False)
        rest = {key: item for key, item in given.items() if key != "value"}
        self._described.append(_description(shape or (1,), dtype, rest))
        return self._described[-1]


def _fit(op: str, name: str, array: Any, placeholder: Tensor) -> Any:
    """Reshape an array to match its placeholder, and turn bools into bytes or back.

    Scripts often merge the axes of an input, and declare bools as int8.
    """
    dtype, shape = _core.describe_tensor(op, name, array, False)
    if math.prod(shape) != math.prod(placeholder.shape):
        raise ValueError(
            f"{op}: {name} has shape {shape}, but the script declares {placeholder.name} with "
            f"shape {placeholder.shape}"
        )
    if {dtype, placeholder.dtype} in ({"bool", "int8"}, {"bool", "uint8"}):
        array = np.asarray(np.from_dlpack(array).view("uint8") != 0).view(placeholder.dtype)
    return array.reshape(placeholder.shape)


def _unmerged(shape: _Shape, declared: list[_Shape], given: list[_Shape]) -> _Shape:
    """Return an output's shape, with the axes restored that the script merged in its inputs.

    ``declared`` has the shapes of the placeholders, and ``given`` those of the caller's arrays. An
    output that is not element-wise keeps its shape.
    """
    try:
        if shape == np.broadcast_shapes(*declared):
            whole = np.broadcast_shapes(*given)
            if math.prod(whole) == math.prod(shape):
                return whole
    except ValueError:
        pass
    alike = {after for before, after in zip(declared, given, strict=True) if before == shape}
    return alike.pop() if len(alike) == 1 else shape


def _used_inputs(call: _Call, placeholders: list[Tensor]) -> list[tuple[str, Any]]:
    """Return the inputs that reach the kernel, when the script leaves some out of tensor_list.

    They keep their order, and are told from the others by their sizes, dtypes and names.
    """

    def likeness(placeholder: Tensor, name: str, array: Any) -> tuple[bool, bool, bool]:
        dtype, shape = _core.describe_tensor(call.name, name, array, False)
        words = [set(re.findall(r"[a-z]+\d*|\d+", x.lower())) for x in (name, placeholder.name)]
        return (
            math.prod(shape) == math.prod(placeholder.shape),
            dtype == placeholder.dtype,
            bool(words[0] & words[1] - {"data", "input", "tensor"}),
        )

    def score(inputs: tuple[tuple[str, Any], ...]) -> list[int]:
        pairs = (likeness(x, *given) for x, given in zip(placeholders, inputs, strict=True))
        return [sum(column) for column in zip(*pairs, strict=True)]

    choices = itertools.combinations(call.inputs, len(placeholders))
    best, *others = heapq.nlargest(2, choices, key=score)
    if others and score(others[0]) == score(best):
        raise TypeError(
            f"{call.name}: the kernel's inputs are {', '.join(x.name for x in placeholders)}, and "
            f"it is unclear which of {', '.join(name for name, _ in call.inputs)} it leaves out; "
            "pass {'value': array, 'unused': True} for that one"
        )
    return list(best)


def _launch(kernel: Kernel, call: _Call) -> list[Any]:
    placeholders = [x for x in kernel._tensors if x._compute is None]
    results = [x for x in kernel._tensors if x._compute is not None]
    if len(placeholders) < len(call.inputs):
        call.inputs = _used_inputs(call, placeholders)
    if len(placeholders) != len(call.inputs):
        raise TypeError(
            f"{call.name}: got {len(call.inputs)} arrays, but the kernel's inputs are "
            f"{', '.join(x.name for x in placeholders) or 'none'}"
        )
    if call.guessed and len(call.output_shapes) > len(results):
        raise TypeError(
            f"{call.name}: the kernel has {len(results)} outputs, so an argument is missing among "
            f"{', '.join(call.guessed)}"
        )
    arrays = {
        x: _fit(call.name, name, array, x)
        for x, (name, array) in zip(placeholders, call.inputs, strict=True)
    }
    declared: list[_Shape] = [x.shape for x in placeholders]
    given = [tuple(array.shape) for _, array in call.inputs]
    torch = sys.modules.get("torch")
    wants_torch = torch and any(isinstance(array, torch.Tensor) for _, array in call.inputs)
    outputs = []
    for i, x in enumerate(results):
        dtype, stored = kernel._storage(x)
        shape = call.output_shapes[i] if i < len(call.output_shapes) else None
        if shape is None:
            shape = _unmerged(stored, declared, given)
        elif math.prod(shape) != math.prod(stored):
            raise ValueError(f"{call.name}: output {i} has shape {stored}, which is not {shape}")
        if torch and wants_torch:
            outputs.append(torch.empty(tuple(shape), dtype=getattr(torch, dtype), device="cpu"))
        else:
            outputs.append(np.empty(shape, dtype))
        arrays[x] = outputs[-1].reshape(stored)
    kernel(*(arrays[x] for x in kernel._tensors))
    return outputs


def run(operator: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Build an operator for these arrays, run it, and return its output or a tuple of them.

    Pass the operator function's own arguments, with an array in place of each input's dict. An
    output that you leave out gets the description of the first input. To state an input's format,
    pass a dict with the array under ``"value"``. To state an output's shape or dtype, pass a dict.

    Example::

        y = tbe.run(softmax, x, axis=[-1])
    """
    call = _Call(operator, args, kwargs)
    last_built.set(None)
    operator(*call.bound.args, **call.bound.kwargs)
    kernel = last_built.get()
    if kernel is None:
        raise ValueError(f"{call.name} built no kernel; pass the function that calls build")
    outputs = _launch(kernel, call)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)
