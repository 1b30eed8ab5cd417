"""`worldloom stage`."""

import asyncio
import contextlib
import ipaddress
import logging
import signal
from typing import Any

import click

from worldloom.cli.options import model_options, option, stage_options, stage_tls_options
from worldloom.cli.stages import stage_tls
from worldloom.contract.options import STAGES, StageOptions
from worldloom.hosting.triton.server import Listener, triton_server
from worldloom.world.errors import InputError


@click.command()
@click.argument("name", type=click.Choice(STAGES))
@option("--host", default="127.0.0.1", help="The address to listen on.")
@option("--port", default=0, type=click.IntRange(0, 65535), help="0 takes a free one.")
@option("--metrics-port", type=click.IntRange(1, 65535), help="Serve Triton's Prometheus metrics here.")
@option("--allow-unauthenticated", is_flag=True, help="Listen beyond loopback without mutual TLS.")
@stage_tls_options
@model_options
def stage(name: str, host: str, port: int, metrics_port: int | None, allow_unauthenticated: bool, **flags: Any) -> None:
    """Run one stage in a Triton Inference Server, for routers to call."""
    logging.basicConfig(format="%(levelname)s %(message)s")
    listener = Listener(host, port, stage_tls(flags), metrics_port)
    if not (_is_loopback(host) or listener.tls or allow_unauthenticated):
        raise InputError(
            f"anyone who reaches {host} could use this stage; set up --stage-tls-*, or pass --allow-unauthenticated"
        )
    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(_run(name, stage_options(flags), listener))


async def _run(name: str, options: StageOptions, listener: Listener) -> None:
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    async with triton_server(name, options, listener) as server:
        click.echo(f"{name} listening on {server.address}")
        await asyncio.Event().wait()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
