"""lanewise.ascendc: loading, arguments, and the checker's verdicts."""

import ctypes
import math
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

from lanewise import ascendc
from lanewise.ascendc import KernelError, KernelWarning

CASES = Path(__file__).parent / "ascendc_kernels" / "cases.cc"
X = np.random.default_rng(0).uniform(-9, 9, 256).astype("float32")

pytestmark = pytest.mark.filterwarnings("error::lanewise.ascendc.KernelWarning")


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def cases():
    return ascendc.load(CASES)


def line_of(mark):
    return next(i for i, x in enumerate(CASES.read_text().splitlines(), 1) if f"[{mark}]" in x)


def report_of(launch, *arguments, **options):
    try:
        return launch(*arguments, strict=True, **options)
    except KernelError as error:
        return error.report


S, V, MTE2, MTE3, ALL = range(5)
LOAD, STORE, ADD, GET, SET, SET_FLAG, WAIT_FLAG, BARRIER = range(8)


def random_program(rng):
    """Rows of (step, destination, source, count), or of (step, pipe, pipe, 0)."""
    rows, waits = [], []
    for _ in range(rng.randint(2, 5)):
        step, count = rng.randrange(5), rng.choice([8, 16])
        place = 8 * rng.randrange(3) + (rng.randrange(8) if step >= GET else 0)
        rows.append((step, place, 8 * rng.randrange(3), count))
        for _ in range(rng.randrange(6)):
            pair = tuple(rng.sample(range(4), 2))
            if rng.random() < 0.1:
                rows.append((BARRIER, rng.randrange(V, ALL + 1), 0, 0))
            elif pair not in waits:
                rows.append((SET_FLAG, *pair, 0))
                waits.append(pair)
            while waits and rng.random() < 0.8:
                rows.append((WAIT_FLAG, *waits.pop(rng.randrange(len(waits))), 0))
    return rows + [(WAIT_FLAG, *pair, 0) for pair in waits]


def is_ordered(rows, auto_sync):
    """Follows sets of finished calls, and runs the program to know which writes change nothing."""
    finished = [set() for _ in range(4)]  # These end before the pipe's next call starts.
    issued = [set() for _ in range(4)]
    flags, calls = {}, []
    values = {**{("gm", i): 100.0 + i for i in range(64)}, **{("ub", i): 0.0 for i in range(64)}}

    def before(pipe):
        in_order = issued[pipe] if pipe == S or (auto_sync and pipe == V) else set()
        return (
            finished[pipe]
            | in_order
            | (finished[S] - issued[S])
            | (issued[S] if auto_sync else set())
        )

    for step, a, b, count in rows:
        if step == SET_FLAG:
            flags[a, b] = before(a) | issued[a]
        elif step == WAIT_FLAG:
            finished[b] |= flags[a, b]
        elif step == BARRIER:
            for pipe in range(4) if a == ALL else [a]:
                finished[pipe] |= set().union(*issued) if a == ALL else issued[a]
        else:
            pipe = [MTE2, MTE3, V, S, S][step]
            target, source = [("ub", "gm"), ("gm", "ub"), ("ub", "ub"), (0, 0), (0, 0)][step]
            reads = (
                [(source, b + i) for i in range(count)] if source else [("ub", a)] * (step == GET)
            )
            if target:
                writes = {(target, a + i): values[x] + (step == ADD) for i, x in enumerate(reads)}
            else:
                writes = {("ub", a): 1.0} if step == SET else {}
            changed = {x for x in writes if x[0] == "ub" or writes[x] != values[x]}
            for other, (its_pipe, its_reads, its_writes) in enumerate(calls):
                clash = its_writes & {*reads, *changed} or its_reads & set(writes)
                if clash and other not in before(pipe):
                    if not (auto_sync and pipe == S):
                        return False
                    finished[S] |= before(its_pipe) - {x for x in issued[its_pipe] if x > other}
                    finished[S] |= {x for x in issued[its_pipe] if x <= other}
            values.update(writes)
            issued[pipe].add(len(calls))
            calls.append((pipe, set(reads), set(writes)))
    return True


@pytest.mark.parametrize("auto_sync", [True, False])
def test_random_programs_get_the_verdict_of_a_plain_model(cases, auto_sync):
    rng, verdicts = random.Random(1), []
    for _ in range(400):
        rows = random_program(rng)
        arguments = np.arange(100, 164, dtype="float32"), np.int32(rows), len(rows)
        report = report_of(cases.program[1], *arguments, auto_sync=auto_sync, partial_outputs=True)
        verdicts.append(is_ordered(rows, auto_sync))
        assert {x.check for x in report.findings} == (set() if verdicts[-1] else {"order"}), rows
    assert 100 < sum(verdicts) < 300


