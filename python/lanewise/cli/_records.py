"""The records that `lanewise downsample` keeps beside the results in an output folder.

A point cloud file has no room for its own history, so the record of `FOLDER/NAME` is
`FOLDER/.lanewise/NAME.json`. Each result has a record of its own, so workers share no file.
The manual describes version 1: keys may be added, but none may be removed or changed.
"""

import contextlib
import json
import os
from pathlib import Path
from typing import Any, BinaryIO

from lanewise.cli._identity import digest
from lanewise.cli._job import ForeignFileError, Record
from lanewise.cli._names import fitting_path
from lanewise.io.files import atomic_write, require_regular

FORMAT_VERSION = 1
RECORDS_FOLDER = ".lanewise"


def record_path(result: Path) -> Path:
    return fitting_path(result.parent / RECORDS_FOLDER, f"{result.name}.json")


def write_record(result: Path, new_file: BinaryIO, record: Record, reductions: Any) -> None:
    """Record a finished file that is about to take the place of `result`.

    The record comes first, so that no result is ever without one. It also describes the result that
    is being replaced, since a run may be killed between the two steps.
    """
    replaced = None
    with contextlib.suppress(FileNotFoundError, ForeignFileError):
        replaced = _description_of(result, _load(result))
    new_file.seek(0)
    entries = {
        "format_version": FORMAT_VERSION,
        **record._asdict(),
        "reductions": reductions,
        "relative_source": os.path.relpath(record.source["path"], result.parent),
        "result": {**_status(os.fstat(new_file.fileno())), "sha256": digest(new_file)},
        "replaced": replaced,
    }
    require_regular(record_path(result))
    with atomic_write(record_path(result)) as file:
        file.write(json.dumps(entries, indent=2).encode())


def read_record(result: Path) -> Record | None:
    """Return a result's record, or None if the result is absent."""
    if not result.exists():
        if record_path(result).exists():
            _load(result)  # Some other file may have the record's place.
        return None
    entries = _load(result)
    if _description_of(result, entries) is not entries["result"]:
        entries["settings"] = {}  # It was about to be replaced, so no run finds it up to date.
    return Record(*(entries[key] for key in Record._fields))


def states_reductions(result: Path) -> bool:
    return bool(_load(result)["reductions"])


def remove_record(result: Path) -> None:
    """Remove a result's record, but no other file that has its place."""
    if recorded_sources(result):
        record_path(result).unlink(missing_ok=True)


def recorded_sources(result: Path) -> list[Path]:
    """Return where a result's input lay, and where it lies if the two have moved together."""
    try:
        entries = _load(result)
    except (ForeignFileError, OSError):
        return []
    return [Path(str(entries["source"].get("path"))), result.parent / entries["relative_source"]]


def _load(result: Path) -> dict[str, Any]:
    path = record_path(result)
    try:
        require_regular(path)
        entries: dict[str, Any] = json.loads(path.read_bytes())
        if (version := entries["format_version"]) == FORMAT_VERSION:
            parts: dict[str, Any] = {key: dict(entries[key]) for key in (*Record._fields, "result")}
            replaced = entries["replaced"] and dict(entries["replaced"])
            parts |= {"reductions": entries.get("reductions"), "replaced": replaced}
            return parts | {"relative_source": str(entries["relative_source"])}
    except FileNotFoundError:
        raise ForeignFileError(result) from None
    except (KeyError, TypeError, ValueError, RecursionError):
        raise ForeignFileError(path, "is damaged, or is not a record of this command") from None
    raise ForeignFileError(path, f"is a record of version {version}, not {FORMAT_VERSION}")


def _description_of(result: Path, entries: dict[str, Any]) -> dict[str, Any]:
    """Return the one of a record's two descriptions that fits the file as it is now."""
    now = _status(result.stat())
    described: list[dict[str, Any]] = [d for d in (entries["result"], entries["replaced"]) if d]
    if now.items() <= entries["result"].items():  # An untouched file need not be read.
        return described[0]
    with result.open("rb") as file:
        content = digest(file)
    for description in described:
        if description.get("sha256") == content:
            return description
    raise ForeignFileError(result, "has changed since this command wrote it")


def _status(status: os.stat_result) -> dict[str, Any]:
    return {"size": status.st_size, "mtime_ns": status.st_mtime_ns, "inode": status.st_ino}
