"""A deterministic stand-in for ``torch_scatter.scatter`` and its sum, mean, min and max forms.

The index must run along one axis. As in the original, ``torch.jit.script`` compiles the functions,
so they keep to the Python that it accepts.
"""

# The TorchScript of PyTorch 2.1 does not accept `X | None`.
# ruff: noqa: UP045

from collections.abc import Callable
from typing import Any, NoReturn, Optional

import torch
from torch import Tensor

import lanewise as lw
from lanewise._segment import segment_extremes
from lanewise.torch._register import refuse_traced_counts, register
from lanewise.torch._segment import by_values, save_segments

__all__ = ["scatter", "scatter_add", "scatter_max", "scatter_mean", "scatter_min", "scatter_sum"]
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
}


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


def _count(ids: Tensor, size: Optional[int]) -> int:
    """Return the number of results. The library would skip a negative index, so it is refused."""
    least, most = torch.stack(ids.aminmax()).tolist() if ids.numel() else (0, -1)
    if size is not None and size < 0:
        raise ValueError(f"torch_scatter: dim_size is {size}, expected 0 or more")
    if least < 0:
        raise IndexError(f"torch_scatter: index holds {least}, expected 0 or more")
    if size is not None and most >= size:
        raise IndexError(f"torch_scatter: index holds {most}, but the result has size {size}")
    return int(most) + 1 if size is None else size


def _reduced_fake(rows: Tensor, ids: Tensor, size: Optional[int], reduce: str) -> Tensor:
    count = torch.library.get_ctx().new_dynamic_size() if size is None else size
    return rows.new_empty((count, *rows.shape[1:]))


def _extremes_fake(*arguments: Any) -> tuple[Tensor, Tensor]:
    values = _reduced_fake(*arguments)
    return values, torch.empty_like(values, dtype=torch.int64)


def _extremes_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.count = inputs[0].shape[0]
    ctx.save_for_backward(output[1])


def _extremes_backward(ctx: Any, grad: Tensor, _: object) -> tuple[Any, ...]:
    # Empty segments point to a spare last row, which is dropped. Every other entry is written at
    # most once, so the result is deterministic.
    by_rows = grad.new_zeros((ctx.count + 1, *grad.shape[1:])).scatter_(0, *ctx.saved_tensors, grad)
    return by_rows[:-1], None, None, None


_ARGUMENTS = "(Tensor rows, Tensor ids, SymInt? size, str reduce)"
register(
    f"_torch_scatter{_ARGUMENTS} -> Tensor",
    lambda rows, ids, size, reduce: lw.segment_reduce(rows, ids, _count(ids, size), reduce),
    _reduced_fake,
    backward=lambda ctx, grad: (by_values(ctx, grad), None, None, None),
    setup_context=lambda ctx, inputs, output: save_segments(ctx, inputs[0], inputs[1], inputs[3]),
)
register(
    f"_torch_scatter_extremes{_ARGUMENTS} -> (Tensor, Tensor)",
    lambda rows, ids, size, reduce: segment_extremes(rows, ids, _count(ids, size), reduce),
    _extremes_fake,
    backward=_extremes_backward,
    setup_context=_extremes_context,
)


def _require_tensors(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, Tensor):
            raise TypeError(
                f"torch_scatter: {name} is of type {type(value).__name__},"
                " expected a PyTorch tensor"
            )


def _ids(src: Tensor, index: Tensor, axis: int) -> Tensor:
    """Return the one row of ``index`` that runs along ``axis``, after the original's broadcast."""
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
    if index.numel() == 0:
        return index.new_zeros(src.size(axis))
    ids = index
    for i in range(index.dim() - 1, -1, -1):
        if i != axis:
            if index.size(i) != 1 and index.stride(i) != 0:
                raise NotImplementedError(
                    f"torch_scatter: index has shape {list(index.shape)}, but Lanewise's stand-in"
                    f" needs an index along dim {axis} alone; pass a 1-D index, or one that is"
                    " repeated with expand()"
                )
            ids = ids.select(i, 0)
    return ids.expand(src.size(axis))


def _as_rows(
    src: Tensor, index: Tensor, dim: int, out: Optional[Tensor], dim_size: Optional[int]
) -> tuple[Tensor, Tensor, Optional[int]]:
    """Check a call, and return [N] or [N, C] values, their ids and any given number of results."""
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
    return rows.flatten(1) if rows.dim() > 2 else rows, ids, dim_size


def _like_src(rows: Tensor, src: Tensor, dim: int) -> Tensor:
    """Give reduced rows the axes of ``src``."""
    if src.dim() > 2:
        rows = rows.unflatten(1, src.movedim(dim, 0).shape[1:])
    return rows if dim % src.dim() == 0 else rows.movedim(0, dim).contiguous()


def _reduce(
    src: Tensor,
    index: Tensor,
    dim: int,
    out: Optional[Tensor],
    dim_size: Optional[int],
    reduce: str,
) -> Tensor:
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
    sums = _reduce(src, index, dim, out, dim_size, "sum")
    return sums if out is None else out.add_(sums)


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
    scatter_sum(src, index, dim, out)
    ids = _ids(src, index, dim % src.dim())
    counts = scatter_sum(torch.ones_like(ids), ids, 0, None, out.size(dim)).clamp(min=1)
    out.movedim(dim, -1).div_(counts, rounding_mode=None if out.is_floating_point() else "floor")
    return out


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
        index: A vector along ``dim``, or a tensor whose other axes have size 1 or are expanded.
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
    if reduce not in ("min", "max"):
        raise ValueError(
            f"torch_scatter: reduce is '{reduce}', expected sum, add, mean, min or max"
        )
    # Without `out` or a gradient, the positions are not needed.
    if out is None and isinstance(src, Tensor) and not src.requires_grad:
        return _reduce(src, index, dim, out, dim_size, reduce)
    return _extremes(src, index, dim, out, dim_size, reduce)[0]
