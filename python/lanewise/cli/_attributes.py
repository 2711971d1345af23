"""What `lanewise downsample` does with each field: its reduction, and its form in the result."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import count

import numpy as np

from lanewise.io import _colours
from lanewise.io._fields import XYZ, Fields, matches, plain_name
from lanewise.io._request import Array, quote
from lanewise.io._write import is_word
from lanewise.io._write_las import MAX_NAME_BYTES

REDUCTIONS = ("mean", "sum", "min", "max", "mode", "first")
_OTHER_COLOURS = ("rgb", "rgba", "color", "colors", "colour", "colours", "nir", "infrared")
# These LAS dimensions describe one waveform together, so they must come from one point.
_WAVEFORM = re.compile(r"wavepacket_\w+|return_point_wave_location|[xyz]_t")
_PCD_NORMALS = {"nx": "normal_x", "ny": "normal_y", "nz": "normal_z"}
_PLY_NORMALS = {pcd: ply for ply, pcd in _PCD_NORMALS.items()}


def choose_reductions(
    fields: Fields, rules: Mapping[str, str], gapped: frozenset[str]
) -> dict[str, str]:
    """Return each field's reduction.

    `rules` are the user's, where "" stands for all fields. The fields in `gapped` hold integers,
    but have a float dtype because some of their values are missing.
    """
    names = list(fields)
    chosen = {name: rules.get("") or _usual_reduction(name, fields, gapped) for name in names}
    for wanted, how in rules.items():
        found = [names[i] for i in matches(names, wanted)] if wanted else []
        if wanted and not found:
            listed = ", ".join(map(quote, names))
            raise ValueError(f"has no field {wanted!r} for --reduce; its fields are {listed}")
        for name in found:
            if how == "sum" and (name in XYZ or _colours.is_packed(name, fields[name])):
                raise ValueError(f"--reduce cannot take the sum of {quote(name)}")
            chosen[name] = how
    return chosen


def _usual_reduction(name: str, fields: Fields, gapped: frozenset[str]) -> str:
    if "wavepacket_index" in fields and _WAVEFORM.fullmatch(name):
        return "first"
    colour = _colours.channel_of(name) or plain_name(name) in _OTHER_COLOURS
    measured = name in XYZ or colour or matches([name], "intensity")
    return "mean" if measured or (fields[name].dtype.kind == "f" and name not in gapped) else "mode"


def to_reduce(name: str, values: Array, how: str) -> Array:
    """Return a field in the form that its reduction needs."""
    if _colours.is_packed(name, values):
        return values.view(np.uint32) if how in ("mode", "first") else _colours.unpack(values)
    if how == "sum" and values.dtype.kind != "f":
        return values.astype(np.uint64 if values.dtype == np.uint64 else np.int64)
    return values.astype(np.float32) if how == "sum" and values.itemsize == 2 else values


def turn_normals(fields: Fields, rotation: Array) -> None:
    for names in (_PCD_NORMALS, _PLY_NORMALS):
        found = [name for axis in names for name in fields if plain_name(name) == axis]
        if len(found) == 3:
            turned = rotation @ [fields[name] for name in found]
            fields |= {n: v.astype(fields[n].dtype) for n, v in zip(found, turned, strict=True)}


def from_reduced(name: str, reduced: Array, stored: Array) -> Array:
    """Pack a colour again that `to_reduce` took apart. `stored` is a part of the input."""
    if not _colours.is_packed(name, stored):
        return reduced
    return (_colours.pack(reduced) if reduced.ndim == 2 else reduced).view(stored.dtype)


def converted(fields: Fields, source: str, target: str, doubts: list[str]) -> Fields:
    """Give the fields the names and the form of colour that readers of another format expect.

    `source` and `target` are the suffixes of the two files.
    """
    source, target = (suffix.lower().replace("laz", "las") for suffix in (source, target))
    if source != target and target != ".npy":
        fields = _with_packed_colour(fields) if target == ".pcd" else _with_channels(fields, target)
        fields = _renamed(fields, {".pcd": _PCD_NORMALS, ".ply": _PLY_NORMALS}.get(target, {}))
    fitting: dict[str, str] = {}
    for name in fields:
        if (new := _fitting_name(name, target)) == name:
            continue
        numbered = (_fitting_name(f"{number}_{name}", target) for number in count(2))
        while new in fields or new in fitting.values():
            new = next(numbered)
        fitting[name] = new
        doubts.append(f"field {quote(name)} is named {quote(new)} in the result")
    return _renamed(fields, fitting)


def _fitting_name(name: str, target: str) -> str:
    if target in (".pcd", ".ply") and not is_word(name):
        return "".join(c if is_word(c) else "_" for c in name) if name != "_" else "__"
    name = "".join(c if c.isprintable() else "_" for c in name)
    return name.encode()[:MAX_NAME_BYTES].decode(errors="ignore") if target == ".las" else name


def _renamed(fields: Fields, new_names: Mapping[str, str]) -> Fields:
    """Rename fields, except where the new name is taken."""
    result: Fields = {}
    for name, values in fields.items():
        new = new_names.get(name, name)
        result[name if new in fields or new in result else new] = values
    return result


def _channels(fields: Fields) -> dict[str, str]:
    """Return the field that holds each channel, if there are red, green and blue."""
    found = {_colours.channel_of(name): name for name in reversed(fields) if fields[name].ndim == 1}
    channels = {channel: found[channel] for channel in _colours.CHANNELS if channel in found}
    return channels if set(_colours.CHANNELS[:3]) <= set(channels) else {}


def _with_packed_colour(fields: Fields) -> Fields:
    names = list(_channels(fields).values())
    if (
        not names
        or {"rgb", "rgba"} & set(fields)
        or any(fields[n].dtype != np.uint8 for n in names)
    ):
        return fields
    channels = np.zeros((len(fields["x"]), 4), np.uint8)
    channels[:, : len(names)] = np.stack([fields[name] for name in names], axis=1)
    packed = _colours.pack(channels)
    colour = {"rgba": packed} if names[3:] else {"rgb": packed.view(np.float32)}
    return {name: values for name, values in fields.items() if name not in names} | colour


def _with_channels(fields: Fields, target: str) -> Fields:
    result: Fields = {}
    for name, values in fields.items():
        if not _colours.is_packed(name, values):
            result[name] = values
            continue
        for channel, column in zip(
            _colours.CHANNELS[: len(name)], _colours.unpack(values).T, strict=False
        ):
            result[f"{name}_{channel}" if channel in fields or channel in result else channel] = (
                column
            )
    channels = _channels(result)
    if target == ".las":
        for name in list(channels.values())[:3]:
            if result[name].dtype == np.uint8:  # LAS wants 8-bit colours multiplied by 256.
                result[name] = result[name].astype(np.uint16) << 8
    return _renamed(result, {name: channel for channel, name in channels.items()})
