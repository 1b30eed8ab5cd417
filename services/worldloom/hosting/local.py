"""A stage in this process, on a thread of its own."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Callable

from worldloom.contract.errors import StageError
from worldloom.contract.messages import Reply, Request
from worldloom.contract.worker import Stage
from worldloom.hosting.thread import StageThread
from worldloom.telemetry.tracing import traceparent


class LocalWorker:
    """The router's client for a stage in its own process. It passes requests to the stage's thread."""

    def __init__(self, name: str, thread: StageThread) -> None:
        self.name = f"{name}-{uuid.uuid4().hex[:8]}"  # The name is unique, as no other router shares this worker.
        self._thread = thread

    async def call(self, request: Request) -> AsyncGenerator[Reply, None]:
        loop = asyncio.get_running_loop()
        outcomes: asyncio.Queue[Reply | StageError | None] = asyncio.Queue()

        def deliver(outcome: Reply | StageError | None) -> None:
            with contextlib.suppress(RuntimeError):  # The loop may have closed since.
                loop.call_soon_threadsafe(outcomes.put_nowait, outcome)

        self._thread.submit(request, deliver, traceparent())
        while (outcome := await outcomes.get()) is not None:
            if isinstance(outcome, StageError):
                raise outcome
            yield outcome


@contextlib.asynccontextmanager
async def local_worker(name: str, build: Callable[[], Stage]) -> AsyncIterator[LocalWorker]:
    thread = StageThread(name, build)
    try:
        await asyncio.wrap_future(thread.ready)
        yield LocalWorker(name, thread)
    finally:
        thread.stop()
        await asyncio.to_thread(thread.join)
