"""`kernel_map`, `sparse_conv`, `sparse_max_pool` and `to_dense`.

The operators take a map as its table, its direction and the number of its output's rows.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

import lanewise as lw
from lanewise import _core
from lanewise._sparse import KernelMap, PackedWeight, Sizes, sizes, table_of
from lanewise.torch._register import is_plain, refuse_traced_counts, register


def _sizes(op: str, name: str, value: Any) -> list[int]:
    """Work like `sizes`, but keep the compiler's symbolic numbers as they are."""
    refuse_traced_counts(op, **{name: value})
    numbers = list(value) if isinstance(value, list | tuple) else [value]
    plain = all(isinstance(number, int | torch.SymInt) for number in numbers)
    return numbers if plain else sizes(op, name, value)


def _table(op: str, pairs: KernelMap) -> tuple[Tensor, bool, int]:
    """Return a map as the operators take it. It may have been made from NumPy's cells."""
    table, inverted = table_of(op, pairs)
    return torch.as_tensor(table), inverted, pairs.coors.shape[0]


def kernel_map(
    coors: Tensor,
    kernel_size: Sizes,
    *,
    spatial_shape: Iterable[int],
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    submanifold: bool = False,
) -> KernelMap:
    """`lanewise.kernel_map`, which stays in compiled graphs."""
    if is_plain(coors):
        return lw.kernel_map(
            coors,
            kernel_size,
            spatial_shape=spatial_shape,
            stride=stride,
            padding=padding,
            dilation=dilation,
            submanifold=submanifold,
        )
    shape = _sizes("kernel_map", "spatial_shape", spatial_shape)

    def by_axis(name: str, value: Sizes) -> list[int]:
        numbers = _sizes("kernel_map", name, value)
        return numbers * len(shape) if len(numbers) == 1 else numbers

    size, step = by_axis("kernel_size", kernel_size), by_axis("stride", stride)
    pad, gap = by_axis("padding", padding), by_axis("dilation", dilation)
    cells, table = torch.ops.lanewise.kernel_map(coors, size, shape, step, pad, gap, submanifold)
    if submanifold:
        return KernelMap(coors, tuple(shape), coors, tuple(shape), tuple(size), table)
    output_shape = [
        (shape[i] + 2 * pad[i] - gap[i] * (size[i] - 1) - 1) // step[i] + 1
        for i in range(len(shape))
    ]
    return KernelMap(cells, tuple(output_shape), coors, tuple(shape), tuple(size), table)


def _map(coors: Tensor, *settings: Any) -> tuple[Tensor, Tensor]:
    """A submanifold map gives no cells, since an operator cannot return its own input."""
    cells, _, _, table = _core.kernel_map(coors, *settings)
    return table.new_empty((0, coors.shape[1])) if cells is coors else cells, table


def _map_fake(coors: Tensor, *settings: Any) -> tuple[Tensor, Tensor]:
    context = torch.library.get_ctx()
    rows = 0 if settings[-1] else context.new_dynamic_size()
    return (
        coors.new_empty((rows, coors.shape[1]), dtype=torch.int32),
        coors.new_empty(context.new_dynamic_size(), dtype=torch.int32),
    )


register(
    "kernel_map(Tensor coors, SymInt[] kernel_size, SymInt[] spatial_shape, SymInt[] stride,"
    " SymInt[] padding, SymInt[] dilation, bool submanifold) -> (Tensor, Tensor)",
    _map,
    _map_fake,
    reads_on_host=True,
)


def _with_rows(op: str, result: Any, rows: int) -> Any:
    """Refuse a result whose shape is not the one that the compiler was given."""
    if len(result) != rows:
        raise ValueError(f"{op}: pairs has {rows} cells, but its table has {len(result)}")
    return result


