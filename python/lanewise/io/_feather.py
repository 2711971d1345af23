"""Feather files, such as Argoverse 2's sweeps, through pyarrow."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from lanewise.io._fields import Batch, choose_for
from lanewise.io._request import Array, ReadError, Request, need, quote

_MAX_LOADED_BYTES = 1 << 26
# Arrow reports these as it does a damaged file. They come from its threads, LZ4 and Zstandard.
_LACKS_MEMORY = ("Failed to launch worker thread", "ERROR_allocation_failed", "Allocation error")


def read_feather(path: Path, request: Request) -> Iterator[Batch]:
    purpose = f"{path}: reading Feather files"
    pyarrow = need("pyarrow", "feather", purpose)
    need("pyarrow.dataset", "feather", purpose)
    # Arrow's usual memory map would kill the process if the file shrank.
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        loaded = request.chunk_points is None or size <= _MAX_LOADED_BYTES
        data = pyarrow.py_buffer(file.read()) if loaded else pyarrow.OSFile(os.fsencode(path))
    try:
        yield from _read(pyarrow, data, size, request)
    except (ReadError, MemoryError):
        raise
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        if any(words in str(error) for words in _LACKS_MEMORY):
            raise MemoryError(str(error)) from None
        raise ReadError(
            f"is truncated, damaged or not a Feather file of version 2: {quote(str(error))}"
        ) from None
    finally:
        if not loaded:
            pyarrow.default_memory_pool().release_unused()


def _read(pyarrow: Any, data: Any, size: int, request: Request) -> Iterator[Batch]:
    schema = pyarrow.ipc.open_file(data).schema
    kinds = pyarrow.types.is_floating, pyarrow.types.is_integer, pyarrow.types.is_boolean
    chosen = []
    for i in choose_for(schema.names, request):
        field = schema.field(i)
        if any(is_kind(field.type) for is_kind in kinds):
            chosen.append(i)
            continue
        problem = (
            f"field {quote(field.name)} is {quote(str(field.type))}, not a number for each point"
        )
        if not request.every_field or request.fields or len(chosen) < 3:
            raise ReadError(f"{problem}; leave it out with fields (--fields)")
        request.doubts.append(f"{problem}, and was left out")
    # Counting the rows reads only the batches' headers, and unpacks nothing. With its pool of
    # threads, Arrow waits for ever if a memory limit keeps one of them from starting.
    fragment = pyarrow.dataset.IpcFileFormat().make_fragment(data)
    request.count = count = fragment.count_rows(use_threads=False)
    wanted = sorted(set(chosen))
    request.allow_expansion(count * sum(schema.field(i).type.bit_width for i in wanted) // 8, size)
    options = pyarrow.ipc.IpcReadOptions(included_fields=wanted, use_threads=False)
    reader = pyarrow.ipc.open_file(data, options=options)

    def tables() -> Iterator[Any]:
        whole = request.chunk_points is None or not reader.num_record_batches
        for number in range(1 if whole else reader.num_record_batches):
            table = reader.read_all() if whole else pyarrow.table(reader.get_batch(number))
            table.validate(full=True)
            yield table

    # A column with a missing value anywhere must be of floats in every batch.
    gaps = np.zeros(len(wanted), bool)
    all_floats = all(pyarrow.types.is_floating(schema.field(i).type) for i in wanted)
    for table in tables() if request.chunk_points and not all_floats else ():
        gaps |= [column.null_count > 0 for column in table.columns]
    gapped = (schema.field(i) for i in compress(wanted, gaps))
    request.gapped_integers = frozenset(
        f.name for f in gapped if not pyarrow.types.is_floating(f.type)
    )
    missing = 0
    for table in tables():
        missing += sum(column.null_count for column in table.columns)
        columns = list(map(_values, table.columns, gaps))
        yield Batch([schema.names[i] for i in chosen], [columns[wanted.index(i)] for i in chosen])
    if missing:
        request.doubts.append(f"missing values read as NaN: {missing}")


def _values(column: Any, has_gaps: bool) -> Array:
    values: Array = column.to_numpy()
    # Booleans with missing values arrive as Python objects.
    if values.dtype.hasobject or (has_gaps and values.dtype.kind == "b"):
        return values.astype(np.float32)
    return values.astype(np.float64) if has_gaps and values.dtype.kind != "f" else values
