"""`worldloom play`: the browser player, with a server of its own unless it is given one."""

import asyncio
import dataclasses
import logging
import os
import secrets
import signal
import sys
import threading
import webbrowser
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import click
import uvloop

from worldloom import v1
from worldloom.cli.connecting import refuse_engine_options, server_options
from worldloom.cli.options import chosen_settings, engine_options, option, telemetry_options, world_options
from worldloom.cli.output import announce
from worldloom.cli.storage import journal_options, journal_settings
from worldloom.cli.tuning import tune_process
from worldloom.client import pictures, requests
from worldloom.client.connection import Connection
from worldloom.inputs.picture_files import format_of
from worldloom.inputs.stills import shrunk
from worldloom.journal.options import JournalOptions
from worldloom.player.examples import Example, shipped_examples
from worldloom.player.gateway import Gateway, listening
from worldloom.player.options import PlayerOptions
from worldloom.telemetry.admin import admin_server
from worldloom.telemetry.logs import set_up_logs
from worldloom.world.errors import InputError
from worldloom.world.prompt import check_prompt
from worldloom.world.settings import MAX_SIDE

GIVEN = "given"  # the example that IMAGE becomes


# The page tries again for as long as it is open, and tells its user. So the gateway need not wait long.
@click.command(context_settings={"default_map": {"reconnect_seconds": 3.0}})
@click.argument("image", required=False, type=click.Path(path_type=Path))
@option("--prompt", default="an open landscape", help="What IMAGE shows.")
@option("--open/--no-open", default=True, help="Open the page in a browser.")
@option("--host", default=PlayerOptions.host, help="Beyond loopback, this needs --public-url.")
@option("--port", default=PlayerOptions.port, type=click.IntRange(0, 65535), help="0 takes any free one.")
@option("--public-url", metavar="URL", help="Serve anyone who opens this address. Each has only the worlds it starts.")
@option("--tls-cert", metavar="FILE", help="Serve the page over HTTPS, with this PEM certificate chain.")
@option("--tls-key", metavar="FILE", help="That certificate's key.")
@server_options(default=None)
@journal_options
@world_options
@engine_options
@telemetry_options
def play(image: Path | None, **flags: Any) -> None:
    """Play in a browser: a world from IMAGE, or one from the gallery. Worlds are kept, and can be resumed."""
    set_up_logs(flags["log_format"])
    logging.getLogger("worldloom").setLevel(flags["log_level"].upper())
    options = PlayerOptions(**{field.name: flags[field.name] for field in dataclasses.fields(PlayerOptions)})
    if flags["server"]:
        refuse_engine_options()
        _refuse_storage_options()
    examples = [*_given_example(image, flags), *shipped_examples()]
    with suppress(asyncio.CancelledError):
        uvloop.run(_play_until_signalled(options, examples, flags))


def _given_example(image: Path | None, flags: Mapping[str, Any]) -> list[Example]:
    if image is None:
        if _on_command_line("prompt"):
            raise click.UsageError("--prompt describes IMAGE, so give one")
        return []
    check_prompt(flags["prompt"])
    description = v1.WorldDescription(environment=flags["prompt"])
    title = image.stem.encode(errors="replace").decode()
    data = pictures.image_bytes(image)
    if format_of(data).name not in ("JPEG", "PNG", "WebP"):  # The page shows it, and few browsers read HEIC.
        data = shrunk(data, MAX_SIDE, MAX_SIDE, "within")
    return [Example(GIVEN, title, description.environment, data, description)]


def _refuse_storage_options() -> None:
    for field in dataclasses.fields(JournalOptions):
        if _on_command_line(field.name):
            flag = "--" + field.name.replace("_", "-")
            raise click.UsageError(f"{flag} sets up a server, so it cannot go with --server or WORLDLOOM_SERVER")


def _on_command_line(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE


async def _play_until_signalled(options: PlayerOptions, examples: list[Example], flags: Mapping[str, Any]) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, task.cancel)
    settings = requests.settings(chosen_settings(flags))
    async with AsyncExitStack() as stack:
        admin = await stack.enter_async_context(admin_server(options.host, flags["admin_port"]))
        if flags["server"]:
            connection = _remote(flags)
        else:
            address = await stack.enter_async_context(_own_server(flags, shared=bool(options.public_url)))
            connection = Connection([address], None, False, None, flags["reconnect_seconds"])
        stack.push_async_callback(connection.close)
        if not options.public_url:  # A wrong address or key is told now. A deployment may start before its server.
            await connection.call(v1.SessionServiceStub, "ListSessions", v1.ListSessionsRequest(page_size=1))
        url = await stack.enter_async_context(listening(options, Gateway(options, connection, examples, settings)))
        url += f"#start={GIVEN}" if examples[0].id == GIVEN else ""
        admin.ready = lambda: True
        tune_process()
        announce(f"worldloom is playing at {url}", flags["log_format"])
        if flags["open"]:
            _open_in_browser(url)
        await asyncio.Event().wait()


def _open_in_browser(url: str) -> None:
    """Without a display, Python would start a text browser in this terminal."""
    if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # It may wait for the browser.


def _remote(flags: Mapping[str, Any]) -> Connection:
    addresses = list(dict.fromkeys(flags["server"].replace(",", " ").split()))
    authority = Path(flags["server_ca"]) if flags["server_ca"] else None
    return Connection(addresses, (flags["api_key"] or "").strip(), flags["tls"], authority, flags["reconnect_seconds"])


@asynccontextmanager
async def _own_server(flags: Mapping[str, Any], shared: bool) -> AsyncIterator[str]:
    """As the one in embedded.py, but its worlds last, and so does the secret behind its spectators' links."""
    from worldloom.access.access import Access
    from worldloom.access.keys import replace_file
    from worldloom.access.options import AccessOptions
    from worldloom.cli.embedded import OPTIONS
    from worldloom.cli.serve import open_server
    from worldloom.router.options import ListenOptions, RouterOptions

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
    access = Access.from_options(AccessOptions(None, str(secret)))
    # Visitors queue for as many slots as the machine can play in real time.
    router = RouterOptions(one_device=not (flags["denoisers"] or flags["decoders"])) if shared else OPTIONS
    async with open_server(flags, ListenOptions(port=0), router, storage, access) as address:
        yield address
