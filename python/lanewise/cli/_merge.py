"""Making the files that `lanewise downsample --merge` joins mean the same."""

import contextlib
import re
from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from lanewise import Cloud
from lanewise.cli._reductions import FieldError
from lanewise.io.fields import colour_sets, full_scale, holds, is_packed, meanings, rescaled
from lanewise.io.formats import TEXT_SUFFIXES
from lanewise.io.messages import quote

_LEAVE_OUT = "leave it out with --fields"


class WidenedError(Exception):
    """A file needed wider dtypes than those before it, so the map must be begun again."""


class Merger:
    """Gives all files the same dtypes and scales, or refuses one.

    No header says whether 16 bits hold only 8, so `files` are read until their colours show that.
    """

    def __init__(self, files: Iterable[Generator[Cloud, None, None]], posed: bool) -> None:
        self._posed, self._whites, self._clocks = posed, list[int](), set[int]()
        self._dtypes: dict[str, np.dtype[Any]] = {}
        for chunks in files:
            with contextlib.closing(chunks):
                if not (white := _white(chunks)):
                    break
            self._whites.append(white)

    def template(self, first: Cloud) -> Cloud:
        """Return an empty cloud of the first file, with the widest dtypes that were needed yet."""
        fields = {n: first[n][:0].astype(self._dtypes.get(n, first[n].dtype)) for n in first}
        return replace(first, fields=fields)

    def fit(self, first: Cloud, number: int, cloud: Cloud) -> Cloud:
        """Return a chunk of the file of this number, and add its facts to those of the `first`."""
        if odd := sorted(cloud.fields.keys() ^ first.fields.keys()):
            raise FieldError(
                f"it and the first file differ in the fields {quote(', '.join(odd))}; choose those "
                "that all have with --fields"
            )
        self._join_facts(first, cloud)
        fields, limits = {}, dict(cloud.limits)
        for name in _channels(cloud) if number < len(self._whites) else ():
            limits.setdefault(name, (0, self._whites[number]))
            deep = first[name].dtype.kind in "iu" and np.iinfo(first[name].dtype).max >= 65535
            white = max(self._whites) if deep else self._whites[0]
            first.limits = {name: (0, white), **first.limits}
        typed = {f".{first.format}", f".{cloud.format}"}.isdisjoint(TEXT_SUFFIXES)
        intensities = {n for n, m in meanings(cloud.fields).items() if m == "intensity" and typed}
        intensities -= limits.keys() & first.limits.keys()
        for name, values in cloud.fields.items():
            dtype, own, wanted = first[name].dtype, limits.get(name), first.limits.get(name)
            if own and wanted and own != wanted:
                values = rescaled(values, own, wanted, whole=dtype.kind != "f")
                values = values.astype(dtype) if dtype.kind == "f" else values
            elif is_packed(name, values) and is_packed(name, first[name]):
                values = values.view(dtype)
            elif name in intensities and (values.dtype.kind == "f") != (dtype.kind == "f"):
                raise FieldError(
                    f"{quote(name)} is a float in only some of the files, so its scales may "
                    f"differ; {_LEAVE_OUT}"
                )
            gap = first.no_data.get(name, 0)
            if not np.array_equal(cloud.no_data.get(name, gap), gap, equal_nan=True):
                raise FieldError(f"its {quote(name)} has another mark for no data; {_LEAVE_OUT}")
            alike = values.shape[1:] == first[name].shape[1:]
            alike &= values.dtype.hasobject == dtype.hasobject
            if not (alike and (values.dtype == dtype or holds(dtype, values))):
                self._dtypes[name] = np.promote_types(dtype, values.dtype)
                if alike and self._dtypes[name] != dtype:
                    raise WidenedError
                raise FieldError(f"its {quote(name)} fits no dtype with the others'; {_LEAVE_OUT}")
            fields[name] = values.astype(dtype, copy=False)
        return replace(cloud, fields=fields)

    def _join_facts(self, first: Cloud, cloud: Cloud) -> None:
        ours, theirs = first.header.get("las"), cloud.header.get("las")
        first.crs, first.no_data = first.crs or cloud.crs, cloud.no_data | first.no_data
        if cloud.crs and first.crs and _code(cloud.crs) != _code(first.crs) and not self._posed:
            raise FieldError(
                f"has another coordinate system, {quote(cloud.crs)}, than the {quote(first.crs)} "
                "of the files before it; reproject it first"
            )
        self._clocks |= {theirs.global_encoding.gps_time_type} if theirs else set()
        if len(self._clocks) > 1 and "gps_time" in cloud.fields:
            raise FieldError(f"'gps_time' is week time in only some of the files; {_LEAVE_OUT}")
        if ours and theirs and ours.point_format == theirs.point_format:
            ours.scales = np.minimum(ours.scales, theirs.scales)
        else:  # The first file's header might round these points.
            first.header.pop("las", None)


def _code(crs: str) -> str:
    """Return what two spellings of one coordinate system share."""
    text = "".join(crs.upper().split())
    found = re.search(r',(?:AUTHORITY|ID)\["EPSG","?(\d+)"?\]\]$', text)
    return f"EPSG:{found[1]}" if found else text


def _channels(cloud: Cloud) -> list[str]:
    """Return the fields of a cloud's first colour, unless that is packed."""
    found = meanings(cloud.fields)
    usable = (s for s in colour_sets(cloud.fields) if all(found[name] == "colour" for name in s))
    return [name for name in next(usable, []) if not is_packed(name, cloud[name])]


def _white(chunks: Iterable[Cloud]) -> int:
    """Return the `full_scale` of a file's colour, or 0 if it has none."""
    white = 0
    for cloud in chunks:
        if not (names := _channels(cloud)):
            break
        white = max(white, full_scale([cloud[name] for name in names[:3]]))
        if white == 65535 or cloud[names[0]].itemsize == 1 or names[0] in cloud.limits:
            break
    return white
