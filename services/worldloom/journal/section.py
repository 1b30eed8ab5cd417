"""The base of the journal's sections, whose methods are blocking code that callers await."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar

from worldloom.journal.blobs import Blobs
from worldloom.journal.database import Database
from worldloom.journal.errors import Unavailable

THREADS = 16


class Section:
    """One group of the journal's methods, with the thread pool that runs them.

    Each section has its own pool, so that a hung object store cannot keep leases from being renewed.
    """

    def __init__(self, database: Database, blobs: Blobs) -> None:
        self.database = database
        self.blobs = blobs
        self.threads = ThreadPoolExecutor(THREADS, f"journal-{type(self).__name__.lower()}")


Self = TypeVar("Self", bound=Section)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def threaded(
    method: Callable[Concatenate[Self, Arguments], Result],
) -> Callable[Concatenate[Self, Arguments], Coroutine[Any, Any, Result]]:
    """Make a method async. Once it has started it runs to its end, even if the caller is cancelled."""

    @functools.wraps(method)
    async def run(self: Self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            future = self.threads.submit(method, self, *args, **kwargs)
        except RuntimeError as error:
            raise Unavailable("the journal is closed") from error
        return await asyncio.wrap_future(future)

    return run
