"""Operators written with ``te`` and ``topi``. Like real ones, they return nothing."""

import collections

import te.lang.cce
from te import platform as tbe_platform
from te import tvm
from te.platform.cce_build import build_config, build_config_update
from te.platform.fusion_manager import fusion_manager
from te.utils import op_utils
from te.utils.error_manager import error_manager_vector
from topi import generic
from topi.cce import util


def _finish(inputs, outputs, kernel_name):
    with tvm.target.cce():
        schedule = generic.auto_schedule(outputs)
    config = {"name": kernel_name, "tensor_list": inputs + outputs, "dummy_placeholder": True}
    te.lang.cce.cce_build_code(schedule, config)


@fusion_manager.register("softmax")
def softmax_compute(x, axes):
    dtype, shape = x.dtype, te.lang.cce.util.shape_to_list(x.shape)
    if tbe_platform.cce_conf.api_check_support("te.lang.cce.vexp", "float32"):
        x = te.lang.cce.cast_to(x, "float32")
    peak = te.lang.cce.reduce_max(x, axis=axes, keepdims=True)
    weights = te.lang.cce.vexp(te.lang.cce.vsub(x, te.lang.cce.broadcast(peak, shape)))
    total = te.lang.cce.sum(weights, axis=axes, keepdims=True)
    share = te.lang.cce.vdiv(weights, te.lang.cce.broadcast(total, shape))
    return te.lang.cce.cast_to(share, dtype)


@op_utils.check_op_params(
    op_utils.REQUIRED_INPUT,
    op_utils.REQUIRED_OUTPUT,
    (op_utils.REQUIRED_ATTR_INT, op_utils.REQUIRED_ATTR_LIST_INT),
    op_utils.KERNEL_NAME,
)
def softmax(x, y, axis, kernel_name="softmax"):
    op_utils.check_shape(x["shape"], min_rank=1, param_name="x")
    op_utils.check_dtype(x["dtype"], ("float16", "bfloat16", "float32"), param_name="x")
    axes = list(axis) if isinstance(axis, collections.Iterable) else [axis]
    shape, axes = util.shape_refine(x["shape"], util.axis_check(len(x["shape"]), axes))
    shape, axes = util.simplify_axis_shape(shape, axes)
    data = tvm.placeholder(shape, name="x", dtype=x["dtype"])
    _finish([data], [softmax_compute(data, axes)], kernel_name)


@util.check_input_type(dict, dict, dict, str)
def differ(x1, x2, y, kernel_name="differ"):
    """Compares by arithmetic alone, and returns int8.

    Integer inputs are combined with a fractional scalar on the way.
    """
    util.check_kernel_name(kernel_name)
    util.compare_tensor_dict_key(x1, x2, "dtype")
    shapes = op_utils.refine_shapes_for_broadcast(x1["shape"], x2["shape"])
    inputs = [tvm.placeholder(shape, x1["dtype"]) for shape in shapes]
    a, b = (te.lang.cce.broadcast(x, util.produce_shapes(*shapes)[2]) for x in inputs)
    step = tvm.const(2**-10, "float16")
    gap = te.lang.cce.vmins(te.lang.cce.vabs(te.lang.cce.vsub(a, b)), step)
    _finish(inputs, [te.lang.cce.cast_to(te.lang.cce.vmuls(gap, 1 / step), "int8", True)], "differ")


def scale_positive(x, flags, y, mask, factor, kernel_name="scale_positive"):
    """Takes its bools as int8, reads an attribute, and has two outputs."""
    if flags["dtype"] != "bool":
        error_manager_vector.raise_err_input_dtype_not_supported(
            kernel_name, "flags", "bool", flags["dtype"]
        )
    shape, _ = op_utils.refine_shape_axes(x["shape"], [])
    data = tvm.placeholder(shape, x["dtype"], "x", attrs={"factor": factor})
    keep = tvm.placeholder(shape, "int8", "flags")
    kept = te.lang.cce.vmul(data, te.lang.cce.cast_to(keep, x["dtype"]))
    outputs = [te.lang.cce.vmuls(kept, data.op.attrs["factor"].value), te.lang.cce.vcmp(data, 0)]
    with build_config_update(build_config, "bool_storage_as_1bit", False):
        tvm.build(generic.auto_schedule(outputs), [data, keep, *outputs], "cce", name=kernel_name)
