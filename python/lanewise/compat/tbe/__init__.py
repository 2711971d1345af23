"""A stand-in for Ascend's TBE DSL with static shapes, which runs on ``lanewise.fuse``."""

from lanewise.compat.tbe import common, dsl, tvm
from lanewise.compat.tbe._build import kernel
from lanewise.compat.tbe._lacking import lacking
from lanewise.compat.tbe._run import run

__all__ = ["common", "dsl", "kernel", "run", "tvm"]
__getattr__ = lacking("tbe")
