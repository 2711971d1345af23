"""The writers that need no extra, and what all writers share."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from lanewise import _core
from lanewise.io._cloud import Cloud, float_type
from lanewise.io._raw import columns_by_name
from lanewise.io._rows import FORMULA, NAME_START, WORD_START
from lanewise.io._source import FormatError, Warn
from lanewise.io.fields import XYZ, Array, Fields, holds
from lanewise.io.messages import quote

_BLOCK_VALUES = 1 << 19
_PLY_TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int"}
_PLY_TYPES |= {"u4": "uint", "f4": "float", "f8": "double"}
_UNMOVED = "0 0 0 1 0 0 0"  # a PCD viewpoint: a position and a quaternion


def scalar_fields(fields: Fields) -> Fields:
    """Split each `[N, K]` field into `K` fields, whose names end in _0, _1 and so on."""
    scalars: Fields = {}
    for name, values in fields.items():
        parts = {f"{name}_{i}": part for i, part in enumerate(values.T if values.ndim > 1 else ())}
        if shared := parts.keys() & fields.keys():
            raise FormatError(f"a column of {quote(name)} and {quote(min(shared))} share a name")
        scalars |= parts or {name: values}
    return scalars


def blocks(fields: Fields) -> Iterator[Fields]:
    """Yield the fields a few megabytes at a time, so that a writer needs no copy of them all."""
    rows = 1 + _BLOCK_VALUES // sum(v[:1].size or 1 for v in fields.values())
    for first in range(0, len(fields["x"]), rows):
        yield {name: values[first : first + rows] for name, values in fields.items()}


def is_word(name: str) -> bool:
    """Whether the header of a PCD or PLY file can hold this name. PCD calls its padding _."""
    return name.isprintable() and name.split() == [name] and name != "_"


def _record(fields: Fields, dtypes: list[np.dtype[Any]]) -> np.dtype[Any]:
    pairs = zip(fields.items(), dtypes, strict=True)
    return np.dtype([(name, d.newbyteorder("<"), v.shape[1:]) for (name, v), d in pairs])


def _write_records(file: BinaryIO, fields: Fields, dtypes: list[np.dtype[Any]]) -> None:
    record = _record(fields, dtypes)
    for block in blocks(fields):
        file.write(np.rec.fromarrays(list(block.values()), record, (len(block["x"]),)).tobytes())


def _stored_type(name: str, values: Array) -> np.dtype[Any]:
    """Return the type for a PCD or PLY field. Viewers read only floats as coordinates."""
    if not is_word(name):
        raise FormatError(f"the name {quote(name)} is not one word, as this format requires")
    if name in XYZ or values.dtype.kind == "f":
        return _first_that_holds(name, values, float_type([values.dtype, np.dtype("f4")]))
    return values.dtype


def _first_that_holds(name: str, values: Array, *dtypes: Any) -> np.dtype[Any]:
    for dtype in map(np.dtype, dtypes):
        if holds(dtype, values):
            return dtype
    raise FormatError(
        f"field {quote(name)} has integers beyond 2**53, which this format would round; "
        "write a .npy, .pcd, .las or .csv file"
    )


def _crs_comments(start: str, crs: str | None) -> list[str]:
    """Return comments as `Lines.note_crs` takes them. Other readers need short lines of ASCII."""
    text = re.sub(r"[^ -\[\]-~]", lambda odd: f"\\U{ord(odd[0]):08x}", crs or "")
    return [
        f"{start} crs{'+' if at else ':'} {text[at : at + 900]}" for at in range(0, len(text), 900)
    ]


def write_pcd(file: BinaryIO, cloud: Cloud, name: str, warn: Warn) -> None:
    fields, viewpoint = cloud.fields, cloud.header.get("viewpoint", "").split()
    dtypes = [_stored_type(*field) for field in fields.items()]
    valid = len(viewpoint) == 7 and None not in map(_core.to_number, viewpoint)
    height = cloud.header.get("height", 1)  # An organised cloud stays so while it is whole.
    height = height if len(cloud) == cloud.header.get("count") and not len(cloud) % height else 1
    header: dict[str, Any] = {
        "VERSION": ["0.7"],
        "FIELDS": fields,
        "SIZE": [dtype.itemsize for dtype in dtypes],
        "TYPE": [dtype.kind.upper() for dtype in dtypes],
        "COUNT": [values.shape[1] if values.ndim > 1 else 1 for values in fields.values()],
        "WIDTH": [len(cloud) // height],
        "HEIGHT": [height],
        "VIEWPOINT": viewpoint if valid else [_UNMOVED],
        "POINTS": [len(cloud)],
        "DATA": ["binary\n"],
    }
    lines = ["# .PCD v0.7 - Point Cloud Data file format", *_crs_comments("#", cloud.crs)]
    lines += (f"{key} {' '.join(map(str, words))}" for key, words in header.items())
    file.write("\n".join(lines).encode())
    _write_records(file, fields, dtypes)


def write_ply(file: BinaryIO, cloud: Cloud, name: str, warn: Warn) -> None:
    fields, dtypes = scalar_fields(cloud.fields), []
    lines = ["ply", "format binary_little_endian 1.0", *_crs_comments("comment", cloud.crs)]
    lines.append(f"element vertex {len(cloud)}")
    for field, values in fields.items():
        dtype = _stored_type(field, values)
        if dtype.str[1:] not in _PLY_TYPES:  # PLY has no 64-bit integers.
            dtype = _first_that_holds(field, values, "i4", "u4", "f8")
        dtypes.append(dtype)
        lines.append(f"property {_PLY_TYPES[dtype.str[1:]]} {field}")
    file.write("\n".join([*lines, "end_header\n"]).encode())
    _write_records(file, fields, dtypes)


def write_npy(file: BinaryIO, cloud: Cloud, name: str, warn: Warn) -> None:
    fields = {n: v.astype(str) if v.dtype.hasobject else v for n, v in cloud.fields.items()}
    dtypes = [values.dtype for values in fields.values()]
    matrix = cloud.header.get("bare") and cloud.format in (None, "bin", "npy", "npz")
    if matrix and len(set(dtypes)) == 1:
        np.save(file, np.column_stack(list(fields.values())))
        return
    records = np.rec.fromarrays(list(fields.values()), _record(fields, dtypes), (len(cloud),))
    # Version 3 has a UTF-8 header. NumPy would warn if it had to choose that version itself.
    np.lib.format.write_array(file, records, None if all(map(str.isascii, fields)) else (3, 0))


def write_raw(file: BinaryIO, cloud: Cloud, name: str, warn: Warn) -> None:
    fields, usual = scalar_fields(cloud.fields), columns_by_name(name)
    dtypes = {values.dtype for values in fields.values()}
    dtype = float_type(dtypes) if len(dtypes) > 1 else dtypes.pop()
    _write_records(file, fields, [_first_that_holds(*field, dtype) for field in fields.items()])
    # Whoever read a raw file of this layout and such a name needs no advice.
    if (usual, n := len(fields), dtype) not in ((n, n, "f4"), cloud.header.get("layout")):
        warn(
            f"the name suggests {usual} columns of float32; read this file with "
            f"columns={n}, dtype='{dtype.name}' (--columns {n} --dtype {dtype.name})"
        )


def write_csv(file: BinaryIO, cloud: Cloud, name: str, warn: Warn) -> None:
    fields = scalar_fields(cloud.fields)
    if odd := [field for field in fields if not field.isprintable()]:
        raise FormatError(f"the name {quote(odd[0])} holds a control character")
    names = [re.sub(f"{NAME_START}(?={FORMULA})", "'", field) for field in fields]
    csv.writer(line := io.StringIO(), lineterminator="\n").writerow(names)
    texts = [line.getvalue(), *("".join(v) for v in fields.values() if v.dtype.hasobject)]
    plain = "".join(texts).encode().isascii()  # This refuses a lone surrogate.
    file.write(line.getvalue().encode("ascii" if plain else "utf-8-sig"))

    def cells(field: str, values: Array) -> object:
        if values.dtype.hasobject:
            return list(map(_cell, values))
        if values.dtype.kind == "f":  # Text is read as float64, so each float is printed as one.
            return np.ascontiguousarray(values, np.float64)
        gap = np.asarray(cloud.no_data.get(field)).item()
        return ["" if value == gap else repr(value) for value in values.tolist()]

    for block in blocks(fields):
        file.write(_core.join_rows(list(map(cells, block, block.values()))))


def _cell(word: str) -> str:
    if re.search("[\0\r\n]", word):
        raise FormatError(f"the word {quote(word)} does not fit one line; write a .npy file")
    word = re.sub(f"{WORD_START}(?={FORMULA}.)", "'", word)
    quoted = re.search('[,"]|^ *(#|%|//|```)', word)  # A row must not begin like a comment.
    return '"' + word.replace('"', '""') + '"' if quoted else word
