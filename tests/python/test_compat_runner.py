"""`python -m lanewise.compat`, which runs a script with the stand-ins."""

import os
import subprocess
import sys

SCRIPT = """
from tbe import tvm, dsl
import sys
import numpy as np

rng = np.random.default_rng(0)
a_array, b_array = rng.choice([-1, -0.0, 0, 0.1, 2, np.inf, np.nan], (2, 1024, 1024)).astype("f2")
for mode in ("bit", "bool"):
    for op in sys.argv[1:]:
        a = tvm.placeholder((1024, 1024), name="a", dtype="float16")
        b = tvm.placeholder((1024, 1024), name="b", dtype="float16")
        mask = dsl.vcmp(a, b, op, mode)
        with tvm.target.cce():
            schedule = dsl.auto_schedule(mask)
        config = {"name": "less", "tensor_list": [a, b, mask], "bool_storage_as_1bit": False}
        kernel = dsl.build(schedule, config)
        mask_array = np.empty(mask.shape, mask.dtype)
        kernel(a_array, b_array, mask_array)
        expected = getattr(a_array, f"__{op}__")(b_array)
        if mode == "bit":
            expected = np.packbits(expected, axis=-1, bitorder="little")
        print(np.array_equal(mask_array, expected))

import tbe.dsl
from tbe.common.utils.shape_util import shape_to_list
import lanewise.compat.tbe.dsl
print(tbe.dsl is lanewise.compat.tbe.dsl, shape_to_list(a.shape), __name__)
"""


def run_script(folder, text, *arguments):
    (folder / "script.py").write_text(text)
    command = [sys.executable, "-m", "lanewise.compat", os.fspath(folder / "script.py")]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


def test_a_script_runs_unchanged_in_both_modes_and_all_operations(tmp_path):
    (tmp_path / "tbe").mkdir()  # A folder of kernels is not the real package.
    result = run_script(tmp_path, SCRIPT, "eq", "ne", "lt", "gt", "le", "ge")
    assert result.stdout == "True\n" * 12 + "True [1024, 1024] __main__\n", result.stderr


def test_the_runner_keeps_a_real_package_the_arguments_and_the_exit_status(tmp_path):
    (tmp_path / "tbe.py").write_text("real = True")
    text = "import sys, tbe; print(tbe.real, sys.argv[1:]); sys.exit(3)"
    result = run_script(tmp_path, text, "-h", "--")
    assert (result.stdout, result.returncode) == ("True ['-h', '--']\n", 3)
