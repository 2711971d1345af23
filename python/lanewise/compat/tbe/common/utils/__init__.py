"""``tbe.common.utils``."""

from lanewise.compat.tbe._graph import lacking
from lanewise.compat.tbe.common.utils import shape_util

__all__ = ["shape_util"]
__getattr__ = lacking("tbe.common.utils")
