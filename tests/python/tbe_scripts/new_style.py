"""Operators written with the module names of ``tbe``."""

import functools

from tbe import dsl, tvm
from tbe.common.register import register_op_compute
from tbe.common.utils import para_check, shape_util
from tbe.tvm.topi import generic


@register_op_compute("Total", op_mode="static", support_fusion=True)
def total_compute(terms, axes):
    return dsl.reduce_sum(functools.reduce(dsl.vadd, terms), axes)


@para_check.check_op_params(
    para_check.DYNAMIC_INPUT,
    para_check.OPTION_INPUT,
    para_check.REQUIRED_OUTPUT,
    para_check.OPTION_ATTR_LIST_INT,
    para_check.KERNEL_NAME,
)
def total(terms, extra, y, axes=(), kernel_name="total"):
    """Adds tensors, and then sums over the axes, or over those of a channel in NC1HWC0."""
    if y["format"] == "NC1HWC0":
        axes = [0, 2, 3]
    shape, axes = shape_util.refine_shape_axes(terms[0]["shape"], axes)
    inputs = [tvm.placeholder(shape, x["dtype"]) for x in [*terms, extra] if x]
    result = total_compute(inputs, axes)
    dsl.build(
        generic.auto_schedule(result), {"name": kernel_name, "tensor_list": [*inputs, result]}
    )
