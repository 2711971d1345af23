"""Writing LAS and LAZ files, through laspy."""

import copy
import io
import re
import struct
from typing import Any, BinaryIO

import numpy as np

from lanewise import _core
from lanewise.io._cloud import Cloud
from lanewise.io._las import EXACT_DESCRIPTION, EXACT_PREFIX, describes_the_points, stated_crs
from lanewise.io._source import FormatError, Warn
from lanewise.io._write import blocks, scalar_fields
from lanewise.io.fields import CHANNELS, XYZ, Array, Fields, full_scale, holds, key
from lanewise.io.messages import need, quote

MAX_NAME_BYTES = 32
_MOST_EXTRAS = 65535 // 192  # One header record describes them, in 192 bytes each.
_LARGEST_STEPS = 2**31 - 1
_USUAL_DIGITS, _MOST_DIGITS = 3, 7  # A step of 1e-7 degrees is about a centimetre.
_WEEK_SECONDS, _DEGREES_A_STEP = 604_800, 0.006
_CODES_OF_DEGREES = range(4000, 11000)  # Nearly all geographic systems lie among these.
_EPSG, _WKT = r"(?i)EPSG:([1-3]?\d{4})(?:\+([1-3]?\d{4}))?", r"(?s)\s*[A-Z_]+\s*\[.*"


def write_las(file: BinaryIO, cloud: Cloud, name: str, warn: Warn) -> None:
    laspy, packed = need("laspy", "las", "writing LAS and LAZ files"), name.endswith(".laz")
    if name.endswith(".copc.laz"):
        raise FormatError("this name promises COPC's index, which is not written; leave out .copc")
    for axis in XYZ:
        if (bad := np.flatnonzero(~np.isfinite(cloud.fields[axis]))).size:
            raise FormatError(f"{axis} of point {bad[0]} is not finite, which LAS cannot store")
    carried = "las" in cloud.header
    header = _carried_header(laspy, cloud, warn) if carried else _new_header(laspy, cloud)
    header.generating_software = f"Lanewise {_core.version}"
    if takes_crs(cloud) and cloud.crs != stated_crs(header):
        _state_crs(laspy, header, cloud)
    dimensions = _place_fields(laspy, header, cloud) | {axis: cloud[axis] for axis in XYZ}
    if not carried and "gps_time" in dimensions:
        in_week = ~(dimensions["gps_time"] < 0) & ~(dimensions["gps_time"] >= _WEEK_SECONDS)
        header.global_encoding.gps_time_type = int(not in_week.all())
    if not packed:
        return _write_points(laspy, file, header, dimensions, None)
    # lazrs hides whatever a write raises, be it a full disk or Ctrl-C, so it writes to memory.
    # The parallel encoder's threads would not survive a fork into a data loader's worker.
    need("lazrs", "las", "writing LAZ files")
    try:
        _write_points(laspy, memory := io.BytesIO(), header, dimensions, laspy.LazBackend.Lazrs)
    except RuntimeError as error:
        raise FormatError(f"the encoder failed: {error}") from None
    file.write(memory.getbuffer())


def _write_points(laspy: Any, file: BinaryIO, header: Any, fields: Fields, backend: Any) -> None:
    with laspy.LasWriter(
        file, header, backend is not None, backend, closefd=False, encoding_errors="ignore"
    ) as writer:
        for block in blocks(fields):
            points = laspy.PackedPointRecord.zeros(len(block["x"]), header.point_format)
            for axis, scale, offset in zip(XYZ, header.scales, header.offsets, strict=True):
                points[axis.upper()] = _steps(block.pop(axis), scale, offset).astype(np.int32)
            for name, values in block.items():
                # Only bit fields go through laspy, which would scale the other values again.
                (points.array if name in points.array.dtype.names else points)[name] = values
            writer.write_points(points)
        if header.evlrs:
            writer.write_evlrs(header.evlrs)
    # laspy leaves out the counts that older programs need from a 1.4 file.
    counts = writer.header.point_count, *writer.header.number_of_points_by_return[:5]
    if header.point_format.id < 6 and counts[0] < 2**32:
        file.seek(107)
        file.write(struct.pack("<6I", *map(int, counts)))


def _steps(values: Array, scale: Any, offset: Any) -> Array:
    steps: Array = np.rint((values.astype(np.float64) - offset) / scale)
    return steps


def _carried_header(laspy: Any, cloud: Cloud, warn: Warn) -> Any:
    """Copy the header of the file that the points came from, with its coordinate system."""
    header = copy.deepcopy(cloud.header["las"])
    header.vlrs[:] = [v for v in header.vlrs if not describes_the_points(v.user_id, v.record_id)]
    # laspy reads more than it writes: LAS 1.0, and point formats that are too new for a version.
    least = laspy.point.dims.preferred_file_version_for_point_format(header.point_format.id)
    too_old = str(header.version) < least and header.point_format.id > 1
    if too_old or str(header.version) not in laspy.supported_versions():
        header.version = laspy.header.Version.from_str(least)
    encoding = header.global_encoding
    if encoding.waveform_data_packets_internal or encoding.waveform_data_packets_external:
        warn("the input's waveform data was not copied")
        encoding.waveform_data_packets_internal = encoding.waveform_data_packets_external = False
    header.start_of_waveform_data_packet_record = 0
    for i, axis in enumerate(XYZ if len(cloud) else ()):  # The points may have been moved.
        ends = np.array([cloud[axis].min(), cloud[axis].max()])
        if not holds(np.int32, _steps(ends, header.scales[i], header.offsets[i])):
            header.scales[i], header.offsets[i] = _grid(axis, cloud[axis])
    return header


