"""``tbe.dsl``: the operations on tensors, and the building of a kernel from them."""

from lanewise.compat.tbe import _lacking
from lanewise.compat.tbe._arithmetic import (
    ceil,
    clip,
    floor,
    round,
    trunc,
    vabs,
    vadd,
    vaddrelu,
    vadds,
    vaxpy,
    vdiv,
    vexp,
    vlog,
    vlrelu,
    vmadd,
    vmaddrelu,
    vmax,
    vmaxs,
    vmin,
    vmins,
    vmla,
    vmod,
    vmul,
    vmuls,
    vrec,
    vrelu,
    vrsqrt,
    vsqrt,
    vsub,
    vsubrelu,
    vsubs,
)
from lanewise.compat.tbe._build import auto_schedule, build
from lanewise.compat.tbe._convert import broadcast, cast_to
from lanewise.compat.tbe._logic import vand, vcmp, vcmpsel, vlogic, vnot, vor, vsel
from lanewise.compat.tbe._reduce import (
    inplace_add,
    inplace_sub,
    inplace_update,
    reduce_max,
    reduce_min,
    reduce_prod,
    reduce_sum,
    tuple_sum,
    unsorted_segment_max,
    unsorted_segment_mean,
    unsorted_segment_min,
    unsorted_segment_prod,
    unsorted_segment_sum,
)

__all__ = [
    "auto_schedule", "broadcast", "build", "cast_to", "ceil", "clip", "floor", "inplace_add",
    "inplace_sub", "inplace_update", "reduce_max", "reduce_min", "reduce_prod", "reduce_sum",
    "round", "round_to", "sum", "trunc", "tuple_sum", "unsorted_segment_max",
    "unsorted_segment_mean", "unsorted_segment_min", "unsorted_segment_prod",
    "unsorted_segment_sum", "vabs", "vadd", "vaddrelu", "vadds", "vand", "vaxpy", "vcmp", "vcmpsel",
    "vdiv", "vexp", "vlog", "vlogic", "vlrelu", "vmadd", "vmaddrelu", "vmax", "vmaxs", "vmin",
    "vmins", "vmla", "vmod", "vmul", "vmuls", "vnot", "vor", "vrec", "vrelu", "vrsqrt", "vsel",
    "vsqrt", "vsub", "vsubrelu", "vsubs",
]  # fmt: skip
__getattr__ = _lacking.lacking("tbe.dsl")

round_to = clip
sum = reduce_sum