def sparse_conv(
    features: Tensor,
    weight: Tensor | PackedWeight,
    pairs: KernelMap,
    *,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """`lanewise.sparse_conv`, with a gradient for every tensor.

    A `PackedWeight` makes it the plain call, which refuses tensors that need a gradient.
    """
    given = [tensor for tensor in (bias, scale, shift, residual) if tensor is not None]
    if isinstance(weight, PackedWeight) or is_plain(features, weight, *given):
        return lw.sparse_conv(
            features,
            weight,
            pairs,
            bias=bias,
            scale=scale,
            shift=shift,
            residual=residual,
            relu=relu,
        )
    return torch.ops.lanewise.sparse_conv(
        features, weight, *_table("sparse_conv", pairs), bias, scale, shift, residual, relu
    )


def _conv(
    features: Tensor,
    weight: Tensor,
    table: Tensor,
    inverted: bool,
    rows: int,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    shift: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Any:
    result = _core.sparse_conv(
        features, weight, table, inverted, bias, scale, shift, residual, relu, None
    )
    return _with_rows("sparse_conv", result, rows)


def _by_features(grad: Tensor, weight: Tensor, table: Tensor, inverted: bool, rows: int) -> Tensor:
    return torch.ops.lanewise.sparse_conv(grad, weight.transpose(0, -1), table, not inverted, rows)


def _conv_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    features, weight, table, ctx.inverted, _, bias, scale, _, _, relu = inputs
    ctx.wanted = [isinstance(value, Tensor) and value.requires_grad for value in inputs]
    bias = None if scale is None else bias
    ctx.save_for_backward(features, weight, table, bias, scale, output if relu else None)


def _conv_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    """Autograd casts each gradient to the dtype of its input."""
    features, weight, table, bias, scale, output = ctx.saved_tensors
    if output is not None:
        grad = grad.masked_fill(output <= 0, 0)
    by_sums = grad if scale is None else grad.float() * scale

    def by_scale() -> Tensor:
        arguments = features.float(), weight, table, ctx.inverted, grad.shape[0], bias
        return _column_sums(grad * torch.ops.lanewise.sparse_conv(*arguments))

    formulas: dict[int, Callable[[], Tensor]] = {
        0: lambda: _by_features(by_sums, weight, table, ctx.inverted, features.shape[0]),
        1: lambda: torch.ops.lanewise.sparse_conv_weight_gradient(
            by_sums, features, table, ctx.inverted, weight.shape[1:-1]
        ),
        5: lambda: _column_sums(by_sums),
        6: by_scale,
        7: lambda: _column_sums(grad),
        8: lambda: grad,
    }
    return tuple(formulas[i]() if wanted else None for i, wanted in enumerate(ctx.wanted))


def _column_sums(rows: Tensor) -> Tensor:
    """Add the rows in a fixed order, whereas that of ``sum`` depends on the threads."""
    segments = rows.new_zeros(rows.shape[0], dtype=torch.int32)
    return torch.ops.lanewise.segment_reduce(rows.float(), segments, 1, "sum")[0]


register(
    "sparse_conv(Tensor features, Tensor weight, Tensor table, bool inverted, SymInt rows,"
    " Tensor? bias=None, Tensor? scale=None, Tensor? shift=None, Tensor? residual=None,"
    " bool relu=False) -> Tensor",
    _conv,
    lambda features, weight, table, inverted, rows, *_: features.new_empty((rows, weight.shape[0])),
    backward=_conv_backward,
    setup_context=_conv_context,
)


def _weight_gradient_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.inverted = inputs[3]


def _weight_gradient_backward(ctx: Any, weight: Tensor) -> tuple[Any, ...]:
    """Return the second-order gradients. The operator is linear in each argument."""
    grad, features, table = ctx.saved_tensors
    by_grad = torch.ops.lanewise.sparse_conv(features, weight, table, ctx.inverted, grad.shape[0])
    by_features = _by_features(grad, weight, table, ctx.inverted, features.shape[0])
    return by_grad, by_features, None, None, None


register(
    "sparse_conv_weight_gradient(Tensor grad, Tensor features, Tensor table, bool inverted,"
    " SymInt[] kernel_size) -> Tensor",
    lambda *arguments: _core.sparse_conv_weight_gradient(*arguments[:4]),
    lambda grad, features, table, inverted, size: grad.new_empty(
        (grad.shape[1], *size, features.shape[1]), dtype=torch.float32
    ),
    backward=_weight_gradient_backward,
    setup_context=_weight_gradient_context,
)


def sparse_max_pool(features: Tensor, pairs: KernelMap) -> Tensor:
    """`lanewise.sparse_max_pool`, with a gradient. Among equal maxima, the first tap gets it."""
    if is_plain(features):
        return lw.sparse_max_pool(features, pairs)
    return torch.ops.lanewise.sparse_max_pool(features, *_table("sparse_max_pool", pairs))[0]


def _pool(features: Tensor, table: Tensor, inverted: bool, rows: int) -> tuple[Tensor, Tensor]:
    maxima, winners = _core.sparse_max_pool(features, table, inverted, True)
    return _with_rows("sparse_max_pool", maxima, rows), winners


def _pool_fake(features: Tensor, table: Tensor, inverted: bool, rows: int) -> tuple[Tensor, Tensor]:
    shape = (rows, features.shape[1])
    return features.new_empty(shape), features.new_empty(shape, dtype=torch.int32)


def _pool_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(output[1])
    ctx.rows = inputs[0].shape[0]


def _pool_backward(ctx: Any, grad: Tensor, _: object) -> tuple[Any, ...]:
    """An extra first row collects the gradients of the outputs that read nothing."""
    sums = grad.new_zeros((ctx.rows + 1, grad.shape[1]), dtype=torch.float32)
    return sums.scatter_add(0, ctx.saved_tensors[0].long() + 1, grad.float())[1:], None, None, None


register(
    "sparse_max_pool(Tensor features, Tensor table, bool inverted, SymInt rows)"
    " -> (Tensor, Tensor)",
    _pool,
    _pool_fake,
    backward=_pool_backward,
    setup_context=_pool_context,
)


def to_dense(
    features: Tensor, coors: Tensor, *, batch_size: int, spatial_shape: Sequence[int]
) -> Tensor:
    """`lanewise.to_dense`, with a gradient."""
    if is_plain(features, coors):
        return lw.to_dense(features, coors, batch_size=batch_size, spatial_shape=spatial_shape)
    refuse_traced_counts("to_dense", batch_size=batch_size)
    shape = _sizes("to_dense", "spatial_shape", spatial_shape)
    return torch.ops.lanewise.to_dense(features, coors, batch_size, shape)


def _dense_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.shape = inputs[0].shape


def _dense_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    return torch.ops.lanewise.to_dense_backward(grad, *ctx.saved_tensors), None, None, None


def _undense_backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    """Return the second-order gradient. `to_dense` is linear, so that is `to_dense` again."""
    return torch.ops.lanewise.to_dense(grad, *ctx.saved_tensors, ctx.shape[0], ctx.shape[2:]), None


register(
    "to_dense(Tensor features, Tensor coors, SymInt batch_size, SymInt[] spatial_shape) -> Tensor",
    lambda *arguments: _core.to_dense(*arguments),
    lambda features, coors, b, shape: features.new_empty((b, features.shape[1], *shape)),
    backward=_dense_backward,
    setup_context=_dense_context,
)
register(
    "to_dense_backward(Tensor grad, Tensor coors) -> Tensor",
    lambda *arguments: _core.to_dense_backward(*arguments),
    lambda grad, coors: grad.new_empty((coors.shape[0], grad.shape[1])),
    backward=_undense_backward,
    setup_context=_dense_context,
)
