"""Small tools for asyncio."""

import asyncio
import contextlib
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")
Waited = TypeVar("Waited", bound=asyncio.Future[Any])


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> None:
    """Return when the event is set or the time is up, and leave the event clear."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()


class Watchdog:
    """As `asyncio.timeout` around each of many waits, with one timer for all of them. Close it after the last."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._loop = seconds, asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._waiter: asyncio.Task[Any] | None = None
        self._since, self._cancelling, self._expired = 0.0, 0, False

    def __enter__(self) -> None:
        self._waiter, self._since = asyncio.current_task(self._loop), self._loop.time()
        self._cancelling = self._waiter.cancelling() if self._waiter else 0
        self._timer = self._timer or self._loop.call_later(self._seconds, self._check)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        waiter, expired, self._waiter, self._expired = self._waiter, self._expired, None, False
        if waiter and expired and waiter.uncancel() <= self._cancelling and kind is asyncio.CancelledError:
            raise TimeoutError from None

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _check(self) -> None:
        self._timer = None
        if self._waiter and (left := self._since + self._seconds - self._loop.time()) > 0:
            self._timer = self._loop.call_later(left, self._check)
        elif self._waiter:
            self._expired = self._waiter.cancel()


async def cancel(*tasks: asyncio.Future[Any] | None) -> None:
    """Stop tasks whose outcome no longer matters, and wait for their clean-up."""
    running = [task for task in tasks if task]
    for task in running:
        task.cancel()
    await asyncio.gather(*running, return_exceptions=True)


async def together(*work: Awaitable[Any]) -> list[Any]:
    """Like gather, but nothing is left running: the first failure is raised once all have ended."""
    results = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results


def may_go_unheard(task: Waited) -> Waited:
    """Keep asyncio from logging this task's failure if all who waited for it have gone."""
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


async def finish(work: Awaitable[Result]) -> Result:
    """Await work that must not be interrupted: a cancellation takes effect only once it has ended."""
    task = may_go_unheard(asyncio.ensure_future(work))
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.wait([task])


class Tasks:
    """Background tasks that their owner keeps alive and ends together."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._running.discard)
        return task

    async def close(self, grace: float = 0.0) -> None:
        """Cancel those that have not ended within `grace` seconds."""
        if self._running and grace:
            await asyncio.wait(self._running, timeout=grace)
        await cancel(*self._running)
