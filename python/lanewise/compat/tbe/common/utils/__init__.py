"""``tbe.common.utils``."""

from lanewise.compat.tbe._lacking import lacking
from lanewise.compat.tbe.common.utils import para_check, shape_util

__all__ = ["para_check", "shape_util"]
__getattr__ = lacking("tbe.common.utils")
