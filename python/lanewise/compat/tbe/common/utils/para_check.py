"""``tbe.common.utils.para_check``. As in TBE, a failed check raises ``RuntimeError``."""

import functools
import inspect
import math
import numbers
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from lanewise.compat.tbe._lacking import lacking

__all__ = [
    "DIM_LIMIT", "DYNAMIC_INPUT", "DYNAMIC_OUTPUT", "KERNEL_NAME", "OPTION_ATTR_BOOL",
    "OPTION_ATTR_FLOAT", "OPTION_ATTR_INT", "OPTION_ATTR_LIST_BOOL", "OPTION_ATTR_LIST_FLOAT",
    "OPTION_ATTR_LIST_INT", "OPTION_ATTR_LIST_LIST_INT", "OPTION_ATTR_STR", "OPTION_ATTR_TYPE",
    "OPTION_INPUT", "OPTION_OUTPUT", "RANK_LIMIT", "REQUIRED_ATTR_BOOL", "REQUIRED_ATTR_FLOAT",
    "REQUIRED_ATTR_INT", "REQUIRED_ATTR_LIST_BOOL", "REQUIRED_ATTR_LIST_FLOAT",
    "REQUIRED_ATTR_LIST_INT", "REQUIRED_ATTR_LIST_LIST_INT", "REQUIRED_ATTR_STR",
    "REQUIRED_ATTR_TYPE", "REQUIRED_INPUT", "REQUIRED_OUTPUT", "SHAPE_SIZE_LIMIT", "check_dtype",
    "check_dtype_rule", "check_format", "check_input_type", "check_kernel_name", "check_op_params",
    "check_reduce_shape_rule", "check_shape", "check_shape_rule", "check_shape_size",
    "check_tensor_shape_size", "is_scalar",
]  # fmt: skip
__getattr__ = lacking("tbe.common.utils.para_check")

REQUIRED_INPUT = "REQUIRED_INPUT"
OPTION_INPUT = "OPTION_INPUT"
DYNAMIC_INPUT = "DYNAMIC_INPUT"
REQUIRED_OUTPUT = "REQUIRED_OUTPUT"
OPTION_OUTPUT = "OPTION_OUTPUT"
DYNAMIC_OUTPUT = "DYNAMIC_OUTPUT"
REQUIRED_ATTR_INT = "REQUIRED_ATTR_INT"
OPTION_ATTR_INT = "OPTION_ATTR_INT"
REQUIRED_ATTR_FLOAT = "REQUIRED_ATTR_FLOAT"
OPTION_ATTR_FLOAT = "OPTION_ATTR_FLOAT"
REQUIRED_ATTR_STR = "REQUIRED_ATTR_STR"
OPTION_ATTR_STR = "OPTION_ATTR_STR"
REQUIRED_ATTR_BOOL = "REQUIRED_ATTR_BOOL"
OPTION_ATTR_BOOL = "OPTION_ATTR_BOOL"
REQUIRED_ATTR_TYPE = "REQUIRED_ATTR_TYPE"
OPTION_ATTR_TYPE = "OPTION_ATTR_TYPE"
REQUIRED_ATTR_LIST_INT = "REQUIRED_ATTR_LIST_INT"
OPTION_ATTR_LIST_INT = "OPTION_ATTR_LIST_INT"
REQUIRED_ATTR_LIST_FLOAT = "REQUIRED_ATTR_LIST_FLOAT"
OPTION_ATTR_LIST_FLOAT = "OPTION_ATTR_LIST_FLOAT"
REQUIRED_ATTR_LIST_BOOL = "REQUIRED_ATTR_LIST_BOOL"
OPTION_ATTR_LIST_BOOL = "OPTION_ATTR_LIST_BOOL"
REQUIRED_ATTR_LIST_LIST_INT = "REQUIRED_ATTR_LIST_LIST_INT"
OPTION_ATTR_LIST_LIST_INT = "OPTION_ATTR_LIST_LIST_INT"
KERNEL_NAME = "KERNEL_NAME"

RANK_LIMIT = 8
DIM_LIMIT = 2**31 - 1
SHAPE_SIZE_LIMIT = 2**31

