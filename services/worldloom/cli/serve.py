"""`worldloom serve`: the API, with its router and, unless they are elsewhere, its stages."""

import asyncio
import dataclasses
import logging
import signal
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import click
import uvloop

from worldloom.access.access import Access
from worldloom.cli.keys import access_options, access_settings
from worldloom.cli.options import combine, engine_options, option, positive, telemetry_options
from worldloom.cli.output import announce
from worldloom.cli.stages import open_directory, open_workers
from worldloom.cli.storage import journal_options, journal_settings
from worldloom.cli.tuning import tune_process
from worldloom.journal.errors import Unavailable
from worldloom.journal.journal import Journal
from worldloom.journal.options import JournalOptions
from worldloom.router.api.server import check_listening, serving
from worldloom.router.options import ListenOptions, RouterOptions
from worldloom.telemetry.admin import admin_server
from worldloom.telemetry.logs import set_up_logs
from worldloom.telemetry.tracing import set_up_tracing

log = logging.getLogger(__name__)

Options = TypeVar("Options", ListenOptions, RouterOptions)


def _seconds(flag: str, text: str) -> Callable[[Any], Any]:
    default = getattr(RouterOptions, flag.removeprefix("--").replace("-", "_"))
    return option(flag, default=default, type=positive, metavar="SECONDS", help=text)


listen_options: Callable[[Any], Any] = combine(
    option("--host", default=ListenOptions.host, help="Beyond loopback, this needs --keys-file or the next flag."),
    option("--allow-unauthenticated", is_flag=True, help="Let anyone who can reach --host do anything."),
    option("--port", default=ListenOptions.port, type=click.IntRange(0, 65535), help="0 takes any free one."),
    option("--tls-cert", metavar="FILE", help="Serve the API over TLS, with this PEM certificate chain."),
    option("--tls-key", metavar="FILE", help="That certificate's key."),
)

router_options: Callable[[Any], Any] = combine(
    option("--slots", type=click.IntRange(min=1), help="Worlds on each worker.  [default: from its measured speed]"),
    option("--max-queue", default=RouterOptions.max_queue, type=click.IntRange(min=0), help="Worlds that may wait."),
    option(
        "--max-replays",
        default=RouterOptions.max_replays,
        type=click.IntRange(min=1),
        help="Exports, and viewers who start in the past, at once.",
    ),
    _seconds("--idle-timeout", "Without input, before a connected world parks."),
    _seconds("--disconnect-timeout", "Without a player, before a world parks."),
    _seconds("--max-lag", "How far a live reader may fall behind before frames are skipped."),
    _seconds("--heartbeat-interval", "The longest silence on a stream."),
    _seconds("--stage-timeout", "Silence, beyond what its speed explains, before a worker counts as hung."),
    _seconds("--journal-timeout", "How long a world waits for the database or the object store."),
    _seconds("--lease-ttl", "How long a dead router's worlds keep their slots."),
    _seconds("--drain-timeout", "How long chunks in progress may take after SIGTERM."),
)


@click.command()
@listen_options
@access_options
@journal_options
@engine_options
@router_options
@option(
    "--discover", metavar="SELECTOR", help="Find the workers in the EndpointSlices with these labels, and start none."
)
@option("--namespace", help="Of those EndpointSlices.  [default: the pod's own]")
@option(
    "--startup-wait", default=0.0, type=click.FloatRange(min=0), metavar="SECONDS", help="For the journal to answer."
)
@telemetry_options
def serve(**flags: Any) -> None:
    """Serve the gRPC API. Worlds are kept on disk, and outlive the server."""
    set_up_logs(flags["log_format"])
    set_up_tracing("router")
    logging.getLogger("worldloom").setLevel(flags["log_level"].upper())
    with suppress(asyncio.CancelledError):
        uvloop.run(_serve_until_signalled(flags))


@asynccontextmanager
async def open_server(
    flags: Mapping[str, Any], listen: ListenOptions, options: RouterOptions, storage: JournalOptions, access: Access
) -> AsyncIterator[str]:
    """Gives the address of a warm server. `flags` are the values of `engine_options`."""
    check_listening(listen, access.enabled)
    async with (
        admin_server(listen.host, listen.admin_port) as admin,
        _open_journal(storage, flags.get("startup_wait", 0)) as journal,
        open_workers(flags) as workers,
        open_directory(flags) as directory,
        serving(listen, options, journal, access, workers, directory, admin) as address,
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


async def _serve_until_signalled(flags: Mapping[str, Any]) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, task.cancel)  # a second signal cuts the orderly stop short
    one_device = not (flags["denoisers"] or flags["decoders"] or flags["discover"])
    listen, options = _chosen(ListenOptions, flags), _chosen(RouterOptions, {**flags, "one_device": one_device})
    access = Access.from_options(access_settings(flags))
    async with open_server(flags, listen, options, journal_settings(flags), access) as address:
        tune_process()
        announce(f"worldloom listening on {address}", flags["log_format"])
        await asyncio.Event().wait()


def _chosen(kind: type[Options], flags: Mapping[str, Any]) -> Options:
    return kind(**{field.name: flags[field.name] for field in dataclasses.fields(kind)})
