"""The operators of the torch_scatter stand-in, which reduce along the first axis.

``rows`` may have any rank. ``ids`` is a vector, or has the rank and the length of ``rows`` and
broadcasts to them. Only the kernels look at its strides, so a graph that was recorded with one kind
of index is right for every other.
"""

import math
from typing import Any

import torch
from torch import Tensor

import lanewise as lw
from lanewise._segment import segment_extremes
from lanewise.torch._permute import permute
from lanewise.torch._register import is_plain, register
from lanewise.torch._segment import save_segments


class _Samples:
    """Turns a call into one on a matrix with a vector of ids, by giving samples their own segments.

    A sample is a position on the axes along which the index varies. The matrix has the rows of one
    sample after another, and the other axes as its columns. Index ``i`` of sample ``s`` becomes the
    segment ``i * samples + s``.
    """

    def __init__(self, ids: Tensor, shape: torch.Size) -> None:
        self._varying = [
            axis
            for axis in range(1, ids.dim())
            if ids.size(axis) == 0 or (ids.size(axis) != 1 and ids.stride(axis) != 0)
        ]
        self._shared = [axis for axis in range(1, len(shape)) if axis not in self._varying]
        self._shape, self._length = shape, ids.size(0)
        self.samples = math.prod([shape[axis] for axis in self._varying])
        self._columns = math.prod([shape[axis] for axis in self._shared])
        for axis in range(1, ids.dim()):
            if axis in self._shared:
                ids = ids.narrow(axis, 0, 1)
        self.index = ids.movedim(0, -1).reshape(self.samples, self._length)

    def segments(self) -> Tensor:
        if not self._varying:
            return self.index[0]
        sample = torch.arange(self.samples, device=self.index.device)
        return sample[:, None].add(self.index, alpha=self.samples).flatten()

    def _order(self, of_results: bool) -> list[int]:
        return [*([0, *self._varying] if of_results else [*self._varying, 0]), *self._shared]

    def to_matrix(self, tensor: Tensor, *, of_results: bool = False) -> Tensor:
        shape = self.samples * tensor.size(0), self._columns
        order = self._order(of_results)
        # Our copy is quicker than the one that reshape() would make.
        copies = self._varying and order != sorted(order)
        moved = permute(tensor, order) if copies else tensor.permute(order)
        return moved.reshape(shape)

    def _from_matrix(self, matrix: Tensor, length: int, of_results: bool) -> Tensor:
        order = self._order(of_results)
        parted = matrix.reshape([self._shape[axis] if axis else length for axis in order])
        return parted.permute([order.index(axis) for axis in range(len(order))])

    def rows(self, matrix: Tensor) -> Tensor:
        return self._from_matrix(matrix, self._length, False)

    def results(self, matrix: Tensor, count: int) -> Tensor:
        # Autograd would not let the caller change a result that is a view.
        return self._from_matrix(matrix, count, True).contiguous().detach()

    def positions(self, holders: Tensor, count: int) -> Tensor:
        """Turn rows of the matrix into rows of their samples, and "none" into the length."""
        if self._varying:
            starts = torch.arange(self.samples, device=holders.device)[:, None] * self._length
            holders.view(count, self.samples, self._columns).sub_(starts).clamp_(max=self._length)
        return self.results(holders, count)


def _is_matrix(rows: Tensor, ids: Tensor) -> bool:
    return bool(rows.dim() <= 2 and ids.dim() == 1)


def _bounds(ids: Tensor) -> list[int]:
    both = ids.aminmax()
    return [int(both.min), int(both.max)] if ids.is_cpu else torch.stack(both).tolist()


def _count(ids: Tensor, size: int | None) -> int:
    """Return the number of results. The library would skip a negative index, so it is refused."""
    least, most = _bounds(ids) if ids.numel() else (0, -1)
    if size is not None and size < 0:
        raise ValueError(f"torch_scatter: dim_size is {size}, expected 0 or more")
    if least < 0:
        raise IndexError(f"torch_scatter: index holds {least}, expected 0 or more")
    if size is not None and most >= size:
        raise IndexError(f"torch_scatter: index holds {most}, but the result has size {size}")
    return int(most) + 1 if size is None else size


def _reduced(rows: Tensor, ids: Tensor, size: int | None, reduce: Any, counts: Any = _count) -> Any:
    if _is_matrix(rows, ids):
        return lw.segment_reduce(rows, ids, counts(ids, size), reduce)
    layout = _Samples(ids, rows.shape)
    count = counts(layout.index, size)
    call = layout.to_matrix(rows), layout.segments(), count * layout.samples, reduce
    return layout.results(lw.segment_reduce(*call), count)


