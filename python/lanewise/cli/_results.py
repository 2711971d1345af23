"""The .npz files that `lanewise voxelize` writes.

Users keep these for years. The manual describes version 1, and a test pins it: keys may be added,
but none may be removed or change its meaning.
"""

import json
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lanewise.cli._job import KEEP_OR_FORCE, ForeignFileError, Record
from lanewise.io.fields import Array
from lanewise.io.formats import ZIP_ERRORS

FORMAT_VERSION = 1
_KEYS = {"format_version", *Record._fields, "voxels", "features", "coors", "num_points"}
_FIRST_MEMBER, _FIRST_NAME_AT = b"format_version.npy", 30


def write_result(file: BinaryIO, arrays: dict[str, Array], record: Record, compress: bool) -> None:
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", method) as archive:

        def add(key: str, value: Any) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, value)

        add("format_version", np.int64(FORMAT_VERSION))
        for key, part in record._asdict().items():
            add(key, json.dumps(part))
        for key, values in arrays.items():
            add(key, values)
        add("checksums", json.dumps(_checksums(archive)))


def is_result(path: Path) -> bool:
    return {"format_version", "coors"} <= _members(path).keys()


def refuse_edits(path: Path) -> None:
    """Refuse to replace a result in which someone has changed an array, or stored more."""
    found = _members(path)
    stated = {key: found[key] for key in found.keys() & _KEYS}  # Earlier versions state nothing.
    if found.pop("checksums", None) is not None:
        try:
            with np.load(path) as result:
                stated = dict(json.loads(str(result["checksums"])))
        except ZIP_ERRORS:  # The file is damaged, and not edited.
            return
        except (TypeError, ValueError):
            stated = {**found, "checksums": -1}
    added = sorted(found.keys() - stated.keys())
    changed = [key for key in stated if found.get(key) != stated[key]]
    if added or changed:
        work = f"also holds {', '.join(added)}" if added else f"has edited {', '.join(changed)}"
        raise ValueError(f"{path} {work}, which would be lost; {KEEP_OR_FORCE}")


def _checksums(archive: zipfile.ZipFile) -> dict[str, int]:
    return {item.filename.removesuffix(".npy"): item.CRC for item in archive.infolist()}


def _members(path: Path) -> dict[str, int]:
    try:
        with zipfile.ZipFile(path) as archive:
            return _checksums(archive)
    except (*ZIP_ERRORS, OSError):
        return {}


def read_record(path: Path) -> Record | None:
    """Return a result's record, or None if there is no file or only a damaged result."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as result:
            version = int(result["format_version"])
            if version == FORMAT_VERSION:
                return Record(*(dict(json.loads(str(result[key]))) for key in Record._fields))
    except FileNotFoundError:
        return None
    except ZIP_ERRORS:
        with path.open("rb") as file:
            file.seek(_FIRST_NAME_AT)
            if file.read(len(_FIRST_MEMBER)) == _FIRST_MEMBER:
                return None
        raise ForeignFileError(path) from None
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise ForeignFileError(path) from None
    raise ForeignFileError(path, f"has format version {version}, not {FORMAT_VERSION}")
