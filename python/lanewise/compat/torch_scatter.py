"""A deterministic stand-in for torch_scatter's ``scatter`` and its forms, and ``segment_csr``.

As in the original, ``torch.jit.script`` compiles the functions, so they keep to the Python that it
accepts.
"""

# The TorchScript of PyTorch 2.1 does not accept `X | None`.
# ruff: noqa: UP045

from collections.abc import Callable
from typing import NoReturn, Optional

import torch
from torch import Tensor

from lanewise.compat._torch_scatter_operators import reduce_plain_matrix
from lanewise.torch._register import refuse_traced_counts

__all__ = [
    "scatter",
    "scatter_add",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_sum",
    "segment_csr",
]
__version__ = "2.1.2+lanewise"
# As a package, it lets `lanewise.compat.install` explain that the original's submodules are absent.
__path__: list[str] = []

_ABSENT = {
    "gather_coo",
    "gather_csr",
    *(f"scatter_{form}" for form in ("mul", "std", "logsumexp", "softmax", "log_softmax")),
    *(
        f"segment_{form}{layout}"
        for form in ("", "sum_", "add_", "mean_", "min_", "max_")
        for layout in ("coo", "csr")
    ),
} - set(__all__)


def __getattr__(name: str) -> Callable[..., NoReturn]:
    """The original's other functions can be imported, and raise when they are called."""
    message = (
        f"torch_scatter.{name} is not part of Lanewise's stand-in, which has {', '.join(__all__)}"
    )
    if name not in _ABSENT:
        raise AttributeError(message)

    def absent(*arguments: object, **keywords: object) -> NoReturn:
        raise NotImplementedError(message)

    return absent


def _require_tensors(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, Tensor):
            raise TypeError(
                f"torch_scatter: {name} is of type {type(value).__name__},"
                " expected a PyTorch tensor"
            )


def _check_reduce(reduce: str) -> None:
    if reduce not in ("sum", "add", "mean", "min", "max"):
        raise ValueError(
            f"torch_scatter: reduce is '{reduce}', expected sum, add, mean, min or max"
        )


def _ids(src: Tensor, index: Tensor, axis: int) -> Tensor:
    """Align ``index`` with ``src`` as the original does, and move ``axis`` to the front."""
    if index.dtype != torch.int64 and index.dtype != torch.int32:
        raise TypeError(f"torch_scatter: index has dtype {index.dtype}, expected int64 or int32")
    # A vector lies along the axis, and any other index starts at the first axis of src.
    first = axis if index.dim() == 1 else 0
    fits = index.dim() <= src.dim()
    for i in range(min(index.dim(), src.dim())):
        fits = fits and (index.size(i) == src.size(first + i) or index.size(i) == 1)
    if not fits:
        raise ValueError(
            f"torch_scatter: index has shape {list(index.shape)}, which does not broadcast along"
            f" dim {axis} to the shape {list(src.shape)} of src"
        )
    if index.dim() == 1:
        return index.expand(src.size(axis))
    for _ in range(index.dim(), src.dim()):
        index = index.unsqueeze(-1)
    return index.movedim(axis, 0).expand([src.size(axis)] + [-1] * (src.dim() - 1))


def _as_rows(
    src: Tensor, index: Tensor, dim: int, out: Optional[Tensor], dim_size: Optional[int]
) -> tuple[Tensor, Tensor, Optional[int]]:
    """Check a call, and return values and ids with ``dim`` first, and any given size."""
    if not torch.jit.is_scripting():
        _require_tensors(src=src, index=index, out=src if out is None else out)
    if dim < -src.dim() or dim >= src.dim():
        raise IndexError(f"torch_scatter: dim is {dim}, but src has shape {list(src.shape)}")
    ids, rows = _ids(src, index, dim % src.dim()), src.movedim(dim, 0)
    if out is not None:
        if out.dtype != src.dtype:
            raise TypeError(f"torch_scatter: out has dtype {out.dtype} but src has {src.dtype}")
        if out.dim() != src.dim() or out.movedim(dim, 0).shape[1:] != rows.shape[1:]:
            raise ValueError(
                f"torch_scatter: out has shape {list(out.shape)} but src has {list(src.shape)};"
                f" they may differ only in dim {dim}"
            )
        dim_size = out.size(dim)
    if not torch.jit.is_scripting():
        refuse_traced_counts("torch_scatter", dim_size=dim_size)
    return rows, ids, dim_size


def _like_src(rows: Tensor, src: Tensor, dim: int) -> Tensor:
    """Give reduced rows the axes of ``src``."""
    axis = dim % src.dim()
    if axis == 0:
        return rows
    axes = list(range(1, src.dim()))
    axes.insert(axis, 0)
    return torch.ops.lanewise.permute(rows, axes)


def _reduce(
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Optional[Tensor],
    dim_size: Optional[int],
    reduce: str,
) -> Tensor:
    if not torch.jit.is_scripting():
        plain = reduce_plain_matrix(src, index, dim, dim_size, reduce) if out is None else None
        if plain is not None:
            return plain
    rows, ids, size = _as_rows(src, index, dim, out, dim_size)
    return _like_src(torch.ops.lanewise._torch_scatter(rows, ids, size, reduce), src, dim)


