"""``tbe.common``."""

from lanewise.compat.tbe._graph import lacking
from lanewise.compat.tbe.common import utils

__all__ = ["utils"]
__getattr__ = lacking("tbe.common")
