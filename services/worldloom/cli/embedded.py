"""A private server inside this process, for commands that are given no --server."""

import asyncio
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from worldloom.access.access import Access
from worldloom.access.options import AccessOptions
from worldloom.cli.serve import open_server
from worldloom.journal.options import JournalOptions
from worldloom.router.fleet.sizing import MAX_SLOTS
from worldloom.router.options import ListenOptions, RouterOptions

# Its only user decides how many worlds to run and takes them along when it goes, and there is no spare worker.
OPTIONS = RouterOptions(slots=MAX_SLOTS, drain_timeout=0.0, stage_timeout=3600.0)


@contextmanager
def embedded_server(flags: Mapping[str, Any]) -> Iterator[str]:
    """Gives a loopback address. `flags` are the values of `engine_options`. Its worlds are deleted on exit."""
    address: Future[str] = Future()

    async def serve(data: str) -> None:
        access = Access.from_options(AccessOptions(None, None))
        async with open_server(flags, ListenOptions(port=0), OPTIONS, JournalOptions(data), access) as listening:
            address.set_result(listening)
            await asyncio.Event().wait()

    def run() -> None:
        try:
            with runner, suppress(asyncio.CancelledError):
                loop.run_until_complete(task)
        except Exception as error:
            if address.done():
                raise
            address.set_exception(error)

    with tempfile.TemporaryDirectory(prefix="worldloom-") as data:
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        loop = runner.get_loop()
        task = loop.create_task(serve(data))
        thread = threading.Thread(target=run, name="embedded server", daemon=True)
        thread.start()
        try:
            yield address.result()
        finally:
            with suppress(RuntimeError):  # the loop has closed, because the start failed
                loop.call_soon_threadsafe(task.cancel)
            thread.join()
