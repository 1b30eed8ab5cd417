"""The way to one worker: earliest deadline first, with a limit on silence and a record of its health."""

import asyncio
import heapq
import itertools
import logging
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Close, Describe, Description, KeepAlive, Reply, Request, Status
from worldloom.contract.roster import Pool
from worldloom.contract.worker import StageClient
from worldloom.router.fleet.sizing import PATIENCE, expected_seconds
from worldloom.router.waiting import wait_for_event

log = logging.getLogger(__name__)

PROBE_SECONDS = 1.0
BUSY_PROBE_SECONDS = 2.0  # while it answers other requests, only to keep its states alive
RETRY_SECONDS = 0.25


class Hung(StageError):
    def __init__(self, message: str) -> None:
        super().__init__(Code.UNAVAILABLE, message)


class Absent(StageError):
    """The worker was already known to be away, so nothing was asked of it."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.UNAVAILABLE, message)


class DeadlineLock:
    """A lock that goes to the waiter with the earliest deadline."""

    def __init__(self) -> None:
        self._busy = False
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    def __len__(self) -> int:
        return self._busy + len(self._waiting)

    @asynccontextmanager
    async def turn(self, deadline: float) -> AsyncIterator[None]:
        if self._busy:
            called = asyncio.get_running_loop().create_future()
            heapq.heappush(self._waiting, (deadline, next(self._arrivals), called))
            try:
                await called
            except asyncio.CancelledError:
                if not called.cancelled():
                    self._pass_on()
                raise
        self._busy = True
        try:
            yield
        finally:
            self._pass_on()

    def _pass_on(self) -> None:
        while self._waiting:
            called = heapq.heappop(self._waiting)[2]
            if not called.cancelled():
                called.set_result(None)
                return
        self._busy = False


class WorkerHandle:
    def __init__(self, pool: Pool, worker: StageClient, stage_timeout: float, on_change: Callable[[], None]) -> None:
        self.pool = pool
        self.stage = pool.stage
        self.name = worker.name
        self.description: Description | None = None  # as last heard
        self.healthy = False
        self.drained = self.cordoned = False  # by an operator
        self.leaving = False  # its pod is stopping, or has stopped
        self.status = Status(())  # as last heard
        self.probed = asyncio.Event()  # at least once, whatever the outcome
        self._worker = worker
        self._stage_timeout = stage_timeout
        self._on_change = on_change
        self._gate = DeadlineLock()
        self._kept: dict[str, int] = {}  # epochs, by session
        self._closing: dict[str, int] = {}
        self._chores = asyncio.Event()
        self._retired = False
        self._called = -math.inf
        self._logged_health: bool | None = None

    @property
    def draining(self) -> bool:
        """Its worlds should move."""
        return self.drained or self.leaving

    @property
    def closed(self) -> bool:
        """To new worlds."""
        return self.draining or self.cordoned

    @property
    def state_count(self) -> int:
        return len(self.status.sessions)

    @property
    def backlog(self) -> int:
        return len(self._gate)

    def serves(self, fingerprint: str) -> bool:
        return bool(self.description and self.description.model.has(fingerprint))

    def retire(self) -> None:
        """The worker is gone for good."""
        self._retired = self.leaving = True
        self._set_health(False, "it is no longer listed")
        self._chores.set()

    def keep(self, session: str, epoch: int) -> None:
        """Stop the worker from expiring this state."""
        self._kept[session] = max(epoch, self._kept.get(session, epoch))

    def close(self, session: str, epoch: int) -> None:
        """Free this state soon, or when the worker is back."""
        if self._kept.get(session) == epoch:
            del self._kept[session]
            self._closing[session] = epoch
            self._chores.set()

    async def call(
        self, request: Request | Callable[[], Request], deadline: float, timeout: float
    ) -> AsyncGenerator[Reply, None]:
        """`timeout` is the longest wait for each reply. A request given as a function is made when its turn comes."""
        self._require_health()
        async with self._gate.turn(deadline):
            self._require_health()
            self._called = time.monotonic()
            await self._close_states()  # first, since the request may need their memory
            async with aclosing(self._run(request() if callable(request) else request, timeout)) as replies:
                async for reply in replies:
                    yield reply

    async def watch(self) -> None:
        """Probe with real requests, since a host can call itself ready when its model is dead.

        Ends once it is retired and idle.
        """
        while not self._retired:
            try:
                with suppress(StageError):  # it has been noted
                    await self.probe()
            except Exception as error:
                self._set_health(False, repr(error))
            self.probed.set()
            await wait_for_event(self._chores, self._probe_interval())
        async with self._gate.turn(math.inf):
            pass

    async def probe(self) -> None:
        async with self._gate.turn(-math.inf):
            if not self.healthy:  # it may have come back with other weights
                for reply in await self._chore(Describe()):
                    if isinstance(reply, Description):
                        self.description = reply
            await self._close_states()
            for reply in await self._chore(KeepAlive(tuple(self._kept))):
                if isinstance(reply, Status):
                    self.status = reply
            self._set_health(True, "it answers")

    def _probe_interval(self) -> float:
        if not self.healthy:
            return RETRY_SECONDS
        return BUSY_PROBE_SECONDS if time.monotonic() - self._called < PROBE_SECONDS else PROBE_SECONDS

    async def _close_states(self) -> None:
        while self._closing:
            session, epoch = next(iter(self._closing.items()))
            try:
                await self._chore(Close(session, epoch))
            except StageError as error:
                if error.reason is not Code.STALE_EPOCH:
                    raise
            if self._closing[session] == epoch:
                del self._closing[session]

    async def _chore(self, request: Request) -> list[Reply]:
        # Another router's chunk may be ahead of it.
        timeout, known = self._stage_timeout, self.description
        if known:
            timeout += PATIENCE * expected_seconds(known, known.model.default.defaults, self.stage == "denoiser")
        try:
            return [reply async for reply in self._run(request, timeout)]
        except StageError as error:
            if error.reason is not Code.STALE_EPOCH:
                self._set_health(False, str(error))
            raise

    async def _run(self, request: Request, timeout: float) -> AsyncGenerator[Reply, None]:
        began = time.monotonic()
        try:
            async with aclosing(self._worker.call(request)) as replies:
                while True:
                    async with asyncio.timeout(timeout):
                        reply = await anext(replies, None)
                    if reply is None:
                        return
                    yield reply
        except TimeoutError:
            message = f"the {self.stage} did not answer within {time.monotonic() - began:.0f} s"
            self._set_health(False, message)
            raise Hung(message) from None
        except StageError as error:
            if error.reason is Code.UNAVAILABLE:
                self._set_health(False, str(error))
                raise StageError(error.reason, f"the {self.stage} does not answer") from error
            raise

    def _require_health(self) -> None:
        if not self.healthy:
            raise Absent(f"the {self.stage} does not answer")

    def _set_health(self, healthy: bool, why: str) -> None:
        healthy = healthy and not self._retired
        if healthy != self._logged_health:
            level = logging.INFO if healthy or self.leaving else logging.WARNING
            log.log(level, "%s %s is %s: %s", self.stage, self.name, "up" if healthy else "down", why)
            self.healthy = self._logged_health = healthy
            self._on_change()
