"""Feather files, such as Argoverse 2's sweeps, through pyarrow."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from lanewise.io._fields import choose, gather
from lanewise.io._request import Array, ReadError, Request, need, quote


def read_feather(path: Path, request: Request) -> Array:
    purpose = f"{path}: reading Feather files"
    pyarrow = need("pyarrow", "feather", purpose)
    need("pyarrow.dataset", "feather", purpose)
    with path.open("rb") as file:
        data = pyarrow.py_buffer(file.read())
    try:
        return _read(pyarrow, data, request)
    except (ReadError, MemoryError):
        raise
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise ReadError(
            f"is truncated, damaged or not a Feather file of version 2: {quote(str(error))}"
        ) from None


def _read(pyarrow: Any, data: Any, request: Request) -> Array:
    schema = pyarrow.ipc.open_file(data).schema
    chosen = choose(schema.names, request.fields)
    kinds = pyarrow.types.is_floating, pyarrow.types.is_integer, pyarrow.types.is_boolean
    for field in map(schema.field, chosen):
        if not any(is_kind(field.type) for is_kind in kinds):
            raise ReadError(
                f"field {quote(field.name)} is {quote(str(field.type))}, not a number for each "
                "point; leave it out with fields (--fields)"
            )
    # Counting the rows reads only the batches' headers, and unpacks nothing.
    count = pyarrow.dataset.IpcFileFormat().make_fragment(data).count_rows()
    wanted = sorted(set(chosen))
    request.allow_expansion(
        count * sum(schema.field(i).type.bit_width for i in wanted) // 8, data.size
    )
    options = pyarrow.ipc.IpcReadOptions(included_fields=wanted, use_threads=False)
    table = pyarrow.ipc.open_file(data, options=options).read_all()
    table.validate(full=True)
    if missing := sum(column.null_count for column in table.columns):
        request.doubts.append(f"missing values read as NaN: {missing}")
    columns = [column.to_numpy() for column in table.columns]
    # Booleans with missing values arrive as Python objects.
    columns = [c.astype(np.float32) if c.dtype.hasobject else c for c in columns]
    return gather([columns[wanted.index(i)] for i in chosen])
