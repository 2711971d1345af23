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


def run_with_stand_ins(folder, text):
    (folder / "script.py").write_text(text)
    command = [sys.executable, "-m", "lanewise.compat", str(folder / "script.py")]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_device_npu_means_the_cpu_and_says_so_once(torch, tmp_path):
    script = """
import sys
import cann_bench
assert "torch" not in sys.modules
import torch
print(torch.ones(1).item(), "before", file=sys.stderr)
import torch_npu

torch.npu.set_device(0)
assert torch.device(type="npu", index=0) == torch.device("npu", index=0) == torch.device("cpu")
x1 = [torch.randn(64, 64, dtype=torch.float16, device="npu")]
x2 = [torch.randn(64, 64, device=torch.device("npu", 0)).half()]
x3 = [(torch.rand(64, 64) + 0.1).to("npu:0", torch.float16).npu()]
y = cann_bench.foreach_addcdiv_scalar(x1, x2, x3, scalar=0.5)
torch_npu.npu.synchronize()
layer = torch.nn.Linear(2, 2, device="npu").to("npu").npu()
print(torch.equal(y[0], x1[0] + (x2[0] / x3[0]) * 0.5), y[0].device, layer.weight.device)
print(torch.empty(1, device="meta").device)
torch_npu.npu_fusion_attention
"""
    result = run_with_stand_ins(tmp_path, script)
    assert result.stdout == "True cpu cpu\nmeta\n", result.stderr
    assert result.stderr.count('"npu" means the CPU') == 1
    assert result.stderr.index("before") < result.stderr.index("means the CPU")
    assert "torch_npu.npu_fusion_attention is not part" in result.stderr


def test_a_real_torch_npu_is_left_alone(tmp_path):
    (tmp_path / "torch.py").write_text("")
    (tmp_path / "torch_npu.py").write_text("real = True")
    text = "import torch, torch_npu; print(torch_npu.real, hasattr(torch, 'npu'))"
    result = run_with_stand_ins(tmp_path, text)
    assert (result.stdout, result.stderr) == ("True False\n", "")
