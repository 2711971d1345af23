"""Settings, threads, forks and memory."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import workload
from processes import run_python
from thread_watch import on_threads

import lanewise as lw


def test_import_is_light():
    code = "print([name for name in ('torch', 'matplotlib', 'ml_dtypes') if name in sys.modules])"
    assert run_python(code) == "[]"


def test_environment_overrides_the_defaults():
    code = """
        lw.compare(np.ones(3), 1)
        print(lw._core.take_last_kernel_isa(), lw.runtime_info()["isa"], lw.get_num_threads())
    """
    printed = run_python(code, LANEWISE_ISA="portable", LANEWISE_NUM_THREADS="5")
    assert printed == "portable portable 5"


@pytest.mark.parametrize(
    ("name", "value"),
    [("LANEWISE_ISA", "avx3"), ("LANEWISE_NUM_THREADS", "two"), ("LANEWISE_NUM_THREADS", "0")],
)
def test_an_unknown_setting_is_an_error(name, value):
    code = """
        try:
            lw.compare(np.ones(3), 1)
        except ValueError as error:
            print(error)
    """
    assert run_python(code, **{name: value}).startswith(f"{name}: '{value}' is no")


def test_thread_count(threads):
    lw.compare(np.ones(1 << 20), 1)
    assert lw.get_num_threads() == lw.runtime_info()["threads"] == threads
    for wrong in (-1, 1025, 2**40):
        with pytest.raises(ValueError, match="expected 1 to 1024"):
            lw.set_num_threads(wrong)


def test_the_default_follows_affinity():
    code = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); print(lw.get_num_threads())"
    assert run_python(code, OMP_NUM_THREADS="") == "1"


@pytest.mark.parametrize(
    ("openmp", "own", "expected"),
    [("3", "", 3), (" 5,2", "", 5), ("3", "4", 4), ("9999", "", 1024), ("x", "", 0), ("-1", "", 0)],
)
def test_the_default_follows_openmp(openmp, own, expected):
    def count(openmp):
        code = "print(lw.get_num_threads())"
        return int(run_python(code, OMP_NUM_THREADS=openmp, LANEWISE_NUM_THREADS=own))

    assert count(openmp) == (expected or count(""))


@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}], ids=str)
@pytest.mark.parametrize("cores", [1, 2])
def test_openmp_pins_only_its_own_threads(binding, cores):
    cpus = set(sorted(os.sched_getaffinity(0))[:cores])
    code = f"""
        import ctypes
        os.sched_setaffinity(0, {cpus})
        default = lw.get_num_threads()
        earlier = set(os.listdir("/proc/self/task"))
        ctypes.CDLL("libgomp.so.1")
        assert len(os.sched_getaffinity(0)) == 1 and lw.get_num_threads() == default
        lw.set_num_threads(2)
        lw._core.watch_threads(True)
        lw.compare(np.ones(1 << 20), 1)
        (worker,) = set(os.listdir("/proc/self/task")) - earlier
        assert os.sched_getaffinity(int(worker)) == {cpus}
    """
    run_python(code, OMP_NUM_THREADS="", **binding)


@pytest.mark.parametrize("index", range(7))
def test_the_gil_is_released(index):
    call = workload.calls(512)[index]
    call()
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: go.wait() and ran.append(True))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread now runs only if this one lets it.
    try:
        go.set()
        assert any(call() is not None and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_eight_callers_at_once(threads):
    calls = workload.calls(768)
    expected = workload.digest(calls)
    with on_threads(threads), ThreadPoolExecutor(8) as pool:
        assert list(pool.map(workload.digest, [calls] * 8)) == [expected] * 8


def test_fork_while_another_thread_is_inside_a_call():
    run_python("""
        import signal, workload
        from thread_watch import on_threads
        lw.set_num_threads(4)
        calls = workload.calls(768)
        expected = workload.digest(calls)
        stop = threading.Event()

        def keep_calling():
            while not stop.is_set():
                for call in calls:
                    call()

        thread = threading.Thread(target=keep_calling, daemon=True)
        thread.start()
        for _ in range(15):
            child = os.fork()
            if child == 0:
                signal.alarm(100)
                with on_threads(4):
                    assert workload.digest(calls) == expected
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
        thread.join()
    """)


@pytest.mark.parametrize("attempt", range(3))
def test_exit_while_calls_are_running(attempt):
    run_python("""
        import time, workload
        lw.set_num_threads(4)
        lw._core.watch_threads(True)

        def keep_calling(call):
            while True:
                call()

        for call in workload.calls(768):
            threading.Thread(target=keep_calling, args=[call], daemon=True).start()
        assert any(time.sleep(0.1) or lw._core.take_threads_that_ran() == 4 for _ in range(600))
        lw._core.watch_threads(False)
        time.sleep(0.1)
    """)


def test_a_memory_cap_gives_memory_errors_and_no_damage():
    code = """
        import resource, workload
        from thread_watch import on_threads
        lw.set_num_threads(4)
        calls = workload.calls(2048)
        failures = 0
        for spare in (0, 1, 2, 4, 8, 16, 32, 64):
            for call in calls:
                lw.release_memory()
                cap = workload.memory_status("VmSize") + (spare << 20) + (256 << 10)
                resource.setrlimit(resource.RLIMIT_AS, (cap, -1))
                try:
                    call()
                except MemoryError:
                    failures += 1
                resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
        with on_threads(4):
            after = workload.digest(calls)
        with on_threads(1):
            assert after == workload.digest(calls)
        print(failures)
    """
    assert int(run_python(code)) >= 7


def test_an_impossible_result_is_a_memory_error():
    with pytest.raises(MemoryError, match="cannot allocate 281474976710656 bytes"):
        lw.swap_last2_axes(np.broadcast_to(np.uint8(1), (1 << 24, 1 << 24)))


def test_no_call_leaks_memory():
    code = """
        import contextlib, ctypes, gc, workload

        def refused():
            with contextlib.suppress(ValueError):
                lw.compare(np.ones(2), np.ones(3))

        calls = [*workload.calls(8), refused]
        with contextlib.suppress(ImportError):
            import torch
            t = torch.ones(4, 4)
            calls.append(lambda: lw.swap_last2_axes(t))
            calls.append(lambda: lw.foreach_addcdiv([t], [t], [t], 0, out=[t]))

        class Heap(ctypes.Structure):
            _fields_ = [("counts", ctypes.c_int * 10)]

        libc = ctypes.CDLL(None)
        libc.mallinfo.restype = Heap
        gc.freeze()

        def growth(calls):
            used = []
            for _ in range(3):
                for call in calls * 1000:
                    call()
                gc.collect()
                counts = libc.mallinfo().counts  # Entries 4 and 7 are the bytes in use.
                used.append([counts[4] + counts[7], workload.memory_status("VmRSS")])
            return np.diff(used, axis=0).min(axis=0)  # Python may enlarge one of its tables once.

        print(*growth(calls), growth([lambda: libc.malloc(1)])[0])
    """
    heap, resident, least_leak = map(int, run_python(code, PYTHONMALLOC="malloc").split())
    assert heap < 8000 < least_leak
    assert resident < 1 << 19  # A page that one call maps and keeps would make 4 MB.


def test_dropped_results_are_pooled_until_released():
    lw.release_memory()
    lw.swap_last2_axes(np.ones((1024, 1024)))
    assert lw.release_memory() >= 8 << 20
    assert lw.release_memory() == 0


@pytest.mark.parametrize("l2", [512 << 10, 1 << 20], ids=["at four places", "with prefetching"])
def test_both_ways_of_reading_from_memory_are_right(l2, isa, threads, tiny_caches):
    lw._core.exchange_cache_sizes(32 << 10, l2, 8 << 10)
    a, b, c = np.random.default_rng(0).random((3, 150_001), np.float32) + 1
    assert np.array_equal(lw.compare(a, b, "lt"), a < b)
    assert np.array_equal(lw.compare(a[::3], 1.5, "lt"), a[::3] < 1.5)
    bits = np.packbits(a[1:] < 1.5, bitorder="little")
    assert np.array_equal(lw.compare(a[1:], 1.5, "lt", mode="bit"), bits)
    assert np.array_equal(lw.foreach_addcdiv([a], [b], [c], 0.5)[0], a + b / c * np.float32(0.5))
