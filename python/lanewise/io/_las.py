"""LAS and LAZ files, through laspy."""

import re
import struct
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from lanewise.io._source import Batch, FormatError, Source, require_bytes
from lanewise.io.messages import need, quote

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


def read_las(source: Source) -> Iterator[Batch]:
    laspy, file = need("laspy", "las", "reading LAS and LAZ files"), source.file
    legacy_count = _check_preamble(source)
    try:
        # The parallel decoder's threads would not survive a fork into a data loader's worker.
        file.seek(0)
        reader = laspy.LasReader(file, False, laspy.LazBackend.Lazrs, read_evlrs=False)
        header = reader.header
        header.point_count = header.point_count or legacy_count
        if header.are_points_compressed:
            need("lazrs", "las", "reading LAZ files")
        source.facts.header.update(las=header, count=header.point_count)
        _check_point_count(source, header)
        if source.typed:
            header.evlrs = _extended_records(laspy, source, header)
            source.facts.crs = stated_crs(header)
        file.seek(header.offset_to_point_data)
        yield from _read_points(reader, source, _read_extra_bytes(laspy, header))
    except (FormatError, ImportError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in lazrs is not an Exception.
        if _UNSUPPORTED.search(str(error)):
            raise FormatError(_CANNOT_DECODE.format(quote(str(error)))) from None
        raise FormatError(
            f"damaged near byte {file.tell()}: {type(error).__name__} {quote(str(error))}"
        ) from None


def _check_preamble(source: Source) -> int:
    """Check the counts that laspy acts on while it opens the file. Returns the legacy count."""
    if (head := bytes(source.read(0, _SHORTEST_HEADER)))[:4] != b"LASF":
        raise FormatError("byte 0: not a LAS or LAZ file, which would begin with 'LASF'")
    require_bytes("the header", _SHORTEST_HEADER, 0, source.size)
    start, records, count = struct.unpack_from("<II3xI", head, 96)
    require_bytes("the header", start, 0, source.size)
    if _SHORTEST_HEADER + records * _RECORD_HEADER_BYTES > start:
        raise FormatError(f"byte 100: {records} header records do not fit before byte {start}")
    return int(count)


def _check_point_count(source: Source, header: Any) -> None:
    count, start, size = header.point_count, header.offset_to_point_data, header.point_format.size
    end = min(header.start_of_first_evlr if header.number_of_evlrs else source.size, source.size)
    if not header.are_points_compressed:
        require_bytes(f"{count} points", count * size, start, end)
        start += count * size
        end = min(end, header.start_of_waveform_data_packet_record or end)
        more = end - start >= size and not source.holds_only(b"\0", start, end)
    else:
        more = _least_in_chunks(source, header) > count if count else end - start > 16 + size
        source.allow_expansion(count * size)
    if more:
        raise FormatError(
            f"byte {start}: the header gives {count} points, but the file holds more; its writer "
            "may have been interrupted, and `lasinfo -repair` corrects the count"
        )


def _least_in_chunks(source: Source, header: Any) -> int:
    """Return how many points a LAZ file holds at least. Its chunks must have room for its count."""

    def number_at(offset: int, code: str) -> int:
        require_bytes("the table of chunks", struct.calcsize(code), offset, source.size)
        return int(struct.unpack(code, source.read(offset, struct.calcsize(code)))[0])

    count, start, form = header.point_count, header.offset_to_point_data, header.point_format
    compressor, each = struct.unpack_from("<H10xI", header.vlrs.get("LasZipVlr")[0].record_data)
    if compressor < 2:  # The oldest kind has no chunks.
        if each in _VARIABLE_CHUNKS:
            raise FormatError(_CANNOT_DECODE.format("LASzip 1, without chunks"))
        return 0
    if (table := number_at(start, "<q")) <= start:  # A writer that could not seek put it last.
        table = number_at(source.size - 8, "<q")
    if table <= start:
        raise FormatError(f"byte {start}: the table of chunks is missing; the file is unfinished")
    if (chunks := number_at(table + 4, "<I")) > table - start:
        raise FormatError(f"byte {table + 4}: {chunks} chunks are more than the file can hold")
    least, most = (0, count) if each in _VARIABLE_CHUNKS else ((chunks - 1) * each, chunks * each)
    if compressor == 3 and least <= count <= most:
        least = most = _count_layered(source, form, start + 8, table)
    if count > most:
        raise FormatError(
            f"byte {table + 4}: the header promises {count} points, but the chunks hold at most "
            f"{most}"
        )
    return int(least)


def _count_layered(source: Source, form: Any, at: int, end: int) -> int:
    """Count the points of LAS 1.4's chunks, and check the sizes that the decoder will allocate."""
    layers, total = 9 + {7: 1, 8: 2, 9: 1, 10: 3}.get(form.id, 0) + form.num_extra_bytes, 0
    head = struct.Struct(f"<{form.size}x{1 + layers}I")  # a first point, a count and the sizes
    while at + head.size <= end:
        points, *sizes = head.unpack(source.read(at, head.size))
        require_bytes("a chunk", head.size + sum(sizes), at, end)
        at, total = at + head.size + sum(sizes), total + points
    return total


def describes_the_points(user: str, record: int) -> bool:
    """Whether a header record is an index or waveform data, which fits only the original points."""
    waveforms = (user, record) == ("LASF_Spec", 65535)
    return waveforms or user in ("copc", "entwine") or (user == "LAStools" and record == 30)


def _extended_records(laspy: Any, source: Source, header: Any) -> Any:
    """Read the records behind the points, where LAS 1.4 may keep the coordinate system."""
    at, size = header.start_of_first_evlr, _EXTENDED_RECORD.size
    records = laspy.vlrs.vlrlist.VLRList()
    for _ in range(header.number_of_evlrs):
        require_bytes("an extended record", size, at, source.size)
        user, number, length, text = _EXTENDED_RECORD.unpack(source.read(at, size))
        user, text = (part.partition(b"\0")[0].decode("ascii", "ignore") for part in (user, text))
        require_bytes("an extended record", length, at + size, source.size)
        if not describes_the_points(user, number):
            records.append(laspy.VLR(user, number, text, bytes(source.read(at + size, length))))
        at += size + length
    return records


def stated_crs(header: Any) -> str | None:
    """Return the WKT of a header, or the EPSG codes among its GeoTIFF keys, or their citation."""
    records = (r for r in (*header.vlrs, *(header.evlrs or ())) if r.user_id == "LASF_Projection")
    data = {record.record_id: bytes(record.record_data_bytes()) for record in records}
    wkt, title = (data.get(n, b"").decode(errors="replace").strip("\0 \n") for n in (2112, 34737))
    if len(table := data.get(34735, b"")) < 16 or len(wkt) > 2:
        return wkt if len(wkt) > 2 else None
    entries = struct.iter_unpack("<4H", table[8 : len(table) // 8 * 8])
    keys = {number: value for number, place, _, value in entries if not place}
    flat, height = keys.get(3072 if keys.get(1024) == 1 or 3072 in keys else 2048), keys.get(4096)
    if not 1024 <= (flat or 0) < 32767:
        checksum = zlib.crc32(table + data.get(34736, b""))  # Titles need not differ.
        return f"GeoTIFF keys {checksum:08x}: {title.replace(chr(0), ' ') or 'user-defined'}"
    return f"EPSG:{flat}" + (f"+{height}" if 1024 <= (height or 0) < 32767 else "")


def _read_extra_bytes(laspy: Any, header: Any) -> dict[str, Any]:
    """Return the extra dimensions' `no_data` values. laspy reads only their first record."""
    records, form = header.vlrs.get("ExtraBytesVlr"), header.point_format
    entries = {entry.format_name(): entry for r in records for entry in r.extra_bytes_structs}
    if records[1:]:
        extras = {extra.name: extra for r in records for extra in r.type_of_extra_dims()}
        room = form.num_extra_bytes - sum(np.dtype(e.type).itemsize for e in extras.values())
        if room < 0:
            raise FormatError("its Extra Bytes records describe more bytes than a point has")
        if room:
            extras[""] = laspy.ExtraBytesParams("ExtraBytes", f"{room}u1" if room > 1 else "u1")
        header.remove_extra_dims(list(form.extra_dimension_names))
        header.add_extra_dims(list(extras.values()))
    no_data = {}
    for extra in header.point_format.extra_dimensions:
        if (entry := entries.get(extra.name)) and entry.data_type and entry.options & 1:
            wide = np.frombuffer(bytes(entry), f"<{extra.dtype.base.kind}8", extra.num_elements, 40)
            value = wide.astype(extra.dtype.base)
            value = value if extra.scales is None else value * extra.scales + extra.offsets
            no_data[extra.name] = value if extra.num_elements > 1 else value[0]
    return no_data


def _read_points(reader: Any, source: Source, no_data: dict[str, Any]) -> Iterator[Batch]:
    form, count, total = reader.header.point_format, reader.header.point_count, 0
    # X, Y and Z are stored integers; x, y and z are scaled to real positions.
    stored = {n: n for n in (n.lower() if n in "XYZ" else n for n in form.dimension_names)}
    for extra in form.extra_dimensions:
        if extra.description == EXACT_DESCRIPTION:
            stored[extra.name.removeprefix(EXACT_PREFIX)] = stored.pop(extra.name)
    chosen = [list(stored.values())[i] for i in source.choose(list(stored))]
    fields = zip(source.names, chosen, strict=True)
    source.facts.no_data.update({field: no_data[name] for field, name in fields if name in no_data})
    # Small batches make memory follow what the file really holds, not what its header claims.
    rows = source.chunk_rows(_BATCH_BYTES // form.size, form.size)
    for points in chain([reader.read_points(0)], reader.chunk_iterator(rows)):
        total += len(points)
        batch = [np.asarray(points[name]) for name in chosen]
        # Withheld means deleted. Such points are kept only beside the field that marks them.
        if "withheld" not in chosen and (withheld := np.asarray(points["withheld"])).any():
            batch = [values[withheld == 0] for values in batch]
        yield batch
    if total != count:
        raise FormatError(f"truncated after {total} of {count} points")