def _extremes(
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Optional[Tensor],
    dim_size: Optional[int],
    reduce: str,
) -> tuple[Tensor, Tensor]:
    rows, ids, size = _as_rows(src, index, dim, out, dim_size)
    values, holders = torch.ops.lanewise._torch_scatter_extremes(rows, ids, size, reduce)
    values, holders = _like_src(values, src, dim), _like_src(holders, src, dim)
    if out is None:
        return values, holders
    kept = out >= values if reduce == "max" else out <= values
    kept = kept | out.isnan() | (holders == src.size(dim))
    return out.copy_(torch.where(kept, out, values)), holders.masked_fill(kept, src.size(dim))


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
) -> Tensor:
    """Return the sums of the slices of ``src`` that have equal indices, or add them to ``out``."""
    if out is None:
        return _reduce(src, index, dim, out, dim_size, "sum")
    rows, ids, size = _as_rows(src, index, dim, out, dim_size)
    if out.is_floating_point():
        return out.add_(torch.ops.lanewise._torch_scatter(rows, ids, size, "sum").movedim(0, dim))
    # Adding integers to `out` could wrap around, so its rows join the sum, which is exact.
    own = torch.arange(out.size(dim), device=ids.device).view([-1] + [1] * (ids.dim() - 1))
    ids = torch.cat([own.expand([-1] + list(ids.shape[1:])), ids])  # noqa: RUF005
    rows = torch.cat([out.movedim(dim, 0), rows])
    return out.copy_(torch.ops.lanewise._torch_scatter(rows, ids, size, "sum").movedim(0, dim))


scatter_add = scatter_sum


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
) -> Tensor:
    """Return the means, rounded down for integers. ``out`` is added to the sums, not the counts."""
    if out is None:
        return _reduce(src, index, dim, out, dim_size, "mean")
    rows, ids, size = _as_rows(src, index, dim, out, dim_size)
    counts = torch.ops.lanewise._torch_scatter(torch.ones_like(ids), ids, size, "sum").clamp(min=1)
    counts = counts.view(list(counts.shape) + [1] * (rows.dim() - ids.dim())).movedim(0, dim)
    if out.is_floating_point():
        # The sum or the count may be too large for 16 bits, where the mean is not.
        wide = torch.promote_types(out.dtype, torch.float32)
        return out.copy_(scatter_sum(src.to(wide), index, dim, out.to(wide)).div_(counts))
    # The result may not fit the dtype, but these two parts of it do, and their sum is checked.
    means = _reduce(src, index, dim, out, dim_size, "mean")
    totals = scatter_sum(src.long(), index, dim, out.to(torch.int64, copy=True))
    rest = totals.div(counts, rounding_mode="floor") - means
    parts = torch.stack([means, rest.to(out.dtype)])
    return out.copy_(_reduce(parts, ids.new_zeros(2), 0, None, 1, "sum")[0])


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
) -> tuple[Tensor, Tensor]:
    """Return the minima and their positions, in the way of `scatter_max`."""
    return _extremes(src, index, dim, out, dim_size, "min")


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
) -> tuple[Tensor, Tensor]:
    """Return the maxima, and the first position along ``dim`` of each, which gets its gradient.

    The position is ``src.size(dim)`` for an index that does not occur, whose maximum is 0, and
    where ``out`` already holds as large a value.
    """
    return _extremes(src, index, dim, out, dim_size, "max")


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Optional[Tensor] = None,
    dim_size: Optional[int] = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce the slices of ``src`` along ``dim`` that have equal indices.

    Args:
        index: A vector along ``dim``, or a tensor that broadcasts to ``src`` from its first axis.
        out: It takes part in the reduction, receives the result and is returned.
        dim_size: The size of the result along ``dim``. The default is the largest index plus one.
        reduce: ``"sum"``, ``"add"``, ``"mean"``, ``"min"`` or ``"max"``.
    """
    if reduce in ("sum", "add"):
        return scatter_sum(src, index, dim, out, dim_size)
    if reduce == "mean":
        return scatter_mean(src, index, dim, out, dim_size)
    if reduce == "mul":
        raise NotImplementedError("torch_scatter: reduce='mul' is not part of Lanewise's stand-in")
    _check_reduce(reduce)
    # Without `out` or a gradient, the positions are not needed.
    if out is None and isinstance(src, Tensor) and not src.requires_grad:
        return _reduce(src, index, dim, out, dim_size, reduce)
    return _extremes(src, index, dim, out, dim_size, reduce)[0]


def segment_csr(
    src: Tensor, indptr: Tensor, out: Optional[Tensor] = None, reduce: str = "sum"
) -> Tensor:
    """Reduce the slices ``indptr[..., i]`` to ``indptr[..., i + 1]`` of ``src``, for each ``i``.

    Args:
        indptr: Its last axis is the one that is reduced, and the others broadcast to the first
            axes of ``src``. An empty range gives 0.
        out: It is overwritten with the result and returned.
        reduce: As for `scatter`.
    """
    if not torch.jit.is_scripting():
        _require_tensors(src=src, indptr=indptr, out=src if out is None else out)
    if indptr.dtype != torch.int64 and indptr.dtype != torch.int32:
        raise TypeError(f"torch_scatter: indptr has dtype {indptr.dtype}, expected int64 or int32")
    dim = indptr.dim() - 1
    fits = 0 <= dim < src.dim()
    for i in range(min(dim, src.dim())):
        fits = fits and (indptr.size(i) == src.size(i) or indptr.size(i) == 1)
    if not fits:
        raise ValueError(
            f"torch_scatter: indptr has shape {list(indptr.shape)}, which does not broadcast to"
            f" the first axes of the shape {list(src.shape)} of src"
        )
    _check_reduce(reduce)
    rows, _ = torch.ops.lanewise._torch_scatter_csr(
        src.movedim(dim, 0), indptr, "sum" if reduce == "add" else reduce
    )
    result = _like_src(rows, src, dim)
    if out is None:
        return result
    if out.dtype != src.dtype:
        raise TypeError(f"torch_scatter: out has dtype {out.dtype} but src has {src.dtype}")
    if out.shape != result.shape:
        raise ValueError(
            f"torch_scatter: out has shape {list(out.shape)}, expected {list(result.shape)}"
        )
    return out.copy_(result)
