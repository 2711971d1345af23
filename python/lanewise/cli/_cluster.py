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

from lanewise.cli._console import describe, say
from lanewise.cli._inputs import Task
from lanewise.cli._job import KILLED, Job, Outcome
from lanewise.io._request import need

_Step = tuple[Callable[[Path, Path | None], Outcome | None], Task]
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
            if not client.nthreads():
                say("note", f"waiting for a worker to join {address}")
                client.wait_for_workers(1)
            _check_versions(client)
            yield from _submit_all(distributed, client, job, tasks)
        except Exception as error:
            if client.status == "running" and not isinstance(error, (CancelledError, OSError)):
                raise
            raise OSError(f"lost the Dask cluster at {address}; run again to continue") from None


def _submit_all(
    distributed: Any, client: Any, job: Job, tasks: Sequence[Task]
) -> Iterator[Outcome]:
    """Check each file, and then process it in a task of its own.

    Dask repeats the tasks of a worker that dies. If one task did both, its repeat would find its
    own result and call the file skipped.
    """

    def work_through(waiting: deque[_Step], depth: int) -> Generator[Outcome, None, list[_Step]]:
        """Run `depth` steps at a time. Returns those that Dask blames for a worker's death."""
        finished = distributed.as_completed(loop=client.loop)
        running: dict[Any, _Step] = {}
        blamed = []
        while waiting or running:
            while waiting and len(running) < depth:
                call, (source, target) = step = waiting.popleft()
                # The workers have another working directory.
                paths = source.absolute(), target and target.absolute()
                future = client.submit(call, *paths, key=f"lanewise-{uuid.uuid4().hex}")
                running[future] = step
                finished.add(future)
            future = next(finished)
            _, (source, target) = step = running.pop(future)
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                blamed.append(step)
                continue
            except Exception as error:
                if future.status != "error":  # The fault is the cluster's, not the file's.
                    raise
                outcome = Outcome.failure(source, target, describe(error))
            if outcome is None:
                waiting.appendleft((job.run, (source, target)))
            else:
                yield replace(outcome, source=source, target=target)
        return blamed

    steps: deque[_Step] = deque(
        (job.check if task[1] and not job.force else job.run, task) for task in tasks
    )
    # The queue is deep enough to hide round trips, and to show a growing cluster that work waits.
    depth = max(1000, _TASKS_PER_THREAD * sum(client.nthreads().values()))
    suspects = yield from work_through(steps, depth)
    # Dask blames every task that a dead worker held. Only a file that kills one alone has failed.
    for _, task in (yield from work_through(deque(suspects), 1)):
        yield Outcome.failure(*task, KILLED)


def _check_versions(client: Any) -> None:
    # Dask pickles a local function by value, so it also runs where Lanewise is missing.
    def version() -> str:
        return str(importlib.import_module("lanewise").__version__)

    try:
        versions = {client.run_on_scheduler(version), *client.run(version).values()}
    except ImportError as error:
        raise ImportError(f"install Lanewise on the Dask scheduler and workers: {error}") from None
    if others := versions - {version()}:
        raise ImportError(f"this is Lanewise {version()}, but the Dask cluster has {min(others)}")
