"""The vocabulary of fields, which the readers, the writers and the command share.

A field's name gives its meaning. Its values never do.
"""

import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["XYZ", "colour_sets", "find", "full_scale", "holds", "is_packed", "meanings"]
__all__ += ["normal_sets", "rescaled"]

Array = NDArray[Any]
Fields = dict[str, Array]  # Each field is an `[N]` or `[N, K]` array.
Limits = tuple[float, float]

XYZ = ("x", "y", "z")
XYZI = (*XYZ, "intensity")
CHANNELS = ("red", "green", "blue", "alpha")


def _sets(stems: str, ends: Iterable[str]) -> list[list[str]]:
    return [[stem + end for end in ends] for stem in stems.split("|")]


# These are spellings as `key` gives them, with the most certain first.
_HEIGHTS = ("z", "elevation", "height", "altitude", "elev", "alt", "up")
_AXES = [
    list(XYZ),
    *([*flat, z] for flat in (("easting", "northing"), ("east", "north")) for z in _HEIGHTS),
    *_sets("points|point|pointsmxyz|xyz|position|pos|coord|coords|coordinates", "012"),
    ["x1", "y1", "z1"],
]
_INTENSITIES = ("intensity", "intensities", "reflectance", "reflectivity", "remission", "i")
_WHOLE_COLOURS = "rgb|rgba|color|colors|colour|colours"  # Each has all the channels in one field.
_COLOURS = [
    *_sets("|diffuse|color|colour", CHANNELS),
    *_sets("|diffuse|color|colour", "rgba"),
    *_sets(_WHOLE_COLOURS, "0123"),
    ["rf", "gf", "bf", "af"],
]
_BANDS = (*CHANNELS[:3], "nir", "infrared")  # These are colours even on their own.
_NORMALS = [*_sets("n|norm|normal|normals|nornormal", XYZ), *_sets("normal|normals", "012")]
_CLASS = (
    r"(raw|sem|semantic|gt|pred|predicted|point)?"
    r"((class(es|ification)?|labels?|semantics?|category)(id|idx|index|name|gt)?"
    r"|seg(ment(s|ation)?)?)\d*"
)
_UNIT = r"(\([^()]*\)|\[(?!\d\])[^\[\]]*\]|[_/ ](m|cm|mm|ft))$"
_DECORATION = (
    r"^(scalar|field)[_. ](?=[a-z])|^(pos|position|point|coord|cartesian)[_. ]?(?=[xyz]$)"
    r"|[_. -](coord|coordinate|pos)$"
)


@functools.lru_cache(maxsize=4096)
def key(name: str) -> str:
    """Return a name without its letter case, unit, prefix or spacing: 'X [m]' is 'x'."""
    name = re.sub(_DECORATION, "", re.sub(_UNIT, "", name.strip("#/%,;\"' \t").lower()).strip())
    return re.sub(r"(?<=\w)[-_.: \[\]]", "", name)


def _match(names: Sequence[str], wanted: Sequence[str]) -> list[list[int]]:
    """Return the positions of each wanted name, by the strictest spelling that finds them all."""
    for spell in (str.strip, lambda name: name.strip().lower(), key):
        spelled = list(map(spell, names))
        if set(map(spell, wanted)) <= set(spelled):
            return [[i for i, s in enumerate(spelled) if s == spell(name)] for name in wanted]
    return []


def axes(names: Sequence[str]) -> list[list[int]]:
    """Return the positions that fit x, y and z, or [] unless names of one kind give all three."""
    keys = set(map(key, names))
    return next((_match(names, axes) for axes in _AXES if keys.issuperset(axes)), [])


def find(names: Sequence[str], wanted: str, *, bare: bool = False) -> list[int]:
    """Return the positions of the names that fit `wanted` best.

    If the names are those of `bare` columns, the `default_names` choose by position too.
    """
    found = _find(tuple(names), wanted)
    return list(found if found or not bare else _find(tuple(default_names(len(names))), wanted))


