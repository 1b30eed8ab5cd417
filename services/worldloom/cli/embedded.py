"""A private server inside this process, for commands that are given no --server."""

import asyncio
import dataclasses
import secrets
import tempfile
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from worldloom.access.access import Access
from worldloom.access.keys import replace_file
from worldloom.access.options import AccessOptions
from worldloom.cli.options import field_names
from worldloom.cli.output import announce
from worldloom.cli.serve import open_server
from worldloom.cli.storage import journal_settings
from worldloom.journal.options import JournalOptions
from worldloom.router.fleet.sizing import MAX_SLOTS
from worldloom.router.options import ListenOptions, ModerationOptions, RouterOptions
from worldloom.world.errors import InputError

# A private server has one user, who decides how many worlds run. Nothing is left to drain when that user leaves, and a
# slow worker is not given up, because there is no other.
OPTIONS = RouterOptions(slots=MAX_SLOTS, drain_timeout=0.0, stage_timeout=3600.0)


@contextmanager
def embedded_server(flags: Mapping[str, Any]) -> Iterator[str]:
    """Run a server in a thread, and yield its loopback address. Its worlds are deleted on exit.

    `flags` are the values of `engine_options`.
    """
    address: Future[str] = Future()

    async def serve(data: str) -> None:
        access = Access.from_options(AccessOptions())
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


@asynccontextmanager
async def lasting_server(flags: Mapping[str, Any], shared: bool) -> AsyncIterator[str]:
    """Run a server in this event loop, and yield its address. Its worlds and its links' secret are kept in --data."""
    storage = journal_settings(flags)
    secret = Path(storage.data).expanduser() / "player.secret"
    try:
        if not secret.exists():
            secret.parent.mkdir(parents=True, exist_ok=True)
            replace_file(secret, f"{secrets.token_hex(32)}\n".encode())
    except OSError as error:
        raise InputError(
            f"worlds cannot be kept in {secret.parent} ({error.strerror}); choose another --data"
        ) from error
    announce(f"Loading {flags['model']}. Worlds are kept in {secret.parent}.", flags["log_format"])
    access = Access.from_options(AccessOptions(token_secret_file=str(secret)))
    # Visitors queue for as many slots as the machine can play in real time.
    router = RouterOptions(one_device=not (flags["denoisers"] or flags["decoders"])) if shared else OPTIONS
    moderation = {name: flags[name] for name in field_names(ModerationOptions)}
    router = dataclasses.replace(router, slots=flags["slots"] or router.slots, **moderation)
    async with open_server(flags, ListenOptions(port=0), router, storage, access) as address:
        yield address
