"""Stands in for ``spconv.pytorch``: sparse convolutions in two and three dimensions, on the CPU."""

import functools
import re
from typing import NoReturn

from lanewise.compat.spconv.core import ConvAlgo  # noqa: F401
from lanewise.compat.spconv.pytorch import functional, utils  # noqa: F401
from lanewise.compat.spconv.pytorch.conv import (
    SparseConv2d,
    SparseConv3d,
    SparseInverseConv2d,
    SparseInverseConv3d,
    SubMConv2d,
    SubMConv3d,
)
from lanewise.compat.spconv.pytorch.core import SparseConvTensor, SparseModule
from lanewise.compat.spconv.pytorch.modules import Identity, SparseSequential, ToDense
from lanewise.compat.spconv.pytorch.pool import SparseMaxPool2d, SparseMaxPool3d

__all__ = [
    "Identity",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConvTensor",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseModule",
    "SparseSequential",
    "SubMConv2d",
    "SubMConv3d",
    "ToDense",
]

_ABSENT = (
    r"(SparseConv|SubMConv|SparseInverseConv|SparseMaxPool)[14]d|SparseConvTranspose[1-4]d"
    r"|SparseAvgPool[1-3]d|SparseGlobal(Max|Avg)Pool|(Add|Concat|Join)Table"
    r"|Sparse(BatchNorm|ReLU|Identity)|RemoveGrid"
)


@functools.cache
def __getattr__(name: str) -> type:
    """The original's other layers can be imported, and raise when they are constructed.

    mmdetection3d imports some that it never uses, and ignores spconv if that fails.
    """
    message = f"spconv.pytorch.{name} is not part of Lanewise's stand-in"
    if not re.fullmatch(_ABSENT, name):
        raise AttributeError(message)

    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise NotImplementedError(f"{message}, which has {', '.join(__all__)}")

    return type(name, (SparseModule,), {"__init__": refuse})
