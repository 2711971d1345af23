"""The kernels in ascend/kernels: their results, their traffic, and the need for each flag.

Each is compiled once, in a form that can leave out any one step of its synchronisation. Its example
in examples/four runs on that form too.
"""

import itertools
import re
import runpy
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from lanewise import ascendc

ROOT = Path(__file__).parents[2]
MUTANTS = Path(__file__).parent / "ascendc_kernels" / "mutants.h"
HOSTS = MUTANTS.with_name("hosts.cc")
STRICT = {"strict": True, "auto_sync": False}
rng = np.random.default_rng(0)


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A copy of the kernels with a number on each flag and barrier, and their places by number."""
    folder = shutil.copytree(ROOT / "ascend/kernels", tmp_path_factory.mktemp("mutants") / "k")
    places = {}
    for path in sorted(x for x in folder.rglob("*") if x.suffix in (".h", ".cpp")):
        lines = path.read_text().splitlines()
        for i, line in enumerate(lines):
            assert "PIPE_ALL" not in line
            if re.match(r"\s+(Order|SetFlag|WaitFlag|PipeBarrier)<", line):
                places[len(places) + 1] = f"{path.relative_to(folder)}:{i + 1}"
                lines[i] = f"KEEP({len(places)}) {line}"
        path.write_text("\n".join(lines) + "\n")
    common = folder / "common/kernel.h"
    common.write_text(common.read_text().replace('"kernel_operator.h"', f'"{MUTANTS}"'))
    return folder, places


def assert_each_step_is_needed(module, places, name, *launches):
    def choose(step):
        reached = np.zeros(512, bool)
        module.choose[1](step, reached, partial_outputs=True)
        return set(np.flatnonzero(reached).tolist())

    reached, caught = set(), set()
    for launch in launches:
        choose(0)
        launch()
        steps = choose(0)
        reached |= steps
        for step in steps - caught:
            choose(step)
            try:
                launch()
            except ascendc.KernelError:
                caught.add(step)
    choose(0)
    assert reached >= {400, *(step for step in places if places[step].startswith(name))}
    assert [places.get(step, step) for step in reached - caught] == []


@pytest.fixture
def load(sources, monkeypatch, capfd):
    """Loads a kernel, and runs its example, which must find `equals` results equal to NumPy's."""

    def load(name, example, equals):
        # The name of the kernel's file picks its operator from the host file.
        path = shutil.copy(sources[0] / name / "kernel.cpp", sources[0] / name / f"{name}.cpp")
        module = ascendc.load(path, tiling=HOSTS)
        real = ROOT.resolve() / "ascend/kernels" / name
        loaded = {(real / "kernel.cpp", real / "host.cpp"): module}
        monkeypatch.setattr(ascendc, "load", lambda path, tiling: loaded[path, tiling])
        runpy.run_path(str(ROOT / "examples/four" / f"{example}.py"))
        printed = capfd.readouterr().out
        assert printed.count("equals NumPy") == equals and "48 cores" in printed
        assert printed.endswith(f"({name}: no findings).\n")
        return module, sources[1]

    return load


def random_bits(shape, dtype):
    """Every kind of value, with extra zeros, infinities and NaNs."""
    x = rng.integers(0, 256, (*shape, np.dtype(dtype).itemsize), "uint8").view(dtype)[..., 0]
    special = rng.choice(np.array([0, -0.0, 1, np.inf, -np.inf, np.nan]).astype(dtype), shape)
    return np.where(rng.random(shape) < 0.1, special, x)


def assert_lean(report, *arrays):
    moved = report.traffic.bytes_read + report.traffic.bytes_written
    assert moved <= max(1.1 * sum(x.nbytes for x in arrays), 512)


def test_swap_last2_axes(load, capfd):
    module, places = load("swap_last2_axes", "swap_last2_axes", 2)

    def check(shape, cores):
        x = random_bits(shape, "complex64")
        y = np.empty_like(x.swapaxes(-1, -2), order="C")
        report = module.swap_last2_axes(x, y, cores=cores, **STRICT)
        assert y.tobytes() == lw.swap_last2_axes(x).tobytes()
        assert_lean(report, x, y)
        return report

    for shape in [(1, 1), (0, 3), (2, 4, 0), (1, 3001), (2501, 3), (9, 5, 7), (2, 67, 131)]:
        check(shape, 3)
    assert check((101, 99), 48).blocks == 48
    with pytest.raises(ValueError, match="tiling function refused"):
        module.swap_last2_axes(*np.zeros((2, 2, 3), "complex64"))
    assert "the last two lengths swapped" in capfd.readouterr().err
    assert_each_step_is_needed(module, places, "swap", lambda: check((3, 5, 6), 1))