def _new_header(laspy: Any, cloud: Cloud) -> Any:
    keys, codes = set(map(key, cloud)), re.fullmatch(_EPSG, cloud.crs or "")
    colour = bool(keys & set(CHANNELS[:3]))
    # From format 6 on, a coordinate system must be WKT, and a bit must say so.
    point_format = 1 + 2 * colour if codes else 8 if "nir" in keys else 6 + colour
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.global_encoding.wkt = not codes
    header.scales, header.offsets = np.transpose([_grid(axis, cloud[axis]) for axis in XYZ])
    return header


def takes_crs(cloud: Cloud) -> bool:
    """Whether LAS can state this cloud's coordinate system, or its lack of one."""
    carried, crs = cloud.header.get("las"), cloud.crs or ""
    if not crs or re.fullmatch(_WKT, crs) or (carried and stated_crs(carried) == crs):
        return True
    return bool(re.fullmatch(_EPSG, crs)) and not (carried and carried.point_format.id >= 6)


def _state_crs(laspy: Any, header: Any, cloud: Cloud) -> None:
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id != "LASF_Projection"]
    if codes := re.fullmatch(_EPSG, cloud.crs or ""):
        # GeoTIFF has one key for degrees and another for a projection. No table tells which.
        x, y = (np.abs(cloud[axis]).max(initial=0) for axis in "xy")
        flat = bool(x > 360 or y > 90 or int(codes[1]) not in _CODES_OF_DEGREES)
        keys = {1024: 2 - flat, 3072 if flat else 2048: codes[1], 4096: codes[2]}
        entries = [(number, 0, 1, int(value)) for number, value in keys.items() if value]
        record = 34735, np.array([(1, 1, 0, len(entries)), *entries], "<u2").tobytes()
    elif len((record := (2112, f"{cloud.crs}\0".encode(errors="replace")))[1]) >= 2**16:
        raise FormatError("the coordinate system is longer than the 65,535 bytes of a LAS record")
    if cloud.crs:
        header.vlrs.append(laspy.VLR("LASF_Projection", record[0], "", record[1]))
        header.global_encoding.wkt = not codes and header.version.minor >= 4


def _grid(axis: str, values: Array) -> tuple[float, float]:
    """Return an axis's scale and offset.

    The scale is the largest power of ten, from 0.001 down, that loses nothing. If all of them lose
    something, it is the smallest one with which 32 bits still span the values.
    """
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    offset = float(round(low / 2 + high / 2))
    reach = max(high - offset, offset - low)
    if reach > _LARGEST_STEPS:
        raise FormatError(f"{axis} spans {low:g} to {high:g}, which is too far for LAS")
    finest = max(d for d in range(_MOST_DIGITS + 1) if reach * 10**d <= _LARGEST_STEPS)
    rounding = 4 * np.spacing(max(-low, high))  # what float64 arithmetic itself may lose

    def is_exact(part: Array, scale: float) -> bool:
        restored = _steps(part, scale, offset) * scale + offset
        if part.dtype.kind == "f":
            restored = restored.astype(part.dtype)
        return bool((np.abs(restored - part) <= rounding).all())

    for digits in range(_USUAL_DIGITS, finest):
        if all(is_exact(block["x"], 10.0**-digits) for block in blocks({"x": values})):
            return 10.0**-digits, offset
    return 10.0**-finest, offset


