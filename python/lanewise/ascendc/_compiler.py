"""Runs the user's C++ compiler, and caches the libraries that it makes."""

import ctypes
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from lanewise.ascendc import _runtime
from lanewise.ascendc._source import ENTRY_MARK, Source

_INCLUDE = Path(__file__).parent / "include"
# A kernel spends its time in the checker, so optimising it would only delay the first verdict. The
# line tables let a finding name its callers. Huawei's compiler allows narrowing in braces.
_OPTIONS = (
    "-std=c++20", "-O0", "-g1", "-fPIC", "-fvisibility=hidden", "-ffp-contract=off", "-w",
    "-Wno-narrowing",
)  # fmt: skip


class CompileError(RuntimeError):
    """The compiler refused a file. The message is its first error, and ``output`` has them all."""

    def __init__(self, output: str) -> None:
        super().__init__(output)
        self.output = output

    def __str__(self) -> str:
        lines = self.output.splitlines()
        found = (i for i, x in enumerate(lines) if re.search(r"error\b|undefined reference", x))
        first = next(found, None)
        if first is None:
            return self.output
        # An error in a template of a header is of little use without the line that called it.
        caller = [line for line in lines[:first] if "required from here" in line][-1:]
        excerpt = []
        for line in lines[first + 1 : first + 3]:
            if re.match(r"\S+:\d+:|\S+: |compilation", line):
                break
            excerpt.append(line)
        return "\n".join([lines[first], *excerpt, *caller])


def _compiler() -> list[str]:
    name, *options = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    path = shutil.which(name)
    if path is None:
        raise FileNotFoundError(f"load: there is no C++ compiler {name!r}; install g++, or set CXX")
    return [path, *options, *_OPTIONS]


def _run(arguments: Sequence[str]) -> bytes:
    environment = {**os.environ, "LC_ALL": "C"}
    result = subprocess.run([*_compiler(), *arguments], capture_output=True, env=environment)
    if result.returncode != 0:
        raise CompileError(result.stderr.decode(errors="replace"))
    return result.stdout


def _preprocess(path: Path, options: Sequence[str]) -> Source:
    return Source(os.fsdecode(_run(["-E", *options, "-x", "c++", str(path)])), str(_INCLUDE))


def read(
    path: Path, defines: Mapping[str, object], folders: Sequence[Path], headers: Sequence[str]
) -> Source:
    """Preprocess a file, with ``headers`` included before it."""
    options = [f"-D__global__={ENTRY_MARK}"]
    for name, value in defines.items():
        text = int(value) if isinstance(value, bool) else value
        options.append(f"-D{name}" if value is None else f"-D{name}={text}")
    options += [f"-I{folder}" for folder in (*folders, _INCLUDE / "ascendc", _INCLUDE / "host")]
    options += [f"-include{header}" for header in ("lanewise/ascendc/module.h", *headers)]
    source = _preprocess(path, options)
    if missing := source.missing_headers():
        source = _preprocess(path, [*(f"-include{header}" for header in missing), *options])
    return source


def _cache_path(text: str, suffix: str) -> Path:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = root.absolute() / "lanewise" / "ascendc"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / (hashlib.sha256(os.fsencode(text)).hexdigest()[:32] + suffix)


def store_header(text: str) -> str:
    """Return the path of a header with this text."""
    path = _cache_path(text, ".h")
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            Path(folder, "header").write_text(text)
            Path(folder, "header").replace(path)
    return str(path)


def build(text: str) -> ctypes.CDLL:
    """Compile preprocessed text, unless that was done before with this compiler, and load it."""
    compiler = _compiler()
    path = _cache_path(f"{compiler} {os.stat(compiler[0]).st_mtime_ns}\n{text}", ".so")
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            source, library = Path(folder, "kernel.ii"), Path(folder, "kernel.so")
            source.write_bytes(os.fsencode(text))
            # Without -Bsymbolic, an entry that is named `hypot` would run the C library's function.
            _run(
                [
                    "-shared",
                    "-Wl,-z,defs,-Bsymbolic",
                    "-o",
                    str(library),
                    str(source),
                    str(_runtime.LIBRARY),
                ]
            )
            library.replace(path)
    _runtime.library()  # The new library needs this one, and finds it by name once it is loaded.
    return ctypes.CDLL(str(path))
