"""`worldloom stage`."""

import asyncio
import contextlib
import ipaddress
import logging
import signal
from typing import Any

import click

from worldloom.cli.options import (
    model_options,
    option,
    stage_options,
    stage_tls_options,
    story_options,
    telemetry_options,
)
from worldloom.cli.output import announce
from worldloom.cli.stages import stage_tls
from worldloom.contract.options import STAGES
from worldloom.hosting.triton.lifecycle import drain, report_on
from worldloom.hosting.triton.server import Listener, triton_server
from worldloom.telemetry.admin import admin_server
from worldloom.telemetry.logs import set_up_logs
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
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="After SIGTERM, serve until routers have moved its worlds, for at most this long.",
)
@telemetry_options
@stage_tls_options
@model_options
@story_options
def stage(name: str, host: str, port: int, metrics_port: int | None, allow_unauthenticated: bool, **flags: Any) -> None:
    """Run one stage in a Triton Inference Server, for routers to call."""
    set_up_logs(flags["log_format"])
    logging.getLogger("worldloom").setLevel(flags["log_level"].upper())
    listener = Listener(host, port, stage_tls(flags), metrics_port)
    if not (_is_loopback(host) or listener.tls or listener.token or allow_unauthenticated):
        raise InputError(
            f"anyone who reaches {host} could use this stage; give it and its routers WORLDLOOM_STAGE_TOKEN, "
            "set up --stage-tls-*, or pass --allow-unauthenticated"
        )
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(_run(name, listener, flags))


async def _run(name: str, listener: Listener, flags: dict[str, Any]) -> None:
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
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


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
