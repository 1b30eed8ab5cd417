"""`worldloom serve`: the API, with its router and, unless they are elsewhere, its stages."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import click
import uvloop

from worldloom.access.access import Access
from worldloom.access.options import AccessOptions
from worldloom.cli.options import engine_options, from_flags, not_negative, option, options_of, telemetry_options
from worldloom.cli.output import announce
from worldloom.cli.stages import open_directory, open_workers
from worldloom.cli.storage import journal_options, journal_settings
from worldloom.cli.tuning import start_logs, tune_process, until_signalled
from worldloom.journal.errors import Unavailable
from worldloom.journal.journal import Journal
from worldloom.journal.options import JournalOptions
from worldloom.media.marking import SigningOptions, load_signer
from worldloom.router.api.server import check_listening, check_services, serving
from worldloom.router.options import ListenOptions, RouterOptions
from worldloom.telemetry.admin import admin_server
from worldloom.telemetry.tracing import set_up_tracing

log = logging.getLogger(__name__)


@click.command()
@options_of(ListenOptions)
@options_of(AccessOptions)
@journal_options
@engine_options
@options_of(RouterOptions)
@options_of(SigningOptions)
@option(
    "--discover", metavar="SELECTOR", help="Find the workers in the EndpointSlices with these labels, and start none."
)
@option("--namespace", help="The namespace of those EndpointSlices.  [default: the pod's own]")
@option("--startup-wait", default=0.0, type=not_negative, metavar="SECONDS", help="How long to wait for the journal.")
@telemetry_options
def serve(**flags: Any) -> None:
    """Serve the gRPC API. Worlds are kept on disk, and outlive the server."""
    start_logs(flags)
    set_up_tracing("router")
    uvloop.run(until_signalled(_serve(flags)))


@asynccontextmanager
async def open_server(
    flags: Mapping[str, Any], listen: ListenOptions, options: RouterOptions, storage: JournalOptions, access: Access
) -> AsyncIterator[str]:
    """Run a server, and yield its address once it is warm. `flags` are the values of `engine_options`."""
    check_listening(listen, access.enabled)
    check_services(options)
    signer = load_signer(from_flags(SigningOptions, flags))
    async with (
        admin_server(listen.host, listen.admin_port) as admin,
        _open_journal(storage, flags.get("startup_wait", 0)) as journal,
        open_workers(flags) as workers,
        open_directory(flags) as directory,
        serving(listen, options, journal, access, workers, directory, admin, signer=signer) as address,
    ):
        yield address


@asynccontextmanager
async def _open_journal(storage: JournalOptions, patience: float) -> AsyncIterator[Journal]:
    give_up = time.monotonic() + patience
    while True:
        try:
            journal = await Journal.open(storage)
            break
        except Unavailable as error:
            if time.monotonic() >= give_up:
                raise
            log.warning("waiting to start: %s", error)
            await asyncio.sleep(1)
    try:
        yield journal
    finally:
        await journal.close()


async def _serve(flags: Mapping[str, Any]) -> None:
    one_device = not (flags["denoisers"] or flags["decoders"] or flags["discover"])
    listen, options = from_flags(ListenOptions, flags), from_flags(RouterOptions, {**flags, "one_device": one_device})
    access = Access.from_options(from_flags(AccessOptions, flags))
    async with open_server(flags, listen, options, journal_settings(flags), access) as address:
        tune_process()
        announce(f"worldloom listening on {address}", flags["log_format"])
        await asyncio.Event().wait()
