"""Options and set-up for the commands that are clients of the API."""

import contextlib
import dataclasses
import signal
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import click
from click.core import ParameterSource

from worldloom.cli.options import combine, option
from worldloom.client import Client
from worldloom.contract.options import StageOptions
from worldloom.world.settings import Settings


def server_options(default: str | None) -> Callable[[Any], Any]:
    without = "" if default else " Without it, the command runs its own."
    return combine(
        option("--server", default=default, metavar="HOST:PORT[,...]", help="A server, or several replicas." + without),
        option("--api-key", metavar="KEY", help="An API key or a session token. Prefer WORLDLOOM_API_KEY."),
        option("--tls", is_flag=True, help="Use TLS, trusting the usual authorities."),
        option("--server-ca", metavar="FILE", help="Use TLS, trusting this authority."),
        option(
            "--reconnect-seconds",
            default=120.0,
            type=click.FloatRange(min=0),
            help="How long to keep trying after the server is lost.",
        ),
    )


@contextlib.contextmanager
def connected(flags: Mapping[str, Any]) -> Iterator[Client]:
    """A client of --server, or of a server of the command's own. SIGTERM cleans up as Ctrl-C does."""
    with contextlib.ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        if flags["server"]:
            refuse_engine_options()
            details = {name: flags[name] for name in ("api_key", "tls", "server_ca", "reconnect_seconds")}
            yield stack.enter_context(Client(flags["server"], **details))
        else:
            click.echo(f"Loading {flags['model']}...", err=True)
            from worldloom.cli.embedded import embedded_server  # Only this case loads torch.

            yield stack.enter_context(Client(stack.enter_context(embedded_server(flags)), api_key=""))


def refuse_engine_options() -> None:
    """They would be ignored. Variables may be there for `serve`, and a world's settings go to any server."""
    stage, world = ({field.name for field in dataclasses.fields(kind)} for kind in (StageOptions, Settings))
    for name in sorted({"stages", "decoder_gpus", *stage} - world):
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            flag = "--" + name.replace("_", "-")
            raise click.UsageError(f"{flag} sets up a server, so it cannot go with --server or WORLDLOOM_SERVER")
