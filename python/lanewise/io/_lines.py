"""A file as a stream of decoded lines."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from lanewise import _core
from lanewise.io._source import MAX_LINE_LENGTH, FormatError, Source
from lanewise.io.messages import quote

_SAMPLE_BYTES = 1 << 14
_BLOCK_CHARACTERS = 1 << 17
# A few candidates are enough, since only the digits and the separators have to be decoded right.
_UNICODE = "utf_8 utf_16 utf_16_le utf_16_be utf_32 utf_32_le utf_32_be"
_ENCODINGS = f"{_UNICODE} cp1252 latin_1 gbk cp932 cp949"
_SIGNS = dict(zip("\u2212\uff0d\uff0b\uff0e\uff08\uff09\ufeff", [*"--+.()", ""], strict=True))
_CRS_COMMENT = r"(?i)(?:crs|srs|projection)(?:(\+) |\s*[:=]\s*|\s+(?=EPSG:|\w+\[))"
_ODD_CHARACTER = re.compile(rf"[^\0-\x7f](?<=[\s\d{''.join(_SIGNS)}])")


def plain(text: str) -> str:
    """Return the text with its spaces, digits and signs in ASCII, as the parser wants them."""
    if text.isascii():
        return text
    return _ODD_CHARACTER.sub(
        lambda odd: str(int(odd[0])) if odd[0].isdigit() else _SIGNS.get(odd[0], " "), text
    )


def _plain_if_number(cell: re.Match[str]) -> str:
    text = plain(cell[0])
    return text if re.fullmatch(r"[-+\d\s.,eE\"]*", text) else cell[0].replace("\ufeff", "")


class Line(NamedTuple):
    number: int
    text: str

    @property
    def words(self) -> list[str]:
        return self.text.split()

    def error(self, problem: str) -> FormatError:
        return FormatError(f"line {self.number}: {problem}: {quote(' '.join(self.words))}")

    def count_in(self, word: str) -> int:
        """Return one of this line's words as a count."""
        if not (word.isascii() and word.isdigit() and len(word) < 20):
            raise self.error(f"{quote(word)} is not a count")
        return int(word)


class Lines:
    """Iterating gives the lines of a header. After that, `fill` gives blocks for the parser.

    `last_line` is a pattern for the line that ends a header, where binary data may follow.
    """

    def __init__(self, source: Source, last_line: bytes = b"") -> None:
        from charset_normalizer import from_bytes

        self.source, self._padded, file = source, bool(last_line), source.file
        self.longest = source.options.max_line_length or MAX_LINE_LENGTH
        self._words_between, self._doubted, self._crs = " ", False, ""
        self.block, self.at, self.number = b"", 0, 1  # `number` is that of the line at `at`
        head = file.read(_BLOCK_CHARACTERS * 4 if last_line else _SAMPLE_BYTES + 1)
        file.seek(0)
        pattern = rb"(?i)(\r\n?|\n)[ \t]*%s(?:[ \t]*\1|[ \t\r]*\n|[ \t]*\r|[ \t]*\Z)" % last_line
        found = re.search(pattern, head) if last_line else None
        self._data_start = found.end() if found else None
        head, size = head[: self._data_start], _SAMPLE_BYTES
        while 4 < size < len(head) and head[size - 1] > 127:  # A character must not be cut in two.
            size -= 4
        # The threshold is lifted, since the library would reject a table as too unlike prose.
        fitting = from_bytes(
            head[:size], threshold=100, cp_isolation=_ENCODINGS.split(), preemptive_behaviour=False
        )
        # Text that is valid UTF-8 is hardly ever anything else, however its letters are ranked.
        best = min(fitting, key=lambda m: m.encoding != "utf_8" or b"\0" in head, default=None)
        if best is None:
            raise FormatError("byte 0: truncated or damaged text, or not text at all")
        self.encoding = best.encoding
        source.text = self._stream = io.TextIOWrapper(file, best.encoding, errors="replace")

    def __iter__(self) -> Iterator[Line]:
        while text := self._read(0):
            self.number += 1
            yield Line(self.number - 1, text.removesuffix("\n").replace("\ufeff", ""))

    def note_crs(self, comment: str) -> None:
        """Take the coordinate system from a comment. Those that start with "crs+" continue it."""
        if found := re.match(_CRS_COMMENT, comment):
            self._crs = self._crs * bool(found[1]) + comment[found.end() :]
            text = re.sub(r"\\U(000[0-9a-f]{5})", lambda code: chr(int(code[1], 16)), self._crs)
            self.source.facts.crs = text.strip() or None

    def data_start(self) -> int:
        """Return the offset at which the header ends and binary data begins."""
        if self._data_start is None:
            raise FormatError("byte 0: binary data must follow a header in ASCII of under 512 KiB")
        return self._data_start

    def rewind(self, number: int, words_between: str = " ") -> None:
        """Go back to a line. Words between separators other than spaces will stay as they are."""
        self._stream.seek(0)
        for _ in range(number - 1):
            self._stream.readline()
        self.block, self.at, self.number, self._words_between = b"", 0, number, words_between

    def check_words(self, name: str, text: str) -> None:
        """Refuse a column's words if they were not decoded, and say so if that took a guess."""
        advice = "save the file as UTF-8 with a byte order mark"
        if "\ufffd" in text:
            raise FormatError(f"column {quote(name)} is not text in {self.encoding}; {advice}")
        if not (text.isascii() or self.encoding.startswith("utf") or self._doubted):
            self.source.warn(
                f"its words were decoded as {self.encoding}; if that is wrong, {advice}"
            )
            self._doubted = True

    def fill(self) -> bool:
        """Make sure that `block` has a line at `at`, unless the file has ended."""
        while self.at >= len(self.block):
            if not (text := self._read(min(_BLOCK_CHARACTERS, self.longest))):
                return False
            if self._words_between == " " or text.isascii():
                text = plain(text)
            else:
                text = re.sub(f"[^{self._words_between}\n]+", _plain_if_number, text)
            self.block, self.at = text.encode(), 0
        return True

    def next_row(self) -> str:
        """Move to the next line that is neither empty nor a comment, and return it or ""."""
        while self.fill():
            end = self.block.find(b"\n", self.at) + 1 or len(self.block)
            if _core.is_row(row := self.block[self.at : end].decode()):
                return row.removesuffix("\n")
            self.skip()
        return ""

    def skip(self) -> None:
        self.at = self.block.find(b"\n", self.at) + 1 or len(self.block)
        self.number += 1

    def _read(self, characters: int) -> str:
        """Read this many characters, and on to the end of a line."""
        limit = self.longest
        text = self._stream.read(characters) + self._stream.readline(limit + 1)
        last = text[text.rfind("\n", 0, -1) + 1 :]
        if "\0" in text and not self._padded:
            number = self.number + text.count("\n", 0, text.index("\0"))
            raise FormatError(f"line {number}: a zero byte; the file is damaged or is not text")
        if len(last.rstrip("\0\n")) > limit:
            raise FormatError(
                f"line {self.number + text.count(chr(10), 0, -1)} is longer than {limit} "
                "characters. Each point needs a line of its own; if one point really takes that "
                "much, raise max_line_length (--max-line-length)"
            )
        return text
