"""Loads a source file, and launches its entries."""

import operator
import os
import struct
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lanewise.ascendc import _compiler, _runtime
from lanewise.ascendc._layouts import C_TYPES, Layouts, Slot, raw_bytes
from lanewise.ascendc._memory import DeviceMemory
from lanewise.ascendc._project import Project
from lanewise.ascendc._report import KernelError, KernelWarning, Report
from lanewise.ascendc._source import Function

_Path = str | os.PathLike[str]


def _check_range(kernel: str, name: str, value: int, low: int, high: int) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{kernel}: {name} is {type(value).__name__}, expected an integer")
    if not low <= operator.index(value) <= high:
        raise ValueError(f"{kernel}: {name} is {value}, expected {low} to {high}")
    return operator.index(value)


@dataclass(frozen=True)
class _Workspace:
    size: int


@dataclass(frozen=True, kw_only=True)
class _Options:
    chip: str = "910b"
    cores: int = 48
    ub_bytes: int = 192 << 10
    strict: bool = False
    auto_sync: bool = True
    partial_outputs: bool = False
    tiling_key: int | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)

    def apply(self, kernel: str) -> None:
        if self.chip not in _runtime.CHIPS:
            raise ValueError(f"{kernel}: chip is {self.chip!r}, expected '910b' or '950'")
        _runtime.library().lanewise_configure(
            _runtime.CHIPS.index(self.chip),
            _check_range(kernel, "cores", self.cores, 1, 1024),
            _check_range(kernel, "ub_bytes", self.ub_bytes, 32, 16 << 20),
            self.strict,
            self.auto_sync,
            self.partial_outputs,
        )


class Entry:
    """A ``__global__`` function.

    ``entry[blocks](*arguments, **options)`` launches it on that many blocks. With an operator
    project's tiling function, ``entry(*inputs, *outputs, **options)`` lets that function choose the
    blocks, the tiling key, the workspace and the tiling. Both return a `Report`, and raise
    `KernelError` if the launch fails a check, in which case no array changes.

    The options are ``chip``, ``cores``, ``ub_bytes``, ``strict``, ``auto_sync``,
    ``partial_outputs``, ``tiling_key``, and ``attrs`` for the operator's attributes.
    """

    def __init__(self, module: "Module", name: str, function: Function) -> None:
        self._module = module
        self._name = name
        self._function = function

    def __repr__(self) -> str:
        return f"<Ascend C entry {self._name}({', '.join(self._function.parameters)})>"

    def __getitem__(self, blocks: int) -> Callable[..., Report]:
        def launch(*arguments: Any, **options: Any) -> Report:
            settings = self._options(options)
            if settings.attrs:
                raise TypeError(
                    f"{self._name}: attrs are for a tiling function; leave out [blocks]"
                )
            op = self._module._operator
            row = 0
            if op is not None and op.is_named(self._name):
                row = op.choose_dtypes(arguments[: len(op.tensors)])
            return self._launch(row, blocks, settings.tiling_key or 0, arguments)

        return launch

    def __call__(self, *arguments: Any, **options: Any) -> Report:
        op = self._module._operator
        if op is None:
            raise TypeError(
                f"{self._name}: give the number of blocks, as in {self._name}[8](...), or pass "
                "load a tiling function"
            )
        settings = self._options(options)
        row = op.choose_dtypes(arguments)
        plan = op.plan(arguments, settings.attrs)
        key = plan.tiling_key if settings.tiling_key is None else settings.tiling_key
        added = _Workspace(plan.workspace_bytes), plan.tiling
        return self._launch(row, plan.blocks, key, (*arguments, *added))

    def _options(self, options: dict[str, Any]) -> _Options:
        known = _Options.__annotations__
        for name in options:
            if name not in known:
                raise TypeError(f"{self._name}: {name!r} is no option; they are {', '.join(known)}")
        settings = _Options(**options)
        settings.apply(self._name)
        return settings

    def _launch(self, row: int, blocks: int, key: int, arguments: Sequence[Any]) -> Report:
        name, function = self._name, self._function
        blocks = _check_range(name, "the number of blocks", blocks, 1, 65535)
        key = _check_range(name, "tiling_key", key, 0, 2**64 - 1)
        layouts = self._module._compile(row, name if function.is_template else None)
        address, slots = layouts.entries[name]
        labels = function.parameters[: len(slots)]
        if len(labels) < len(slots) or len(set(labels)) < len(labels):
            labels = [f"argument {i}" for i in range(len(slots))]
        if len(arguments) != len(slots):
            expected = ", ".join(labels) or "none"
            raise TypeError(f"{name}: got {len(arguments)} arguments, expected {expected}")
        with closing(DeviceMemory(name)) as memory:
            values = [
                struct.pack("P", self._address(memory, layouts, label, value, slot))
                if slot.is_pointer
                else layouts.pack(f"{name}: {label}", value, slot)
                for label, value, slot in zip(labels, arguments, slots, strict=True)
            ]
            place = name, function.file, function.line
            report, passed = _runtime.launch(address, place, blocks, key, values, memory.named)
            if not passed:
                raise KernelError(report)
            memory.copy_back()
        for finding in report.findings:
            warnings.warn(str(finding), KernelWarning, stacklevel=3)
        return report

    def _address(
        self, memory: DeviceMemory, layouts: Layouts, name: str, value: Any, slot: Slot
    ) -> int:
        label = f"{self._name}: {name}"
        if value is None:
            return 0
        if isinstance(value, _Workspace):
            return memory.allocate(name, value.size)
        # GM_ADDR points to uint8_t, and takes anything.
        is_typed = slot.type in C_TYPES and slot.type != "uint8"
        if is_typed and isinstance(value, list | tuple | Mapping):
            raise TypeError(f"{label} is {type(value).__name__}, expected an array")
        if isinstance(value, list | tuple):
            return memory.put_list(name, value)
        if isinstance(value, Mapping):
            if slot.type in layouts.structs:
                return memory.put_bytes(
                    name, layouts.pack(label, value, slot._replace(is_pointer=False))
                )
            return memory.put_bytes(name, layouts.pack_by_keys(label, value))
        if not isinstance(value, np.ndarray):
            data = raw_bytes(value)
            if data is None:
                return memory.put(name, value)
            if slot.type in layouts.structs and len(data) < layouts.structs[slot.type].size:
                size = layouts.structs[slot.type].size
                raise ValueError(f"{label} has {len(data)} bytes, but the struct has {size}")
            return memory.put_bytes(name, data)
        if is_typed and slot.type != value.dtype.name:
            raise TypeError(f"{label} has dtype {value.dtype}, but points to {C_TYPES[slot.type]}")
        return memory.put(name, value)


