"""Turns a script's tensors into a kernel."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from lanewise import _core
from lanewise.compat.tbe._checks import check_tensor
from lanewise.compat.tbe._graph import Tensor, ancestors, element_shape
from lanewise.compat.tbe._passes import Pass, Stage
from lanewise.compat.tbe._scalars import DTYPES

_ONE_BIT = "bool_storage_as_1bit"
_KEYS = (
    "tensor_list",
    "name",
    "print_ir",
    "need_build",
    _ONE_BIT,
    "kernel_meta_parent_dir",
    "tbe_debug_level",
    "dummy_placeholder",
    "l1_fusion_option",
    "build_args",
    "fusion_build_config",
)


@dataclass(frozen=True)
class Schedule:
    outputs: tuple[Tensor, ...]


def _tensors(op: str, name: str, value: object) -> list[Tensor]:
    if not isinstance(value, list | tuple):
        return [check_tensor(op, name, value, DTYPES)]
    return [x for i, item in enumerate(value) for x in _tensors(op, f"{name}[{i}]", item)]


def auto_schedule(outs: Tensor | list[Tensor], option: object = None) -> Schedule:
    """Declare the outputs of a kernel: one tensor or a list. ``option`` is ignored."""
    outputs = _tensors("auto_schedule", "outs", outs)
    if not outputs:
        raise ValueError("auto_schedule: the list of outputs is empty")
    for tensor in outputs:
        if tensor._compute is None:
            raise ValueError(f"auto_schedule: {tensor.name} is a placeholder, expected a result")
    return Schedule(tuple(outputs))


class Kernel:
    """A built kernel.

    Call it with one array for each tensor of ``tensor_list``, and it writes its results into the
    output arrays.
    """

    def __init__(self, name: str, tensors: list[Tensor], one_bit: bool) -> None:
        self.name = name
        self._tensors = tensors
        self._one_bit = one_bit
        groups: dict[tuple[int, ...], list[Tensor]] = {}
        for tensor in tensors:
            if tensor._compute is not None:
                groups.setdefault(element_shape(tensor), []).append(tensor)
        self._passes = [Pass(name, outputs, one_bit) for outputs in groups.values()]
        self._stages = [Stage(name, x) for x in ancestors(tensors) if x._staged]

    def __repr__(self) -> str:
        return f"<TBE kernel {self.name}({', '.join(x.name for x in self._tensors)})>"

    def __call__(self, *arrays: Any) -> None:
        if len(arrays) != len(self._tensors):
            raise TypeError(
                f"{self.name}: got {len(arrays)} arrays, but tensor_list has {len(self._tensors)}"
            )
        given = dict(zip(self._tensors, arrays, strict=True))
        for tensor, array in given.items():
            self._check(tensor, array)
        if len(self._passes) > 1:
            self._check_passes_apart(given)
        staged: dict[Tensor, Any] = {}
        for stage in self._stages:
            stage.run(given, staged)
        for one_pass in self._passes:
            one_pass.run({**given, **staged}, [given[x] for x in one_pass.outputs])

    def _label(self, tensor: Tensor) -> str:
        return f"argument {self._tensors.index(tensor)} ({tensor.name})"

    def _storage(self, tensor: Tensor) -> tuple[str, tuple[int, ...]]:
        """Return the dtype and shape of the array that stores a tensor."""
        if self._one_bit and tensor.dtype == "bool" and tensor._compute is not None:
            return "uint8", (*tensor.shape[:-1], -(-tensor.shape[-1] // 8))
        return tensor.dtype, tensor.shape

    def _check(self, tensor: Tensor, array: Any) -> None:
        label = self._label(tensor)
        written = tensor._compute is not None
        dtype, shape = _core.describe_tensor(self.name, label, array, written)
        wanted_dtype, wanted_shape = self._storage(tensor)
        reason = ""
        if written and tensor.dtype == "bool":
            reason = f", as {_ONE_BIT} is {self._one_bit}"
            if self._one_bit:
                reason += "; set it to False in build's config to get a bool array"
        if dtype != wanted_dtype:
            raise TypeError(
                f"{self.name}: {label} has dtype {dtype}, expected {wanted_dtype}{reason}"
            )
        if shape != wanted_shape:
            raise ValueError(
                f"{self.name}: {label} has shape {shape}, expected {wanted_shape}{reason}"
            )

    def _check_passes_apart(self, given: dict[Tensor, Any]) -> None:
        """Refuse any output that overlaps another argument, before anything is written.

        A single pass may update its inputs in place. With several passes, one could overwrite the
        input of the next, or an overlap could be found only after an earlier pass had written its
        outputs.
        """
        for one_pass in self._passes:
            for output in one_pass.outputs:
                for other in self._tensors:
                    if other is not output and _core.tensors_overlap(given[output], given[other]):
                        raise ValueError(
                            f"{self.name}: {self._label(output)} overlaps {self._label(other)}; "
                            "a kernel whose outputs differ in shape cannot work in place"
                        )


_built: dict[str, Kernel] = {}
last_built: ContextVar[Kernel | None] = ContextVar("lanewise_last_built", default=None)


def _listing(name: str, tensors: list[Tensor]) -> str:
    lines = [f"kernel {name}({', '.join(x.name for x in tensors)}):"]
    for node in ancestors(tensors):
        operands = ", ".join(x.name if isinstance(x, Tensor) else repr(x) for x in node._operands)
        source = "" if node._compute is None else f" = {node.op.tag}({operands})"
        lines.append(f"  {node.name}: {node.dtype}{list(node.shape)}{source}")
    return "\n".join(lines)


def _check_tensor_list(tensors: list[Tensor], schedule: Schedule, one_bit: bool) -> None:
    listed: set[Tensor] = set()
    for tensor in tensors:
        if tensor in listed:
            raise ValueError(f"build: tensor_list has {tensor.name} twice")
        listed.add(tensor)
    scheduled = ancestors(schedule.outputs)
    for tensor in [*(x for x in scheduled if x._compute is None), *schedule.outputs]:
        if tensor not in listed:
            raise ValueError(f"build: tensor_list lacks {tensor.name}, which the schedule needs")
    known = set(scheduled)
    for tensor in (x for x in tensors if x._compute is not None):
        if tensor not in known:
            raise ValueError(f"build: tensor_list has {tensor.name}, which is not in the schedule")
        if one_bit and tensor.dtype == "bool" and not tensor.shape:
            raise ValueError(f"build: {tensor.name} has no axis to pack; set {_ONE_BIT} to False")


def build(sch: Schedule, config_map: Mapping[str, Any] | None = None) -> Kernel:
    """Return the kernel of a schedule, which takes arrays in the order of ``tensor_list``.

    Args:
        config_map: ``tensor_list`` is required. ``name`` starts the kernel's error messages, and
            ``print_ir`` lists its operations. With ``bool_storage_as_1bit``, which is the default,
            a bool output is packed into uint8 as in ``vcmp``'s bit mode. Keys that tune
            the compiler of an NPU, such as ``need_build``, have no effect.
    """
    if not isinstance(sch, Schedule):
        raise TypeError(f"build: got {type(sch).__name__}, expected the result of auto_schedule")
    if not isinstance(config_map, Mapping) or "tensor_list" not in config_map:
        raise ValueError("build: the config must be a dict with the key 'tensor_list'")
    for key in config_map:
        if key not in _KEYS:
            raise ValueError(f"build: unknown key {key!r}, expected one of {', '.join(_KEYS)}")
    tensors = _tensors("build", "tensor_list", config_map["tensor_list"])
    one_bit = bool(config_map.get(_ONE_BIT, True))
    _check_tensor_list(tensors, sch, one_bit)
    name = str(config_map.get("name", "kernel"))
    if config_map.get("print_ir"):
        print(_listing(name, tensors))
    stored = [x if x._stored is None else x._stored for x in tensors]
    built = _built[name] = Kernel(name, stored, one_bit)
    last_built.set(built)
    return built


def kernel(name: str) -> Kernel:
    """Return the kernel that was last built under this name, since scripts discard it."""
    if name not in _built:
        known = ", ".join(map(repr, _built)) or "none"
        raise KeyError(f"no kernel named {name!r} has been built; those built are: {known}")
    return _built[name]
