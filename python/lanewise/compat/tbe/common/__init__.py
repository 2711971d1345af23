"""``tbe.common``."""

from lanewise.compat.tbe._lacking import lacking
from lanewise.compat.tbe.common import buildcfg, platform, register, utils

__all__ = ["buildcfg", "platform", "register", "utils"]
__getattr__ = lacking("tbe.common")
