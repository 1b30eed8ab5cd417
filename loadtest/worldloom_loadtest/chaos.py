"""The faults that the chaos scenario injects into a deployment at intervals."""

import contextlib
import random
import shlex
import subprocess
import time

from worldloom import v1
from worldloom.client.errors import ApiError, NotFoundError
from worldloom_loadtest.results import Results
from worldloom_loadtest.target import Target


def disturb(target: Target, results: Results, command: str | None, interval: float) -> None:
    """In each interval, run the command, or without one drain a busy worker for half of the interval.

    A disturbance that fails counts as an error of the run.
    """
    chooser = random.Random(0)
    while True:
        time.sleep(interval / 2)
        results.disturbances.append(results.now)
        try:
            if command:
                subprocess.run(shlex.split(command), check=True)
                time.sleep(interval / 2)
            else:
                _drain_one(target, chooser, interval / 2)
        except (ApiError, OSError, ValueError, subprocess.CalledProcessError) as error:
            results.errors[f"the disturbance failed: {error}"] += 1


def _drain_one(target: Target, chooser: random.Random, seconds: float) -> None:
    workers = target.call("ListWorkers", v1.WorkerServiceStub, page_size=500).workers
    if not (busy := [worker.name for worker in workers if worker.sessions and not worker.draining]):
        return
    name = chooser.choice(busy)
    try:
        target.call("DrainWorker", v1.WorkerServiceStub, name=name)
        time.sleep(seconds)
    finally:
        with contextlib.suppress(NotFoundError):  # An autoscaler has removed it.
            target.call("UndrainWorker", v1.WorkerServiceStub, name=name)