def reduce_plain_matrix(
    src: Any, index: Any, dim: int, size: int | None, reduce: str
) -> Tensor | None:
    """Return the result of the usual call without the dispatcher, or None for any other call."""
    usual = (
        is_plain(src, index)
        and index.dtype is torch.int64
        and index.dim() == 1
        and (dim, src.dim()) in ((0, 1), (-1, 1), (0, 2))
        and index.size(0) == src.size(0)
    )
    return _reduced(src, index, size, reduce) if usual else None


def _extremes(rows: Tensor, ids: Tensor, size: int | None, reduce: Any) -> tuple[Any, Any]:
    if _is_matrix(rows, ids):
        return segment_extremes(rows, ids, _count(ids, size), reduce)
    layout = _Samples(ids, rows.shape)
    count = _count(layout.index, size)
    call = layout.to_matrix(rows), layout.segments(), count * layout.samples, reduce
    values, holders = segment_extremes(*call)
    return layout.results(values, count), layout.positions(holders, count)


def _reduced_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    values, ids = ctx.saved_tensors
    spread = torch.ops.lanewise.segment_reduce_backward
    if _is_matrix(grad, ids):
        return spread(grad, values, ids, ctx.reduce), None, None, None
    layout = _Samples(ids, grad.shape)
    by_segments = layout.to_matrix(grad, of_results=True)
    values = None if values is None else layout.to_matrix(values)
    return layout.rows(spread(by_segments, values, layout.segments(), ctx.reduce)), None, None, None


def _reduced_fake(rows: Tensor, ids: Tensor, size: int | None, reduce: str) -> Tensor:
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


def _lined_up(ids: Tensor, rows: Tensor) -> Tensor:
    """Give ids that run along their last axis the axes of ``rows``."""
    if ids.dim() > 1:
        ids = ids.movedim(-1, 0)[(..., *[None] * (rows.dim() - ids.dim()))]
    return ids.contiguous()


def _ranges(rows: Tensor, indptr: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    """Return the reduced ranges, and each row's range, or -1 if it is in none."""
    length, count = rows.size(0), max(indptr.size(-1) - 1, 0)
    ends = indptr.new_tensor([0, length], dtype=torch.int64).expand(*indptr.shape[:-1], 2)
    sizes = indptr.diff(prepend=ends[..., :1], append=ends[..., 1:])
    if sizes.numel() and sizes.min() < 0:
        raise IndexError(
            f"torch_scatter: indptr must stay within 0 to {length}, the length of src,"
            " and never decrease"
        )
    # The id starts at -1 and goes up at each bound, except that the last one takes it back.
    steps = ends.new_ones(indptr.size(-1))
    steps[-1:] = -count
    ids = ends.new_zeros((*indptr.shape[:-1], length + 1))
    ids[..., 0] = -1
    ids.scatter_add_(-1, indptr.long(), steps.expand_as(indptr)).cumsum_(-1)
    ids = _lined_up(ids[..., :length], rows)
    return _reduced(rows, ids, count, reduce, lambda _, size: size), ids


def _ranges_fake(rows: Tensor, indptr: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    ids = indptr.new_empty((*indptr.shape[:-1], rows.size(0)), dtype=torch.int64)
    count = torch.sym_max(indptr.size(-1) - 1, 0)
    return rows.new_empty((count, *rows.shape[1:])), _lined_up(ids, rows)


register(
    "_torch_scatter_csr(Tensor rows, Tensor indptr, str reduce) -> (Tensor, Tensor)",
    _ranges,
    _ranges_fake,
    backward=lambda ctx, grad, _: _reduced_backward(ctx, grad)[:3],
    setup_context=lambda ctx, inputs, output: save_segments(ctx, inputs[0], output[1], inputs[2]),
    reads_on_host=True,
)
_ARGUMENTS = "(Tensor rows, Tensor ids, SymInt? size, str reduce)"
register(
    f"_torch_scatter{_ARGUMENTS} -> Tensor",
    _reduced,
    _reduced_fake,
    backward=_reduced_backward,
    setup_context=lambda ctx, inputs, output: save_segments(ctx, inputs[0], inputs[1], inputs[3]),
    reads_on_host=True,
)
register(
    f"_torch_scatter_extremes{_ARGUMENTS} -> (Tensor, Tensor)",
    _extremes,
    _extremes_fake,
    backward=_extremes_backward,
    setup_context=_extremes_context,
    reads_on_host=True,
)
