"""vcmp, as a Python call, in TBE's DSL and as an Ascend C kernel. Each is checked against NumPy."""

from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise import ascendc
from lanewise.compat.tbe import dsl, tvm

KERNEL = Path(__file__).resolve().parents[2] / "ascend/kernels/vcmp"

lhs, rhs = np.random.default_rng(0).random((2, 100, 128)).astype("float16")
expected = np.packbits(lhs < rhs, axis=-1, bitorder="little")
print(f"{lhs.size} comparisons of {lhs.dtype} give {expected.size} bytes of bits.")

assert np.array_equal(lw.compare(lhs, rhs, "lt", mode="bit"), expected)
print("lanewise.compare equals NumPy.")

y = np.zeros_like(expected)
a, b = (tvm.placeholder(lhs.shape, dtype="float16", name=name) for name in "ab")
bits = dsl.vcmp(a, b, "lt", "bit")
dsl.build(dsl.auto_schedule(bits), {"tensor_list": [a, b, bits]})(lhs, rhs, y)
assert np.array_equal(y, expected)
print("TBE's vcmp equals NumPy.")

y = np.zeros_like(expected)
kernel = ascendc.load(KERNEL / "kernel.cpp", tiling=KERNEL / "host.cpp").vcmp
report = kernel(lhs, rhs, y, attrs={"operation": "lt", "mode": "bit"})
assert np.array_equal(y, expected)
print(f"The Ascend C kernel equals NumPy on {report.blocks} cores ({report}).")
