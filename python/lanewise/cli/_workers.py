"""Running a job over many files: in this process, in a pool of processes, or on a Dask cluster."""

from __future__ import annotations

import importlib
import logging
import multiprocessing
import os
import signal
import threading
import uuid
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from itertools import islice
from typing import Any

from lanewise import get_num_threads, set_num_threads
from lanewise.cli._console import describe, need, say
from lanewise.cli._inputs import Task
from lanewise.cli._job import Job, Outcome

# Tasks are handed out a few at a time, so that memory does not grow with the data set.
_TASKS_PER_WORKER = 4


def run_locally(job: Job, tasks: Sequence[Task], jobs: int | None) -> Generator[Outcome]:
    workers = min(jobs or get_num_threads(), len(tasks))
    if workers <= 1:
        yield from (job(*task) for task in tasks)
        return
    waiting = deque(tasks)
    while waiting:
        suspects = yield from _run_pool(job, waiting, workers)
        # A worker died and took the pool with it. Only the file that does so alone has failed.
        for task in suspects:
            if (yield from _run_pool(job, deque([task]), 1)):
                yield Outcome.failure(*task, "its worker was killed, perhaps for lack of memory")


def _run_pool(job: Job, waiting: deque[Task], workers: int) -> Generator[Outcome, None, list[Task]]:
    """Work through `waiting`. If a worker dies, stop and return the tasks that were under way."""
    threads = max(1, get_num_threads() // workers)
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _start_worker, (threads,))
    running: dict[Future[Outcome], Task] = {}
    try:
        while waiting or running:
            while waiting and len(running) < workers * _TASKS_PER_WORKER:
                running[pool.submit(job, *waiting[0])] = waiting[0]
                waiting.popleft()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                error = future.exception()
                if isinstance(error, BrokenProcessPool):
                    raise error
                task = running.pop(future)
                yield Outcome.failure(*task, describe(error)) if error else future.result()
    except BrokenProcessPool:
        pass
    finally:
        pool.shutdown(cancel_futures=True)
    return list(running.values())


def _start_worker(threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    set_num_threads(threads)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def run_on_cluster(job: Job, tasks: Sequence[Task], address: str) -> Generator[Outcome]:
    distributed = need("distributed", "dask", "--scheduler")
    # The client would log a traceback for each failure that is reported below in one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot reach a Dask scheduler at {address}: {describe(error)}") from None
    with client:
        try:
            if not client.nthreads():
                say("note", f"waiting for a worker to join {address}")
                client.wait_for_workers(1)
            _check_versions(client)
            yield from _submit_all(client, distributed.as_completed(loop=client.loop), job, tasks)
        except Exception as error:
            if client.status == "running" and not isinstance(error, (CancelledError, OSError)):
                raise
            raise OSError(f"lost the Dask cluster at {address}; run again to continue") from None


def _submit_all(client: Any, finished: Any, job: Job, tasks: Sequence[Task]) -> Iterator[Outcome]:
    waiting = iter(tasks)
    running = {}

    def submit(count: int) -> None:
        for source, target in islice(waiting, count):
            paths = source.absolute(), target and target.absolute()  # workers run elsewhere
            future = client.submit(job, *paths, key=f"voxelize-{uuid.uuid4().hex}")
            running[future] = (source, target)
            finished.add(future)

    # Deep enough to hide the round trips, and to show a growing cluster that there is work.
    submit(max(1000, _TASKS_PER_WORKER * sum(client.nthreads().values())))
    for future in finished:
        source, target = running.pop(future)
        if future.status == "error":  # whatever a worker raised, or its death
            yield Outcome.failure(source, target, describe(future.exception()))
        else:
            yield replace(future.result(), source=source, target=target)
        submit(1)


def _check_versions(client: Any) -> None:
    def version() -> str:  # a local function travels whole, so it runs where Lanewise is missing
        return str(importlib.import_module("lanewise").__version__)

    try:
        versions = {client.run_on_scheduler(version), *client.run(version).values()}
    except ImportError as error:
        raise ImportError(f"install Lanewise on the Dask scheduler and workers: {error}") from None
    if others := versions - {version()}:
        raise ImportError(f"this is Lanewise {version()}, but the Dask cluster has {min(others)}")