_DTYPES = (
    "bool", "uint1", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
    "bfloat16", "float16", "float32", "float", "float64", "double",
)  # fmt: skip
_FORMATS = (
    "ND", "NCHW", "NHWC", "HWCN", "CHWN", "NCDHW", "NDHWC", "DHWCN", "DHWNC", "NC1HWC0",
    "NC1HWC0_C04", "NDC1HWC0", "C1HWNCoC0", "FRACTAL_NZ", "FRACTAL_Z", "FRACTAL_Z_C04",
    "FRACTAL_Z_3D", "FRACTAL_ZN_LSTM",
)  # fmt: skip
_TYPES: dict[str, Any] = {
    "INT": numbers.Integral,
    "FLOAT": numbers.Real,
    "STR": str,
    "BOOL": bool,
    "TYPE": (str, numbers.Integral),
}
_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _check_range(what: str, value: int, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise RuntimeError(f"{what} is {value}, expected {lowest} to {highest}")


def _check_among(what: str, value: object, choices: str | Iterable[str]) -> None:
    listed = re.findall(r"\w+", choices) if isinstance(choices, str) else list(choices)
    if not isinstance(value, str) or value.lower() not in (name.lower() for name in listed):
        raise RuntimeError(f"{what} is {value!r}, expected one of {', '.join(listed)}")


def _has_type(value: object, kind: str) -> bool:
    if not kind.startswith("LIST_"):
        return isinstance(value, _TYPES[kind])
    return isinstance(value, list | tuple) and all(_has_type(x, kind[5:]) for x in value)


def check_shape(
    shape: Sequence[int],
    min_dim: int = 0,
    max_dim: int = DIM_LIMIT,
    min_rank: int = 0,
    max_rank: int = RANK_LIMIT,
    min_size: int = 0,
    max_size: int = SHAPE_SIZE_LIMIT,
    param_name: str = "",
) -> None:
    """Check the length of each axis, the number of axes and the number of elements."""
    what = f"the shape {shape!r}" + (f" of {param_name}" if param_name else "")
    if not _has_type(shape, "LIST_INT"):
        raise RuntimeError(f"{what} must be a list or tuple of ints")
    if any(length < 0 for length in shape):
        raise RuntimeError(f"{what} has a negative length, but dynamic shapes are not supported")
    _check_range(f"the rank of {what}", len(shape), min_rank, max_rank)
    for axis, length in enumerate(shape):
        _check_range(f"axis {axis} of {what}", length, min_dim, max_dim)
    _check_range(f"the size of {what}", math.prod(shape), min_size, max_size)


def check_shape_rule(
    shape: Sequence[int],
    min_dim: int | None = None,
    max_dim: int | None = None,
    max_shape_num: int | None = None,
) -> None:
    """Check that a shape has ``min_dim`` to ``max_dim`` axes (1 to 8), none of them empty."""
    check_shape(
        shape,
        min_dim=1,
        min_rank=1 if min_dim is None else min_dim,
        max_rank=max_dim or RANK_LIMIT,
        max_size=max_shape_num or 2**63 - 1,
    )


def check_reduce_shape_rule(shape: Sequence[int]) -> None:
    """Check the shape of a tensor that is to be reduced."""
    check_shape_rule(shape)


def check_shape_size(shape: Sequence[int], limit: int = SHAPE_SIZE_LIMIT) -> int:
    """Check that a shape has at most ``limit`` elements, and return their number."""
    check_shape(shape, max_rank=64, max_size=limit)
    return math.prod(shape)


def check_tensor_shape_size(shape: Sequence[int]) -> int:
    """``check_shape_size`` with the usual limit."""
    return check_shape_size(shape)


def is_scalar(shape: Sequence[int]) -> bool:
    """Whether the shape is ``()`` or ``(1,)``."""
    return list(shape) in ([], [1])


def check_dtype(dtype: str, check_list: Iterable[str] = _DTYPES, param_name: str = "") -> None:
    """Check that a dtype is in the list, whatever its case."""
    _check_among(f"the dtype of {param_name}" if param_name else "the dtype", dtype, check_list)


def check_dtype_rule(dtype: str, check_list: Iterable[str], param_name: str = "") -> None:
    """The older name of ``check_dtype``."""
    check_dtype(dtype, check_list, param_name)


def check_format(
    data_format: str, check_list: Iterable[str] = _FORMATS, param_name: str = ""
) -> None:
    """Check that a format is in the list."""
    what = f"the format of {param_name}" if param_name else "the format"
    _check_among(what, data_format, check_list)


def check_kernel_name(kernel_name: str) -> None:
    """Check that a name could be that of a C function, and has at most 200 characters."""
    if not isinstance(kernel_name, str) or not re.fullmatch(
        r"[A-Za-z_]\w{0,199}", kernel_name, re.ASCII
    ):
        raise RuntimeError(
            f"kernel_name is {kernel_name!r}, expected at most 200 letters, digits and "
            "underscores that do not start with a digit"
        )


def _check_tensor(name: str, value: object, required_keys: tuple[str, ...]) -> None:
    if not isinstance(value, Mapping):
        raise RuntimeError(f"{name} is of type {type(value).__name__}, expected a dict")
    for key in required_keys:
        if key not in value:
            raise RuntimeError(f"{name} lacks the key {key!r}")
    checks: dict[str, Callable[..., None]] = {
        "shape": check_shape,
        "ori_shape": check_shape,
        "dtype": check_dtype,
        "format": check_format,
        "ori_format": check_format,
    }
    for key, check in checks.items():
        if key in value:
            check(value[key], param_name=name)


def _check_kind(name: str, value: Any, kind: Any) -> None:
    if isinstance(kind, type):
        return _check_type(name, value, kind)
    if isinstance(kind, list | tuple):
        errors = []
        for one_kind in kind:
            try:
                return _check_kind(name, value, one_kind)
            except RuntimeError as error:
                errors.append(str(error))
        raise RuntimeError("; or ".join(errors))
    return _check_named_kind(name, value, kind)


def _check_named_kind(name: str, value: Any, kind: str) -> None:
    need, _, role = kind.partition("_")
    keys = ("shape", "dtype") if role == "INPUT" else ()
    if kind == KERNEL_NAME:
        check_kernel_name(value)
    elif need == "OPTION" and value is None:
        return
    elif need == "DYNAMIC":
        if not isinstance(value, list | tuple) or not value:
            raise RuntimeError(f"{name} is {value!r}, expected a list of dicts")
        for i, item in enumerate(value):
            _check_tensor(f"{name}[{i}]", item, keys)
    elif role in ("INPUT", "OUTPUT"):
        _check_tensor(name, value, keys)
    elif not _has_type(value, role.removeprefix("ATTR_")):
        wanted = role.removeprefix("ATTR_").lower().replace("_", " of ")
        raise RuntimeError(f"{name} is {value!r}, expected {wanted}")


def _check_type(name: str, value: object, types: Any) -> None:
    listed = tuple(types) if isinstance(types, list | tuple) else (types,)
    if not isinstance(value, listed):
        wanted = " or ".join(kind.__name__ for kind in listed)
        raise RuntimeError(f"{name} is of type {type(value).__name__}, expected {wanted}")


def _checking(
    check: Callable[[str, Any, Any], None], rules: tuple[Any, ...], named: dict[str, Any]
) -> _Decorator:
    """Make a decorator that checks each argument that is passed against its parameter's rule."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(function)
        for name in named.keys() - signature.parameters.keys():
            raise RuntimeError(f"{function.__name__} has no parameter {name!r} to check")
        by_name = {**dict(zip(signature.parameters, rules, strict=False)), **named}

        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            for name, value in signature.bind(*args, **kwargs).arguments.items():
                try:
                    if name in by_name:
                        check(name, value, by_name[name])
                except RuntimeError as error:
                    raise RuntimeError(f"{function.__name__}: {error}") from None
            return function(*args, **kwargs)

        checked._rules = by_name  # type: ignore[attr-defined]
        return checked

    return decorate


def check_op_params(*type_args: Any, **type_kwargs: Any) -> _Decorator:
    """Decorate an operator with the kind of each parameter, such as ``REQUIRED_INPUT``.

    A Python type may stand for a kind, and a tuple allows any of its kinds.
    """
    for rule in (*type_args, *type_kwargs.values()):
        for kind in rule if isinstance(rule, list | tuple) else [rule]:
            if not isinstance(kind, type) and globals().get(kind) != kind:
                raise RuntimeError(f"check_op_params: {kind!r} is not a kind of parameter")
    return _checking(_check_kind, type_args, type_kwargs)


def check_input_type(*type_args: Any, **type_kwargs: Any) -> _Decorator:
    """Decorate an operator with the Python type, or tuple of types, of each parameter."""
    return _checking(_check_type, type_args, type_kwargs)
