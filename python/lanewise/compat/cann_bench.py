"""A stand-in for the operators of cann-bench."""

from collections.abc import Iterable
from typing import Any

import lanewise
from lanewise._types import Number, Tensor

__all__ = ["foreach_addcdiv_scalar"]


def foreach_addcdiv_scalar(
    x1: Iterable[Tensor], x2: Iterable[Tensor], x3: Iterable[Tensor], scalar: Number | Tensor
) -> list[Any]:
    """Return ``x1[i] + (x2[i] / x3[i]) * scalar`` for each position.

    Each step is rounded to the tensors' dtype, so the result has the bits of that PyTorch
    expression on the CPU, which is cann-bench's golden.
    """
    return lanewise.foreach_addcdiv(x1, x2, x3, scalar, rounding="stepwise")
