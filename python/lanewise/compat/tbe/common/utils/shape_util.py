"""``tbe.common.utils.shape_util``. As in TBE, a bad argument raises ``RuntimeError``."""

import itertools
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lanewise.compat.tbe._lacking import lacking

__all__ = [
    "axis_check", "axis_transform_5d", "broadcast_shapes", "compare_tensor_dict_key",
    "produce_shapes", "refine_shape_axes", "refine_shapes_for_broadcast", "scalar2tensor_one",
    "shape_refine", "shape_to_list", "simplify_axis_shape", "squeeze_shape",
    "wrap_axes_to_positive",
]  # fmt: skip
__getattr__ = lacking("tbe.common.utils.shape_util")

_Axes = int | Iterable[int]


def shape_to_list(shape: Iterable[int]) -> list[int]:
    """Return a tensor's shape as a list of plain integers."""
    return [int(length) for length in shape]


def scalar2tensor_one(shape: Sequence[int]) -> Sequence[int]:
    """Return ``[1]`` for a shape without axes, and any other as it is."""
    return [1] if isinstance(shape, list | tuple) and not shape else shape


def squeeze_shape(shape: Iterable[int]) -> list[int]:
    """Drop the axes of length 1, but keep at least one axis."""
    return [length for length in shape_to_list(shape) if length != 1] or [1]


def broadcast_shapes(
    shape1: Iterable[int],
    shape2: Iterable[int],
    op_name: str = "",
    param_name_input1: str = "",
    param_name_input2: str = "",
) -> tuple[list[int], list[int], list[int]]:
    """Return both shapes, padded with leading ones to the same rank, and their broadcast shape."""
    given = shape_to_list(shape1), shape_to_list(shape2)
    a, b = ([1] * (max(map(len, given)) - len(shape)) + shape for shape in given)
    if any(m != n and 1 not in (m, n) for m, n in zip(a, b, strict=True)):
        raise RuntimeError(
            f"{op_name or 'broadcast_shapes'}: {param_name_input1 or 'shape1'} {given[0]} and "
            f"{param_name_input2 or 'shape2'} {given[1]} do not broadcast"
        )
    return a, b, [n if m == 1 else m for m, n in zip(a, b, strict=True)]


def produce_shapes(
    shape1: Iterable[int], shape2: Iterable[int]
) -> tuple[list[int], list[int], list[int]]:
    """The older name of ``broadcast_shapes``."""
    return broadcast_shapes(shape1, shape2, "produce_shapes")


def refine_shapes_for_broadcast(
    shape1: Iterable[int], shape2: Iterable[int]
) -> tuple[list[int], list[int]]:
    """Merge the axes of two shapes as far as possible without changing how they broadcast."""
    a, b, _ = broadcast_shapes(shape1, shape2, "refine_shapes_for_broadcast")
    pairs = [pair for pair in zip(a, b, strict=True) if pair != (1, 1)] or [(1, 1)]
    runs = [list(run) for _, run in itertools.groupby(pairs, lambda p: (p[0] == 1, p[1] == 1))]
    first, second = ([math.prod(pair[i] for pair in run) for run in runs] for i in (0, 1))
    return first, second


def wrap_axes_to_positive(axes: _Axes, rank: int) -> list[int]:
    """Convert negative axes to non-negative ones, and refuse an axis that is out of range."""
    listed = list(axes) if isinstance(axes, Iterable) else [axes]
    for axis in listed:
        if not isinstance(axis, numbers.Integral) or not -rank <= axis < rank:
            raise RuntimeError(f"axis is {axis!r}, expected an int from {-rank} to {rank - 1}")
    return [int(axis) % rank for axis in listed]


def axis_check(shape_len: int, axis: _Axes) -> Any:
    """Like ``wrap_axes_to_positive``, but return an int for an int, and else a sorted list.

    The list has no duplicates.
    """
    axes = wrap_axes_to_positive(axis, shape_len)
    return sorted(set(axes)) if isinstance(axis, Iterable) else axes[0]


def axis_transform_5d(axis: int, data_format: str) -> int:
    """Convert an axis of NCHW or NHWC to the matching axis of NC1HWC0. C maps to C1."""
    if data_format not in ("NCHW", "NHWC"):
        raise RuntimeError(f"axis_transform_5d: format is {data_format!r}, expected NCHW or NHWC")
    return "NCHW".index(data_format[axis_check(4, axis)])


def _simplify(
    shape: Iterable[int], axes: _Axes, *, squeeze: bool, merge: tuple[bool, ...]
) -> tuple[list[int], list[int]]:
    """Return a simpler shape and axes for the same reduction.

    ``squeeze`` drops axes of length 1. Adjacent reduced axes are merged if ``merge`` contains True,
    and adjacent kept axes if it contains False.
    """
    lengths = shape_to_list(shape)
    reduced = wrap_axes_to_positive(axes, len(lengths))
    marked = [(i in reduced, n) for i, n in enumerate(lengths) if n != 1 or not squeeze]
    if reduced and not any(is_reduced for is_reduced, _ in marked):
        marked.insert(0, (True, 1))  # Scripts take an empty list of axes to mean all of them.
    result: list[tuple[bool, int]] = []
    for is_reduced, run in itertools.groupby(marked, lambda axis: axis[0]):
        axes_of_run = list(run)
        merged = [(is_reduced, math.prod(n for _, n in axes_of_run))]
        result += merged if is_reduced in merge else axes_of_run
    return [n for _, n in result] or [1], [i for i, axis in enumerate(result) if axis[0]]


def refine_shape_axes(shape: Iterable[int], axes: _Axes) -> tuple[list[int], list[int]]:
    """Return the shape of lowest rank, and the axes in it, that give the same reduction."""
    return _simplify(shape, axes, squeeze=True, merge=(True, False))


def simplify_axis_shape(shape: Iterable[int], axis: _Axes) -> tuple[list[int], list[int]]:
    """Like ``refine_shape_axes``, but only merge adjacent reduced axes."""
    return _simplify(shape, axis, squeeze=False, merge=(True,))


def shape_refine(
    shape: Iterable[int], reduce_axis: _Axes | None = None, keep_dims: bool = True
) -> Any:
    """Drop the axes of length 1. Given ``reduce_axis``, also return where those axes now are."""
    if reduce_axis is None:
        return squeeze_shape(shape)
    return _simplify(shape, reduce_axis, squeeze=True, merge=())


def compare_tensor_dict_key(
    dict1: Mapping[str, Any], dict2: Mapping[str, Any], dict_key: str
) -> None:
    """Check that two tensor descriptions have the same value for a key, such as ``"shape"``."""
    values = []
    for name, description in (("dict1", dict1), ("dict2", dict2)):
        if not isinstance(description, Mapping) or dict_key not in description:
            raise RuntimeError(f"compare_tensor_dict_key: {name} has no key {dict_key!r}")
        value = description[dict_key]
        value = list(value) if isinstance(value, tuple) else value
        values.append(value.lower() if isinstance(value, str) else value)
    if values[0] != values[1]:
        raise RuntimeError(f"two tensors must have one {dict_key}, got {values[0]} and {values[1]}")