def test_foreach_addcdiv_scalar(load):
    module, places = load("foreach_addcdiv_scalar", "foreach_addcdiv", 3)

    def check(shapes, dtype, cores, scalar=0.37, in_place=False):
        x = [[random_bits(shape, dtype) for shape in shapes] for _ in range(3)]
        expected = lw.foreach_addcdiv(*x, scalar, rounding="stepwise")
        # Where two NaNs meet, the chip chooses one.
        with np.errstate(all="ignore"):
            open_choices = [
                (np.isnan(a) & np.isnan(b / c)) | (np.isnan(b) & np.isnan(c))
                for a, b, c in zip(*x, strict=True)
            ]
        y = x[0] if in_place else list(map(np.empty_like, x[0]))
        report = module.foreach_addcdiv_scalar(*x, np.float32([scalar]), y, cores=cores, **STRICT)
        for actual, wanted, either in zip(y, expected, open_choices, strict=True):
            assert np.isnan(actual[either].astype("float32")).all()
            assert actual[~either].tobytes() == wanted[~either].tobytes()
        assert_lean(report, *itertools.chain(*x, y))
        return report

    dtypes = "float32", "float16", ml_dtypes.bfloat16
    for dtype in dtypes:
        assert check([(3, 5), (), (0,), (6001,), (2, 1, 77)], dtype, 48).blocks == 48
        check([(9001,), *((i,) for i in range(70))], dtype, 1, -2.5, in_place=True)
    check([], "float32", 2)
    launches = [lambda dtype=dtype: check([(9,)] * 3, dtype, 1) for dtype in dtypes[:2]]
    assert_each_step_is_needed(module, places, "foreach", *launches)


def test_vcmp(load):
    module, places = load("vcmp", "compare", 3)

    def check(shape, dtype, operation, mode, scalar, cores):
        lhs = random_bits(shape, dtype)
        lhs.flat[::3] = 0.1
        rhs = np.where(rng.random(shape) < 0.2, lhs, random_bits(shape, dtype))
        expected = lw.compare(lhs, 0.1 if scalar else rhs, operation, mode=mode)
        y, attrs = np.empty_like(expected), {"operation": operation, "mode": mode, "scalar": 0.1}
        report = module.vcmp(lhs, None if scalar else rhs, y, attrs=attrs, cores=cores, **STRICT)
        assert y.tobytes() == expected.tobytes()
        assert_lean(report, lhs, y, *([] if scalar else [rhs]))
        return report

    operations = "eq", "ne", "lt", "gt", "le", "ge"
    shapes = {"bool": (7, 143), "bit": (3, 5, 75)}
    for dtype, operation, mode, scalar in itertools.product(
        ("float16", "float32"), operations, shapes, (False, True)
    ):
        check(shapes[mode], dtype, operation, mode, scalar, 2)
    assert check((13001,), "float16", "le", "bool", False, 48).blocks == 48
    for shape in [(17000,), (5, 72), (0, 8), (0, 3), (3, 0), (70, 1), (19, 265), (2, 8207)]:
        for dtype in ("float16", "float32"):
            check(shape, dtype, "ne", "bit", False, 1)
    launches = [lambda mode=mode: check((803,), "float32", "lt", mode, False, 1) for mode in shapes]
    assert_each_step_is_needed(module, places, "vcmp", *launches)


def test_voxelize(load, capfd):
    """tests/cpp/ascendc/voxelization_test.cpp checks its results on many more inputs."""
    module, places = load("voxelize", "voxelize", 2)
    points = rng.uniform(0, 4, (300, 3)).astype("float32")
    tiling = {
        "pointCount": 300, "columns": 3, "maxPoints": 2, "maxVoxels": 64, "minimum": [0] * 3,
        "voxelSize": [1] * 3, "grid": [4] * 3, "tilePoints": 64, "tileCount": 5, "batchVoxels": 8,
        "coreCounts": 0, "heads": 4096, "lengths": [8192, 12288], "records": [16384, 20480],
        "staged": 24576, "counters": 28672,
    }  # fmt: skip
    grid = {"voxel_size": [1] * 3, "point_range": [0, 0, 0, 4, 4, 4]}
    expected = lw.Voxelizer(**grid, max_points=2)(points)

    def check(entry, rows, *rest, **options):
        voxels = np.zeros((rows, 2, 3), "float32")
        coors, lengths, count = (np.zeros(shape, "int32") for shape in [(rows, 3), rows, 1])
        options |= {"chip": "950", "cores": 1, "strict": True, "partial_outputs": True}
        entry(points, voxels, coors, lengths, count, *rest, **options)
        assert np.array_equal(voxels[: count[0]], expected.voxels[:rows])

    for method in ("atomic", "presorted", "hash"):
        check(module.voxelize, 20, attrs={**grid, "method": method})
    with pytest.raises(ValueError, match="tiling function refused"):
        check(module.voxelize, 20, attrs={**grid, "voxel_size": [1, 0, 1]})
    assert "voxelSize must be positive" in capfd.readouterr().err

    # With small tiles and batches, one core reuses each buffer.
    def launch(method):
        check(module.voxelize[1], 64, np.empty(8192, "int32"), {**tiling, "method": method})

    launches = [lambda method=method: launch(method) for method in (1, 2, 0)]
    assert_each_step_is_needed(module, places, "voxelize", *launches)


def test_the_example():
    x, y, z = rng.random((3, 10_001), "float32")
    ascendc.load(ROOT / "examples/ascend/add.cpp").add[3](x, y, z, x.size, **STRICT)
    assert np.array_equal(z, x + y)
