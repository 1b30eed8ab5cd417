"""`worldloom stage`: one stage on Triton, for routers elsewhere."""

import asyncio
from typing import Any

import click

from worldloom.cli import options
from worldloom.cli.options import not_negative, option, stage_options
from worldloom.cli.output import announce
from worldloom.cli.stages import stage_tls
from worldloom.cli.tuning import start_logs, until_signalled
from worldloom.hosting.triton.lifecycle import drain, report_on
from worldloom.hosting.triton.server import Listener, triton_server
from worldloom.player.options import is_loopback
from worldloom.stage_options import STAGES
from worldloom.telemetry.admin import admin_server
from worldloom.world.errors import InputError


@click.command()
@click.argument("name", type=click.Choice(STAGES))
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", default=0, type=click.IntRange(0, 65535), help="0 takes a free one.")
@option("--metrics-port", type=click.IntRange(1, 65535), help="Serve Triton's Prometheus metrics here.")
@option("--allow-unauthenticated", is_flag=True, help="Listen beyond loopback without a token or mutual TLS.")
@option(
    "--drain-timeout",
    default=0.0,
    type=not_negative,
    metavar="SECONDS",
    help="After SIGTERM, serve until routers have moved its worlds, for at most this long.",
)
@options.telemetry_options
@options.stage_tls_options
@options.model_options
@options.story_options
def stage(name: str, host: str, port: int, metrics_port: int | None, allow_unauthenticated: bool, **flags: Any) -> None:
    """Run one stage in a Triton Inference Server, for routers to call."""
    start_logs(flags)
    listener = Listener(host, port, stage_tls(flags), metrics_port)
    if not (is_loopback(host) or listener.tls or listener.token or allow_unauthenticated):
        raise InputError(
            f"anyone who reaches {host} could use this stage; give it and its routers WORLDLOOM_STAGE_TOKEN, "
            "set up --stage-tls-*, or pass --allow-unauthenticated"
        )
    asyncio.run(until_signalled(_run(name, listener, flags)))


async def _run(name: str, listener: Listener, flags: dict[str, Any]) -> None:
    async with (
        admin_server(listener.host, flags["admin_port"]) as admin,
        triton_server(name, stage_options(flags), listener) as server,
    ):
        report_on(server, admin)
        announce(f"{name} listening on {server.address}", flags["log_format"])
        try:
            await asyncio.Event().wait()
        finally:
            await drain(server, flags["drain_timeout"])  # A second signal cuts this short.
