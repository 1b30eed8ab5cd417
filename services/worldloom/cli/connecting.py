"""Options and set-up for the commands that are clients of the API."""

import contextlib
import functools
import signal
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import click
from click.core import ParameterSource

from worldloom.cli.options import Decorator, combine, field_names, not_negative, option
from worldloom.client import Client
from worldloom.client.aio import DEFAULT_SERVER
from worldloom.journal.options import JournalOptions
from worldloom.stage_options import StageOptions
from worldloom.world.settings import Settings

_CLIENT_FLAGS = ("api_key", "tls", "server_ca", "reconnect_seconds")


def server_options(default: str | None) -> Decorator:
    without = "" if default else " Without it, the command runs its own."
    return combine(
        option("--server", default=default, metavar="HOST:PORT[,...]", help="A server, or several replicas." + without),
        option("--api-key", metavar="KEY", help="An API key or a session token. Prefer WORLDLOOM_API_KEY."),
        option("--tls", is_flag=True, help="Use TLS, trusting the usual authorities."),
        option("--server-ca", metavar="FILE", help="Use TLS, trusting this authority."),
        option("--reconnect-seconds", default=120.0, type=not_negative, help="How long to keep trying a lost server."),
    )


@contextlib.contextmanager
def connected(flags: Mapping[str, Any]) -> Iterator[Client]:
    """Yield a client of --server, or of a server of the command's own. SIGTERM cleans up as Ctrl-C does."""
    with contextlib.ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        if flags["server"] or "model" not in flags:
            refuse_engine_options()
            details = {name: flags[name] for name in _CLIENT_FLAGS}
            yield stack.enter_context(Client(flags["server"], **details))
        else:
            click.echo(f"Loading {flags['model']}...", err=True)
            from worldloom.cli.embedded import embedded_server  # Only this case loads torch.

            yield stack.enter_context(Client(stack.enter_context(embedded_server(flags)), api_key=""))


def with_client(function: Callable[..., None]) -> Any:
    """Give a command the options of `server_options`, and call it with a client in place of their values."""

    @functools.wraps(function)
    def command(**flags: Any) -> None:
        with connected({name: flags.pop(name) for name in ("server", *_CLIENT_FLAGS)}) as client:
            function(client, **flags)

    return server_options(DEFAULT_SERVER)(command)


def refuse_engine_options(*further: str) -> None:
    """Refuse flags that set up a server, because --server would ignore them.

    Variables pass, since they may be meant for `serve`. So do a world's settings, which go to any server.
    """
    names = {"stages", "decoder_gpus", *field_names(StageOptions), *field_names(JournalOptions), *further}
    for name in filter(on_command_line, sorted(names - set(field_names(Settings)))):
        flag = "--" + name.replace("_", "-")
        raise click.UsageError(f"{flag} sets up a server, so it cannot go with --server or WORLDLOOM_SERVER")


def on_command_line(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE
