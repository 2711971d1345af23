"""ForeachAddcdivScalar, as a Python call, through cann-bench's interface and as an Ascend C kernel.

Each is checked against NumPy. examples/ascend/foreach_addcdiv.cpp calls it through aclnn.
"""

from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise import ascendc
from lanewise.compat import cann_bench

KERNEL = Path(__file__).resolve().parents[2] / "ascend/kernels/foreach_addcdiv_scalar"
SHAPES, SCALAR = [(64, 100), (100,), (3, 3, 7)], 0.37

rng = np.random.default_rng(0)
x1, x2, x3 = ([rng.random(shape, "float32") + 0.1 for shape in SHAPES] for _ in range(3))
expected = [a + (b / c) * np.float32(SCALAR) for a, b, c in zip(x1, x2, x3, strict=True)]
print(f"x1 + (x2 / x3) * {SCALAR}, for lists of tensors with the shapes {SHAPES}.")


def equals_numpy(actual: list[np.ndarray]) -> bool:
    return all(np.array_equal(a, b) for a, b in zip(actual, expected, strict=True))


assert equals_numpy(lw.foreach_addcdiv(x1, x2, x3, SCALAR))
print("lanewise.foreach_addcdiv equals NumPy.")

assert equals_numpy(cann_bench.foreach_addcdiv_scalar(x1, x2, x3, SCALAR))
print("cann_bench.foreach_addcdiv_scalar equals NumPy.")

y = [np.empty_like(x) for x in x1]
kernel = ascendc.load(KERNEL / "kernel.cpp", tiling=KERNEL / "host.cpp").foreach_addcdiv_scalar
report = kernel(x1, x2, x3, np.float32([SCALAR]), y)
assert equals_numpy(y)
print(f"The Ascend C kernel equals NumPy on {report.blocks} cores ({report}).")
