"""Running a job over many files on a Dask cluster."""

import importlib
import logging
import queue
import uuid
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import lanewise
from lanewise.cli._console import describe, say
from lanewise.cli._inputs import Task
from lanewise.cli._job import Job, Outcome
from lanewise.cli._workers import Call, with_second_tries
from lanewise.io.messages import need

_TASKS_PER_THREAD = 4
_QUIET_SECONDS = 2.0  # After so long without a result, the command checks that a worker is left.


def run_on_cluster(job: Job, tasks: Sequence[Task], address: str) -> Generator[Outcome, None, None]:
    distributed = need("distributed", "dask", "--scheduler")
    # The client would log a traceback for each failure that is reported below in one line.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot reach a Dask scheduler at {address}: {describe(error)}") from None
    with client:
        try:
            _check_versions(client)
            # This hides round trips, and shows a growing cluster that work waits.
            depth = max(1000, _TASKS_PER_THREAD * sum(client.nthreads().values()))
            yield from with_second_tries(partial(_submit, distributed, client), job, tasks, depth)
        except Exception as error:
            if client.status == "running" and not isinstance(error, (CancelledError, OSError)):
                raise
            raise OSError(f"lost the Dask cluster at {address}; run again to continue") from None


def _submit(
    distributed: Any, client: Any, call: Call, waiting: deque[Task], depth: int
) -> Generator[Outcome, None, list[Task]]:
    """Run `depth` tasks at a time. Returns those whose worker died."""
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    running: dict[Any, Task] = {}
    lost: list[Task] = []
    told = False
    while waiting or running:
        while waiting and len(running) < depth:
            source, target = task = waiting.popleft()
            # The workers have another working directory.
            paths = source.absolute(), target and target.absolute()
            key = f"lanewise-{uuid.uuid4().hex}"
            future = client.submit(_try_once, lanewise.__version__, key, call, *paths, key=key)
            running[future] = task
            future.add_done_callback(finished.put)
        future, outcome = _next_result(distributed, finished)
        if future is None:
            if client.nthreads():
                continue
            # Without a worker, Dask does not even report the task that killed the last one.
            if not waiting and all(client.get_metadata([f.key], False) for f in running):
                client.cancel(list(running))
                return [*lost, *running.values()]
            if not told:
                _say_waiting(client)
            told = True
            continue
        source, target = task = running.pop(future)
        told = False
        if outcome is None or isinstance(outcome, distributed.KilledWorker):
            lost.append(task)
        elif isinstance(outcome, Exception):
            yield Outcome.failure(source, target, outcome)
        else:
            yield replace(outcome, source=source, target=target)
    return lost


def _next_result(distributed: Any, finished: queue.SimpleQueue[Any]) -> tuple[Any, Any]:
    """Return a future with its result or its task's error, or None twice after a quiet while."""
    try:
        future = finished.get(timeout=_QUIET_SECONDS)
    except queue.Empty:
        return None, None
    try:
        return future, future.result(timeout=_QUIET_SECONDS)
    except Exception as error:
        if future.status == "error":
            return future, error
        if not isinstance(error, distributed.TimeoutError):
            raise  # The fault is the cluster's, not the file's.
    future.add_done_callback(finished.put)  # The worker may have died with the result.
    return None, None


def _say_waiting(client: Any) -> None:
    say("note", f"waiting for a worker to join {client.scheduler.address}")


def _try_once(
    version: str, name: str, call: Call, source: Path, target: Path | None
) -> Outcome | None:
    """Process a file on a worker, or return None if the task of this name has begun before.

    Dask repeats the task of a worker that dies, and a fatal file would kill a worker each time.
    """
    _require_version(version, {lanewise.__version__})  # This worker may have joined late.
    client = importlib.import_module("distributed").get_client()
    if client.get_metadata([name], False):
        return None
    client.set_metadata([name], True)  # The scheduler forgets this together with the task.
    try:
        return call(source, target)
    finally:
        lanewise.release_memory()  # Dask counts the idle pool, and pauses a worker that seems full.


def _check_versions(client: Any) -> None:
    # Dask pickles a local function by value, so it also runs where Lanewise is missing.
    def version() -> str:
        return str(importlib.import_module("lanewise").__version__)

    try:
        versions = {client.run_on_scheduler(version), *client.run(version).values()}
        if not client.nthreads():
            _say_waiting(client)
            # An adaptive cluster starts a worker only when a task waits.
            versions.add(client.submit(version, pure=False).result())
    except ImportError as error:
        raise ImportError(f"install Lanewise on the Dask scheduler and workers: {error}") from None
    _require_version(version(), versions)


def _require_version(ours: str, theirs: set[str]) -> None:
    if others := theirs - {ours}:
        raise ImportError(f"this is Lanewise {ours}, but the Dask cluster has {min(others)}")