@functools.lru_cache(maxsize=64)  # The files of a data set all have the same names.
def _find(names: tuple[str, ...], wanted: str) -> list[int]:
    if wanted.lower() in XYZ and wanted not in names and (found := axes(names)):
        return found[XYZ.index(wanted.lower())]
    spellings = wanted, *(_INTENSITIES if wanted.lower() == "intensity" else ())
    return next((found[0] for spelling in spellings if (found := _match(names, [spelling]))), [])


def default_names(width: int) -> list[str]:
    """Return x, y, z, intensity, column4, column5 and so on."""
    return [*XYZI[:width], *(f"column{i}" for i in range(len(XYZI), width))]


def bare_names(width: int) -> list[str]:
    """Return the names of a file's bare columns. Among five or more, the fourth may be anything."""
    return default_names(width) if width <= 4 else [*XYZ, *(f"column{i}" for i in range(3, width))]


def _present(names: Collection[str], sets: list[list[str]], whole: str) -> list[list[str]]:
    keys = {key(name): name for name in reversed(list(names))}
    found = [[keys[k] for k in s if k in keys] for s in sets if keys.keys() >= set(s[:3])]
    return found + [[keys[k]] for k in whole.split("|") if k in keys]


def colour_sets(names: Collection[str]) -> list[list[str]]:
    """Return each colour's fields: red, green, blue and any alpha, or one field with them all."""
    return _present(names, _COLOURS, _WHOLE_COLOURS)


def normal_sets(names: Collection[str]) -> list[list[str]]:
    """Return each normal's fields: one for each axis, or one field with all three."""
    return _present(names, _NORMALS, "normal|normals")


def is_packed(name: str, values: Array) -> bool:
    """Whether this is PCL's colour, whose bits are 0xAARRGGBB whatever type it declares."""
    return key(name) in ("rgb", "rgba") and values.ndim == 1 and values.itemsize == 4


def full_scale(channels: Sequence[Array]) -> int:
    """Return the value of white. Floats mostly end at 1, and 16 bits often hold only 8."""
    most = max(values.max(initial=0, where=np.isfinite(values)) for values in channels)
    floats = any(values.dtype.kind == "f" for values in channels)
    return 1 if most < 1.5 and floats else 255 if most < 256 else 65535


def rescaled(values: Array, own: Limits, wanted: Limits, whole: bool) -> Array:
    """Return an intensity or a colour on another scale, as float64 that may have to be `whole`."""
    (low, high), (least, most), values = own, wanted, values.astype(np.float64)
    if whole and {own, wanted} == {(0, 255), (0, 65535)}:  # LAS makes these differ by 256 times.
        values = np.floor(values * ((most + 1) / (high + 1)))
    else:
        values = (values - low) * ((most - least) / (high - low)) + least
    return np.rint(values.clip(least, most)) if whole else values


def holds(dtype: Any, values: Array) -> bool:
    """Whether every value survives a cast to `dtype`."""
    if values.dtype.hasobject or values.dtype == dtype:
        return not values.dtype.hasobject
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
        same = (cast.astype(values.dtype) == values) & ((cast < 0) == (values < 0))
        return bool((same | (np.isnan(cast) & np.isnan(values))).all())


def meanings(fields: Mapping[str, Array]) -> dict[str, str]:
    """Return "position", "intensity", "colour", "normal", "class" or "other" for each field."""
    found = {name: named_meaning(name) for name in fields}
    for meaning, sets in (("colour", colour_sets(fields)), ("normal", normal_sets(fields))):
        for names in sets:
            first = fields[names[0]]
            if names[1:] or first.shape[1:] in ((3,), (4,)) or is_packed(names[0], first):
                found |= dict.fromkeys(names, meaning)
    words = (n for n, values in fields.items() if values.dtype.hasobject and found[n] != "class")
    return found | dict.fromkeys(words, "other")


@functools.lru_cache(maxsize=4096)
def named_meaning(name: str) -> str:
    """Return the meaning of a name that needs no others beside it."""
    if name in XYZ:
        return "position"
    if key(name) in _INTENSITIES + _BANDS:
        return "colour" if key(name) in _BANDS else "intensity"
    return "class" if re.fullmatch(_CLASS, key(name)) else "other"
