"""The one model of a point cloud."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from lanewise.io.fields import XYZ, Array, Fields, Limits, default_names, find


@dataclass(eq=False)
class Cloud:
    """Named fields of equal length, each in its own dtype, and the facts of their file's header.

    ``cloud["z"]`` is a field, and ``cloud[rows]`` is a cloud of the rows that a mask, a slice or
    an array of indices chooses.

    Attributes:
        fields: ``[N]`` or ``[N, K]`` arrays, among which are x, y and z. Words are ``str`` objects.
        format: The suffix of the file's format, such as ``"las"``.
        crs: The coordinate system, mostly as WKT or as ``"EPSG:26910"``.
        no_data: The value that stands for a missing one, for each field that has such a value.
        limits: The least and the greatest possible value of an intensity or a colour, if stated.
        header: What only the file's own format needs, and the ``count`` of the file's points.
    """

    fields: Fields
    _: KW_ONLY
    format: str | None = None
    crs: str | None = None
    no_data: dict[str, Any] = field(default_factory=dict)
    limits: dict[str, Limits] = field(default_factory=dict)
    header: dict[str, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(next(iter(self.fields.values()), ()))

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.fields[self._name(key)]
        return replace(self, fields={name: values[key] for name, values in self.fields.items()})

    def missing(self, name: str) -> Array:
        """Return where a field is NaN or has its ``no_data`` value."""
        values = self.fields[name := self._name(name)]
        gaps: Array = values == "" if values.dtype.hasobject else values != values
        return gaps | (values == self.no_data[name]) if name in self.no_data else gaps

    def points(self, fields: Sequence[str] = XYZ) -> Array:
        """Return fields side by side in the narrowest float type for them, NaN where missing."""
        names = list(map(self._name, fields))
        return gather([self._floats(n) if n in self.no_data else self.fields[n] for n in names])

    def _floats(self, name: str) -> Array:
        values = self.fields[name].astype(float_type([self.fields[name].dtype]))
        values[self.missing(name)] = np.nan
        return values

    def _name(self, wanted: str) -> str:
        if wanted in self.fields:
            return wanted
        names = list(self.fields)
        if len(found := find(names, wanted, bare=self.header.get("bare", False))) != 1:
            raise KeyError(f"{len(found) or 'no'} fields are named {wanted!r} among {names}")
        return names[found[0]]


def float_type(dtypes: Iterable[np.dtype[Any]]) -> np.dtype[Any]:
    """Return the narrowest float type that holds all of `dtypes`. It is float16 only if all are."""
    widened = {d if d.kind == "f" else np.promote_types(d, np.float32) for d in dtypes}
    return np.dtype(f"f{min(8, max(d.itemsize for d in widened))}")


def gather(parts: Sequence[Array]) -> Array:
    """Put `[N]` and `[N, K]` arrays side by side in a new float array."""
    blocks = [part[:, None] if part.ndim == 1 else part for part in parts]
    shape = (len(blocks[0]), sum(block.shape[1] for block in blocks))
    return np.concatenate(blocks, 1, out=np.empty(shape, float_type(b.dtype for b in blocks)))


def joined(batches: Iterable[list[Array]]) -> list[Array]:
    """Join one or more batches. The result grows in place, so it is never held twice."""
    rest = iter(batches)
    whole = next(rest)
    for number, batch in enumerate(rest):
        whole = whole if number else [values.copy() for values in whole]
        for values, part in zip(whole, batch, strict=True):
            values.resize((len(values) + len(part), *values.shape[1:]), refcheck=False)
            values[len(values) - len(part) :] = part
    return whole


def integer_type(low: int, high: int, gaps: bool, fractions: bool = False, *first: Any) -> str:
    """Return a dtype that is exact for these integers and the rest of their column, or "".

    Gaps are NaN if float64 holds the integers. Otherwise they need a `no_data` value.
    """
    if (gaps or fractions) and max(-low, high) <= 2**53:
        return "f8"
    kinds = () if fractions else map(np.iinfo, (*first, "i8", "u8"))
    return next((k.dtype.str for k in kinds if k.min <= low and high <= k.max), "")


def native(values: Array) -> Array:
    """Return numbers in the machine's byte order and at most 64 bits, and words as objects."""
    if (kind := values.dtype.kind) == "S":
        return np.char.decode(values, errors="backslashreplace").astype(object)
    return values.astype("O" if kind in "OUT" else f"{kind}{min(values.itemsize, 8)}", copy=False)


def value_fields(dtype: np.dtype[Any]) -> list[str]:
    """Return the names in a record that are not padding."""
    return [n for n in dtype.names or () if dtype[n].base.kind != "V" or dtype[n].base.names]


def checked_cloud(points: Any, names: Sequence[str] | None) -> Cloud:
    """Build a cloud from the arguments of `write_points`."""
    if isinstance(names, str):
        raise TypeError(f"write_points: fields is {names!r}, expected a list of names")
    cloud = points if isinstance(points, Cloud) else Cloud({}, header={"as_given": True})
    if cloud is points:
        points = cloud.fields
    elif not isinstance(points, Mapping) and (array := _array("points", points)).dtype.names:
        points = {name: array.reshape(-1)[name] for name in value_fields(array.dtype)}
    elif not isinstance(points, Mapping):
        if array.ndim != 2 or array.shape[1] < 3:
            raise ValueError(f"write_points: points has shape {array.shape}, expected [N, C >= 3]")
        cloud.header["bare"], width = names is None, array.shape[1]
        if len(names := default_names(width) if names is None else names) != width:
            raise ValueError(f"write_points: fields has {len(names)} names for {width} columns")
        points = dict(zip(names, array.T, strict=True))
    fields: Fields = {}
    for given in points if names is None else names:
        if not isinstance(given, str) or not given:
            raise TypeError(f"write_points: a field is named {given!r}, expected a word")
        if given not in points:
            raise ValueError(f"write_points: points has no field {given!r}, only {list(points)}")
        name = given.lower() if given.lower() in XYZ and given.lower() not in points else given
        if name in fields:
            raise ValueError(f"write_points: two fields are named {name!r}")
        fields[name] = _field(name, points[given])
    if not set(XYZ) <= set(fields):
        raise ValueError(f"write_points: the fields are {list(fields)}, expected x, y and z too")
    for name, values in fields.items():
        ranks = (1,) if name in XYZ else (1, 2)
        if values.ndim not in ranks or len(values) != fields["x"].size or 0 in values.shape[1:]:
            raise ValueError(
                f"write_points: the field {name!r} has shape {values.shape}, and x has"
                f" {fields['x'].shape}; expected [N] for x, y and z, and [N] or [N, K] for others"
            )
    return replace(cloud, fields=fields)


def _array(what: str, value: Any) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"write_points: {what} is a masked array; fill it or drop its masked rows")
    return np.asarray(value.detach() if hasattr(value, "detach") else value)


def _field(name: str, value: Any) -> Array:
    values = _array(f"the field {name!r}", value)
    numbers = values.dtype.kind in "fiub" and values.itemsize <= 8
    if not numbers and (name in XYZ or not all(isinstance(word, str) for word in values.flat)):
        raise TypeError(
            f"write_points: the field {name!r} has dtype {values.dtype}, expected real numbers of"
            " at most 64 bits, or words"
        )
    return values.view(np.uint8) if values.dtype.kind == "b" else native(values)
