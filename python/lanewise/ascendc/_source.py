"""Finds the entries and structs in preprocessed C++, and rewrites what only Ascend C can parse."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

ENTRY_MARK = "__lanewise_entry__"  # The preprocessor puts this in place of __global__.
_MODULE = "::lanewise::ascendc::module"
_LINE_MARK = re.compile(r'^# (\d+) "((?:[^"\\\n]|\\.)*)"(.*)\n', re.MULTILINE)
_NOT_CODE = re.compile(
    r"""^\#.*|R"([^ (]*)\((?s:.*?)\)\1"|"(?:[^"\\\n]|\\.)*"|\b\d[\w']*|'(?:[^'\\\n]|\\.)*'""",
    re.MULTILINE,
)
_CHEVRONS = re.compile(r"(?<!operator)<<<([^;]*?)>>>(?=\s*\()")
_ATTRIBUTE = r"(?:__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)|alignas\s*\([^()]*\)|\[\[.*?\]\])"
# In a struct whose bodies are replaced by "@", this finds functions, types and empty statements.
_NO_MEMBER = re.compile(
    r"\(|\b(operator|static|using|typedef|friend)\b|^\s*$"
    r"|^\s*(struct|class|union|enum)\b([^@]*@|\s+\w+)\s*$"
)


class Function(NamedTuple):
    qualified: str
    parameters: list[str]
    is_template: bool
    file: str
    line: int


