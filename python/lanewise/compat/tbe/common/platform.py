"""``tbe.common.platform``. It reports an Ascend 910, so scripts take their float32 paths."""

import re
from typing import Any

from lanewise.compat.tbe import _chip, dsl
from lanewise.compat.tbe._arithmetic import FLOATS_ONLY
from lanewise.compat.tbe._lacking import lacking
from lanewise.compat.tbe._logic import COMPARABLE, INTEGERS
from lanewise.compat.tbe._scalars import FLOATS, NUMBERS

__all__ = [
    "AICORE_TYPE", "CORE_NUM", "L0A_SIZE", "L0B_SIZE", "L0C_SIZE", "L1_SIZE", "L2_SIZE",
    "SHORT_SOC_VERSION", "SOC_VERSION", "UB_SIZE", "api_check_support", "get_soc_spec",
    "intrinsic_check_support", "set_current_compile_soc_info",
]  # fmt: skip
__getattr__ = lacking("tbe.common.platform")
__path__: list[str] = []  # Lets `platform_info` be imported from here.

SOC_VERSION = "SOC_VERSION"
SHORT_SOC_VERSION = "SHORT_SOC_VERSION"
AICORE_TYPE = "AICORE_TYPE"
CORE_NUM = "CORE_NUM"
UB_SIZE = "UB_SIZE"
L1_SIZE = "L1_SIZE"
L2_SIZE = "L2_SIZE"
L0A_SIZE = "L0A_SIZE"
L0B_SIZE = "L0B_SIZE"
L0C_SIZE = "L0C_SIZE"

# The functions that do not take every dtype of NUMBERS.
_DTYPES = {
    **dict.fromkeys(FLOATS_ONLY, FLOATS),
    **dict.fromkeys(("vand", "vor", "vnot"), INTEGERS),
    "vcmp": COMPARABLE,
    "vlogic": ("bool", "uint8"),
}
_CONVERSION = re.compile(r"(b?f16|f32|[su]8|[su]16|s32)2(b?f16|f32|[su]8|[su]16|s32)[a-z]?")


def get_soc_spec(key: str) -> Any:
    """Return a property of the chip, such as ``"SOC_VERSION"`` or ``"UB_SIZE"``."""
    if key not in _chip.SPEC:
        raise RuntimeError(f"get_soc_spec: key is {key!r}, expected one of {', '.join(_chip.SPEC)}")
    return _chip.SPEC[key]


def set_current_compile_soc_info(soc_version: str, *args: object, **kwargs: object) -> None:
    """Choose the chip that ``get_soc_spec`` names. On an Ascend310, ``vcmp`` lacks float32."""
    _chip.SPEC[SOC_VERSION] = _chip.SPEC[SHORT_SOC_VERSION] = soc_version


def api_check_support(intrinsic: str, dtype: str = "") -> bool:
    """Whether the stand-in has a function, such as ``"tbe.dsl.vexp"``, for this dtype.

    For ``cast_to``, ``dtype`` names a conversion, such as ``"f322f16"``.
    """
    module, _, name = intrinsic.rpartition(".")
    if module not in ("tbe.dsl", "te.lang.cce", "") or name not in dsl.__all__:
        return False
    if _CONVERSION.fullmatch(dtype):
        return name in ("cast_to", "round", "floor", "ceil", "trunc")
    if _chip.lacks(name, dtype.lower()):
        return False
    return not dtype or dtype.lower() in _DTYPES.get(name, NUMBERS)


def intrinsic_check_support(intrinsic: str, dtype: str = "") -> bool:
    """Like ``api_check_support``, for the name of an instruction such as ``"Intrinsic_vln"``."""
    name = intrinsic.removeprefix("Intrinsic_")
    renamed = {"vln": "vlog", "vconv": "cast_to", "vcadd": "sum", "vcmax": "reduce_max"}
    return api_check_support(renamed.get(name, name), dtype)
