"""The C functions of the library that runs and checks kernels."""

import ctypes
import dataclasses
import os
from collections.abc import Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from lanewise.ascendc._report import CHECKS, Finding, Report, Traffic

LIBRARY = Path(__file__).parent / "_lanewise_kernels.so"
CHIPS = ("910b", "950")
_INVALID_PARAM = 100000
_BAD_ALLOC = 200000
_Sink = ctypes.CFUNCTYPE(None, c_char_p, c_char_p, c_char_p, c_int, c_char_p, POINTER(c_int64))


class _Pointer(ctypes.Structure):
    _fields_ = (("address", c_void_p), ("name", c_char_p))


@cache
def library() -> ctypes.CDLL:
    runtime = ctypes.CDLL(str(LIBRARY))
    runtime.lanewise_allocate.argtypes = [c_size_t]
    runtime.lanewise_allocate.restype = c_void_p
    runtime.lanewise_free.argtypes = [c_void_p]
    runtime.lanewise_configure.argtypes = [c_int, c_int, c_int64, c_bool, c_bool, c_bool]
    runtime.lanewise_launch.argtypes = [
        c_void_p, c_void_p, c_char_p, c_char_p, c_int, c_int64, c_uint64, c_void_p, c_size_t, _Sink,
    ]  # fmt: skip
    return runtime


def launch(
    function: int,
    place: tuple[str, str, int],
    blocks: int,
    tiling_key: int,
    values: Sequence[bytes],
    pointers: Sequence[tuple[int, str]],
) -> tuple[Report, bool]:
    """Run an entry on the bytes of its arguments. Return the report, and whether it passed.

    ``place`` is the entry's name, file and line. ``pointers`` names the blocks of global memory.
    """
    findings: list[Finding] = []
    traffic: dict[tuple[str, str, int], Traffic] = {}

    def receive(row: bytes, call: bytes, file: bytes, line: int, text: bytes, numbers: Any) -> None:
        where = call.decode(), os.fsdecode(file), line
        if row == b"finding":
            check, is_error, core = numbers[:3]
            findings.append(Finding(CHECKS[check], bool(is_error), *where, core, os.fsdecode(text)))
        elif row == b"caller":
            callers = (*findings[-1].callers, where[1:])
            findings[-1] = dataclasses.replace(findings[-1], callers=callers)
        else:
            traffic[where] = Traffic(*numbers[:5])

    name, file, line = place
    buffers = [ctypes.create_string_buffer(value, len(value) + 64) for value in values]
    arguments = (c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
    named = (_Pointer * len(pointers))(*(_Pointer(at, text.encode()) for at, text in pointers))
    status = library().lanewise_launch(
        function, arguments, name.encode(), os.fsencode(file), line, blocks, tiling_key,
        named, len(named), _Sink(receive),
    )  # fmt: skip
    if status == _BAD_ALLOC:
        raise MemoryError(f"{name}: there is not enough memory to check the launch")
    if status == _INVALID_PARAM:
        raise ValueError(f"{name}: {findings[0].message}")
    total = traffic.pop(("", "", 0))
    return Report(name, blocks, tuple(findings), total, traffic), status == 0
