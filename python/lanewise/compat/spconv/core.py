"""Stands in for ``spconv.core``."""

import enum

__all__: list[str] = []


class ConvAlgo(enum.Enum):
    """The choices for a layer's ``algo``, which has no effect."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2
