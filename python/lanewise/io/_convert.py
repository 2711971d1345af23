"""Giving fields the form that the usual readers of another format expect."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from lanewise.io._cloud import Cloud
from lanewise.io._source import Warn
from lanewise.io._write import is_word
from lanewise.io._write_las import MAX_NAME_BYTES, takes_crs
from lanewise.io.fields import (
    CHANNELS,
    XYZ,
    Array,
    Fields,
    colour_sets,
    find,
    full_scale,
    holds,
    is_packed,
    key,
    named_meaning,
    normal_sets,
    rescaled,
)
from lanewise.io.messages import quote

_NORMALS = {"pcd": ("normal_x", "normal_y", "normal_z"), "ply": ("nx", "ny", "nz")}
_NORMALS["las"] = ("NormalX", "NormalY", "NormalZ")
_LAS_NAMES = {"class": "classification", "infrared": "nir", "scanchannel": "scanner_channel"}
_FAR = 2**14  # Up to here, float32 rounds by less than 0.0005.


def converted(cloud: Cloud, target: str, warn: Warn) -> Cloud:
    """Return the cloud as a file of the `target` format should have it."""
    target = target.replace("laz", "las")
    if cloud.crs and not (target in ("ply", "pcd") or (target == "las" and takes_crs(cloud))):
        warn(f"this format cannot store the coordinate system {quote(cloud.crs)}")
    if (cloud.format or "").replace("laz", "las") != target:
        cloud = replace(cloud, fields=dict(cloud.fields), no_data=dict(cloud.no_data))
        for name in [name for name in cloud.no_data if name in cloud.fields and target != "las"]:
            gaps, values = cloud.missing(name), cloud[name]
            if gaps.any() and not values.dtype.hasobject and holds(float, values[~gaps]):
                cloud.fields[name] = cloud.points([name]).reshape(values.shape)
                del cloud.no_data[name]
        if target != "npy":
            cloud = _with_usual_names(_with_colour(cloud, target), target)
        if target == "pcd":
            _narrow_for_pcl(cloud, warn)
    fitting: dict[str, str] = {}
    for name in cloud if target not in ("npy", "bin") else ():
        if (new := _fitting_name(name, target)) != name:
            numbered = (_fitting_name(f"{number}_{name}", target) for number in count(2))
            while new in cloud.fields or new in fitting.values():
                new = next(numbered)
            fitting[name] = new
            warn(f"field {quote(name)} is named {quote(new)} in this file")
    return _renamed(cloud, fitting)


def _fitting_name(name: str, target: str) -> str:
    if target in ("pcd", "ply") and not is_word(name):
        return "".join(c if is_word(c) else "_" for c in name) if name != "_" else "__"
    name = "".join(c if c.isprintable() else "_" for c in name)
    return name.encode()[:MAX_NAME_BYTES].decode(errors="ignore") if target == "las" else name


def _renamed(cloud: Cloud, wanted: Mapping[str, str]) -> Cloud:
    """Rename fields, except where the new name is taken."""
    names: dict[str, str] = {}
    for old, new in wanted.items():
        if new not in cloud.fields and new not in names.values():
            names[old] = new
    facts: Any = cloud.fields, cloud.no_data, cloud.limits
    fields, no_data, limits = ({names.get(n, n): v for n, v in fact.items()} for fact in facts)
    return replace(cloud, fields=fields, no_data=no_data, limits=limits)


def _replaced(fields: Fields, old: list[str], new: Fields) -> Fields:
    """Put new fields in the place of old ones, unless one of their names is taken."""
    if new.keys() & (fields.keys() - old):
        return fields
    parts = (new if name == old[0] else {name: fields[name]} for name in fields)
    return {n: v for part in parts for n, v in part.items() if part is new or n not in old}


def _members(cloud: Cloud, sets: list[list[str]]) -> tuple[list[str], list[Array]]:
    """Return the names in the first usable set, and an `[N]` array for each of its members."""
    for names in (names for names in sets if not any(cloud[n].dtype.hasobject for n in names)):
        if is_packed(names[0], first := cloud[names[0]]):
            bgra = first.view(np.uint32).astype("<u4").view(np.uint8).reshape(-1, 4)
            return names, [bgra[:, i] for i in (2, 1, 0, 3)[: len(key(names[0]))]]
        if first.shape[1:] in ((3,), (4,)) and not names[1:]:
            return names, list(first.T)
        if names[1:] and all(cloud[name].ndim == 1 for name in names):
            return names, [cloud[name] for name in names]
    return [], []


def _with_colour(cloud: Cloud, target: str) -> Cloud:
    names, channels = _members(cloud, colour_sets(cloud.fields))
    if not names:
        return cloud
    if target in _NORMALS:
        own = cloud.limits.get(names[0]) or (0, full_scale(channels[:3]))
        kind = np.iinfo("u2" if target == "las" else "u1")
        scaled = (rescaled(values, own, (0, kind.max), whole=True) for values in channels)
        channels = [np.nan_to_num(values).astype(kind.dtype) for values in scaled]
    colour = dict(zip(CHANNELS, channels, strict=False))
    if target == "pcd":
        bgra = [*channels[2::-1], colour.get("alpha", 0 * channels[0])]
        packed = np.stack(bgra, axis=1).view("<u4")[:, 0]
        colour = {"rgba": packed} if channels[3:] else {"rgb": packed.view("<f4")}
    return replace(cloud, fields=_replaced(cloud.fields, names, colour))


def _with_usual_names(cloud: Cloud, target: str) -> Cloud:
    names, members = _members(cloud, normal_sets(cloud.fields))
    if len(members) == 3 and target in _NORMALS:
        normal = dict(zip(_NORMALS[target], members, strict=True))
        cloud = replace(cloud, fields=_replaced(cloud.fields, names, normal))
    names = list(cloud)
    wanted = {names[i]: "intensity" for i in find(names, "intensity")[:1] if target != "csv"}
    if target == "las":
        wanted |= {name: _LAS_NAMES[key(name)] for name in names if key(name) in _LAS_NAMES}
    cloud = _renamed(cloud, wanted)
    if target in ("ply", "pcd") and "intensity" in cloud.fields:  # PCL and Open3D want a float.
        values = cloud["intensity"]
        if (target == "pcd" and values.dtype.kind == "f") or holds(np.float32, values):
            cloud.fields["intensity"] = values.astype(np.float32)
    for name in names if target == "ply" else ():  # Open3D skips PLY's other integer types.
        if named_meaning(name) == "class" and cloud[name].dtype.str[1:] in ("i1", "i2", "u2", "u4"):
            cloud.fields[name] = cloud[name].astype("i4" if holds("i4", cloud[name]) else "f8")
    if target == "bin" and "intensity" in cloud.fields:  # Its place is all that names it.
        cloud.fields = {name: cloud[name] for name in (*XYZ, "intensity", *cloud)}
    if target == "las" and not find(names := list(cloud), "classification"):
        labels = (names[i] for n in ("label", "labels", "semantic") for i in find(names, n))
        if label := next((n for n in labels if cloud[n].ndim == 1 and holds("u1", cloud[n])), ""):
            cloud.fields["classification"] = cloud[label]
    return cloud


def _narrow_for_pcl(cloud: Cloud, warn: Warn) -> None:
    """PCL's point types and Open3D take only float32 coordinates and normals."""
    xyz = [values[np.isfinite(values)].astype(np.float64) for values in (cloud[a] for a in XYZ)]
    reach = max(np.abs(values).max(initial=0) for values in xyz)
    span = max(np.ptp(values) if values.size else 0 for values in xyz[:2])
    # Degrees of latitude are small numbers, but far from zero beside their differences.
    far = reach > _FAR or (0 < span * 2**12 < np.abs(np.concatenate(xyz[:2])).max(initial=0))
    near = not far or all(holds(np.float32, cloud[axis]) for axis in XYZ)
    for name in cloud.fields.keys() & {*XYZ * near, *_NORMALS["pcd"]}:
        if not cloud[name].dtype.hasobject:
            cloud.fields[name] = cloud[name].astype(np.float32)
    if not near:
        warn("float32 would round the coordinates, so they are float64; PCL and Open3D need PLY")
