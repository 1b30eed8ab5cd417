"""The program that runs story tasks. Its arguments are the descriptor of its socket to the stage, and a log level."""

import logging
import os
import signal
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection

from worldloom.contract.errors import Code
from worldloom.contract.messages import TaskState
from worldloom.contract.tasks import ABILITIES, StoryTask
from worldloom.stages.encoder.story.model_store import MissingModelError
from worldloom.stages.encoder.story.protocol import TaskFailure
from worldloom.telemetry.logs import set_up_logs
from worldloom.world.errors import InputError, WorldloomError

log = logging.getLogger("worldloom.stages.encoder.story")

NICENESS = 15
ENDPOINT_CALLS = 32  # at once


def serve(link: Connection) -> None:
    from worldloom.stages.encoder.story.runner import TaskRunner  # torch takes seconds, which should be at low priority

    options, sending = link.recv(), threading.Lock()
    runner, running = TaskRunner(options), dict[str, Future[None]]()
    # Each ability has its own queue, so that a long look at an image holds up no conversation.
    pools = {
        name: ThreadPoolExecutor(ENDPOINT_CALLS if name == "director" and options.director_url else 1)
        for name in ABILITIES
    }

    def run(name: str, task: StoryTask) -> None:
        def report(state: TaskState | TaskFailure) -> None:
            with sending, suppress(OSError):
                link.send((name, state))

        try:
            report(TaskState(runner.do(task, report)))
        except Exception as error:
            report(_failure(task, error))

    while True:
        name, task = link.recv()
        running = {other: future for other, future in running.items() if not future.done()}
        if task is not None:
            if loading := runner.loading(task):  # The task will wait for that model to load.
                with sending:
                    link.send((name, loading))
            running[name] = pools[task.needs].submit(run, name, task)
        elif name in running:
            running[name].cancel()


def _failure(task: StoryTask, error: Exception) -> TaskFailure:
    if isinstance(error, InputError):
        return TaskFailure(Code.INVALID, str(error))
    if isinstance(error, WorldloomError):
        log.warning("%s", error, exc_info=log.isEnabledFor(logging.DEBUG))
        return TaskFailure(Code.MISSING if isinstance(error, MissingModelError) else Code.INTERNAL, str(error))
    log.error("%s failed", type(task).__name__, exc_info=error)
    message = f"the {task.needs} model failed with {type(error).__name__}; see the encoder's log"
    return TaskFailure(Code.INTERNAL, message)


if __name__ == "__main__":
    os.nice(NICENESS)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A service manager signals every process, but the host must drain.
    set_up_logs(int(sys.argv[2]), text="%(levelname)s encoder tasks: %(message)s")
    try:
        with suppress(EOFError, ConnectionError):  # The stage has gone.
            serve(Connection(int(sys.argv[1])))
    except Exception:
        log.exception("it could not go on")
    os._exit(0)  # without waiting for tasks that nobody wants
