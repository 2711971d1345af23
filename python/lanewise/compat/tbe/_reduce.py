"""Reductions over axes and over segments of rows, and updates of rows."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

import lanewise as lw
from lanewise.compat.tbe import _checks, _combine, _scalars
from lanewise.compat.tbe._convert import cast_to
from lanewise.compat.tbe._graph import Tensor
from lanewise.compat.tbe._scalars import FLOATS, NUMBERS, SHORT_INTS, Scalar

_Axes = int | Iterable[int] | None
_Ids = Sequence[int] | Tensor

_LARGEST = {"float16": 65504.0, "bfloat16": 255 * 2.0**120, "float32": (2**24 - 1) * 2.0**104}


def _widened(
    op: str,
    shape: Iterable[int],
    compute: Callable[..., Any],
    values: list[Tensor],
    ids: Tensor | None = None,
) -> Tensor:
    """Make a stage that runs ``compute`` in a wider dtype, and rounds its result once.

    ``compute`` receives an array for each of the values, and then the ids if there are any.
    """
    dtype = values[0].dtype
    wide = "int32" if dtype == "int32" else "float32"

    def saturating(*arrays: Any) -> Any:
        """Compute 8-bit and 16-bit integers in float64.

        In int32 they would wrap around before the last cast could saturate them, and in float32
        they would be rounded.
        """
        exact = [x.astype(np.float64) for x in arrays[: len(values)]]
        with np.errstate(all="ignore"):
            return compute(*exact, *arrays[len(values) :]).astype(np.float32)

    def checked(*arrays: Any) -> Any:
        try:
            return compute(*arrays)
        except OverflowError as error:
            raise ValueError(f"{op}: {error}; use cast_to to compute it in float32") from None

    operands = [cast_to(x, wide) for x in values] + ([] if ids is None else [ids])
    chosen = saturating if dtype in SHORT_INTS else checked
    return cast_to(Tensor(op, shape, wide, chosen, operands, staged=True), dtype)


def _indices(op: str, name: str, values: Any) -> list[int]:
    items: Iterable[Any] = values if isinstance(values, Iterable) else [values]
    try:
        return [operator.index(x) for x in items]
    except TypeError:
        raise TypeError(f"{op}: {name} is {values!r}, expected an int or a list of them") from None


def _reduce(op: str, how: str, tensor: Tensor, axis: _Axes, keepdims: object) -> Tensor:
    dtypes = NUMBERS if how == "sum" else (*NUMBERS, "bool")  # A bool cannot hold a count.
    shape = _checks.check_tensor(op, "raw_tensor", tensor, dtypes).shape
    given = list(range(len(shape))) if axis is None else _indices(op, "axis", axis)
    if any(not -len(shape) <= i < len(shape) for i in given):
        raise ValueError(f"{op}: axis is {axis}, but the shape is {shape}")
    axes = sorted({i % len(shape) for i in given})
    kept = [i for i in range(len(shape)) if i not in axes]
    count = math.prod(shape[i] for i in axes)
    if count == 0 and how in ("min", "max"):
        raise ValueError(f"{op}: axis is {axis}, which holds no elements of shape {shape}")
    # TBE has no tensors without axes.
    result = [1 if i in axes else n for i, n in enumerate(shape) if keepdims or i in kept] or [1]

    def compute(array: Any) -> Any:
        if axes + kept != sorted(axes + kept):
            array = lw.permute(array, axes + kept)
        rows = array.reshape(count, math.prod(result))
        return _combine.all_rows(how, rows).reshape(result).copy()

    return _widened(op, result, compute, [tensor])


def reduce_sum(raw_tensor: Tensor, axis: _Axes, keepdims: bool = False) -> Tensor:
    """Add along the axes in the order of ``lw.segment_reduce``, and round once."""
    return _reduce("sum", "sum", raw_tensor, axis, keepdims)


def reduce_prod(raw_tensor: Tensor, axis: _Axes, keepdims: bool = False) -> Tensor:
    """Multiply along the axes, pairwise, and round once."""
    return _reduce("reduce_prod", "prod", raw_tensor, axis, keepdims)


def reduce_max(
    raw_tensor: Tensor,
    axis: _Axes,
    keepdims: bool = False,
    impl_mode: object = None,
    *,
    priority_flag: object = None,
) -> Tensor:
    """The largest element along the axes, or NaN if any element is NaN."""
    return _reduce("reduce_max", "max", raw_tensor, axis, keepdims)


def reduce_min(
    raw_tensor: Tensor,
    axis: _Axes,
    keepdims: bool = False,
    impl_mode: object = None,
    *,
    priority_flag: object = None,
) -> Tensor:
    """The smallest element along the axes, or NaN if any element is NaN."""
    return _reduce("reduce_min", "min", raw_tensor, axis, keepdims)


def tuple_sum(
    input_tensor_list: Sequence[Tensor], axis: _Axes, keepdims: bool = False
) -> list[Tensor]:
    """The ``reduce_sum`` of each tensor."""
    return [_reduce("tuple_sum", "sum", x, axis, keepdims) for x in input_tensor_list]


def _ids(op: str, name: str, ids: _Ids, tensor: Tensor) -> Tensor:
    """Check that there is one id for each row, and return the ids as an int32 tensor."""
    if not isinstance(ids, Tensor):
        listed = _indices(op, name, ids)
        ids = Tensor(name, [len(listed)], "int32", lambda: np.array(listed, np.int32), staged=True)
    if _checks.check_tensor(op, name, ids, ("int32",)).shape != tensor.shape[:1] or not ids.ndim:
        raise ValueError(f"{op}: {name} has shape {ids.shape}, but the rows have {tensor.shape}")
    return ids


def _check_ids(op: str, outside: Any, rows: int) -> None:
    if len(outside):
        raise ValueError(f"{op}: an id is {outside[0]}, but there are {rows} rows")


def _segment_reduction(how: str) -> Callable[..., Tensor]:
    op = f"unsorted_segment_{how}"

    def function(
        tensor: Tensor, segment_ids: _Ids, num_segments: int, init_value: Scalar | None = None
    ) -> Tensor:
        """Reduce the rows that have the same id. Rows with a negative id are dropped.

        A segment without rows gets ``init_value``. That defaults to 0 if the ids are a list, and to
        the reduction's identity if they are a tensor.
        """
        dtype = _checks.check_tensor(op, "tensor", tensor, NUMBERS).dtype
        if init_value is None:
            top = _LARGEST.get(dtype) or np.iinfo(dtype).max
            bottom = -top if dtype in FLOATS else np.iinfo(dtype).min
            identities = {"prod": 1, "min": top, "max": bottom}
            init_value = identities.get(how, 0) if isinstance(segment_ids, Tensor) else 0
        fill = _scalars.check_scalar(op, "init_value", init_value, dtype)
        shape = _checks.check_shape(op, (num_segments, *tensor.shape[1:]))

        def compute(rows: Any, ids: Any) -> Any:
            _check_ids(op, ids[ids >= shape[0]], shape[0])
            out = np.full(shape, fill, rows.dtype)
            _combine.rows_by_id(how, rows, ids, out)
            return out

        return _widened(op, shape, compute, [tensor], _ids(op, "segment_ids", segment_ids, tensor))

    function.__name__ = function.__qualname__ = op
    return function


def _add_rows(out: Any, ids: Any, rows: Any) -> None:
    """Add ``rows[i]`` to ``out[ids[i]]``. The row of ``out`` is the first term of each sum."""
    changed = np.unique(ids)
    terms = np.concatenate([out[changed], rows])
    _combine.rows_by_id("sum", terms, np.concatenate([changed, ids]), out)


def _subtract_rows(out: Any, ids: Any, rows: Any) -> None:
    # int32 cannot hold the negative of its lowest value.
    _add_rows(out, ids, np.negative(rows, dtype=np.int64 if rows.dtype == np.int32 else None))


def _row_update(op: str, update: Callable[[Any, Any, Any], object]) -> Callable[..., Tensor]:
    def function(lhs: Tensor, inplace_ids: _Ids, rhs: Tensor) -> Tensor:
        """Return a copy of ``lhs`` in which ``rhs[i]`` has updated row ``inplace_ids[i]``."""
        _checks.check_tensor(op, "lhs", lhs, NUMBERS)
        _checks.check_tensor(op, "rhs", rhs, (lhs.dtype,))
        if not lhs.shape or lhs.shape[1:] != rhs.shape[1:]:
            raise ValueError(f"{op}: the rows of lhs {lhs.shape} and rhs {rhs.shape} differ")

        def compute(out: Any, rows: Any, ids: Any) -> Any:
            _check_ids(op, ids[(ids < 0) | (ids >= len(out))], len(out))
            update(out, ids, rows)
            return out

        return _widened(
            op, lhs.shape, compute, [lhs, rhs], _ids(op, "inplace_ids", inplace_ids, rhs)
        )

    function.__name__ = function.__qualname__ = op
    return function


unsorted_segment_sum = _segment_reduction("sum")
unsorted_segment_mean = _segment_reduction("mean")
unsorted_segment_prod = _segment_reduction("prod")
unsorted_segment_min = _segment_reduction("min")
unsorted_segment_max = _segment_reduction("max")
inplace_add = _row_update("inplace_add", _add_rows)
inplace_sub = _row_update("inplace_sub", _subtract_rows)
inplace_update = _row_update("inplace_update", operator.setitem)
