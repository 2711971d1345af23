"""The Ascend interfaces, against the native call on the same memory, in place of bandwidth.

A timed call is what a program does for each launch: ask for the workspace, queue, synchronise.
"""

import ctypes
import subprocess
import weakref
from collections.abc import Iterator
from ctypes import byref, c_float, c_int64, c_uint64, c_void_p
from functools import cache, partial
from pathlib import Path

import numpy as np

import lanewise as lw
from bench.data import as_torch, random_array, torch
from bench.harness import Contest, Group, Target
from bench.suites.foreach import SCALAR, transformer
from lanewise.compat import cann_bench

BUILD = Path(__file__).parents[2] / "build" / "dev"
ACL_TYPES = {"float32": 0, "float16": 1, "complex64": 16, "bfloat16": 27}
ACL_FORMAT_ND = 2
# The C++ functions, as the linker spells them.
SET_NUM_THREADS = "_ZN8lanewise15set_num_threadsEi"
SWAP_WORKSPACE = "_ZN6AsdSip29swapLast2AxesGetWorkspaceSizeEPK9aclTensorPS0_Pm"
SWAP = "_ZN6AsdSip13swapLast2AxesEPK9aclTensorPS0_PvS4_"


@cache
def library() -> ctypes.CDLL:
    build = ["cmake", "--build", BUILD, "--target", "ascend_module"]
    subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
    acl = ctypes.CDLL(str(BUILD / "ascend/host/libascend_module.so"))
    acl.aclGetRecentErrMsg.restype = ctypes.c_char_p
    for create in (acl.aclCreateTensor, acl.aclCreateTensorList, acl.aclCreateScalar):
        create.restype = c_void_p
    acl.aclInit(None)
    acl.aclrtSetDevice(0)
    return acl


def call(name: str, *arguments: object) -> None:
    if getattr(library(), name)(*arguments) != 0:
        raise RuntimeError(library().aclGetRecentErrMsg().decode())


def share_thread_count() -> None:
    """The module holds a copy of Lanewise of its own."""
    getattr(library(), SET_NUM_THREADS)(lw.get_num_threads())


def on_device(array: np.ndarray) -> np.ndarray:
    """A copy in memory from aclrtMalloc."""
    block = c_void_p()
    call("aclrtMalloc", byref(block), c_uint64(array.nbytes), 0)
    memory = (ctypes.c_char * array.nbytes).from_address(block.value)
    weakref.finalize(memory, call, "aclrtFree", block)
    copy = np.frombuffer(memory, array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def describe(array: np.ndarray) -> c_void_p:
    dims = (c_int64 * array.ndim)(*array.shape), c_uint64(array.ndim)
    layout = ACL_TYPES[array.dtype.name], None, c_int64(0), ACL_FORMAT_ND
    return c_void_p(library().aclCreateTensor(*dims, *layout, *dims, c_void_p(array.ctypes.data)))


def describe_list(arrays: list) -> c_void_p:
    tensors = (c_void_p * len(arrays))(*map(describe, arrays))
    return c_void_p(library().aclCreateTensorList(tensors, c_uint64(len(arrays))))


def swap(shape: tuple[int, ...]) -> Contest:
    x = on_device(random_array(shape, "complex64"))
    out = on_device(np.zeros(x.swapaxes(-1, -2).shape, x.dtype))
    tensors = describe(x), describe(out)

    def ours() -> None:
        call(SWAP_WORKSPACE, *tensors, byref(c_uint64()))
        call(SWAP, *tensors, None, None)
        call("aclrtSynchronizeStream", None)

    def check() -> bool:
        share_thread_count()
        out.fill(0)
        ours()
        return np.array_equal(out, lw.swap_last2_axes(x))

    return Contest(ours, check, bandwidth={"native": partial(lw.swap_last2_axes, x, out=out)})


def foreach(shapes: list, dtype: str) -> Contest:
    x1, x2, x3, out = (
        [on_device(random_array(shape, dtype, seed, positive=True)) for shape in shapes]
        for seed in range(4)
    )
    *inputs, output = map(describe_list, (x1, x2, x3, out))
    scalar = c_void_p(library().aclCreateScalar(byref(c_float(SCALAR)), ACL_TYPES["float32"]))

    def ours() -> None:
        size, executor = c_uint64(), c_void_p()
        results = byref(size), byref(executor)
        call("aclnnForeachAddcdivScalarV2GetWorkspaceSize", *inputs, scalar, output, *results)
        call("aclnnForeachAddcdivScalarV2", None, size, executor, None)
        call("aclrtSynchronizeStream", None)

    def check() -> bool:
        share_thread_count()
        out[-1].fill(0)
        ours()
        return np.array_equal(out[-1], native(x1[-1:], x2[-1:], x3[-1:])[0])

    native = partial(lw.foreach_addcdiv, scalar=SCALAR, rounding="stepwise")
    return Contest(ours, check, bandwidth={"native": partial(native, x1, x2, x3, out=out)})


def stand_in(shapes: list, dtype: str) -> Contest:
    arrays = [[random_array(shape, dtype, seed, True) for shape in shapes] for seed in range(3)]
    lists = [list(map(as_torch, operand)) for operand in arrays] if torch else arrays
    ours = partial(cann_bench.foreach_addcdiv_scalar, *lists, SCALAR)
    native = partial(lw.foreach_addcdiv, *lists, SCALAR, rounding="stepwise")
    return Contest(
        ours, lambda: bool((ours()[0] == native()[0]).all()), bandwidth={"native": native}
    )


def groups() -> Iterator[Group]:
    large = [(1 << 20,)] * 32
    cases = {
        "swapLast2Axes 8192 x 8192": partial(swap, (8192, 8192)),
        "swapLast2Axes 64 x 512 x 1024": partial(swap, (64, 512, 1024)),
        "aclnn float32 32 x 1M": partial(foreach, large, "float32"),
        "aclnn float16 transformer": partial(foreach, transformer(), "float16"),
        "cann_bench bfloat16 32 x 1M": partial(stand_in, large, "bfloat16"),
    }
    yield Group("Ascend interfaces (bandwidth: that of the native call)", cases, Target(worst=0.95))
