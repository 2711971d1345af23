"""A stand-in for the element-wise part of Ascend's TBE DSL, which runs on ``lanewise.fuse``."""

from lanewise.compat.tbe import common, dsl, tvm
from lanewise.compat.tbe._graph import lacking

__all__ = ["common", "dsl", "tvm"]
__getattr__ = lacking("tbe")
