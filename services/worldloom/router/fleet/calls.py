"""One world's calls to workers, and how long it waits for them."""

import time
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Description, Reply, Request
from worldloom.contract.worker import ReplyT
from worldloom.router.fleet.worker import Hung, WorkerHandle

# Deadlines, in seconds from now, of work that has no frame to meet. A real-time chunk's is always nearer.
URGENT, UNHURRIED = 1.0, 5.0


class AdaptiveTimeout:
    """Starts from an estimate, and learns that a worker is slow and not hung."""

    def __init__(self, estimate: Callable[[], float]) -> None:
        self._estimate = estimate
        self._seen: deque[float] = deque([0.0], maxlen=64)
        self._timeouts = 0

    @property
    def seconds(self) -> float:
        return max(self._estimate(), 3 * max(self._seen)) * 4**self._timeouts

    def answered_in(self, seconds: float) -> None:
        self._seen.append(seconds)

    def ran_out(self) -> None:
        self._timeouts += 1

    def made_progress(self) -> None:
        self._timeouts = 0


class RemoteStage:
    """A Worker, as one world sees it."""

    def __init__(self, lane: WorkerHandle, patience: AdaptiveTimeout) -> None:
        self.lane = lane
        self.name = lane.name
        self.waited = 0.0  # for its turn, in the last call
        self.took = 0.0  # from then on
        self._patience = patience

    @property
    def description(self) -> Description:
        assert self.lane.description
        return self.lane.description

    async def ask(self, request: Request, expected: type[ReplyT], deadline: float | None = None) -> ReplyT:
        for reply in await self.run(request, deadline):
            if isinstance(reply, expected):
                return reply
        raise StageError(Code.INTERNAL, f"the {self.lane.stage} did not answer {type(request).__name__}")

    async def call(
        self, request: Request | Callable[[], Request], deadline: float | None = None, chunks: float = 1
    ) -> AsyncGenerator[Reply, None]:
        """`chunks` is how many chunks' worth of work the request is."""
        asked = began = time.monotonic()

        def make() -> Request:
            nonlocal began
            began = time.monotonic()
            return request() if callable(request) else request

        deadline = asked + UNHURRIED if deadline is None else deadline
        try:
            async with aclosing(self.lane.call(make, deadline, self._patience.seconds * chunks)) as replies:
                async for reply in replies:
                    yield reply
        except Hung:
            self._patience.ran_out()
            raise
        self.waited, self.took = began - asked, time.monotonic() - began
        self._patience.answered_in(self.took / chunks)

    async def run(
        self, request: Request | Callable[[], Request], deadline: float | None = None, chunks: float = 1
    ) -> list[Reply]:
        return [reply async for reply in self.call(request, deadline, chunks)]
