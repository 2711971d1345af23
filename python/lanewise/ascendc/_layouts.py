"""The types of a compiled file, and the bytes of Python values in those types."""

import ctypes
import numbers
import struct
from collections.abc import Mapping
from ctypes import c_char_p, c_int64
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

_Sink = ctypes.CFUNCTYPE(None, c_char_p, c_char_p, c_char_p, c_int64, c_int64, c_int64)
# The C++ type of each dtype.
C_TYPES = {
    **{f"{u}int{bits}": f"{u}int{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64)},
    "bool": "bool",
    "float16": "half",
    "bfloat16": "bfloat16_t",
    "float32": "float",
    "float64": "double",
}


class Slot(NamedTuple):
    """A member of a struct, or a parameter. The type of a pointer is that of its target."""

    name: str
    type: str
    offset: int
    length: int  # This is 0 unless it is an array.
    is_pointer: bool
    size: int


@dataclass
class Struct:
    name: str
    size: int
    members: list[Slot] = field(default_factory=list)


def _number(label: str, value: object, dtype: str) -> bytes:
    if "float" in dtype:
        if not isinstance(value, numbers.Real) and getattr(value, "dtype", None) != dtype:
            raise TypeError(f"{label} is {type(value).__name__}, expected a number")
        if dtype != "bfloat16":
            return np.array(value, dtype).tobytes()
        word = struct.unpack("I", np.array(value, "float32").tobytes())[0]
        return struct.pack(
            "H", 0x7FC0 if value != value else word + 0x7FFF + (word >> 16 & 1) >> 16
        )
    if not isinstance(value, numbers.Integral | np.bool_):
        raise TypeError(f"{label} is {type(value).__name__}, expected an integer")
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not low <= int(value) <= high:
        raise ValueError(f"{label} is {value}, which {C_TYPES[dtype]} cannot hold")
    return np.array(int(value), dtype).tobytes()


def raw_bytes(value: object) -> bytes | None:
    """Return the bytes of a struct that the caller has laid out, or None for any other value."""
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        return value.tobytes()
    return bytes(value) if isinstance(value, bytes | bytearray | ctypes.Structure) else None


class Layouts:
    """The structs of a library by their type, and the address and parameters of each entry."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.structs: dict[str, Struct] = {}
        self.entries: dict[str, tuple[int, list[Slot]]] = {}
        library.lanewise_describe(_Sink(self._receive))

    def _receive(
        self,
        owner: bytes,
        name: bytes | None,
        kind: bytes | None,
        place: int,
        count: int,
        size: int,
    ) -> None:
        key = owner.decode()
        if kind is None and name is None:
            self.entries[key] = place, []
        elif kind is None and name is not None:
            self.structs[key] = Struct(name.decode(), place)
        elif kind is not None:
            slots = self.entries[key][1] if name is None else self.structs[key].members
            slots.append(
                Slot((name or b"").decode(), kind.decode(), place, max(count, 0), count < 0, size)
            )

    def pack(self, label: str, value: Any, slot: Slot) -> bytes:
        """Return the bytes of a number, an array member or a struct."""
        if slot.is_pointer:
            raise TypeError(f"{label} is a pointer inside a struct, which Python cannot fill")
        if slot.length:
            items = np.array(value, object).ravel()
            if len(items) != slot.length:
                raise ValueError(f"{label} has {len(items)} elements, expected {slot.length}")
            one = slot._replace(length=0, size=slot.size // slot.length)
            return b"".join(self.pack(f"{label}[{i}]", x, one) for i, x in enumerate(items))
        if slot.type in C_TYPES:
            return _number(label, value, slot.type)
        if isinstance(value, Mapping) and slot.type in self.structs:
            return self._pack_struct(label, value, self.structs[slot.type])
        data = raw_bytes(value)
        if data is None:
            forms = "a dict, " if slot.type in self.structs else ""
            raise TypeError(
                f"{label} is {type(value).__name__}, expected a struct: {forms}a ctypes.Structure, "
                "a NumPy record or bytes"
            )
        if len(data) != slot.size:
            raise ValueError(f"{label} has {len(data)} bytes, but the struct has {slot.size}")
        return data

    def pack_by_keys(self, label: str, value: Mapping[str, Any]) -> bytes:
        """Lay out a dict as the struct that has those members, since GM_ADDR names no type."""
        if not self.structs:
            raise TypeError(f"{label} is a dict, but the source defines no plain struct")
        misses = {
            key: len({m.name for m in s.members} ^ set(value)) for key, s in self.structs.items()
        }
        nearest = [self.structs[key] for key, n in misses.items() if n == min(misses.values())]
        results = {self._pack_struct(label, value, layout) for layout in nearest}
        if len(results) > 1:
            raise TypeError(f"{label} fits {' and '.join(s.name for s in nearest)}; pass its bytes")
        return results.pop()

    def _pack_struct(self, label: str, value: Mapping[str, Any], layout: Struct) -> bytes:
        names = [member.name for member in layout.members]
        if set(names) != set(value):
            raise TypeError(
                f"{label} has the keys {', '.join(map(str, value))}, but {layout.name} has the "
                f"members {', '.join(names)}"
            )
        data = bytearray(layout.size)
        for member in layout.members:
            packed = self.pack(f"{label}.{member.name}", value[member.name], member)
            data[member.offset : member.offset + member.size] = packed
        return bytes(data)

    def declarations(self, names: set[str]) -> str:
        """Return C++ that defines these structs, and those in them, with only their data."""
        done: dict[str, str] = {}

        def declare(kind: str) -> str:
            if kind in C_TYPES:
                return C_TYPES[kind]
            if kind not in self.structs:  # One of Lanewise's headers defines it.
                return kind.rpartition("= ")[2].rstrip("]")
            layout = self.structs[kind]
            members = "".join(
                f"  {declare(m.type)} {m.name}{f'[{m.length}]' if m.length else ''};\n"
                for m in layout.members
            )
            # The compiler confirms that no member was missed, and that the host packs none.
            places = (f"offsetof({layout.name}, {m.name}) == {m.offset}" for m in layout.members)
            same = " && ".join([f"sizeof({layout.name}) == {layout.size}", *places])
            done[kind] = (
                f"struct {layout.name} {{\n{members}}};\n"
                f'static_assert({same}, "the host lays out {layout.name} in another way");\n'
            )
            return layout.name

        for kind, layout in self.structs.items():
            if layout.name in names:
                declare(kind)
        return "#include <cstddef>\n" + "".join(done.values())
