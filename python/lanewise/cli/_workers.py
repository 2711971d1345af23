"""Running a job over many files on this machine.

The standard pools do not fit: they queue files that Ctrl-C cannot take back, and they cannot tell
which file a dead worker held. Here each worker holds one file at a time.
"""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from lanewise import get_num_threads, release_memory, set_num_threads
from lanewise.cli._inputs import Task
from lanewise.cli._interrupts import unwind
from lanewise.cli._job import Job, Outcome
from lanewise.cli._memory import may_reach_a_limit, most_workers

Call = Callable[[Path, Path | None], Outcome]
# A pool works through the tasks, so many at a time, and returns those whose worker died.
Pool = Callable[[Call, deque[Task], int], Generator[Outcome, None, list[Task]]]

_KILLED = "its worker was killed, perhaps for lack of memory"
_CLEANUP_SECONDS = 1.0  # A stopped worker has this long to remove its unfinished file.


def run_locally(
    job: Job, tasks: Sequence[Task], jobs: int | None
) -> Generator[Outcome, None, None]:
    workers = min(jobs or min(get_num_threads(), most_workers()), len(tasks))
    if workers <= 1 and not any(may_reach_a_limit(source) for source, _ in tasks):
        yield from (job(*task) for task in tasks)
    else:
        yield from with_second_tries(_run_pool, job, tasks, workers)


def with_second_tries(
    pool: Pool, job: Job, tasks: Sequence[Task], at_once: int
) -> Generator[Outcome, None, None]:
    # Memory may have run out because of the other files, so a file gets a second try alone. That
    # try never skips it, since the first may have written the result.
    for task in (yield from pool(job, deque(tasks), at_once)):
        if (yield from pool(partial(job, again=True), deque([task]), 1)):
            yield Outcome.failure(*task, _KILLED)


def run_apart(call: Call, task: Task) -> Outcome:
    """Process one file in a worker, so that this process can report it if that one is killed."""
    (outcome,) = list(_run_pool(call, deque([task]), 1)) or [Outcome.failure(*task, _KILLED)]
    if outcome.error:
        raise ValueError(outcome.error)
    return outcome


def _run_pool(
    call: Call, waiting: deque[Task], workers: int
) -> Generator[Outcome, None, list[Task]]:
    """Work through `waiting`. Returns the tasks whose worker died."""
    threads = max(1, get_num_threads() // workers)
    processes: list[BaseProcess] = []
    idle: list[Any] = []
    running: dict[Any, Task] = {}
    lost = []
    try:
        while waiting or running:
            while waiting and len(running) < workers:
                pipe = idle.pop() if idle else _start_worker(call, threads, processes)
                running[pipe] = task = waiting.popleft()
                with contextlib.suppress(OSError):  # A dead worker is noticed below.
                    pipe.send(task)
            ready: list[Any] = wait(list(running))
            for pipe in ready:
                task = running.pop(pipe)
                try:
                    outcome = pipe.recv()
                except (EOFError, OSError):
                    lost.append(task)
                else:
                    idle.append(pipe)
                    yield outcome
    finally:
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + _CLEANUP_SECONDS
        for process in processes:
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
            process.join()
    return lost


def _start_worker(call: Call, threads: int, processes: list[BaseProcess]) -> Connection:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(call, theirs, threads), daemon=True)
    # Ctrl-C is for the parent to handle, so the worker inherits a mask that blocks it from its
    # first instruction on. Starting the tracker would clear that mask, and therefore comes first.
    resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        process.start()
        processes.append(process)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
    return ours


def _serve(call: Call, pipe: Connection, threads: int) -> None:
    set_num_threads(threads)
    with contextlib.suppress(RuntimeError):  # A memory limit may leave no room for a thread.
        threading.Thread(target=_exit_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, OSError, SystemExit):
        while task := pipe.recv():
            if may_reach_a_limit(task[0]):
                release_memory()
            # While a file is under way, being stopped unwinds the stack, which removes its output.
            signal.signal(signal.SIGTERM, lambda *_: unwind(SystemExit(1)))
            try:
                outcome = call(*task)
            except Exception as error:
                outcome = Outcome.failure(task[0], task[1], error)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            pipe.send(outcome)
    os._exit(0)  # Nothing is left to save, and an orderly exit would only delay the parent.


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
