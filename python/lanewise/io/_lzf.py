"""Unpacking the LZF data of a compressed PCD file piece by piece."""

from dataclasses import dataclass, field

import numpy as np

from lanewise import _core
from lanewise.io._source import FormatError, Source
from lanewise.io.fields import Array

_WINDOW_BYTES = 1 << 13  # A back reference reaches no further than this.
_LONGEST_REPEAT = 264
_BLOCK_BYTES = 1 << 22


@dataclass
class Unpacker:
    """A position in the unpacked data. A shallow copy goes on from there independently."""

    data: Source
    at: int  # the offset of the next token in the file
    end: int  # the offset at which the tokens end
    size: int  # the number of bytes that all the tokens should give
    taken: int = 0
    # The end of the output so far. Its last `ahead` bytes have not been taken yet.
    recent: Array = field(default_factory=lambda: np.empty(0, np.uint8))
    ahead: int = 0

    def take(self, size: int) -> Array:
        """Return the next `size` bytes."""
        first = self.recent.size - self.ahead
        out = np.empty(first + min(size + _LONGEST_REPEAT, self.size - self.taken), np.uint8)
        written = self.recent.size
        out[:written] = self.recent
        while written < first + size:
            # No token takes more than two bytes for each byte that it gives.
            wanted = min(_BLOCK_BYTES, 2 * (out.size - written), self.end - self.at)
            packed = np.frombuffer(self.data.read(self.at, wanted), np.uint8)
            read, written = _core.lzf_decode(packed, out, written)
            if not read:
                raise self._damage(self.taken + written - first)
            self.at += read
        self.taken, self.ahead = self.taken + size, written - first - size
        self.recent = out[max(0, written - _WINDOW_BYTES) : written].copy()
        if self.taken == self.size and self.at != self.end:
            raise self._damage(self.size)
        return out[first : first + size]

    def skip_to(self, offset: int) -> None:
        while self.taken < offset:
            self.take(min(_BLOCK_BYTES, offset - self.taken))

    def _damage(self, written: int) -> FormatError:
        return FormatError(
            f"byte {self.at}: the compressed data is damaged, after {written} of {self.size} bytes"
        )