@pytest.mark.parametrize(
    ("first", "second", "remedy"),
    [
        (LOAD, ADD, "HardEvent::MTE2_V"),
        (ADD, STORE, "HardEvent::V_MTE3"),
        (STORE, LOAD, "HardEvent::MTE3_MTE2"),
        (LOAD, LOAD, "PipeBarrier<PIPE_MTE2>"),
        (ADD, ADD, "PipeBarrier<PIPE_V>"),
        (ADD, GET, "HardEvent::V_S"),
        (SET, STORE, "HardEvent::S_MTE3"),
    ],
)
def test_an_unordered_pair_names_both_lines_and_the_remedy(cases, first, second, remedy):
    rows = np.int32([(first, 0, 0, 8), (second, 0, 0, 8)])
    with pytest.raises(KernelError, match=remedy) as caught:
        cases.program[1](X.copy(), rows, 2, auto_sync=False, partial_outputs=True)
    [finding] = pickle.loads(pickle.dumps(caught.value)).report.findings
    assert f"{CASES}:{finding.line + first - second} " in finding.message


def test_the_remedy_is_the_flag_that_covers_every_earlier_call(cases):
    flag = [(SET_FLAG, V, MTE3, 0), (WAIT_FLAG, V, MTE3, 0)]
    rows = np.int32([(ADD, 0, 0, 8), *flag, (STORE, 0, 0, 8), (LOAD, 0, 8, 8)])
    [finding] = report_of(cases.program[1], X.copy(), rows, len(rows)).findings
    assert "HardEvent::MTE3_MTE2" in finding.message


@pytest.mark.parametrize(
    ("entry", "extra", "check", "words"),
    [
        ("bound_compute", (), "order", "MTE2_V"),
        ("out_of_vecin", (), "order", "MTE2_MTE3"),
        ("into_vecout", (), "order", "MTE2_V"),
        ("overlapping", (8,), "order", "PipeBarrier<PIPE_MTE3>"),
        ("overrun_in_place", (), "usage", "reads what an earlier one wrote"),
        ("overrun_overwritten", (), "bounds", "another buffer has overwritten"),
        ("rounded_down", (), "unwritten", "nothing else writes bytes 992 to 1012 of z"),
        ("one_short", (), "unwritten", "element 254 of src was never written"),
        ("scalar_tail", (1 << 20,), "bounds", "bytes 1056 to 1060 of an allocation of 1024"),
        ("small_scratch", (), "bounds", "scratch tensor reaches bytes 0 to 1024"),
        ("keyed", (), "usage", "no branch takes the tiling key 0"),
    ],
)
def test_a_mistake_that_changes_the_output_is_an_error(cases, entry, extra, check, words):
    z = np.zeros_like(X)
    with pytest.raises(KernelError, match=words) as caught:
        cases[entry][1](X, z, *extra)
    assert caught.value.report.findings[0].check == check
    assert not z.any()


@pytest.mark.parametrize(
    ("entry", "extra"),
    [
        ("bound_copy", ()),
        ("bound_in_place", ()),
        ("overlapping", (0,)),
        ("scalar_tail", (256,)),
        ("keyed", ()),
        ("hypot", ()),
    ],
)
def test_correct_copies_are_clean(cases, entry, extra):
    z = np.zeros_like(X)
    report = cases[entry][1](X, z, *extra, strict=True, auto_sync=False, tiling_key=1)
    assert np.array_equal(z, X) and report.traffic.bytes_read == X.nbytes
    assert sum(x.transfers for x in report.traffic_by_call.values()) == report.traffic.transfers


def test_warnings_fail_only_a_strict_launch(cases):
    z = np.zeros_like(X)
    with pytest.warns(KernelWarning, match="element 1 of src was never written"):
        cases.padded_sum[1](X, z)
    assert z[0] == pytest.approx(X[:64].sum(), rel=1e-5)
    with pytest.raises(KernelError, match="it writes to z, but no core writes bytes 512 to 1024"):
        cases.half_done[1](X, z, strict=True)
    assert cases.half_done[1](X, z, strict=True, partial_outputs=True).findings == ()
    with pytest.warns(KernelWarning, match="no call wrote to global memory"):
        cases.program[1](z, np.int32([]), 0)


def test_a_finding_names_the_line_that_called_its_function(cases):
    [finding] = (
        x for x in report_of(cases.rounded_down[1], X, +X).findings if x.check == "alignment"
    )
    assert (finding.file, finding.line) == (str(CASES), line_of("put"))
    assert finding.callers == ((str(CASES), line_of("rounded_down")),)
    assert str(finding).endswith(f"called from {CASES}:{line_of('rounded_down')}")


