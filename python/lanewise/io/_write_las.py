"""Writing LAS and LAZ files, through laspy."""

from __future__ import annotations

import copy
import io
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lanewise import _core
from lanewise.io._cloud import Cloud, WriteError, blocks, holds, scalar_fields
from lanewise.io._fields import XYZ, Fields
from lanewise.io._las import EXACT_DESCRIPTION, EXACT_PREFIX, describes_the_points
from lanewise.io._request import Array, need, quote

MAX_NAME_BYTES = 32
_MOST_EXTRAS = 65535 // 192  # One header record describes them, in 192 bytes each.
_LARGEST_STEPS = 2**31 - 1
_USUAL_DIGITS, _MOST_DIGITS = 3, 7  # A step of 1e-7 degrees is about a centimetre.


def load_laspy(path: Path) -> Any:
    """Import what writing this file needs."""
    laspy = need("laspy", "las", f"{path}: writing LAS and LAZ files")
    if path.suffix.lower() == ".laz":
        need("lazrs", "las", f"{path}: writing LAZ files")
    return laspy


def write_las(file: BinaryIO, cloud: Cloud, path: Path) -> None:
    laspy = load_laspy(path)
    for axis in XYZ:
        if (bad := np.flatnonzero(~np.isfinite(cloud.fields[axis]))).size:
            raise WriteError(f"{axis} of point {bad[0]} is not finite, which LAS cannot store")
    header = (
        _carried_header(laspy, cloud) if "las" in cloud.header else _new_header(laspy, cloud.fields)
    )
    header.generating_software = f"Lanewise {_core.version}"
    dimensions = _place_fields(laspy, header, cloud.fields)
    dimensions |= {axis: cloud.fields[axis] for axis in XYZ}
    if path.suffix.lower() == ".las":
        _write_points(laspy, file, header, dimensions, None)
        return
    # lazrs hides whatever a write raises, be it a full disk or Ctrl-C, so it writes to memory.
    # The parallel encoder's threads would not survive a fork into a data loader's worker.
    try:
        _write_points(laspy, packed := io.BytesIO(), header, dimensions, laspy.LazBackend.Lazrs)
    except RuntimeError as error:
        raise WriteError(f"the encoder failed: {error}") from None
    file.write(packed.getbuffer())


def _write_points(
    laspy: Any, file: BinaryIO, header: Any, dimensions: Fields, backend: Any
) -> None:
    with laspy.LasWriter(
        file, header, backend is not None, backend, closefd=False, encoding_errors="ignore"
    ) as writer:
        for block in blocks(dimensions):
            points = laspy.PackedPointRecord.zeros(len(block["x"]), header.point_format)
            for axis, scale, offset in zip(XYZ, header.scales, header.offsets, strict=True):
                steps = _steps(block.pop(axis), scale, offset)
                if not holds(np.int32, steps):
                    raise WriteError(
                        f"{axis} does not fit 32 bits at the input's scale of {scale:g} and offset "
                        f"of {offset:g}; write a .ply file, and convert that"
                    )
                points[axis.upper()] = steps.astype(np.int32)
            for name, values in block.items():
                # Only bit fields go through laspy, which would scale the other values again.
                (points.array if name in points.array.dtype.names else points)[name] = values
            writer.write_points(points)
        if header.evlrs:
            writer.write_evlrs(header.evlrs)


def _steps(values: Array, scale: Any, offset: Any) -> Array:
    steps: Array = np.rint((values.astype(np.float64) - offset) / scale)
    return steps


def _carried_header(laspy: Any, cloud: Cloud) -> Any:
    """Copy the header of the file that the points came from, with its coordinate system."""
    header = copy.deepcopy(cloud.header["las"])
    header.vlrs[:] = [v for v in header.vlrs if not describes_the_points(v.user_id, v.record_id)]
    # laspy reads more than it writes: LAS 1.0, and point formats that are too new for a version.
    least = laspy.point.dims.preferred_file_version_for_point_format(header.point_format.id)
    version = str(header.version)
    if version not in laspy.supported_versions() or (
        version < least and header.point_format.id > 1
    ):
        header.version = laspy.header.Version.from_str(least)
    encoding = header.global_encoding
    if encoding.waveform_data_packets_internal or encoding.waveform_data_packets_external:
        cloud.doubts.append("the input's waveform data was not copied")
        encoding.waveform_data_packets_internal = encoding.waveform_data_packets_external = False
    header.start_of_waveform_data_packet_record = 0
    return header


