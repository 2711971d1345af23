"""LAS and LAZ files, through laspy."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from lanewise.io._fields import Batch, choose_for
from lanewise.io._request import ReadError, Request, need, quote, require_bytes

_SHORTEST_HEADER = 227
_RECORD_HEADER_BYTES = 54
_VARIABLE_CHUNKS = (0, 0xFFFFFFFF)
_BATCH_BYTES = 1 << 22
_EXTENDED_RECORD = struct.Struct("<2x16sHQ32s")
# A field whose values a standard dimension cannot hold is stored beside it, under this prefix.
EXACT_PREFIX = "exact_"
EXACT_DESCRIPTION = "Replaces the standard dimension"
_UNSUPPORTED = re.compile(r"not (\w+ )?supported|unsupported|is unknown|not implemented", re.I)
_CANNOT_DECODE = "is a kind of LAZ that lazrs cannot decode ({}); unpack it to .las with LASzip"


def read_las(path: Path, request: Request) -> Iterator[Batch]:
    laspy = need("laspy", "las", f"{path}: reading LAS and LAZ files")
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        _check_preamble(file, size)
        try:
            # The parallel decoder's threads would not survive a fork into a data loader's worker.
            backend = laspy.LazBackend.Lazrs
            reader = laspy.open(file, closefd=False, laz_backend=backend, read_evlrs=False)
            _check_point_count(file, size, header := reader.header, request)
            if header.are_points_compressed:
                need("lazrs", "las", f"{path}: reading LAZ files")
                request.allow_expansion(header.point_count * header.point_format.size, size)
            if request.every_field:
                header.evlrs = _extended_records(laspy, file, size, header)
                request.header["las"] = header
            yield from _read_points(reader, request)
        except (ReadError, ImportError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:  # A panic in lazrs is not an Exception.
            if _UNSUPPORTED.search(str(error)):
                raise ReadError(_CANNOT_DECODE.format(quote(str(error)))) from None
            raise ReadError(
                f"damaged near byte {file.tell()}: {type(error).__name__} {quote(str(error))}"
            ) from None


def _check_preamble(file: IO[bytes], size: int) -> None:
    """Check the counts that laspy acts on while it opens the file."""
    head = file.read(_SHORTEST_HEADER)
    file.seek(0)
    if not head.startswith(b"LASF"):
        raise ReadError("byte 0: not a LAS or LAZ file, which would begin with 'LASF'")
    require_bytes("the header", _SHORTEST_HEADER, 0, size)
    points_start, records = struct.unpack_from("<II", head, 96)
    require_bytes("the header", points_start, 0, size)
    if _SHORTEST_HEADER + records * _RECORD_HEADER_BYTES > points_start:
        raise ReadError(f"byte 100: {records} header records do not fit before byte {points_start}")


def _check_point_count(file: IO[bytes], size: int, header: Any, request: Request) -> None:
    count, start = header.point_count, header.offset_to_point_data
    if not header.are_points_compressed:
        end = header.start_of_first_evlr if header.number_of_evlrs else size
        require_bytes(f"{count} points", count * header.point_format.size, start, min(end, size))
        # A writer that is cut off leaves the count at 0, or at that of an earlier write.
        used = start + count * header.point_format.size
        end = min(end, size, header.start_of_waveform_data_packet_record or size)
        if (more := (end - used) // header.point_format.size) > 0:
            request.doubts.append(
                f"the header gives {count} points; data for {more} more follows at byte {used} "
                "and was not read"
            )
        return
    if count == 0:
        if min(header.start_of_first_evlr or size, size) - start > 16 + header.point_format.size:
            request.doubts.append(
                f"the header gives 0 points; the data at byte {start} was not read"
            )
        return
    description = header.vlrs.get("LasZipVlr")[0].record_data
    compressor, chunk_points = struct.unpack_from("<H10xI", description)
    if compressor < 2:  # The oldest kind has no chunks.
        if chunk_points in _VARIABLE_CHUNKS:
            raise ReadError(_CANNOT_DECODE.format("LASzip 1, without chunks"))
        return

    def number_at(offset: int, code: str) -> int:
        require_bytes("the table of chunks", struct.calcsize(code), offset, size)
        file.seek(offset)
        return int(struct.unpack(code, file.read(struct.calcsize(code)))[0])

    position = file.tell()
    table = number_at(start, "<q")
    if table <= start:  # A writer that could not seek put the offset last.
        table = number_at(size - 8, "<q")
    if table <= start:
        raise ReadError(f"byte {start}: the table of chunks is missing; the file is unfinished")
    chunks = number_at(table + 4, "<I")
    if chunks > table - start:
        raise ReadError(f"byte {table + 4}: {chunks} chunks are more than the file can hold")
    if chunk_points not in _VARIABLE_CHUNKS and count > chunks * chunk_points:
        raise ReadError(
            f"byte {table + 4}: the header promises {count} points, but the file holds "
            f"{chunks} chunks of at most {chunk_points}"
        )
    if chunk_points not in _VARIABLE_CHUNKS and count < (chunks - 1) * chunk_points:
        request.doubts.append(
            f"the header gives {count} points; the rest of {chunks} chunks of {chunk_points} was "
            "not read"
        )
    file.seek(position)


def describes_the_points(user: str, record: int) -> bool:
    """Whether a header record is an index or waveform data, which fits only the original points."""
    waveforms = (user, record) == ("LASF_Spec", 65535)
    return waveforms or user in ("copc", "entwine") or (user == "LAStools" and record == 30)


def _extended_records(laspy: Any, file: IO[bytes], size: int, header: Any) -> Any:
    """Read the records behind the points, where LAS 1.4 may keep the coordinate system."""
    position, at, records = file.tell(), header.start_of_first_evlr, laspy.vlrs.vlrlist.VLRList()
    for _ in range(header.number_of_evlrs):
        require_bytes("an extended record", _EXTENDED_RECORD.size, at, size)
        file.seek(at)
        user, number, length, text = _EXTENDED_RECORD.unpack(file.read(_EXTENDED_RECORD.size))
        user, text = (part.partition(b"\0")[0].decode("ascii", "ignore") for part in (user, text))
        require_bytes("an extended record", length, at + _EXTENDED_RECORD.size, size)
        if not describes_the_points(user, number):
            records.append(laspy.VLR(user, number, text, file.read(length)))
        at += _EXTENDED_RECORD.size + length
    file.seek(position)
    return records


def _dimensions(point_format: Any) -> dict[str, str]:
    """Return each field's name, and the name under which laspy gives its values."""
    # X, Y and Z are stored integers; x, y and z are scaled to real positions.
    names = [n.lower() if n in ("X", "Y", "Z") else n for n in point_format.dimension_names]
    dimensions = {name: name for name in names}
    for extra in point_format.extra_dimensions:
        if extra.description == EXACT_DESCRIPTION:
            dimensions[extra.name.removeprefix(EXACT_PREFIX)] = dimensions.pop(extra.name)
    return dimensions


def _read_points(reader: Any, request: Request) -> Iterator[Batch]:
    point_format, request.count = reader.header.point_format, reader.header.point_count
    dimensions = _dimensions(point_format)
    chosen = [list(dimensions)[i] for i in choose_for(list(dimensions), request)]
    total = withheld = 0
    # Small batches make memory follow what the file really holds, not what its header claims.
    rows = request.chunk_rows(_BATCH_BYTES // point_format.size, point_format.size)
    for points in chain([reader.read_points(0)], reader.chunk_iterator(rows)):
        total += len(points)
        withheld += int(np.count_nonzero(points["withheld"]))
        yield Batch(chosen, [np.asarray(points[dimensions[name]]) for name in chosen])
    if withheld and (request.every_field or "withheld" not in chosen):
        request.doubts.append(
            f"{withheld} of {total} points are marked as withheld, which means deleted, and "
            "were read like the rest; the field 'withheld' tells which"
        )
    if total != reader.header.point_count:
        raise ReadError(f"truncated after {total} of {reader.header.point_count} points")