def _place_fields(laspy: Any, header: Any, cloud: Cloud) -> Fields:
    """Give each field a dimension of the header, and return the values to store in each."""
    form, fields = header.point_format, {n: cloud[n] for n in cloud if n not in XYZ}
    known = {d.name: d for d in form.dimensions if d.name.lower() not in XYZ}
    standard = {key(name): name for name in form.standard_dimension_names if name in known}
    placed: Fields = {}
    others: Fields = {}
    no_data = dict(cloud.no_data)
    for name, values in fields.items():
        usual = standard.get(key(name), name)
        place = name if name in known or usual in (*fields, *placed) else usual
        signed = place == "intensity" and cloud.limits.get(name, (0,))[0] < 0
        degrees = "scan_angle" in known and values.ndim == 1 and _is_in_degrees(cloud, name)
        as_it_is = place in known and not (signed or (degrees and place == "scan_angle"))
        stored = _as_stored(known[place], values) if as_it_is else None
        if stored is None and place in standard.values() and values.ndim == 1:
            placed[place] = _visible(known[place], cloud, name)
        if degrees and (place == "scan_angle" or "scan_angle" not in placed):
            steps = np.rint(np.nan_to_num(values / _DEGREES_A_STEP).clip(-30000, 30000))
            placed["scan_angle"] = steps.astype(np.int16)
        (others if stored is None else placed)[place] = values if stored is None else stored
    once = np.broadcast_to(np.uint8(1), len(cloud))
    placed.setdefault("number_of_returns", np.maximum(placed.get("return_number", once), 1))
    placed.setdefault("return_number", np.minimum(placed["number_of_returns"], 1))
    if unused := [name for name in form.extra_dimension_names if name not in placed]:
        header.remove_extra_dims(unused)

    # laspy also answers to the names of the bytes that hold bit fields, and to some old names.
    reserved = {*form.dimension_names, *form.dtype().names, *laspy.point.dims.OLD_LASPY_NAMES}
    extras = []
    for field, values in scalar_fields(others).items():
        name = EXACT_PREFIX + field if field in reserved else field
        if len(name.encode()) > MAX_NAME_BYTES or not name.isprintable():
            raise FormatError(f"a name must be text of at most 32 bytes, unlike {quote(name)}")
        if name in placed:
            raise FormatError(f"two fields would be stored as {quote(name)}")
        placed[name] = values.astype(np.float32) if values.dtype == np.float16 else values
        no_data[name] = no_data.get(field)
        note = EXACT_DESCRIPTION * (name != field)
        extras.append(laspy.ExtraBytesParams(name, placed[name].dtype, note))
    if len(extras) > _MOST_EXTRAS:
        raise FormatError(f"{len(extras)} extra fields are more than the {_MOST_EXTRAS} of LAS")
    header.add_extra_dims(extras)
    _describe_extras(laspy, header, no_data)
    return placed


def _is_in_degrees(cloud: Cloud, name: str) -> bool:
    """Whether this is a scan angle as PDAL or CloudCompare gives it, and not in LAS 1.4's steps."""
    if key(name) == "scanangle" and cloud[name].dtype.kind == "f":
        return not (cloud.header.get("as_given") or (np.abs(cloud[name]) > 180).any())
    return key(name) == "scananglerank"


def _describe_extras(laspy: Any, header: Any, no_data: dict[str, Any]) -> None:
    """Declare the `no_data` values, which laspy forgets, and no range, which it gets wrong."""
    for record in header.vlrs.extract("ExtraBytesVlr"):
        entries = [bytearray(entry) for entry in record.extra_bytes_structs]
        for entry, extra in zip(entries, header.point_format.extra_dimensions, strict=True):
            value = no_data.get(extra.name)
            if value is not None:
                value = _as_stored(extra, np.broadcast_to(value, (1, *extra.dtype.shape)))
            if entry[2]:  # Bytes of no type keep their number where others have options.
                entry[3], entry[40:112] = entry[3] & ~7 | (value is not None), bytes(72)
            if entry[2] and value is not None:
                entry[40 : 40 + 8 * value.size] = value.astype(f"<{value.dtype.kind}8").tobytes()
        if not entries[-1][2] and extra.name == "ExtraBytes":  # The input did not describe them.
            entries.pop()
        header.vlrs.append(laspy.VLR("LASF_Spec", 4, record.description, b"".join(entries)))


def _as_stored(dimension: Any, values: Array) -> Array | None:
    """Return the values as a dimension stores them, or None if it cannot hold them."""
    dtype = np.dtype(np.uint8) if dimension.dtype is None else dimension.dtype  # None is bits.
    if values.shape[1:] != dtype.shape:
        return None
    if dimension.scales is not None:
        values = (values - dimension.offsets) / dimension.scales
        values = values.astype(dtype.base) if dtype.base.kind == "f" else np.rint(values)
    if not holds(dtype.base, values):
        return None
    if dimension.dtype is None and values.max(initial=0) > dimension.max:
        return None
    return values.astype(dtype.base, copy=False)


def _visible(dimension: Any, cloud: Cloud, name: str) -> Array:
    """Return what other programs see in a standard dimension that cannot hold a field."""
    values = np.nan_to_num(cloud.points([name])[:, 0].astype(np.float64), posinf=0, neginf=0)
    low, high = values.min(initial=0), values.max(initial=0)
    if dimension.name in CHANNELS:
        values *= 65535 / full_scale([cloud[n] for n in cloud if key(n) in CHANNELS[:3]])
    elif dimension.name == "intensity":
        stated = cloud.limits.get(name, (1, 0))
        if stated[0] <= low <= high <= stated[1] and not 0 <= low < high <= 1:
            low, high = stated
        elif low == 0 and high <= 65535:
            high = 1 if high <= 1 else 65535
        values = (values - low) * (65535 / (high - low))
    else:
        values[(values < dimension.min) | (values > dimension.max)] = 0
    values = values if dimension.kind.name == "FloatingPoint" else np.rint(values)
    dtype = "u1" if dimension.dtype is None else dimension.dtype
    return values.clip(dimension.min, dimension.max).astype(dtype)
