"""Runs the user's C++ compiler, and caches the libraries that it makes."""

import contextlib
import ctypes
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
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
_TILING_HINT = "GET_TILING_DATA needs load's argument `tiling`, or REGISTER_TILING_DEFAULT"
_ERROR = re.compile(r": (fatal )?error: |: undefined reference to ")


class CompileError(RuntimeError):
    """The compiler refused a file. The message is its first error, and ``output`` has them all."""

    def __init__(self, output: str) -> None:
        super().__init__(output)
        self.output = output

    def __str__(self) -> str:
        lines = self.output.splitlines()
        first = next((i for i, line in enumerate(lines) if _ERROR.search(line)), None)
        if first is None:
            return self.output
        # An error in a template of a header is of little use without the line that called it.
        caller = [line for line in lines[:first] if "required from here" in line][-1:]
        # The caret is left out, because columns count the text after its macros were expanded.
        excerpt = [line for line in lines[first + 1 : first + 2] if line.startswith(" ")]
        hint = [_TILING_HINT] if "LanewiseTilingData" in lines[first] else []
        return "\n".join([lines[first], *excerpt, *caller, *hint])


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
    # The text is the key of the cache, so it must not name the current folder.
    text = _run(["-E", "-fno-working-directory", *options, "-x", "c++", str(path)])
    return Source(os.fsdecode(text), str(_INCLUDE))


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


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="lanewise-")


def _cache_folder() -> Path:
    """Return the user's cache, or else a folder that lasts as long as this process.

    Its libraries run in this process, so it must be one that nobody else can write to.
    """
    with contextlib.suppress(OSError, RuntimeError):  # Path.home() raises the second.
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = root.absolute() / "lanewise" / "ascendc"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
        is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
        if is_private and os.access(folder, os.W_OK):
            return folder
    return Path(_temporary_folder().name)


def _cache_path(text: str, suffix: str) -> Path:
    return _cache_folder() / (hashlib.sha256(os.fsencode(text)).hexdigest()[:32] + suffix)


def store_header(text: str) -> str:
    """Return the path of a header with this text."""
    path = _cache_path(text, ".h")
    if not path.exists() or path.read_text() != text:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            Path(folder, "header").write_text(text)
            Path(folder, "header").replace(path)
    return str(path)


def build(text: str) -> ctypes.CDLL:
    """Compile preprocessed text, unless that was done before with this compiler, and load it."""
    _runtime.library()  # The new library needs this one, and finds it by name once it is loaded.
    compiler = _compiler()
    # A launcher such as ccache comes before the compiler itself.
    programs = filter(None, (shutil.which(word) for word in compiler if not word.startswith("-")))
    path = _cache_path(f"{compiler} {[os.stat(x).st_mtime_ns for x in programs]}\n{text}", ".so")
    with contextlib.suppress(OSError):  # It is missing or damaged.
        return ctypes.CDLL(str(path))
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        source, library = Path(folder, "kernel.ii"), Path(folder, "kernel.so")
        source.write_bytes(os.fsencode(text))
        # Without -Bsymbolic, an entry that is named `hypot` would run the C library's function.
        link = "-shared", "-Wl,-z,defs,-Bsymbolic", "-o", str(library)
        _run([*link, str(source), str(_runtime.LIBRARY)])
        with library.open("rb") as written:
            os.fsync(written)  # Loading a library that a power cut has shortened ends the process.
        library.replace(path)
    return ctypes.CDLL(str(path))
