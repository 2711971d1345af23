"""The host side of an operator project: its tiling struct, its OpDef and its tiling function."""

import ctypes
import re
from collections.abc import Mapping, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lanewise.ascendc import _compiler
from lanewise.ascendc._layouts import C_TYPES, Layouts, Slot

_DTYPES = {
    0: "float32", 1: "float16", 2: "int8", 3: "int32", 4: "uint8", 6: "int16", 7: "uint16",
    8: "uint32", 9: "int64", 10: "uint64", 11: "float64", 12: "bool", 16: "complex64",
    17: "complex128", 27: "bfloat16",
}  # fmt: skip
_CODES = {name: code for code, name in _DTYPES.items()}
_ATTR_DTYPES = {"Int": "int64", "Float": "float32", "Bool": "bool"}
_OPTIONAL, _REQUIRED, _DYNAMIC = 1, 2, 3
_FORMAT_ND = 2
_DefinitionSink = ctypes.CFUNCTYPE(None, c_char_p, c_char_p, c_int, c_void_p, c_size_t)
_PlanSink = ctypes.CFUNCTYPE(None, c_char_p, c_uint32, c_uint64, c_size_t, c_void_p, c_size_t)


class _Parameter(NamedTuple):
    name: str
    option: int
    details: bytes  # A tensor's dtypes, or an attribute's type.


class Plan(NamedTuple):
    blocks: int
    tiling_key: int
    workspace_bytes: int
    tiling: bytes


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


@dataclass
class Operator:
    """An OpDef. Its tensors are the inputs, and then the outputs."""

    name: str
    library: ctypes.CDLL
    layouts: Layouts
    tensors: list[_Parameter] = field(default_factory=list)
    attrs: list[_Parameter] = field(default_factory=list)

    def is_named(self, entry: str) -> bool:
        return _plain(entry) == _plain(self.name)

    def _lists(self, arguments: Sequence[Any]) -> list[list[Any]]:
        if len(arguments) != len(self.tensors):
            names = ", ".join(tensor.name for tensor in self.tensors)
            raise TypeError(f"{self.name}: got {len(arguments)} arguments, expected {names}")
        lists = []
        for (name, option, _), value in zip(self.tensors, arguments, strict=True):
            is_list = isinstance(value, list | tuple)
            arrays = (
                list(value) if is_list else [] if value is None and option == _OPTIONAL else [value]
            )
            if is_list != (option == _DYNAMIC) or not all(
                isinstance(x, np.ndarray) for x in arrays
            ):
                expected = "a list of arrays" if option == _DYNAMIC else "an array"
                raise TypeError(f"{self.name}: {name} must be {expected}")
            lists.append(arrays)
        return lists

    def choose_dtypes(self, arguments: Sequence[Any]) -> int:
        """Return the index of the operator's combination of dtypes that these arrays have."""
        rows = set(range(max(len(tensor.details) for tensor in self.tensors)))
        for (name, _, codes), arrays in zip(self.tensors, self._lists(arguments), strict=True):
            for dtype in dict.fromkeys(array.dtype.name for array in arrays if codes):
                allowed = {row: _DTYPES.get(codes[row % len(codes)], "?") for row in sorted(rows)}
                rows = {row for row in rows if allowed[row] == dtype}
                if not rows:
                    expected = " or ".join(dict.fromkeys(allowed.values()))
                    raise TypeError(f"{self.name}: {name} has dtype {dtype}, expected {expected}")
        return min(rows, default=0)

    def macros(self, row: int) -> dict[str, object]:
        """Return what CANN's build defines for the kernel, for one combination of dtypes."""
        macros: dict[str, object] = {}
        for name, _, codes in self.tensors:
            code = codes[row % len(codes)] if codes else 0
            macros[f"ORIG_DTYPE_{name.upper()}"] = code
            macros[f"FORMAT_{name.upper()}"] = _FORMAT_ND
            if _DTYPES.get(code) in C_TYPES:
                macros[f"DTYPE_{name.upper()}"] = C_TYPES[_DTYPES[code]]
        return macros

    def _attr(self, attr: _Parameter, value: Any) -> tuple[bytes, int]:
        label, kind = f"{self.name}: the attribute {attr.name}", attr.details.decode()
        if kind == "String":
            if not isinstance(value, str):
                raise TypeError(f"{label} is {type(value).__name__}, expected str")
            return value.encode(), len(value.encode())
        slot = Slot("", _ATTR_DTYPES[kind.removeprefix("List")], 0, 0, False, 0)
        items = list(value) if kind.startswith("List") else [value]
        return b"".join(self.layouts.pack(label, item, slot) for item in items), len(items)

    def plan(self, arguments: Sequence[Any], attrs: Mapping[str, Any]) -> Plan:
        """Run the tiling function."""
        known = [attr.name for attr in self.attrs]
        for name in attrs:
            if name not in known:
                raise TypeError(f"{self.name}: no attribute is named {name!r}; it has {known}")
        lists = [[np.asarray(x, order="C") for x in arrays] for arrays in self._lists(arguments)]
        results: list[Plan | str] = []

        def receive(
            failure: bytes | None, blocks: int, key: int, room: int, at: int, size: int
        ) -> None:
            if failure is not None:
                results.append(failure.decode(errors="replace"))
            else:
                results.append(Plan(blocks, key, room, ctypes.string_at(at, size)))

        self.library.lanewise_open.restype = c_void_p
        context = c_void_p(self.library.lanewise_open(self.name.encode()))
        try:
            for index, arrays in enumerate(lists):
                for x in arrays:
                    shape = (ctypes.c_int64 * x.ndim)(*x.shape)
                    self.library.lanewise_add_tensor(
                        context, c_size_t(index), _CODES.get(x.dtype.name, 28),
                        shape, c_size_t(x.ndim), c_void_p(x.ctypes.data),
                    )  # fmt: skip
            for index, attr in enumerate(self.attrs):
                if attr.name in attrs:
                    data, size = self._attr(attr, attrs[attr.name])
                    words = ctypes.create_string_buffer(data, 8 * size + 8)
                    self.library.lanewise_set_attr(context, c_size_t(index), words, c_size_t(size))
                elif attr.option == _REQUIRED:
                    raise TypeError(f"{self.name}: attrs lacks {attr.name!r}")
            self.library.lanewise_run(context, _PlanSink(receive))
        finally:
            self.library.lanewise_close(context)
        if isinstance(results[0], str):
            raise ValueError(
                f"{self.name}: the tiling function refused the arguments: {results[0]}"
            )
        return results[0]


