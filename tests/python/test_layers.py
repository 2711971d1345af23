"""Holds the C++ includes and the Python imports to the layers in docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Each folder may include from those before it.
LAYERS = ["lanewise", "core", "simd", "cuda", "elementwise", "grouping"]
# An operator may include from its family's engine and the layers before that.
ENGINES = {"tensor_ops": "elementwise", "point_ops": "grouping"}
# A formula compares and transposes with those operators, and scatter_reduce has segment_reduce's
# gradient.
BUILDS_ON = [("fuse", "compare"), ("fuse", "permute"), ("scatter", "segment")]
BUILDS_ON += [("voxel_map", "quantize")]  # The map has the grid of quantize.
FOR_BINDINGS = r"core/.*|io/.*|\w+_ops/\w+/(request|internal).h"
# Only these files may see the headers of a library.
OUTSIDE = {
    "hwy/": r"src/simd/.*|src/.*(?<!\.cu)(?<!\.h)",
    "cub/|cuda_": r"src/cuda/.*",
    "nanobind/|numpy/|Python": r"python/.*",
}

# Each part of the package may import the base, itself and these. The base exports the functions of
# io/ from its __init__.py.
PARTS = {"io": [], "torch": [], "ascendc": [], "compat": ["torch"], "cli": ["io"]}


def may_include(source, header):
    """Whether the file `source`, relative to the root, may include `header`."""
    for prefix, sources in OUTSIDE.items():
        if re.match(prefix, header):
            return bool(re.fullmatch(sources, source))
    top, folder, *rest = source.split("/")
    used = header.split("/")[0]
    if top != "src":
        inside = used in (*LAYERS[1:], *ENGINES, "io")
        return not inside or (top == "python" and bool(re.fullmatch(FOR_BINDINGS, header)))
    if used in ENGINES:
        if source == "src/absent_cuda.cpp":
            return header.endswith("/backend.h")
        pair = rest[0], header.split("/")[1]
        return folder == used and (pair[0] == pair[1] or pair in BUILDS_ON)
    if used == "io":
        return folder == "io"
    if used not in LAYERS:
        return used != "bindings"
    folder = ENGINES.get(folder, folder)
    return used in LAYERS[: LAYERS.index(folder) + 1 if folder in LAYERS else 2]


def includes():
    for folder in ("include", "src", "ascend", "python/bindings"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".h", ".cpp", ".cu"):
                for header in re.findall(r'^#include [<"](.*)[>"]', path.read_text(), re.MULTILINE):
                    yield path.relative_to(ROOT).as_posix(), header


def may_import(source, name):
    """Whether the file `source`, relative to python/, may import the dotted `name`."""
    part, used = source.split("/")[1], [*name.split("."), ""][1]
    if not name.startswith("lanewise.") or used not in PARTS or used == part:
        return True
    return used in {"__init__.py": ["io"], "__main__.py": ["cli"], **PARTS}.get(part, [])


def imported_names(code):
    """Yields what the code imports anywhere, and each string that is a module's name."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and re.fullmatch(r"lanewise\.[\w.]+", str(node.value)):
            yield node.value


def test_every_include_keeps_to_the_layers():
    found = list(includes())
    assert ("src/tensor_ops/permute/permute.cpp", "core/check.h") in found
    assert [pair for pair in found if not may_include(*pair)] == []


def test_every_import_keeps_to_the_layers():
    found = [
        (path.relative_to(ROOT / "python").as_posix(), name)
        for path in (ROOT / "python/lanewise").rglob("*.py")
        for name in imported_names(path.read_text())
    ]
    assert ("lanewise/__init__.py", "lanewise.io.read_points") in found
    assert [pair for pair in found if not may_import(*pair)] == []


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("include/lanewise/swap.h", "core/check.h"),
        ("include/lanewise/swap.h", "hwy/highway.h"),
        ("src/core/check.h", "simd/targets.h"),
        ("src/cuda/queue.h", "elementwise/plan.h"),
        ("src/cuda/queue.h", "tensor_ops/compare/plan.h"),
        ("src/point_ops/scatter/cpu.cpp", "point_ops/voxelize/grid.h"),
        ("src/point_ops/scatter/cpu.cpp", "tensor_ops/compare/plan.h"),
        ("src/tensor_ops/permute/cuda.cu", "cuda_runtime_api.h"),
        ("src/tensor_ops/permute/permute.cpp", "bindings/tensors.h"),
        ("src/tensor_ops/permute/permute.cpp", "grouping/groups.h"),
        ("src/tensor_ops/permute/permute.cpp", "io/lzf.h"),
        ("ascend/host/src/aclnn.cpp", "core/check.h"),
        ("python/bindings/voxelize.cpp", "point_ops/voxelize/grid.h"),
    ],
)
def test_an_include_that_breaks_them_is_seen(source, header):
    assert not may_include(source, header)


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("lanewise/_saving.py", "def f():\n    from lanewise.compat.spconv import Voxels"),
        ("lanewise/_saving.py", "import_module('lanewise.compat.mmcv')"),
        ("lanewise/__init__.py", "from lanewise import compat"),
        ("lanewise/_fuse/kernel.py", "import lanewise.torch"),
        ("lanewise/io/_numpy.py", "from lanewise.cli import main"),
        ("lanewise/torch/optim.py", "import lanewise.compat"),
    ],
)
def test_an_import_that_breaks_them_is_seen(source, code):
    assert not any(may_import(source, name) for name in imported_names(code))
