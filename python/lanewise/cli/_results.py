"""The .npz files that `lanewise voxelize` writes.

Users keep these for years. The manual describes version 1, and a test pins it: keys may be added,
but none may be removed or change its meaning.
"""

import json
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lanewise.cli._job import ForeignFileError, Record
from lanewise.io.fields import Array
from lanewise.io.formats import ZIP_ERRORS

FORMAT_VERSION = 1
_KEYS = {"format_version", *Record._fields, "voxels", "features", "coors", "num_points"}
_FIRST_MEMBER, _FIRST_NAME_AT = b"format_version.npy", 30


def write_result(file: BinaryIO, arrays: dict[str, Array], record: Record, compress: bool) -> None:
    entries: dict[str, Any] = {
        "format_version": np.int64(FORMAT_VERSION),
        **{key: np.str_(json.dumps(part)) for key, part in record._asdict().items()},
        **arrays,
    }
    (np.savez_compressed if compress else np.savez)(file, **entries)


def is_result(path: Path) -> bool:
    return {"format_version", "coors"} <= _keys(path)


def refuse_additions(path: Path) -> None:
    """Refuse to replace a result in which someone has stored more, such as labels."""
    if added := _keys(path) - _KEYS:
        raise ValueError(
            f"{path} also holds {', '.join(sorted(added))}, which would be lost; "
            "choose another output folder, or replace it with --force"
        )


def _keys(path: Path) -> set[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.removesuffix(".npy") for name in archive.namelist()}
    except (*ZIP_ERRORS, OSError):
        return set()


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
