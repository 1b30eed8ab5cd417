"""The faults that the chaos scenario injects into a deployment at intervals."""

import contextlib
import random
import shlex
import subprocess
from collections.abc import Iterator

import gevent
from gevent.event import Event

from worldloom import v1
from worldloom.client.errors import ApiError, NotFoundError
from worldloom_loadtest.results import Results
from worldloom_loadtest.target import Target


@contextlib.contextmanager
def disturbing(target: Target, results: Results, command: str | None, interval: float) -> Iterator[None]:
    """In each interval, run the command, or without one drain a busy worker for half of the interval.

    A disturbance that fails counts as an error of the run.
    """
    over = Event()
    task = gevent.spawn(_disturb, target, results, command, interval, over)
    try:
        yield
    finally:
        over.set()
        if command:
            task.kill()
        task.join()  # A drain is never cut off in mid-call, which could leave its worker drained for good.


def _disturb(target: Target, results: Results, command: str | None, interval: float, over: Event) -> None:
    chooser = random.Random(0)
    while not over.wait(interval / 2):
        results.disturbances.append(results.now)
        try:
            if command:
                subprocess.run(shlex.split(command), check=True)
                over.wait(interval / 2)
            else:
                _drain_one(target, chooser, interval / 2, over)
        except (ApiError, OSError, ValueError, subprocess.CalledProcessError) as error:
            results.errors[f"the disturbance failed: {error}"] += 1


def _drain_one(target: Target, chooser: random.Random, seconds: float, over: Event) -> None:
    workers = target.call("ListWorkers", v1.WorkerServiceStub, page_size=500).workers
    if not (busy := [worker.name for worker in workers if worker.sessions and not worker.draining]):
        return
    name = chooser.choice(busy)
    try:
        target.call("DrainWorker", v1.WorkerServiceStub, name=name)
        over.wait(seconds)
    finally:
        with contextlib.suppress(NotFoundError):  # An autoscaler has removed it.
            target.call("UndrainWorker", v1.WorkerServiceStub, name=name)
