"""How the GPU benchmark times its calls."""

import statistics
import time
from collections.abc import Callable

import torch

from bench.harness import Call

ROUNDS = 9
BURST = 10  # The number of calls between two events.


def burst_seconds(call: Call) -> float:
    """Return the stream's time for each of several calls, with any gaps that the host leaves."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()
    start.record()
    for _ in range(BURST):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / BURST


def wall_seconds(call: Call) -> float:
    """Return the time from one call to its finished result."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def medians(calls: list[Call], timer: Callable[[Call], float], rounds: int) -> list[float]:
    samples = [[timer(call) for call in calls] for _ in range(1 + rounds)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def as_graph(call: Call) -> Call:
    """Capture a call in a CUDA graph, and return a function that replays it.

    The graph holds only addresses, so the caller keeps ``call`` and with it the tensors.
    """
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # PyTorch asks for a first run on a stream of its own.
        call()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def verdict(met: bool, target: str) -> str:
    return f"{target}: {'met' if met else 'missed'}"
