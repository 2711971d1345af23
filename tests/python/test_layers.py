"""Holds the C++ includes to the layers in docs/architecture.md."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Each folder may include from those before it. An operator is a layer of its own, after all these.
LAYERS = ["lanewise", "core", "simd", "cuda", "elementwise", "grouping"]
# A formula compares with the kernels of compare, and scatter_reduce has segment_reduce's gradient.
BUILDS_ON = [("fuse", "compare"), ("scatter", "segment")]
FOR_BINDINGS = r"core/.*|io/.*|ops/\w+/(request|internal).h"
# Only these files may see the headers of a library.
OUTSIDE = {
    "hwy/": r"src/simd/.*|src/.*(?<!\.cu)(?<!\.h)",
    "cub/|cuda_": r"src/cuda/.*",
    "nanobind/|numpy/|Python": r"python/.*",
}


def allowed(source, header):
    """Whether the file `source`, relative to the root, may include `header`."""
    for prefix, sources in OUTSIDE.items():
        if re.match(prefix, header):
            return bool(re.fullmatch(sources, source))
    top, folder, *rest = source.split("/")
    used = header.split("/")[0]
    if top != "src":
        inside = used in (*LAYERS[1:], "ops", "io")
        return not inside or (top == "python" and bool(re.fullmatch(FOR_BINDINGS, header)))
    if used == "ops":
        if source == "src/absent_cuda.cpp":
            return header.endswith("/backend.h")
        pair = rest[0], header.split("/")[1]
        return folder == "ops" and (pair[0] == pair[1] or pair in BUILDS_ON)
    if used == "io":
        return folder == "io"
    if used not in LAYERS or folder == "ops":
        return used != "bindings"
    return used in LAYERS[: LAYERS.index(folder) + 1 if folder in LAYERS else 2]


def includes():
    for folder in ("include", "src", "compat", "python/bindings"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".h", ".cpp", ".cu"):
                for header in re.findall(r'^#include [<"](.*)[>"]', path.read_text(), re.MULTILINE):
                    yield path.relative_to(ROOT).as_posix(), header


def test_every_include_keeps_to_the_layers():
    found = list(includes())
    assert ("src/tensor_ops/permute/permute.cpp", "core/check.h") in found
    assert [pair for pair in found if not allowed(*pair)] == []


@pytest.mark.parametrize(
    ("source", "header"),
    [
        ("include/lanewise/swap.h", "core/check.h"),
        ("include/lanewise/swap.h", "hwy/highway.h"),
        ("src/core/check.h", "simd/targets.h"),
        ("src/cuda/queue.h", "elementwise/plan.h"),
        ("src/cuda/queue.h", "tensor_ops/compare/plan.h"),
        ("src/point_ops/scatter/cpu.cpp", "point_ops/voxelize/grid.h"),
        ("src/tensor_ops/permute/cuda.cu", "cuda_runtime_api.h"),
        ("src/tensor_ops/permute/permute.cpp", "bindings/tensors.h"),
        ("src/tensor_ops/permute/permute.cpp", "io/lzf.h"),
        ("ascend/host/src/aclnn.cpp", "core/check.h"),
        ("python/bindings/voxelize.cpp", "point_ops/voxelize/grid.h"),
    ],
)
def test_an_include_that_breaks_them_is_seen(source, header):
    assert not allowed(source, header)
