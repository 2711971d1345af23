"""Feather files, such as Argoverse 2's sweeps, through pyarrow."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lanewise.io._cloud import integer_type
from lanewise.io._source import Batch, FormatError, Source
from lanewise.io.fields import Array
from lanewise.io.messages import need, quote

_MAX_LOADED_BYTES = 1 << 26
# Arrow reports these as it does a damaged file. They come from its threads, LZ4 and Zstandard.
_LACKS_MEMORY = ("Failed to launch worker thread", "ERROR_allocation_failed", "Allocation error")


def read_feather(source: Source) -> Iterator[Batch]:
    for module in ("pyarrow.dataset", "pyarrow.compute", "pyarrow"):
        pyarrow = need(module, "feather", "reading Feather files")
    loaded = source.chunk_points is None or source.size <= _MAX_LOADED_BYTES
    data = pyarrow.py_buffer(source.file.read()) if loaded else pyarrow.OSFile(source.path)
    try:
        yield from _read(pyarrow, data, source)
    except (FormatError, MemoryError):
        raise
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        if any(words in str(error) for words in _LACKS_MEMORY):
            raise MemoryError(str(error)) from None
        raise FormatError(
            f"is truncated, damaged or not a Feather file of version 2: {quote(str(error))}"
        ) from None
    finally:
        if not loaded:
            pyarrow.default_memory_pool().release_unused()


def _read(pyarrow: Any, data: Any, source: Source) -> Iterator[Batch]:
    schema, types = pyarrow.ipc.open_file(data).schema, pyarrow.types
    chosen, kinds = {}, {}
    for place, (i, name) in enumerate(zip(source.choose(schema.names), source.names, strict=True)):
        kind = schema.field(i).type
        kind = kind.value_type if types.is_dictionary(kind) else kind
        if types.is_timestamp(kind) or types.is_duration(kind) or types.is_time64(kind):
            kind = pyarrow.int64()
        numbers = types.is_floating(kind) or types.is_integer(kind) or types.is_boolean(kind)
        if numbers or (source.typed and (types.is_string(kind) or types.is_large_string(kind))):
            chosen[name], kinds[name] = i, kind
        elif not source.typed or source.options.fields or place < 3:
            raise FormatError(
                f"field {quote(name)} is {quote(str(kind))}, not a number for each point; leave it "
                "out with fields (--fields)"
            )
        else:
            source.warn(f"field {quote(name)} is {quote(str(kind))}, and was left out")
    # Counting the rows reads only the batches' headers, and unpacks nothing. With its pool of
    # threads, Arrow waits for ever if a memory limit keeps one of them from starting.
    fragment = pyarrow.dataset.IpcFileFormat().make_fragment(data)
    source.facts.header["count"] = count = fragment.count_rows(use_threads=False)
    source.names, wanted = list(chosen), sorted(set(chosen.values()))
    dtypes = {name: np.dtype(kind.to_pandas_dtype()) for name, kind in kinds.items()}
    source.allow_expansion(count * sum(dtype.itemsize for dtype in dtypes.values()))
    options = pyarrow.ipc.IpcReadOptions(included_fields=wanted, use_threads=False)
    reader = pyarrow.ipc.open_file(data, options=options)

    def tables() -> Iterator[dict[str, Any]]:
        at_once = source.chunk_points is None or not reader.num_record_batches
        for number in range(1 if at_once else reader.num_record_batches):
            table = reader.read_all() if at_once else pyarrow.table(reader.get_batch(number))
            table.validate(full=True)
            yield {n: table.column(wanted.index(i)).cast(kinds[n]) for n, i in chosen.items()}

    # Integers with a missing value anywhere must have the same dtype in every batch.
    whole = list(tables()) if source.chunk_points is None else []
    bounds = {name: [0] for name, dtype in dtypes.items() if dtype.kind in "iub"}
    for table in whole or (tables() if bounds else ()):
        for name, column in table.items():
            if column.null_count:
                source.allow_gaps(name, np.dtype(float))
            if name in bounds and dtypes[name].itemsize == 8 and (column.null_count or not whole):
                bounds[name] += filter(None, pyarrow.compute.min_max(column).as_py().values())
    for name in bounds.keys() & source.facts.no_data.keys():
        dtypes[name] = np.dtype(integer_type(min(bounds[name]), max(bounds[name]), gaps=True))
        source.allow_gaps(name, dtypes[name])
    for table in whole or tables():
        yield [_values(source, name, column, dtypes[name]) for name, column in table.items()]


def _values(source: Source, name: str, column: Any, dtype: np.dtype[Any]) -> Array:
    if column.null_count and dtype.kind in "iu":
        filled = column.fill_null(0).to_numpy().astype(dtype)
        return source.with_gaps(name, filled, column.is_null().to_numpy())
    values: Array = (column.fill_null("") if dtype.hasobject else column).to_numpy()
    return values.astype(dtype, copy=source.typed)  # Arrow's own arrays are read-only.
