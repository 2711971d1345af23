"""The text headers that PCD and PLY files put before their data."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from lanewise.io._request import ReadError, quote


class HeaderLine(NamedTuple):
    number: int
    words: list[str]
    end: int  # the offset just past its line feed

    def error(self, problem: str) -> ReadError:
        return ReadError(f"line {self.number}: {problem}: {quote(' '.join(self.words))}")

    def count_in(self, word: str) -> int:
        """One of this line's words as a count."""
        if not (word.isascii() and word.isdigit() and len(word) < 20):
            raise self.error(f"{quote(word)} is not a count")
        return int(word)


def header_lines(data: bytes) -> Iterator[HeaderLine]:
    """The lines that are not blank. The caller stops at the header's last."""
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    number = 0
    while start < len(data):
        end = data.find(b"\n", start) + 1 or len(data)
        number += 1
        if words := data[start:end].decode(errors="replace").split():
            yield HeaderLine(number, words, end)
        start = end