def _spaces(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def _flatten(text: str, pattern: str, replacement: str = "") -> str:
    """Replace nested brackets, from the inside out."""
    count = 1
    while count:
        text, count = re.subn(pattern, replacement, text)
    return text


def _declared_names(declaration: str) -> list[str]:
    plain = _flatten(declaration, r"\([^()]*\)|\[[^][]*\]|<[^<>]*>")
    parts = (re.search(r"(\w+)\s*$", part.partition("=")[0]) for part in plain.split(","))
    return [part[1] if part else "" for part in parts]


def _members(body: str) -> list[str]:
    """Guess the data members of a struct. The compiler checks each guess."""
    flat = _flatten(re.sub(_ATTRIBUTE, "", body), r"\{[^{}]*\}", "@")
    flat = _flatten(re.sub(r"\b(public|private|protected)\s*:", ";", flat), r"\[[^][]*\]")
    names = []
    for statement in re.sub(r"\)[\s\w]*@(?!\s*,)", ");", flat).split(";"):
        if re.fullmatch(r"\s*(struct|class|union)\s*@\s*", statement):
            return []  # The members of an anonymous union have no one layout.
        if not _NO_MEMBER.search(statement.partition("=")[0]):
            names += _declared_names(statement.replace("@", " "))
    return names


class Source:
    """A preprocessed file. Only the user's own code is searched, not the headers in ``skipped``."""

    def __init__(self, text: str, skipped: str) -> None:
        self._text = text
        self._marks = list(_LINE_MARK.finditer(text))
        is_own: dict[str, bool] = {}
        pieces = []
        ends = [*(mark.start() for mark in self._marks[1:]), len(text)]
        for mark, end in zip(self._marks, ends, strict=True):
            own = is_own.setdefault(mark[2], "3" not in mark[3] and not mark[2].startswith(skipped))
            piece = text[mark.start() : end]
            pieces.append(
                _NOT_CODE.sub(lambda m: _spaces(m[0]), piece) if own else " " * len(piece)
            )
        # This has the same offsets as the text.
        self.code = "".join(pieces).rjust(len(text))
        self.entries: dict[str, Function] = {}
        self.structs: dict[str, list[str]] = {}
        for scope, start, opening, closing in self._definitions():
            self._note(scope, start, opening, closing)

    def _definitions(self) -> Iterator[tuple[str, int, int, int]]:
        """Yield each pair of braces in a namespace: its scope, and where its statement starts."""
        scopes: list[str] = []
        depth = start = opening = 0
        for token in re.finditer(r"[{};]", self.code):
            if depth > 0:
                depth += {"{": 1, "}": -1, ";": 0}[token[0]]
                if depth > 0:
                    continue
                yield "".join(scopes), start, opening, token.start()
            elif token[0] == "{":
                head = self.code[start : token.start()].strip()
                found = re.fullmatch(r"(?:inline\s+)?namespace\b\s*([\w:]*)|extern", head)
                if not found:
                    depth, opening = 1, token.start()
                    continue
                scopes.append(f"{found[1]}::" if found[1] else "")
            elif token[0] == "}" and scopes:
                scopes.pop()
            start = token.end()

    def _note(self, scope: str, start: int, opening: int, closing: int) -> None:
        head = re.sub(_ATTRIBUTE, " ", self.code[start:opening].strip(), flags=re.DOTALL).strip()
        if ENTRY_MARK in head:
            if found := re.search(r"\bvoid\s+(\w+)\s*\((.*)\)", head, re.DOTALL):
                self.entries[found[1]] = Function(
                    scope + found[1],
                    _declared_names(found[2]),
                    head.startswith("template"),
                    *self._place(self.code.index(ENTRY_MARK, start)),
                )
        elif found := re.fullmatch(r"(?:typedef\s+)?(?:struct|class)\b\s*(\w*)", head):
            alias = re.compile(r"\s*(\w+)\s*;").match(self.code, closing + 1)
            name = alias[1] if alias and head.startswith("typedef") else found[1]
            members = _members(self.code[opening + 1 : closing])
            if name and members and all(member.isidentifier() for member in members):
                self.structs[("" if "typedef" in head else "struct ") + scope + name] = members

    def _place(self, offset: int) -> tuple[str, int]:
        mark = next(mark for mark in reversed(self._marks) if mark.end() <= offset)
        file = re.sub(
            rb"\\([0-7]{3}|.)",
            lambda m: bytes([int(m[1], 8)]) if len(m[1]) == 3 else m[1],
            os.fsencode(mark[2]),
        )
        return os.fsdecode(file), int(mark[1]) + self._text.count("\n", mark.end(), offset)

    def missing_headers(self) -> list[str]:
        """Return the headers that the code takes for granted, but that are slow to compile."""
        headers = ["lanewise/ascendc/launch.h"] if _CHEVRONS.search(self.code) else []
        return headers + (["iostream"] if re.search(r"\b(cout|cerr)\b", self.code) else [])

    def translated(self, entries: Iterable[str]) -> str:
        """Return plain C++, with a function that describes the structs and these entries."""
        text = self._text
        for launch in reversed(list(_CHEVRONS.finditer(self.code))):
            settings = text[launch.start(1) : launch.end(1)]
            call = f" | ::lanewise::ascendc::detail::Chevrons({settings})"
            text = text[: launch.start()] + call + text[launch.end() :]
        lines = [
            text.replace(ENTRY_MARK, ""),
            '# 1 "<lanewise>"',
            'extern "C" __attribute__((visibility("default")))',
            f"void lanewise_describe({_MODULE}::Sink lanewise_sink) {{",
        ]
        for struct, members in self.structs.items():
            names = ", ".join(f'"{member}"' for member in members)
            getters = (f"[](auto* s) -> decltype(&s->{m}) {{ return &s->{m}; }}" for m in members)
            lines.append(
                f"{{ const char* lanewise_names[] = {{{names}}}; "
                f"{_MODULE}::describe_struct<{struct}>(lanewise_sink, "
                f'"{re.split("[ :]", struct)[-1]}", lanewise_names, {", ".join(getters)}); }}'
            )
        for entry in entries:
            name, bracket, arguments = entry.partition("<")
            address = f"&::{self.entries[name].qualified}{bracket}{arguments}"
            lines.append(
                f'{_MODULE}::describe_entry<({address})>(lanewise_sink, "{entry}", +({address}));'
            )
        return "\n".join([*lines, "}\n"])
