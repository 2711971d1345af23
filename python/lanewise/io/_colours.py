"""Colours, which files store either as channels or packed into the four bytes of one field."""

from __future__ import annotations

import re

import numpy as np

from lanewise.io._fields import plain_name
from lanewise.io._request import Array

CHANNELS = ("red", "green", "blue", "alpha")
PACKED_NAMES = ("rgb", "rgba")
_CHANNEL = re.compile(r"(?:diffuse|colou?r)?[_ ]?(red|green|blue|alpha|[rgb])")


def channel_of(name: str) -> str | None:
    """Return the one of `CHANNELS` that a name such as 'R' or 'colorRed' stands for."""
    found = _CHANNEL.fullmatch(plain_name(name))
    return found and next(channel for channel in CHANNELS if channel.startswith(found[1]))


def is_packed(name: str, values: Array) -> bool:
    """Whether this is PCL's colour, whose bits are 0xAARRGGBB whatever type it declares."""
    return name.lower() in PACKED_NAMES and values.ndim == 1 and values.itemsize == 4


def unpack(packed: Array) -> Array:
    """Return the bytes of packed colours as `[N, 4]`, in the order of `CHANNELS`."""
    bgra = packed.view(np.uint32).astype("<u4").view(np.uint8).reshape(-1, 4)
    return bgra.take([2, 1, 0, 3], axis=1)


def pack(channels: Array) -> Array:
    """Undo `unpack`, and return uint32."""
    return np.ascontiguousarray(channels[:, [2, 1, 0, 3]]).view("<u4")[:, 0]
