"""What `lanewise downsample` asks of a `VoxelMap` for each field, by the field's meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lanewise import Cloud, VoxelMap
from lanewise.io.fields import XYZ, Array, find, is_packed, meanings, normal_sets
from lanewise.io.messages import quote

REDUCTIONS = ("mean", "sum", "min", "max", "mode", "first")
_USUAL = {"position": "mean", "intensity": "mean", "colour": "mean", "class": "mode"}
_SPARE = "\0spare"  # A field is added again under this suffix, as a first point's value.
_VANISHED = 1e-5  # the length below which a mean normal has no direction


class FieldError(ValueError):
    """A file's fields cannot be thinned as asked. The message lacks the file's name."""


class Thinning:
    """Thins clouds that have the fields and dtypes of the `first`.

    `rules` are the reductions that the user chose, where "" stands for all fields.
    """

    def __init__(
        self, first: Cloud, size: Sequence[float], origin: Sequence[float], rules: Mapping[str, str]
    ) -> None:
        names, self.meanings = list(first), meanings(first.fields)
        self.first: Cloud = first[np.arange(0)]
        self.points = self.withheld = 0
        shapes = ((s, [first[name].shape[1:] for name in s]) for s in normal_sets(names))
        self._normals = [s for s, each in shapes if each in ([(3,)], [(), (), ()])]
        floats = [s for s in self._normals if all(first[name].dtype.kind == "f" for name in s)]
        self.how: dict[str, Any] = {n: _USUAL.get(self.meanings[n], "first") for n in names}
        self.how |= {name: "mean" for normal in floats for name in normal}
        self.how |= dict.fromkeys(names, rules[""]) if "" in rules else {}
        for wanted, how in ((wanted, how) for wanted, how in rules.items() if wanted):
            if not (found := find(names, wanted, bare=first.header.get("bare", False))):
                listed = ", ".join(map(quote, names))
                raise FieldError(f"has no field {wanted!r} for --reduce; its fields are {listed}")
            for name in (names[i] for i in found):
                no_sum = how == "sum" and (name in XYZ or is_packed(name, first[name]))
                if no_sum or (first[name].dtype.hasobject and how not in ("mode", "first")):
                    raise FieldError(f"--reduce cannot take the {how} of {quote(name)}")
                self.how[name] = how
        self._unit = [s for s in floats if all(self.how[name] == "mean" for name in s)]
        # Fields from one real point come from the first that lacks none of them, if there is one.
        real = [name for name in names if self.how[name] == "first"]
        self._gapped = [n for n in real if n in first.no_data and not set(real) & set(XYZ)]
        self._spares = [n for normal in self._unit for n in normal] + real * bool(self._gapped)
        self._words: dict[str, dict[str, int]] = {n: {} for n in names if first[n].dtype.hasobject}
        self._flags = [names[i] for i in find(names, "withheld") if names[i] not in self._words]
        reduce = self.how | {name + _SPARE: "first" for name in self._spares}
        self.grid = VoxelMap(size, origin=origin, reduce=reduce)

    def add(self, cloud: Cloud, pose: Array | None) -> None:
        self.points += len(cloud)
        for name in self._flags:  # Withheld points are deleted ones.
            if (withheld := cloud[name] > 0).any() and withheld.ndim == 1:
                self.withheld += int(withheld.sum())
                cloud = cloud[~withheld]
        if pose is not None:
            cloud.fields |= {a: cloud[a].astype(float) for a in XYZ if cloud[a].dtype.kind != "f"}
            for normal in self._normals:
                a, b, c = _components(cloud.fields, normal).astype(float)
                turned = np.array([row[0] * a + row[1] * b + row[2] * c for row in pose[:3]])
                _set_components(cloud.fields, normal, turned)
        fields = {name: self._column(cloud, name) for name in cloud}
        lacking = np.zeros(len(cloud) * bool(self._gapped), bool)
        for gaps in map(cloud.missing, self._gapped):
            lacking |= gaps.any(axis=1) if gaps.ndim > 1 else gaps
        for name in self._spares:
            values = fields[name]
            if self.how[name] == "first" and lacking.any():
                values = np.ma.array(values, mask=np.broadcast_to(lacking, values.T.shape).T)
            fields[name + _SPARE] = values
        try:
            self.grid.add(fields, pose=pose)
        except ValueError:  # The fields and the pose have been checked, so only the grid is left.
            far = np.abs((xyz := cloud.points())[np.isfinite(xyz)]).max(initial=0)
            raise FieldError(
                f"its coordinates reach {far:g}, and the grid ends 2^31 voxels from its origin; "
                "raise --voxel-size, or move --origin"
            ) from None

    def _column(self, cloud: Cloud, name: str) -> Array:
        """Return a field in the form that its reduction needs, with missing values masked."""
        values, how = cloud[name], self.how[name]
        if is_packed(name, values):
            bits: Array = np.ascontiguousarray(values).view(np.uint32)
            return bits if how in ("mode", "first") else bits.view(np.uint8).reshape(-1, 4)
        may_lack = how != "first" and (values.dtype.kind in "fO" or name in cloud.no_data)
        gaps = cloud.missing(name) if may_lack and name not in XYZ else np.False_
        if (codes := self._words.get(name)) is not None:
            values = np.array([codes.setdefault(word, len(codes)) for word in values], np.int64)
        elif how == "sum" and values.dtype == np.float16:
            values = values.astype(np.float32)
        return np.ma.array(values, mask=gaps) if gaps.any() else values

    def result(self, min_points: int) -> Cloud:
        reduced, fields = self.grid.points(min_points), {}
        for name, stored in self.first.fields.items():
            values, spare = reduced[name], reduced.get(name + _SPARE)
            if spare is not None and self.how[name] == "first":
                values = np.where(np.ma.getmaskarray(spare), values, np.ma.getdata(spare))
            if (codes := self._words.get(name)) is not None:
                values = np.array([*codes, ""], object)[np.ma.filled(values, -1)]
            elif is_packed(name, stored):
                values = np.ascontiguousarray(values).view(stored.dtype).reshape(-1)
            elif type(values) is not np.ndarray:
                values = np.where(values.mask, self.first.no_data.get(name, np.nan), values.data)
                values = values.astype(reduced[name].dtype)
            fields[name] = values
        for normal in self._unit:
            mean = _components(fields, normal).astype(float)
            real = np.ma.filled(_components(reduced, [n + _SPARE for n in normal]), np.nan)
            length = np.sqrt(mean[0] ** 2 + mean[1] ** 2 + mean[2] ** 2)
            kept = np.where(length <= _VANISHED, real, mean)
            _set_components(fields, normal, kept / np.where(length > _VANISHED, length, 1))
        return replace(self.first, fields=fields)


def _components(fields: Mapping[str, Array], normal: list[str]) -> Array:
    """Return a normal as `[3, N]`, whether it is three fields or one."""
    return np.array([fields[name] for name in normal]) if normal[1:] else fields[normal[0]].T


def _set_components(fields: dict[str, Array], normal: list[str], values: Array) -> None:
    for name, part in zip(normal, values if normal[1:] else [values.T], strict=True):
        dtype = fields[name].dtype
        fields[name] = (part if dtype.kind == "f" else np.rint(part)).astype(dtype)
