"""The choice of a reader or a writer by a file's suffix."""

import contextlib
import importlib
import os
import stat
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lanewise import pack_points
from lanewise.io import _e57, _feather, _las, _numpy, _pcd, _ply, _raw, _text, _write, _write_las
from lanewise.io._cloud import Cloud, float_type, gather, joined, native
from lanewise.io._convert import converted
from lanewise.io._numpy import ZIP_ERRORS, NpyHeader, read_npy_header
from lanewise.io._signatures import is_text, other_kind
from lanewise.io._source import Batch, FormatError, NotACloudError, ReadOptions, Source, Warn
from lanewise.io.fields import XYZ, Array
from lanewise.io.files import unchanged
from lanewise.io.messages import printable, quote

__all__ = ["READ_SUFFIXES", "TEXT_SUFFIXES", "WRITE_SUFFIXES", "NotACloudError", "ReadOptions"]
__all__ += ["converted", "is_raw", "read_chunks", "read_matrix", "suffix_of", "write_cloud"]
__all__ += ["ZIP_ERRORS", "NpyHeader", "Warn", "read_npy_header"]

TEXT_SUFFIXES = (".csv", ".tsv", ".xyz", ".txt", ".pts", ".asc")
_READERS: dict[str, Callable[[Source], Any]] = {
    ".bin": _raw.read_raw,
    ".npy": _numpy.read_npy,
    ".npz": _numpy.read_npz,
    ".pcd": _pcd.read_pcd,
    ".ply": _ply.read_ply,
    **dict.fromkeys((".las", ".laz"), _las.read_las),
    ".e57": _e57.read_e57,
    ".feather": _feather.read_feather,
    **dict.fromkeys(TEXT_SUFFIXES, _text.read_text),
}
_WRITERS = {
    ".pcd": _write.write_pcd,
    ".ply": _write.write_ply,
    **dict.fromkeys((".las", ".laz"), _write_las.write_las),
    ".npy": _write.write_npy,
    ".bin": _write.write_raw,
    ".csv": _write.write_csv,
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
READ_SUFFIXES, WRITE_SUFFIXES = tuple(_READERS), tuple(_WRITERS)


def suffix_of(path: Path) -> str:
    """Return the suffix that gives a file's format: ".xyz" for `a.XYZ.gz`."""
    return (Path(path.stem) if path.suffix.lower() in _COMPRESSIONS else path).suffix.lower()


def is_raw(path: Path, options: ReadOptions) -> bool:
    """Whether `columns` and `dtype` apply to this file."""
    # Some programs give these two suffixes to raw files too.
    if path.suffix.lower() in (".pts", ".asc") and _describes_a_point(options) and path.is_file():
        with path.open("rb") as file:
            return not is_text(file.read(1024))
    return suffix_of(path) == ".bin" or suffix_of(path) not in _READERS


def _describes_a_point(options: ReadOptions) -> bool:
    return bool(options.columns or (options.dtype is not None and options.dtype.names))


def read_matrix(path: Path, options: ReadOptions, warn: Warn) -> tuple[Array, Cloud]:
    """Do the work of `lanewise.read_points`, and also return a cloud with only the facts."""
    with _opened(path, options, warn, False, None) as (source, batches), _quiet_casts():
        return joined([_floats(source, batch)] for batch in batches)[0], source.facts


def read_chunks(
    path: Path, options: ReadOptions, warn: Warn, chunk_points: int | None = 0
) -> Generator[Cloud, None, None]:
    """Do the work of `lanewise.iter_cloud`. 0 gives chunks of a few MB, and None a single one."""
    with _opened(path, options, warn, True, chunk_points) as (source, batches):

        def step_on() -> list[Array] | None:
            with _quiet_casts():  # The caller's code must not run inside this.
                return next((list(map(native, _arrays(batch))) for batch in batches), None)

        arrays: Iterator[list[Array]] = iter(step_on, None)
        arrays = iter([joined(arrays)]) if chunk_points is None else arrays
        given = False
        for chunk in arrays:
            cloud = replace(source.facts, fields=dict(zip(source.names, chunk, strict=True)))
            if any(cloud[axis].ndim > 1 or cloud[axis].dtype.hasobject for axis in XYZ):
                raise FormatError(
                    "its first fields are not one number each for x, y and z; choose those with "
                    "fields (--fields)"
                )
            step, given = chunk_points or len(cloud) + 1, given or len(cloud) > 0
            yield from (cloud[at : at + step] for at in range(0, len(cloud), step))
        if not given:
            yield cloud


@contextlib.contextmanager
def _opened(
    path: Path, options: ReadOptions, warn: Warn, typed: bool, chunk_points: int | None
) -> Iterator[tuple[Source, Iterator[Batch]]]:
    """Yield a file and its reader's batches, and put the file's name in front of each message."""
    with _named(path, warn) as warn, contextlib.ExitStack() as stack:
        if not stat.S_ISREG(path.stat().st_mode):
            raise FormatError("is a folder" if path.is_dir() else "is not a regular file")
        stack.enter_context(unchanged(path, opened_once=True))
        raw, suffix, name = is_raw(path, options), suffix_of(path), path.name.lower()
        facts = Cloud({}, format="bin" if raw else suffix[1:])
        file: BinaryIO = stack.enter_context(path.open("rb"))
        source = Source(file, name, options, warn, facts, typed, chunk_points)
        if module := _COMPRESSIONS.get(path.suffix.lower()):
            _unpack(source, module, file := stack.enter_context(tempfile.TemporaryFile()))
            source = replace(source, file=file, name=Path(name).stem)
        if complaint := other_kind(head := os.pread(file.fileno(), 1024, 0), suffix):
            raise FormatError(complaint)
        if raw and is_text(head):
            raise FormatError("is text, not a raw file; a table of points needs the suffix .txt")
        if suffix not in _READERS and not _describes_a_point(options):
            raise FormatError(
                f"unknown format; the known suffixes are {', '.join(_READERS)}. For bare binary "
                "numbers with no header, give columns or a record dtype (--columns, --dtype)"
            )
        if not raw and (options.columns or options.dtype is not None):
            raise FormatError(
                f"columns and dtype describe raw files, and a {suffix} file describes itself; "
                "choose its columns with fields (--fields)"
            )
        with contextlib.closing(_READERS[".bin" if raw else suffix](source)) as batches:
            yield source, batches


@contextlib.contextmanager
def _named(path: Path, warn: Warn) -> Iterator[Warn]:
    try:
        yield lambda text: warn(printable(f"{path}: {text}"))
    except FormatError as error:
        raise type(error)(printable(f"{path}: {error}")) from None


def _unpack(source: Source, module: str, plain: BinaryIO) -> None:
    """Unpack a compressed file into a nameless one, since readers seek and check sizes."""
    if complaint := other_kind(source.file.read(1024), Path(source.name).suffix):
        raise FormatError(complaint)
    source.file.seek(0)
    library = importlib.import_module(module)
    with library.open(source.file) as packed:
        while True:
            try:
                block = packed.read(1 << 20)
            except (OSError, EOFError, getattr(library, "LZMAError", zlib.error)) as error:
                raise FormatError(f"is truncated or damaged: {quote(str(error))}") from None
            source.allow_expansion(plain.tell() + len(block))
            if not plain.write(block):
                break
    plain.seek(0)


def _quiet_casts() -> np.errstate:
    """Let the signalling NaNs that files may hold pass through casts without a warning."""
    return np.errstate(invalid="ignore", over="ignore")


def _arrays(batch: Batch) -> list[Array]:
    if isinstance(batch, list):
        return batch
    return [batch[name] for name in batch.dtype.names] if batch.dtype.names else list(batch.T)


def _floats(source: Source, batch: Batch) -> Array:
    """Do what `Cloud.points` does, with no copy of a matrix and one pass over records."""
    if source.facts.no_data:
        fields = dict(zip(source.names, _arrays(batch), strict=True))
        return replace(source.facts, fields=fields).points(source.names)
    if isinstance(batch, list):
        return gather(batch)
    if not (names := batch.dtype.names):
        return np.ascontiguousarray(batch, float_type([batch.dtype]))
    types = [batch.dtype[name].base for name in names]
    if max(kind.itemsize for kind in types) > 8:  # pack_points takes no long doubles.
        return gather(_arrays(batch))
    return np.asarray(pack_points(batch, names, dtype=float_type(types)))


def write_cloud(file: BinaryIO, path: Path, cloud: Cloud, warn: Warn) -> None:
    """Write a cloud to an open file, in the format of `path`, and give each warning to `warn`."""
    with _named(path, warn) as warn, _quiet_casts():
        if (suffix := path.suffix.lower()) not in _WRITERS:
            raise FormatError(f"cannot write this format; the suffixes are {', '.join(_WRITERS)}")
        if not cloud.header.get("as_given"):
            cloud = converted(cloud, suffix[1:], warn)
        words = [name for name in cloud if cloud[name].dtype.hasobject]
        if words and suffix not in (".csv", ".npy"):
            raise FormatError(
                f"field {quote(words[0])} holds words, which only .csv and .npy can store; leave "
                "it out with fields"
            )
        _WRITERS[suffix](file, cloud, path.name.lower(), warn)
