import operator
import os
import subprocess
import sys

import numpy as np
import pytest

from lanewise.compat.tbe import dsl, tvm
from lanewise.compat.tbe.common.utils.shape_util import shape_to_list

SHAPE = (3, 16)
A, B, C = (tvm.placeholder(SHAPE, name=name, dtype="float16") for name in "abc")
N = tvm.placeholder(SHAPE, name="n", dtype="int32")
rng = np.random.default_rng(0)
a, b, c = (rng.integers(1, 17, (3, *SHAPE)) * rng.choice([0.25, -0.25], SHAPE)).astype("float16")
n = rng.integers(-9, 9, SHAPE, dtype="int32")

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


def build(outputs, inputs=(A, B, C, N), **config):
    return dsl.build(dsl.auto_schedule(outputs), {"tensor_list": [*inputs, *outputs], **config})


def pack(mask):
    return np.packbits(mask, axis=-1, bitorder="little")


def test_every_function_in_one_kernel():
    tenth = np.float16(0.1)
    less, bits = dsl.vcmp(A, B), dsl.vcmp(A, 0.5, "ge", "bit")
    positive = dsl.vabs(A)
    cases = [
        (dsl.vadd(A, B), a + b),
        (dsl.vsub(N, B), n.astype("float16") - b),
        (dsl.vmul(N, N), n * n),
        (dsl.vdiv(A, B), a / b),
        (dsl.vmax(A, B), np.maximum(a, b)),
        (dsl.vmin(A, B), np.minimum(a, b)),
        (dsl.vadds(A, 0.1), a + tenth),
        (dsl.vadds(N, 2.7), n + 2),
        (dsl.vmuls(dsl.cast_to(A, "float32"), tvm.const(0.1, "float16")), a.astype("f4") * tenth),
        (dsl.vmaxs(A, tvm.const(0.1, "bfloat16")), np.maximum(a, 0.10009765625)),
        (dsl.vmins(A, tvm.const(1)), np.minimum(a, 1)),
        (dsl.vrelu(A), np.maximum(a, 0)),
        (dsl.vexp(A), np.exp(a.astype("f8")).astype("f2")),
        (dsl.vlog(positive), np.log(abs(a).astype("f8")).astype("f2")),
        (dsl.vrec(A, impl_mode="high_precision"), 1 / a),
        (dsl.vsqrt(positive), np.sqrt(abs(a))),
        (dsl.vrsqrt(positive), 1 / np.sqrt(abs(a))),
        (dsl.vaxpy(A, B, 0.1), tenth * a + b),
        (dsl.vmla(A, B, C), a * b + c),
        (dsl.vmadd(A, B, C), a * c + b),
        (dsl.vsel(less, C, 7), np.where(a < b, c, 7)),
        (dsl.vsel(bits, -1, N), np.where(a >= 0.5, -1, n)),
        (dsl.vsel(bits, 1, 0), (a >= 0.5).astype("float16")),
        (dsl.vsel(less, tvm.const(1, "float32"), 0), (a < b).astype("float32")),
        (dsl.vcmpsel(A), np.where(a < 2, a, 0)),
        (dsl.vcmpsel(A, B, "gt"), np.maximum(a, b)),
        (dsl.vcmpsel(A, 1, "le", 5, C), np.where(a <= 1, 5, c)),
        (dsl.vlogic(less, dsl.vcmp(A, C)), (a < b) & (a < c)),
        (dsl.vlogic(less, dsl.vcmp(A, C), "logic_or"), (a < b) | (a < c)),
        (dsl.vlogic(bits, operation="logic_not"), pack(a < 0.5)),
        (dsl.cast_to(A, "int32"), a.astype("int32")),
        (dsl.round(A), np.rint(a).astype("int32")),
        (dsl.floor(A), np.floor(a).astype("int32")),
        (dsl.ceil(A), np.ceil(a).astype("int32")),
        (dsl.clip(A, 2, -1), np.clip(a, -1, 2)),
        (dsl.broadcast(A, (2, *SHAPE), "float32"), np.stack([a, a]).astype("float32")),
        (dsl.broadcast(bits, (2, 3, 2)), pack(np.stack([a, a]) >= 0.5)),
        (dsl.broadcast(tvm.const(3, "int32"), [5]), np.full(5, 3, "int32")),
    ]
    outputs = [tensor for tensor, _ in cases]
    arrays = [np.empty(shape_to_list(x.shape), x.dtype) for x in outputs]
    build(outputs, bool_storage_as_1bit=False)(a, b, c, n, *arrays)
    for (tensor, expected), array in zip(cases, arrays, strict=True):
        np.testing.assert_array_equal(array, expected, err_msg=tensor.name, strict=True)


