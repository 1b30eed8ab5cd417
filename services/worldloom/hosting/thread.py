"""The one thread that builds a stage, serves its requests in order and expires its states. Both hosts use it."""

import contextlib
import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Reply, Request
from worldloom.contract.worker import Stage
from worldloom.telemetry import logs
from worldloom.telemetry.tracing import child_span

log = logging.getLogger(__name__)

# The thread calls this with each reply, and finally with None or an error.
Deliver = Callable[[Reply | StageError | None], None]

_IDLE_SECONDS = 0.25
_JOIN_SECONDS = 10.0


class StageThread:
    """Owns a stage, its thread and its queue of requests. `ready` resolves once the stage has been built."""

    def __init__(self, name: str, build: Callable[[], Stage]) -> None:
        self.ready: Future[None] = Future()
        self.ready.set_running_or_notify_cancel()
        self._requests: queue.SimpleQueue[tuple[Request, Deliver, str | None] | None] = queue.SimpleQueue()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, args=(build,), name=name, daemon=True)
        self._thread.start()

    def submit(self, request: Request, deliver: Deliver, traceparent: str | None = None) -> None:
        if self._stopping:
            deliver(_stopped())
        else:
            self._requests.put((request, deliver, traceparent))

    def stop(self) -> None:
        self._stopping = True
        self._requests.put(None)

    def join(self) -> None:
        """Wait for the thread to end, but only briefly, since one request can take minutes."""
        self._thread.join(_JOIN_SECONDS)

    def _run(self, build: Callable[[], Stage]) -> None:
        try:
            stage = build()
        except BaseException as error:
            self.ready.set_exception(error)
            return
        self.ready.set_result(None)
        while True:
            with contextlib.suppress(queue.Empty):
                if (item := self._requests.get(timeout=_IDLE_SECONDS)) is None:
                    return
                self._serve(stage, *item)
                del item  # A start image can be large.
            stage.expire()

    def _serve(self, stage: Stage, request: Request, deliver: Deliver, traceparent: str | None) -> None:
        logs.session.set(getattr(request, "session", None))
        try:
            if self._stopping:
                raise _stopped()
            with child_span(type(request).__name__, traceparent, stage=self._thread.name):
                for reply in stage.handle(request):
                    deliver(reply)
        except StageError as error:
            deliver(StageError(error.reason, str(error)))  # This copy has no traceback, whose frames hold tensors.
        except Exception:
            log.exception("%s failed", type(request).__name__)
            deliver(StageError(Code.INTERNAL, f"{type(request).__name__} failed; see the stage's log"))
        else:
            deliver(None)


def _stopped() -> StageError:
    return StageError(Code.UNAVAILABLE, "the stage is stopping")