class Project:
    """A compiled host file, or only its tiling header.

    ``header`` is C++ that defines the tiling struct for the kernel. ``operator`` is None without an
    OpDef.
    """

    def __init__(
        self, path: Path, kernel: Path, defines: Mapping[str, object], folders: Sequence[Path]
    ) -> None:
        is_header = path.suffix in (".h", ".hpp")
        headers = [] if is_header else ["lanewise/ascendc/operator_module.h"]
        source = _compiler.read(path, defines, folders, headers)
        library = _compiler.build(source.translated([]))
        layouts = Layouts(library)
        operators = [] if is_header else self._operators(library, layouts)
        structs = dict(
            re.findall(r"using\s+LanewiseTilingOf(\w+)\s*=\s*(?:\w+::)*(\w+)", source.code)
        )

        # A host file may hold several operators. CANN names a kernel's file after its own.
        names = [operator.name for operator in operators] or list(structs)
        chosen = [name for name in names if len(names) == 1 or _plain(name) == _plain(kernel.stem)]
        if not chosen:
            raise ValueError(
                f"load: {path} registers {' and '.join(names) or 'no tiling function or struct'}, "
                f"expected one operator, or one that is named like {kernel.name}"
            )
        self.operator = next((x for x in operators if x.name == chosen[0]), None)
        text = '#include "lanewise/ascendc/tiling_structs.h"\n'
        text += layouts.declarations(set(structs.values()))
        if chosen[0] in structs:
            text += f"using LanewiseTilingData = {structs[chosen[0]]};\n"
        self.header = text

    @staticmethod
    def _operators(library: ctypes.CDLL, layouts: Layouts) -> list[Operator]:
        operators: list[tuple[Operator, int]] = []

        def receive(role: bytes, name: bytes, option: int, details: int, size: int) -> None:
            if role == b"operator":
                operators.append((Operator(name.decode(), library, layouts), option))
                return
            parameter = _Parameter(name.decode(), option, ctypes.string_at(details or b"", size))
            last = operators[-1][0]
            (last.attrs if role == b"attr" else last.tensors).append(parameter)

        library.lanewise_operators(_DefinitionSink(receive))
        return [operator for operator, has_tiling in operators if has_tiling]
