"""Running a job over many files on a Dask cluster."""

from __future__ import annotations

import importlib
import logging
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any

import lanewise
from lanewise.cli._console import describe, say
from lanewise.cli._inputs import Task
from lanewise.cli._job import KILLED, Job, Outcome
from lanewise.io._request import need

_Call = Callable[[Path, Path | None], Outcome]
_TASKS_PER_THREAD = 4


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
            _check_versions(client, address)
            yield from _submit_all(distributed, client, job, tasks)
        except Exception as error:
            if client.status == "running" and not isinstance(error, (CancelledError, OSError)):
                raise
            raise OSError(f"lost the Dask cluster at {address}; run again to continue") from None


def _submit_all(
    distributed: Any, client: Any, job: Job, tasks: Sequence[Task]
) -> Iterator[Outcome]:
    def work_through(
        call: _Call, waiting: deque[Task], depth: int
    ) -> Generator[Outcome, None, list[Task]]:
        """Run `depth` tasks at a time. Returns those whose worker died."""
        finished = distributed.as_completed(loop=client.loop)
        running: dict[Any, Task] = {}
        lost = []
        while waiting or running:
            while waiting and len(running) < depth:
                source, target = task = waiting.popleft()
                # The workers have another working directory.
                paths = source.absolute(), target and target.absolute()
                key = f"lanewise-{uuid.uuid4().hex}"
                future = client.submit(_try_once, lanewise.__version__, key, call, *paths, key=key)
                running[future] = task
                finished.add(future)
            future = next(finished)
            source, target = task = running.pop(future)
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                outcome = None
            except Exception as error:
                if future.status != "error":  # The fault is the cluster's, not the file's.
                    raise
                outcome = Outcome.failure(source, target, describe(error))
            if outcome is None:
                lost.append(task)
            else:
                yield replace(outcome, source=source, target=target)
        return lost

    # The queue is deep enough to hide round trips, and to show a growing cluster that work waits.
    depth = max(1000, _TASKS_PER_THREAD * sum(client.nthreads().values()))
    suspects = yield from work_through(job, deque(tasks), depth)
    # A worker may hold several files. Only one that kills a worker alone has failed. This try never
    # skips a file, since the first may have written its result.
    for task in (yield from work_through(job.run, deque(suspects), 1)):
        yield Outcome.failure(*task, KILLED)


def _try_once(
    version: str, name: str, call: _Call, source: Path, target: Path | None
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


def _check_versions(client: Any, address: str) -> None:
    # Dask pickles a local function by value, so it also runs where Lanewise is missing.
    def version() -> str:
        return str(importlib.import_module("lanewise").__version__)

    try:
        versions = {client.run_on_scheduler(version), *client.run(version).values()}
        if not client.nthreads():
            say("note", f"waiting for a worker to join {address}")
            # An adaptive cluster starts a worker only when a task waits.
            versions.add(client.submit(version, pure=False).result())
    except ImportError as error:
        raise ImportError(f"install Lanewise on the Dask scheduler and workers: {error}") from None
    _require_version(version(), versions)


def _require_version(ours: str, theirs: set[str]) -> None:
    if others := theirs - {ours}:
        raise ImportError(f"this is Lanewise {ours}, but the Dask cluster has {min(others)}")
