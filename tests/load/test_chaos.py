"""However a chaos run ends, it leaves the deployment as it found it."""

import gevent
import pytest

from worldloom import v1
from worldloom_loadtest.chaos import disturbing
from worldloom_loadtest.results import Results


class SlowTarget:
    """One busy worker. Each call takes effect only at its end."""

    def __init__(self):
        self.begun, self.done = [], []

    def call(self, method, stub, **fields):
        self.begun.append(method)
        gevent.sleep(0.05)
        self.done.append(method)
        return v1.ListWorkersResponse(workers=[v1.Worker(name="workers/a", sessions=["sessions/a"])])


@pytest.mark.parametrize("during", ["ListWorkers", "DrainWorker", "UndrainWorker"])
def test_a_run_that_ends_in_the_middle_of_a_call_leaves_no_worker_drained(during):
    target, results = SlowTarget(), Results("chaos", "")
    with gevent.Timeout(30), disturbing(target, results, None, 0.02):
        while during not in target.begun:
            gevent.sleep(0.001)
    assert target.done == target.begun and target.done[-2:] == ["DrainWorker", "UndrainWorker"]
    assert not results.errors