def test_one_core_waits_for_another(cases):
    z, flags = np.zeros_like(X), np.zeros(64, "int32")
    cases.relay[2](X, z, flags, True, True, strict=True)
    assert np.array_equal(z, 2 * X)
    for sets, waits, check in [(True, False, "race"), (False, True, "hang")]:
        finding = report_of(cases.relay[2], X, z, flags, sets, waits).findings[0]
        assert (finding.check, finding.is_error) == (check, True)


def test_the_size_of_the_unified_buffer_is_an_option(cases):
    assert cases.large[1](248 << 10, ub_bytes=248 << 10).findings == ()
    assert report_of(cases.large[1], 248 << 10).findings[0].check == "capacity"


def then_ones(values):
    return np.concatenate([values, np.ones(256 - len(values))])


@pytest.mark.parametrize(
    ("call", "reference"),
    list(
        enumerate(
            [
                np.vectorize(math.erf),
                lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
                lambda x: x * x / (1 + np.exp(-1.5 * x)),
                lambda x: x**3,
                lambda x: np.fmod(x, 1),
                lambda x: x * x + 1,
                lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
                lambda x: x.cumsum(1),
                lambda x: x.cumsum(0),
                lambda x: then_ones(x.reshape(-1, 2).sum(1)),
                lambda x: then_ones(x.reshape(4, 64).sum(1)),
                np.transpose,
                lambda x: np.clip(np.rint(x.astype("float16")), -8, 7),
                np.floor,
                lambda x: abs(x) + 1,
                lambda x: then_ones(x[:, :13].ravel()),
                lambda x: np.sqrt(abs(x)) + 4,
                lambda x: then_ones(x.ravel()[1:80:2]),
            ]
        )
    ),
)
def test_library_calls(cases, call, reference):
    z = np.empty_like(X)
    cases.library[1](X, z, call, strict=True)
    assert np.allclose(z, reference(X.astype("float64").reshape(16, 16)).ravel(), 1e-5, 1e-5)


def test_tensors_are_printed(cases, capfd):
    cases.dump[1](np.float32([1, 2.5, 3]), partial_outputs=True)
    printed = [line.partition(" on core 0")[2] for line in capfd.readouterr().out.splitlines()]
    assert printed == [
        ", desc 5: int16_t [-7, -7, ?]",
        ": int16_t [-7]",
        ", desc 6: float [2.5, 3]",
    ]


PLAN = {"kind": 1, "factors": [0.5, 0.25], "range": {"low": -1, "high": 2}}


class Plan(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_uint8),
        ("factors", ctypes.c_double * 2),
        ("range", ctypes.c_int16 * 2),
    )


def test_numbers_and_structs_reach_the_kernel(cases):
    laid_out = Plan(1, (0.5, 0.25), (-1, 2))
    for plan in (PLAN, laid_out, bytes(laid_out), np.frombuffer(laid_out, np.dtype(Plan))):
        z = np.empty(5)
        cases.arguments[1](z, plan, plan, 0.1, 257.5, np.int64(255))
        assert z.tolist() == [-3.75, 3.75, float(np.float16(0.1)), 258, 255]


def test_lists_and_views_reach_the_kernel(cases):
    arrays = [np.zeros(shape, "float32") for shape in [(2, 3), (), (4,)]]
    cases.listed[1](arrays, 0, partial_outputs=True)
    assert [x.flat[0] for x in arrays] == [63, 13, 43]
    assert "the index is 3, expected 0 to 2" in str(report_of(cases.listed[1], arrays, 1))
    z = np.zeros((16, 32), "float32")
    cases.bound_copy[1](X[::-1], z[:, ::2])
    assert np.array_equal(z[:, ::2].ravel(), X[::-1]) and not z[:, 1::2].any()


