"""Small tools for asyncio."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import Any, TypeVar

Result = TypeVar("Result")


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> None:
    """Return when the event is set or the time is up, and leave the event clear."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()


async def cancel(*tasks: asyncio.Task[Any] | None) -> None:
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


async def finish(work: Awaitable[Result]) -> Result:
    """A cancellation takes effect only once this work has ended."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.wait([task])
