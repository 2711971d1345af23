"""The choice of a writer by a file's suffix, and the writers that need no extra."""

from __future__ import annotations

import contextlib
import csv
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lanewise import _core
from lanewise.io._atomic import Commit, atomic_write, require_regular
from lanewise.io._cloud import Cloud, WriteError, blocks, holds, scalar_fields
from lanewise.io._fields import Fields, float_type
from lanewise.io._raw import columns_by_name
from lanewise.io._request import Array, printable, quote
from lanewise.io._text_layout import FORMULA_START
from lanewise.io._write_las import write_las

_PLY_TYPES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int"}
_PLY_TYPES |= {"u4": "uint", "f4": "float", "f8": "double"}
_UNMOVED = ["0", "0", "0", "1", "0", "0", "0"]  # a PCD viewpoint: a position and a quaternion


def is_word(name: str) -> bool:
    """Whether the header of a PCD or PLY file can hold this name. PCD calls its padding _."""
    return name.isprintable() and name.split() == [name] and name != "_"


def _require_words(fields: Fields) -> None:
    for name in fields:
        if not is_word(name):
            raise WriteError(f"the name {quote(name)} is not one word, as this format requires")


def _record(fields: Fields, dtypes: list[np.dtype[Any]]) -> np.dtype[Any]:
    pairs = zip(fields.items(), dtypes, strict=True)
    return np.dtype([(name, d.newbyteorder("<"), v.shape[1:]) for (name, v), d in pairs])


def _write_records(file: BinaryIO, fields: Fields, dtypes: list[np.dtype[Any]]) -> None:
    record = _record(fields, dtypes)
    for block in blocks(fields):
        records = np.empty(len(block["x"]), record)
        for name, values in block.items():
            records[name] = values
        file.write(records.view(np.uint8).data)


def _without_halves(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def _stored_type(name: str, values: Array) -> np.dtype[Any]:
    """Return the type for a PCD or PLY field. Viewers read only floats as coordinates."""
    if name in ("x", "y", "z"):
        return _first_that_holds(name, values, _without_halves(float_type([values.dtype])))
    return _without_halves(values.dtype)


def _first_that_holds(name: str, values: Array, *dtypes: Any) -> np.dtype[Any]:
    for dtype in map(np.dtype, dtypes):
        if dtype == values.dtype or holds(dtype, values):
            return dtype
    raise WriteError(
        f"field {quote(name)} has integers beyond 2**53, which this format would round; "
        "write a .npy file"
    )


def _write_pcd(file: BinaryIO, cloud: Cloud, _: Path) -> None:
    fields = cloud.fields
    _require_words(fields)
    dtypes = [_stored_type(*field) for field in fields.items()]
    viewpoint = cloud.header.get("viewpoint", _UNMOVED)
    valid = len(viewpoint) == len(_UNMOVED) and None not in map(_core.to_number, viewpoint)
    header: dict[str, Any] = {
        "VERSION": ["0.7"],
        "FIELDS": fields,
        "SIZE": [dtype.itemsize for dtype in dtypes],
        "TYPE": [dtype.kind.upper() for dtype in dtypes],
        "COUNT": [values.shape[1] if values.ndim > 1 else 1 for values in fields.values()],
        "WIDTH": [len(cloud)],
        "HEIGHT": [1],
        "VIEWPOINT": viewpoint if valid else _UNMOVED,
        "POINTS": [len(cloud)],
        "DATA": ["binary"],
    }
    lines = (f"{key} {' '.join(map(str, words))}\n" for key, words in header.items())
    file.write(("# .PCD v0.7 - Point Cloud Data file format\n" + "".join(lines)).encode())
    _write_records(file, fields, dtypes)


def _write_ply(file: BinaryIO, cloud: Cloud, _: Path) -> None:
    fields = scalar_fields(cloud.fields)
    _require_words(fields)
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(cloud)}"]
    dtypes = []
    for name, values in fields.items():
        dtype = _stored_type(name, values)
        if dtype.str[1:] not in _PLY_TYPES:  # PLY has no 64-bit integers.
            dtype = _first_that_holds(name, values, "i4", "u4", "f8")
        dtypes.append(dtype)
        lines.append(f"property {_PLY_TYPES[dtype.str[1:]]} {name}")
    file.write("\n".join([*lines, "end_header\n"]).encode())
    _write_records(file, fields, dtypes)


def _write_npy(file: BinaryIO, cloud: Cloud, _: Path) -> None:
    fields = cloud.fields
    dtypes = [values.dtype for values in fields.values()]
    if cloud.header.get("bare") and len(set(dtypes)) == 1:
        np.save(file, np.stack(list(fields.values()), axis=1))
    else:
        records = np.rec.fromarrays(list(fields.values()), _record(fields, dtypes), (len(cloud),))
        # Version 3 has a UTF-8 header. NumPy would warn if it had to choose that version itself.
        version = None if all(map(str.isascii, fields)) else (3, 0)
        np.lib.format.write_array(file, records, version)


def _write_raw(file: BinaryIO, cloud: Cloud, path: Path) -> None:
    fields = scalar_fields(cloud.fields)
    dtypes = {values.dtype for values in fields.values()}
    dtype = float_type(dtypes) if len(dtypes) > 1 else dtypes.pop()
    _write_records(file, fields, [_first_that_holds(*field, dtype) for field in fields.items()])
    columns = len(fields)
    if (columns != columns_by_name(path) or dtype != np.float32) and not cloud.header.get(
        "same_layout"
    ):
        cloud.doubts.append(
            f"the name suggests {columns_by_name(path)} columns of float32; read this file with "
            f"columns={columns}, dtype='{dtype.name}' (--columns {columns} --dtype {dtype.name})"
        )


def _write_csv(file: BinaryIO, cloud: Cloud, _: Path) -> None:
    fields = scalar_fields(cloud.fields)
    if odd := [name for name in fields if not name.isprintable()]:
        raise WriteError(f"the name {quote(odd[0])} holds a control character")
    names = [FORMULA_START.sub("'", name) for name in fields]  # The apostrophe marks text.
    csv.writer(line := io.StringIO(), lineterminator="\n").writerow(names)
    file.write(line.getvalue().encode("ascii" if line.getvalue().isascii() else "utf-8-sig"))
    for block in blocks(fields):
        # Every float is printed as the float64 that equals it, since text is read as float64.
        cells = (map(repr, values.tolist()) for values in block.values())
        file.write(("\n".join(map(",".join, zip(*cells, strict=True))) + "\n").encode())


WRITERS: dict[str, Callable[[BinaryIO, Cloud, Path], None]] = {
    ".pcd": _write_pcd,
    ".ply": _write_ply,
    ".las": write_las,
    ".laz": write_las,
    ".npy": _write_npy,
    ".bin": _write_raw,
    ".csv": _write_csv,
}


@contextlib.contextmanager
def writing(path: Path, cloud: Cloud, commit: Commit = contextlib.nullcontext) -> Iterator[None]:
    """Write a cloud, and run the block before the finished file takes the place of `path`."""
    try:
        if path.suffix.lower() not in WRITERS:
            raise WriteError(f"cannot write this format; the suffixes are {', '.join(WRITERS)}")
        require_regular(path)
        with atomic_write(path, commit) as file:
            with np.errstate(invalid="ignore"):  # A signalling NaN may be among the values.
                WRITERS[path.suffix.lower()](file, cloud, path)
            yield
    except WriteError as error:
        raise WriteError(printable(f"{path}: {error}")) from None