class Module:
    """A compiled source file. Its entries are its attributes, and also ``module["name"]``.

    Name an instance of a template as ``module["add<float>"]``.
    """

    def __init__(
        self, path: Path, defines: Mapping[str, object], folders: list[Path], tiling: Path | None
    ) -> None:
        self._path = path
        self._defines = defines
        self._folders = folders
        project = Project(tiling, path, defines, folders) if tiling else None
        self._operator = project.operator if project else None
        self._headers = [project.header] if project else []
        self._entries: dict[str, Function] = {}
        self._compiled: dict[tuple[int, str | None], Layouts] = {}
        self._compile(0, None)
        if not self._entries:
            raise ValueError(f"load: {path} defines no __global__ function")

    def _compile(self, row: int, instance: str | None) -> Layouts:
        """Compile for one of the operator's combinations of dtypes, with a template's instance."""
        if (row, instance) not in self._compiled:
            macros = self._operator.macros(row) if self._operator else {}
            defines = {"ASCENDC_CPU_DEBUG": 1, **macros, **self._defines}
            headers = [_compiler.store_header(text) for text in self._headers]
            source = _compiler.read(self._path, defines, self._folders, headers)
            self._entries = self._entries or source.entries
            plain = [name for name, entry in source.entries.items() if not entry.is_template]
            library = _compiler.build(source.translated([instance] if instance else plain))
            self._compiled[row, instance] = Layouts(library)
        return self._compiled[row, instance]

    def __repr__(self) -> str:
        return f"<Ascend C module {self._path.name}: {', '.join(self._entries)}>"

    def __dir__(self) -> list[str]:
        return list(self._entries)

    def __getitem__(self, name: str) -> Entry:
        function = self._entries.get(name.partition("<")[0])
        if function is None or ("<" in name and not function.is_template):
            raise KeyError(f"{self._path.name} has no entry {name}; it has {', '.join(dir(self))}")
        if function.is_template and "<" not in name:
            raise KeyError(f"{name} is a template; name an instance, as in module['{name}<float>']")
        return Entry(self, name, function)

    def __getattr__(self, name: str) -> Entry:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None


def load(
    path: _Path,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Iterable[_Path] = (),
    tiling: _Path | None = None,
) -> Module:
    """Compile an Ascend C source file with ``$CXX`` or ``c++``, or take it from the cache.

    Args:
        defines: Macros, such as ``{"DTYPE_X": "half"}``.
        include_dirs: Folders to search for headers.
        tiling: An operator project's host file, with its tiling function and ``OpDef``, or only
            the header that defines its tiling struct.

    Example::

        module = lanewise.ascendc.load("add.cpp")
        module.add[8](x, y, z, x.size)
    """
    if not isinstance(defines, Mapping | None):
        raise TypeError(f"load: defines is {type(defines).__name__}, expected a dict")
    if isinstance(include_dirs, str | os.PathLike):
        include_dirs = [include_dirs]
    return Module(
        Path(path).resolve(strict=True),
        dict(defines or {}),
        [Path(folder).resolve() for folder in include_dirs],
        None if tiling is None else Path(tiling).resolve(strict=True),
    )