Z, WIDE = np.zeros(5), np.arange(300, dtype="float32")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: m.missing, AttributeError, "no entry missing; it has arguments, bound"),
        (lambda m: m.keyed(X, X), TypeError, r"as in keyed\[8\]"),
        (lambda m: m.keyed[0](X, X), ValueError, "blocks is 0, expected 1 to 65535"),
        (lambda m: m.keyed[1](X), TypeError, "got 1 arguments, expected x, z"),
        (lambda m: m.keyed[1](X, 3), TypeError, "z is int, expected an array"),
        (lambda m: m.keyed[1](X, X.astype(">f4")), TypeError, "z has dtype >f4"),
        (lambda m: m.keyed[1](X, X, stict=True), TypeError, "'stict' is no option"),
        (lambda m: m.keyed[1](X, X, chip="310"), ValueError, "chip is '310'"),
        (
            lambda m: m.bound_copy[1](X, np.broadcast_to(-X, 256)),
            ValueError,
            "z, which is read-only",
        ),
        (lambda m: m.bound_copy[1](WIDE[:256], WIDE[44:]), ValueError, "x overlaps z in part"),
        (lambda m: m.arguments[1](X, PLAN, PLAN, 0, 0, 0), TypeError, "but points to double"),
        (lambda m: m.arguments[1]([Z], PLAN, PLAN, 0, 0, 0), TypeError, "z is list, expected an"),
        (lambda m: m.arguments[1](Z, PLAN, PLAN, 0, 0, 256), ValueError, "uint8_t cannot hold"),
        (lambda m: m.arguments[1](Z, PLAN, PLAN, 0, 0, 1.0), TypeError, "n is float"),
        (lambda m: m.arguments[1](Z, b"abc", PLAN, 0, 0, 0), ValueError, "the struct has 32"),
        (lambda m: m.arguments[1](Z, PLAN, {"low": 0}, 0, 0, 0), TypeError, "members low, high"),
    ],
)
def test_errors_name_the_cause(cases, call, error, words):
    with pytest.raises(error, match=words):
        call(cases)


def test_a_source_is_compiled_again_only_when_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = tmp_path / "it's ä folder with an error"
    folder.mkdir()
    source, header = folder / "k.cpp", folder / "value.h"
    source.write_text(
        '#include "value.h"\n'
        "#define DEFINE(n) __global__ void set_##n(int* z) { *z = VALUE + n; }\n"
        "DEFINE(7)\n"
    )

    def run():
        z = np.zeros(1, "int32")
        ascendc.load(source, defines={"STEP": 10}).set_7[1](z, partial_outputs=True)
        return z[0], {x.stat().st_mtime_ns for x in tmp_path.rglob("*.so")}

    header.write_text("#define VALUE STEP")
    first = run()
    monkeypatch.chdir(folder)
    assert first[0] == 17 and run() == first
    header.write_text("#define VALUE 2 * STEP")
    assert run()[0] == 27
    header.write_text("#define VALUE unknown\nint other = lost;")
    with pytest.raises(ascendc.CompileError, match=r"value\.h:2:.*error.*lost") as caught:
        run()
    assert "unknown" not in str(caught.value) and "unknown" in caught.value.output


def test_a_cache_that_is_damaged_or_shared_or_cannot_be_made(tmp_path, monkeypatch):
    source = tmp_path / "k.cpp"
    source.write_text("__global__ void seven(int* z) { *z = 7; }")

    def run(home):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / home))
        z = np.zeros(1, "int32")
        ascendc.load(source).seven[1](z, partial_outputs=True)
        assert z[0] == 7
        return list((tmp_path / home).rglob("*.so"))

    [library] = run("own")
    for home, mode in [("damaged", 0o700), ("shared", 0o777)]:
        copy = tmp_path / home / library.relative_to(tmp_path / "own")
        copy.parent.mkdir(parents=True)
        copy.parent.chmod(mode)
        copy.touch()
        assert run(home) == [copy] and (copy.stat().st_size > 0) == (home == "damaged")
    assert run("k.cpp") == []


def test_chevrons_and_templates(tmp_path):
    (tmp_path / "k.cpp").write_text(
        "template <class T> __global__ __aicore__ void halve(T* z) { *z /= 2; }\n"
        "void host(void* z, void* stream) { halve<int><<<1 << 2, nullptr, stream>>>(z); }\n"
    )
    z = np.float32([3])
    ascendc.load(tmp_path / "k.cpp")["halve<float>"][1](z, partial_outputs=True)
    assert z[0] == 1.5


def test_an_operator_project_defines_the_dtypes_and_the_tiling_struct():
    folder = CASES.parent
    scale = ascendc.load(folder / "scale_kernel.cc", tiling=folder / "scale_host.cc").scale
    for dtype in ("float32", "int32"):
        x, y = np.arange(12, dtype=dtype), np.empty(12, dtype)
        assert scale(x, y, attrs={"factors": [2, 5]}, cores=6).blocks == 3
        assert np.array_equal(y, 10 * x)
    scale[1](x, y, None, {"operatorType": 0, "shape": [0] * 3, "size": 12, "factors": [3, 1]})
    assert np.array_equal(y, 3 * x)
    with pytest.raises(TypeError, match="attrs lacks 'factors'"):
        scale(x, y)
    with pytest.raises(TypeError, match="y has dtype float32, expected int32"):
        scale(x, y.view("float32"))
    with pytest.raises(ValueError, match="the tiling function refused"):
        scale(x, y, attrs={"factors": [1]})
