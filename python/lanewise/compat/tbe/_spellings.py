"""TBE's alternative module names, such as ``te.lang.cce``, and the functions unique to them."""

import functools
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

import lanewise as lw
from lanewise._fuse.numbers import as_number
from lanewise.compat.tbe import _checks, _lacking, _logic, dsl, tvm
from lanewise.compat.tbe._arithmetic import FLOATS_ONLY
from lanewise.compat.tbe._graph import Tensor
from lanewise.compat.tbe._scalars import DTYPES, FLOATS, NUMBERS, Scalar
from lanewise.compat.tbe.common import buildcfg, platform, register
from lanewise.compat.tbe.common.utils import para_check, shape_util


def _exports(*modules: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for module in modules for name in module.__all__}


def _exact_quotient(x: Any, y: Any) -> Any:
    return lw.cast(lw.cast(x, "float64") / lw.cast(y, "float64"), "int32")


def _taking_integers(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Wrap a function of ``tbe.dsl`` so that it accepts integer tensors, as ``te`` does.

    They are cast to float32 if a scalar has a fraction, or if the function needs floats. The result
    stays a float, unless it is an output of the kernel.
    """

    @functools.wraps(function)
    def casting(*args: Any, **kwargs: Any) -> Tensor:
        given = (*args, *kwargs.values())
        tensors = [x for x in given if isinstance(x, Tensor)]
        numbers = [as_number(getattr(x, "value", x)) for x in given]
        fraction = any(isinstance(x, float) and not x.is_integer() for x in numbers)
        all_integers = tensors and all("int" in x.dtype for x in tensors)
        if not (all_integers and (fraction or function.__name__ in FLOATS_ONLY)):
            return function(*args, **kwargs)

        def widen(x: Any) -> Any:
            return dsl.cast_to(x, "float32") if isinstance(x, Tensor) else x

        result = function(*map(widen, args), **{key: widen(x) for key, x in kwargs.items()})
        if function is dsl.vdiv and [x.dtype for x in tensors] == ["int32", "int32"]:
            operands = [*args, *(kwargs[name] for name in ("lhs", "rhs") if name in kwargs)]
            result._stored = Tensor("vdiv", result.shape, "int32", _exact_quotient, operands)
        else:
            result._stored = dsl.cast_to(result, tensors[0].dtype)
        return result

    return casting


def vcmp(lhs: Tensor, rhs: Tensor | Scalar, operation: str = "lt", mode: str = "bool") -> Tensor:
    """``tbe.dsl.vcmp`` for every dtype."""
    return _logic.compare("vcmp", DTYPES, lhs, rhs, operation, mode)


def vmod(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``tbe.dsl.vmod`` that also accepts integers. Their remainder is computed exactly."""
    if any(
        _checks.check_tensor("vmod", "an operand", x, NUMBERS).dtype in FLOATS for x in (lhs, rhs)
    ):
        return dsl.vmod(lhs, rhs)
    operands = _checks.check_operands("vmod", NUMBERS, lhs=lhs, rhs=rhs)
    remainder = np.errstate(all="ignore")(lambda x, y: x % y)
    return Tensor("vmod", lhs.shape, lhs.dtype, remainder, operands, staged=True)


def cast_to_round(data: Tensor, dtype: str) -> Tensor:
    """Round to the nearest integer, with ties to even, and cast."""
    return dsl.cast_to(dsl.round(data), dtype)


def calculate_one_or_zero(input_tensor: Tensor, shape: Any, dtype: str) -> Tensor:
    """1 where an element is positive, and 0 elsewhere."""
    return dsl.broadcast(vcmp(input_tensor, 0, "gt"), shape, dtype)


def reuse_input_as_output(source: Tensor, result: Tensor, kernel_name: str) -> None:
    """Declare that an input and an output share a buffer.

    This only checks its arguments, because a kernel here already accepts the same array for both.
    """
    _checks.check_tensor("reuse_input_as_output", "the input", source, DTYPES)
    _checks.check_tensor("reuse_input_as_output", "the output", result, DTYPES)


def check_and_init_5hdc_reduce_support(
    tensor: Mapping[str, Any], axis: Iterable[int], kernel_name: str = ""
) -> bool:
    """Return whether a reduction must skip the padding channels of NC1HWC0.

    The stand-in does not support that, so it raises an error where the answer would be True.
    """
    layout = tensor.get("ori_format", "")
    if tensor.get("format") == "NC1HWC0" and "C" in layout:
        channels = tensor["ori_shape"][layout.index("C")]
        axes = set(shape_util.wrap_axes_to_positive(axis or range(5), 5))
        if channels % tensor["shape"][-1] and axes >= {1, 4}:
            raise RuntimeError(
                f"a reduction over {channels} channels that NC1HWC0 has padded is not part of "
                "Lanewise's stand-in for TBE"
            )
    return False


def _raiser(name: str) -> Callable[..., NoReturn]:
    def raise_error(op_name: str, *details: object, **named: object) -> NoReturn:
        cause = name.removeprefix("raise_err_").replace("_", " ")
        values = ", ".join(map(str, (*details, *named.values())))
        raise RuntimeError(f"{op_name}: {cause}: {values}")

    return raise_error


class _FusionManager:
    register = staticmethod(register.register_op_compute)

    def __getattr__(self, name: str) -> Any:
        return _lacking.lacking("fusion_manager")(name)


_WITH_SCALAR = ("vadds", "vsubs", "vmuls", "vmaxs", "vmins", "vaxpy")
_DSL = {
    **_exports(dsl),
    **{name: _taking_integers(getattr(dsl, name)) for name in FLOATS_ONLY + _WITH_SCALAR},
    "vcmp": vcmp,
    "vmod": vmod,
    "cast_to_round": cast_to_round,
    "calculate_one_or_zero": calculate_one_or_zero,
    "cce_build_code": dsl.build,
}
_TVM = {**_exports(tvm), "Tensor": Tensor}
_PLATFORM = {**_exports(platform), "te_set_version": platform.set_current_compile_soc_info}
_FUSION = {"fusion_manager": _FusionManager(), "register": register.register_op_compute}
_BUILD = {
    "build_config": buildcfg.build_config,
    "build_config_update": lambda config, key, value: config(**{key: value}),
}
_HELPERS = {
    **_exports(para_check, shape_util),
    **{f"OP_ERROR_CODE_{i:03}": f"E8{i:04}" for i in range(28)},
    "OP_NAME": "",
    "PARAM_NAME": "",
    "NONE_TYPE": type(None),
    "axis_transfrom_5d": shape_util.axis_transform_5d,
    "check_and_init_5hdc_reduce_support": check_and_init_5hdc_reduce_support,
    "reuse_input_as_output": reuse_input_as_output,
    "VERSION_CLOUD": "1.60",
    "VERSION_MINI": "1.1",
    "get_product_version": lambda: (
        "1.1" if platform.get_soc_spec(platform.SOC_VERSION) == "Ascend310" else "1.60"
    ),
}
_ERRORS = {
    f"raise_err_{cause}": _raiser(f"raise_err_{cause}")
    for cause in (
        "check_params_rules", "dtype_invalid", "input_dtype_not_supported",
        "input_format_invalid", "input_param_not_in_range", "input_param_range_invalid",
        "input_shape_invalid", "input_value_invalid", "inputs_dtype_not_equal",
        "inputs_shape_not_equal", "miss_mandatory_parameter", "specific_reson",
        "two_input_dtype_invalid", "two_input_format_invalid", "two_input_shape_invalid",
    )
}  # fmt: skip
_SCHEDULE = {"auto_schedule": dsl.auto_schedule}
_SHAPES = {"shape_to_list": shape_util.shape_to_list}
_TOPI: dict[str, dict[str, Any]] = {
    "": {},
    ".cce": {},
    ".cce.util": _HELPERS,
    ".generic": _SCHEDULE,
    ".generic.cce": _SCHEDULE,
}

# The contents of each module that has no file of its own.
MODULES: dict[str, dict[str, Any]] = {
    "te": {},
    "te.tvm": _TVM,
    "te.tvm.api": _TVM,
    "te.tvm.tensor": {"Tensor": Tensor},
    "te.lang": {},
    "te.lang.cce": _DSL,
    "te.lang.cce.util": _SHAPES,
    "te.lang.cce.te_compute": _DSL,
    "te.lang.cce.te_compute.util": _SHAPES,
    **{
        f"te.lang.cce.te_compute.{name}": _DSL
        for name in ("broadcast_compute", "cast_compute", "common", "elewise_compute")
    },
    "te.lang.cce.te_schedule": {**_SCHEDULE, "cce_build_code": dsl.build},
    "te.platform": {**_PLATFORM, **_BUILD},
    "te.platform.cce_build": _BUILD,
    "te.platform.cce_conf": _PLATFORM,
    # Only hand-written schedules use the next three modules, but other scripts import them too.
    "te.platform.cce_emitinsn_params": {},
    "te.platform.cce_params": {},
    "te.platform.cce_util": {},
    "te.platform.cce_policy": {"disableL2": lambda: None, "get_L1_info": lambda key: None},
    "te.platform.fusion_manager": _FUSION,
    "te.utils": {},
    "te.utils.cce": {**_SCHEDULE, "cce_build_code": dsl.build},
    # Scripts rely on `import *` from this module for the three extra names.
    "te.utils.op_utils": {
        **_HELPERS,
        "functools_reduce": functools.reduce,
        "fusion_manager": _FUSION["fusion_manager"],
        "tvm": tvm,
    },
    **{
        f"te.utils.{name}": _HELPERS
        for name in ("check_para", "operate_shape", "para_check", "shape_util")
    },
    "te.utils.error_manager": {},
    "te.utils.error_manager.error_manager_vector": _ERRORS,
    "tbe.common.platform.platform_info": _PLATFORM,
    "tbe.common.utils.errormgr": {},
    "tbe.common.utils.errormgr.error_manager_vector": _ERRORS,
    **{root + name: names for root in ("topi", "tbe.tvm.topi") for name, names in _TOPI.items()},
}
