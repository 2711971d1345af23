import subprocess
import sys

import pytest

from lanewise.compat import cann_bench
from lanewise.testing import check_accuracy


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_the_sample_input_passes_the_standard(torch, dtype):
    torch.manual_seed(0)
    shape = (1024, 1024)
    sample = (torch.randn(shape), torch.randn(shape), torch.rand(shape) + 0.1)
    x1, x2, x3 = (x.to(getattr(torch, dtype)) for x in sample)
    for scalar in (1.0, 0.37, -1e-3, 0, 2, 1e4):
        golden = [x1 + (x2 / x3) * scalar]
        actual = cann_bench.foreach_addcdiv_scalar([x1], [x2], [x3], scalar)
        assert check_accuracy(actual, golden)
        assert torch.equal(actual[0], golden[0])


def test_a_script_imports_it_by_its_own_name():
    script = """
import lanewise.compat, numpy as np
lanewise.compat.install()
import cann_bench
x = [np.float16([60000])]
print(cann_bench.foreach_addcdiv_scalar(x1=x, x2=x, x3=[np.float16([-1])], scalar=2.0)[0])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[-inf]\n"
