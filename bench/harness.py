"""What a suite declares, and how it is timed."""

import gc
import importlib
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import lanewise as lw
from bench.baseline import baseline

Call = Callable[[], object]

SHORTEST_SAMPLE = 2e-3  # Seconds. Quicker calls are repeated within a sample.
SETTLE = 0.01  # Seconds for a peer's spinning OpenMP workers to go to sleep.


@dataclass
class Contest:
    """The calls that one case times in alternation, on the same data."""

    ours: Call
    check: Callable[[], bool]  # Whether our result is right. It runs before any timing.
    peers: Mapping[str, Call | None] = field(default_factory=dict)  # None: not installed.
    bandwidth: Mapping[str, Call] = field(default_factory=dict)  # Loops from bench.bandwidth.
    others: Mapping[str, Call | None] = field(default_factory=dict)  # Reported, but no peers.
    settles: bool = True  # Whether the peers leave threads spinning, which must be waited out.
    notes: Mapping[str, object] = field(default_factory=dict)  # Further figures to report.


@dataclass
class Target:
    """Bounds on the geometric mean and on the worst of a group's ratios."""

    mean: float | None = None
    worst: float | None = None


@dataclass
class Group:
    """Cases that share targets. A case makes its data only when it is run."""

    title: str
    cases: Mapping[str, Callable[[], Contest]]
    against_bandwidth: Target = field(default_factory=Target)
    against_peer: Target = field(default_factory=Target)
    one_thread_only: bool = False
    several_threads_only: bool = False
    in_smoke_run: bool = True  # False for large cases of code that another group runs too.


def optional(name: str) -> ModuleType | None:
    """Import a peer, or return None if it is not installed."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def use_threads(threads: int) -> None:
    lw.set_num_threads(threads)
    for name in ("bench._loops", "torch", "numexpr"):
        if name in sys.modules:
            sys.modules[name].set_num_threads(threads)
    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(threads)
    if earlier := baseline():
        earlier.set_num_threads(threads)


def _time(call: Call, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats


def _sample(calls: Mapping[Any, Call], settle: bool, seconds: float) -> dict[Any, list[float]]:
    """Time the calls in turn, for about `seconds`: at least five rounds, or two if that is 0."""
    first = {}
    for key, call in calls.items():
        first[key] = _time(call, 1)
        if seconds and first[key] < 0.1:
            first[key] = _time(call, 1)
    samples: dict[Any, list[float]] = {key: [] for key in calls}
    deadline = time.perf_counter() + seconds
    for turn in range(41):
        if turn >= (5 if seconds else 2) and time.perf_counter() > deadline:
            break
        for key, call in calls.items():
            rivals = [first[other] for other in calls if other[0] == key[0]]
            if turn >= 2 and first[key] > max(0.1, 3 * min(rivals)):
                continue  # Slow, and far from being the fastest of its kind.
            if settle and key[0] != "bandwidth":
                time.sleep(SETTLE)  # A core is slow after a pause, so each side gets one.
            if seconds and first[key] < 5 * SHORTEST_SAMPLE:
                call()  # Everyone starts with the caches in their own steady state.
            samples[key].append(_time(call, max(1, int(SHORTEST_SAMPLE / first[key]))))
    return samples


def _against_fastest(samples: Mapping[str, list[float]], ours: list[float]) -> dict[str, Any]:
    """The ratio of medians, and as its spread the quartiles of the rounds' own ratios."""
    name = min(samples, key=lambda key: statistics.median(samples[key]))
    ratios = [theirs / mine for theirs, mine in zip(samples[name], ours, strict=False)]
    low, _, high = statistics.quantiles(ratios, method="inclusive")
    seconds = statistics.median(samples[name])
    ratio = seconds / statistics.median(ours)
    return {"name": name, "seconds": seconds, "ratio": ratio, "low": low, "high": high}


def measure(contest: Contest, threads: int, seconds: float, with_peers: bool) -> dict[str, Any]:
    use_threads(threads)
    if not contest.check():
        raise AssertionError("the result is wrong, so it was not timed")
    kinds = {"ours": {"lanewise": contest.ours}, "bandwidth": contest.bandwidth}
    if with_peers:
        kinds |= {"peers": contest.peers, "others": contest.others}
    calls = {(kind, name): call for kind, group in kinds.items() for name, call in group.items()}
    gc.collect()
    settle = threads > 1 and contest.settles and seconds > 0
    samples = _sample({key: call for key, call in calls.items() if call}, settle, seconds)

    ours = samples["ours", "lanewise"]
    row: dict[str, Any] = {"threads": threads, "seconds": statistics.median(ours)}
    for kind, column in (("bandwidth", "bandwidth"), ("peers", "peer")):
        rivals = {name: times for (k, name), times in samples.items() if k == kind}
        row[column] = _against_fastest(rivals, ours) if rivals else None
    for kind in ("peers", "others"):
        row[kind] = {name: statistics.median(t) for (k, name), t in samples.items() if k == kind}
    row["missing"] = [name for (_, name), call in calls.items() if call is None]
    row["notes"] = dict(contest.notes)
    return row