def _new_header(laspy: Any, fields: Fields) -> Any:
    names = {name.lower() for name in fields}
    point_format = 8 if "nir" in names else 7 if names & {"red", "green", "blue"} else 6
    header = laspy.LasHeader(version="1.4", point_format=point_format)
    header.global_encoding.wkt = True  # LAS 1.4 requires this bit with these point formats.
    header.scales, header.offsets = np.transpose([_grid(axis, fields[axis]) for axis in XYZ])
    return header


def _grid(axis: str, values: Array) -> tuple[float, float]:
    """Return an axis's scale and offset.

    The scale is the largest power of ten, from 0.001 down, that loses nothing. If all of them lose
    something, it is the smallest one with which 32 bits still span the values.
    """
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    offset = float(round(low / 2 + high / 2))
    reach = max(high - offset, offset - low)
    if reach > _LARGEST_STEPS:
        raise WriteError(f"{axis} spans {low:g} to {high:g}, which is too far for LAS")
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


def _place_fields(laspy: Any, header: Any, fields: Fields) -> Fields:
    """Give each field a dimension of the header, and return the values to store in each."""
    point_format, count = header.point_format, len(fields["x"])
    known = {d.name: d for d in point_format.dimensions if d.name.lower() not in XYZ}
    standard = set(point_format.standard_dimension_names)
    once = np.broadcast_to(np.uint8(1), count)
    placed: Fields = {"return_number": once, "number_of_returns": once}
    others = {}
    for name, values in fields.items():
        key = name.lower() if name.lower() in standard and name.lower() not in fields else name
        key = name if name in known else key
        if key in known and (stored := _as_stored(known[key], values)) is not None:
            placed[key] = stored
        elif name not in XYZ:
            others[name] = values
            if key == "intensity" and values.ndim == 1:
                placed[key] = _visible_intensity(values)
    if unused := [name for name in point_format.extra_dimension_names if name not in placed]:
        header.remove_extra_dims(unused)

    # laspy also answers to the names of the bytes that hold bit fields, and to some old names.
    reserved = {*standard, *point_format.dtype().names, *laspy.point.dims.OLD_LASPY_NAMES}
    extras = []
    for name, values in scalar_fields(others).items():
        description = ""
        if name in reserved or name.lower() in standard:
            name, description = EXACT_PREFIX + name, EXACT_DESCRIPTION
        if len(name.encode()) > MAX_NAME_BYTES or not name.isprintable():
            raise WriteError(
                f"the name {quote(name)} is not text of at most {MAX_NAME_BYTES} bytes"
            )
        if name in placed:
            raise WriteError(f"two fields would be stored as {quote(name)}")
        placed[name] = values.astype(np.float32) if values.dtype == np.float16 else values
        extras.append(laspy.ExtraBytesParams(name, placed[name].dtype, description))
    if len(extras) > _MOST_EXTRAS:
        raise WriteError(f"{len(extras)} extra fields are more than the {_MOST_EXTRAS} of LAS")
    if extras:
        header.add_extra_dims(extras)
    return placed


def _as_stored(dimension: Any, values: Array) -> Array | None:
    """Return the values as a dimension stores them, or None if it cannot hold them."""
    dtype = (
        np.dtype(np.uint8) if dimension.dtype is None else dimension.dtype
    )  # A bit field has none.
    if values.shape[1:] != dtype.shape:
        return None
    if dimension.scales is not None:
        values = (values - dimension.offsets) / dimension.scales
        values = values.astype(dtype.base) if dtype.base.kind == "f" else np.rint(values)
    if values.dtype != dtype.base and not holds(dtype.base, values):
        return None
    if dimension.dtype is None and values.max(initial=0) > dimension.max:
        return None
    return values.astype(dtype.base, copy=False)


def _visible_intensity(values: Array) -> Array:
    """Return 16 bits that viewers can show. Values from 0 to 1 are spread over all of them."""
    shown = np.nan_to_num(values.astype(np.float64), posinf=0).clip(0, None)
    if shown.max(initial=0) <= 1:
        shown *= 65535
    result: Array = np.rint(shown.clip(0, 65535)).astype(np.uint16)
    return result