def test_bool_outputs_are_packed_by_default():
    less = dsl.vcmp(A, B)
    kernel = build([less, dsl.vsel(less, A, B)], [A, B])
    bits, smaller = np.empty((3, 2), "uint8"), a.copy()
    kernel(smaller, b, bits, smaller)
    assert np.array_equal(bits, pack(a < b))
    assert np.array_equal(smaller, np.minimum(a, b))
    with pytest.raises(TypeError, match="bool_storage_as_1bit"):
        kernel(a, b, np.empty(SHAPE, bool), smaller)


def test_masks_and_broadcasts_as_inputs(torch):
    bits = tvm.placeholder((3, 2), "uint8", "bits")
    row = tvm.placeholder((16,), "float16", "row")
    kernel = build([dsl.vsel(bits, A, dsl.broadcast(row, A.shape))], [bits, A, row])
    out = torch.empty(SHAPE, dtype=torch.float16)
    kernel(pack(b > 0), torch.from_numpy(a), c[0], out)
    assert np.array_equal(out.numpy(), np.where(b > 0, a, c[0]))


def test_a_deep_graph_with_heavy_reuse():
    tensor, expected = N, n
    for _ in range(2000):
        tensor = dsl.vadd(dsl.vmuls(tensor, 2), tensor)
        expected = expected * 3
    out = np.empty_like(n)
    build([tensor], [N])(n, out)
    assert np.array_equal(out, expected)


def test_print_ir_lists_the_operations(capsys):
    total = dsl.vadds(A, 1.5)
    build([total], [A], name="plus", print_ir=True, need_build=True, tbe_debug_level=0)
    assert f"{total.name}: float16[3, 16] = vadds(a, 1.5)" in capsys.readouterr().out
    assert [length.value for length in total.shape] == [3, 16]


ODD = tvm.placeholder((3, 12), "float16")
SUM = dsl.vadd(A, B)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: dsl.vcmp(N, N), TypeError, "lhs is int32, expected one of float16, float32"),
        (lambda: dsl.vcmp(A, dsl.cast_to(B, "float32")), TypeError, "rhs has dtype float32"),
        (lambda: dsl.vcmp(1, A), TypeError, "lhs is of type int"),
        (lambda: dsl.vcmp(A, b), TypeError, "rhs is of type ndarray"),
        (lambda: dsl.vcmp(A, ODD), ValueError, r"rhs has shape \(3, 12\)"),
        (lambda: dsl.vcmp(ODD, 0, mode="bit"), ValueError, "must divide by 8"),
        (lambda: dsl.vcmp(A, B, "less"), ValueError, "operation is 'less'"),
        (lambda: dsl.vcmp(A, B, mode="bits"), ValueError, "mode is 'bits'"),
        (lambda: dsl.vadd(A, ODD), ValueError, "use broadcast"),
        (lambda: dsl.vexp(N), TypeError, "int32"),
        (lambda: dsl.vadds(N, 1e10), ValueError, "int32 cannot hold"),
        (lambda: dsl.vsel(A, A, B), TypeError, "condition is float16"),
        (lambda: dsl.vsel(dsl.vcmp(ODD, 0), A, 0), ValueError, "the condition covers"),
        (lambda: dsl.broadcast(A, (4, 16)), ValueError, "does not broadcast"),
        (lambda: dsl.reduce_sum, AttributeError, "tbe.dsl.reduce_sum is not part"),
        (lambda: tvm.compute, AttributeError, "tbe.tvm.compute"),
        (lambda: tvm.target.cuda, AttributeError, "tbe.tvm.target.cuda"),
        (lambda: tvm.placeholder((-1, 2)), ValueError, "dynamic shapes"),
        (lambda: tvm.placeholder((2,), "int8"), TypeError, "dtype is int8"),
        (lambda: operator.truth(A), TypeError, "dsl.vsel"),
        (lambda: dsl.build(dsl.auto_schedule(SUM), {}), ValueError, "tensor_list"),
        (lambda: build([SUM], [A]), ValueError, "lacks b"),
        (lambda: build([SUM], [A, B, A]), ValueError, "has a twice"),
        (lambda: build([SUM], [A, B, dsl.vabs(A)]), ValueError, "not in the schedule"),
        (lambda: build([SUM], nmae="sum"), ValueError, "unknown key 'nmae'"),
        (lambda: build([SUM], [A, B])(a, b), TypeError, "got 2 arrays"),
        (lambda: build([SUM], [A, B])(a, n, +c), TypeError, r"argument 1 \(b\) has dtype int32"),
        (lambda: build([SUM], [A, B])(a[0], b, +c), ValueError, r"\(a\) has shape \(16,\)"),
    ],
)
def test_errors_name_the_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_outputs_of_two_shapes_are_checked_before_either_is_written():
    kernel = build([SUM, dsl.broadcast(A, (1, *SHAPE))], [A, B])
    out = a.copy()
    with pytest.raises(ValueError, match="cannot work in place"):
        kernel(out, b, out, np.empty((1, *SHAPE), "float16"))
    with pytest.raises(ValueError, match="read-only"):
        kernel(a, b, out, np.broadcast_to(c, (1, *SHAPE)))
    assert np.array_equal(out, a)
