"""``tbe.common.utils.shape_util``."""

from collections.abc import Iterable

from lanewise.compat.tbe._graph import lacking

__all__ = ["shape_to_list"]
__getattr__ = lacking("tbe.common.utils.shape_util")


def shape_to_list(shape: Iterable[int]) -> list[int]:
    """Return a tensor's shape as a list of plain integers."""
    return [int(length) for length in shape]
