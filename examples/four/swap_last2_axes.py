"""swapLast2Axes, as a Python call and as an Ascend C kernel. Each is checked against NumPy.

examples/ascend/swap_last2_axes.cpp calls it through Ascend's C++ interface, AsdSip.
"""

from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise import ascendc

KERNEL = Path(__file__).resolve().parents[2] / "ascend/kernels/swap_last2_axes"

x = np.random.default_rng(0).random((2, 50, 2 * 70), "float32").view("complex64")
expected = x.swapaxes(-1, -2)
print(f"A {x.dtype} tensor of shape {x.shape} becomes one of shape {expected.shape}.")

assert np.array_equal(lw.swap_last2_axes(x), expected)
print("lanewise.swap_last2_axes equals NumPy.")

y = np.empty(expected.shape, x.dtype)
report = ascendc.load(KERNEL / "kernel.cpp", tiling=KERNEL / "host.cpp").swap_last2_axes(x, y)
assert np.array_equal(y, expected)
print(f"The Ascend C kernel equals NumPy on {report.blocks} cores ({report}).")
