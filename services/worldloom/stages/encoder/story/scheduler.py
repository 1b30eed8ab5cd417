"""The stage's side of story tasks. Nothing here waits for the process that runs them."""

import logging
import os
import queue
import socket
import subprocess
import sys
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import TaskState
from worldloom.contract.tasks import Ability, StoryTask
from worldloom.stage_options import StageOptions
from worldloom.stages.encoder.story.model_store import ModelStore, check_url
from worldloom.stages.encoder.story.protocol import TaskFailure

log = logging.getLogger(__name__)

PROGRAM = (sys.executable, "-P", "-m", "worldloom.stages.encoder.story.process")
MAX_TASKS = 256
UNPOLLED_SECONDS = 10.0
MISSING_SECONDS = 30.0  # for which a model that would not load is not tried again
_STDERR = 2


@dataclass
class _PendingTask:
    """The latest state of a task whose outcome the router has not yet collected."""

    needs: str
    state: TaskState | TaskFailure = field(default_factory=TaskState)
    polled: float = field(default_factory=time.monotonic)


class TaskScheduler:
    """Hands tasks to the process that runs them. It owns that process, and each task's state until it is polled."""

    def __init__(self, options: StageOptions) -> None:
        check_url(options.director_url)
        self._options = options
        self.models = ModelStore(options)
        self._abilities, self._checked = self.models.abilities(), time.monotonic()
        self._missing: dict[str, tuple[float, str]] = {}  # until when, and why
        self._pending: dict[str, _PendingTask] = {}
        self._process: _Process | None = None

    def abilities(self) -> dict[str, Ability]:
        now = time.monotonic()
        if now - self._checked > MISSING_SECONDS and not all(each.available for each in self._abilities.values()):
            self._abilities, self._checked = self.models.abilities(), now  # A download may have finished.
        return self._abilities | {
            name: Ability(False, why) for name, (until, why) in self._missing.items() if until > now
        }

    def start(self, name: str, task: StoryTask) -> None:
        if not (ability := self.abilities()[task.needs]).available:
            raise StageError(Code.MISSING, f"this server has no {task.needs} model: {ability.detail}")
        if len(self._pending) >= MAX_TASKS:
            raise StageError(Code.OUT_OF_MEMORY, "the encoder has too much slow work waiting; try again")
        self._collect()
        self._process = self._process or _Process(self._options)
        self._pending[name] = _PendingTask(task.needs)
        self._process.outbox.put((name, task))

    def poll(self, name: str) -> TaskState:
        self._collect()
        if (pending := self._pending.get(name)) is None:
            raise StageError(Code.NO_STATE, "the encoder has lost this task")
        pending.polled = time.monotonic()
        if isinstance(state := pending.state, TaskFailure):
            del self._pending[name]
            raise StageError(state.reason, state.message)
        if state.outcome is not None:
            del self._pending[name]
        return state

    def expire(self) -> None:
        self._collect()
        for name, pending in list(self._pending.items()):
            if time.monotonic() - pending.polled > UNPOLLED_SECONDS and self._process:
                del self._pending[name]
                self._process.outbox.put((name, None))

    def _collect(self) -> None:
        while self._process and not self._process.inbox.empty():
            if (news := self._process.inbox.get()) is None:
                log.warning("the process of the encoder's pretrained models has ended, and will start again")
                self._process, self._pending = None, {}
            elif pending := self._pending.get(news[0]):
                pending.state = state = news[1]
                if isinstance(state, TaskFailure) and state.reason is Code.MISSING:
                    self._missing[pending.needs] = time.monotonic() + MISSING_SECONDS, state.message


class _Process:
    """The running process, and the threads that carry its messages. It ends by itself when its socket closes."""

    def __init__(self, options: StageOptions) -> None:
        self.outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.inbox: queue.SimpleQueue[tuple[str, TaskState | TaskFailure] | None] = queue.SimpleQueue()
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [*PROGRAM, str(theirs.fileno()), str(log.getEffectiveLevel())],
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "OMP_NUM_THREADS": str(options.story_threads)},
                # Ctrl-C reaches only the host. A new session would do that too, but Linux would then ignore `nice`.
                process_group=0,
            )
        self.pid, link = process.pid, Connection(ours.detach())
        self.outbox.put(options)
        threading.Thread(target=_send, args=(link, self.outbox), daemon=True).start()
        threading.Thread(target=_receive, args=(link, self.inbox), daemon=True).start()
        weakref.finalize(self, _stop, process, self.outbox)


def _send(link: Connection, outbox: queue.SimpleQueue[object]) -> None:
    with suppress(OSError):
        while (message := outbox.get()) is not None:
            link.send(message)


def _receive(link: Connection, inbox: queue.SimpleQueue) -> None:
    with suppress(EOFError, OSError):
        while True:
            inbox.put(link.recv())
    inbox.put(None)


def _stop(process: subprocess.Popen[bytes], outbox: queue.SimpleQueue[object]) -> None:
    outbox.put(None)
    process.kill()
    process.wait()
