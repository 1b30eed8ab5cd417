"""`worldloom workers`: a client for a server's workers."""

import time

import click

from worldloom.cli.connecting import with_client
from worldloom.cli.output import json_flag, print_list
from worldloom.client import Client, Runtime, Worker
from worldloom.world.errors import WorldloomError

POLL_SECONDS = 0.2
LOAD_COLUMNS = ("NAME", "STAGE", "POOL", "STATE", "MODEL", "WORLDS", "SLOTS", "LOAD", "PAGES")
RUNTIME_COLUMNS = ("BACKEND", "ATTENTION", "PRECISION", "RANKS", "DEVICE")  # A GPU's name has spaces, so it is last.


@click.group()
def workers() -> None:
    """Look at, cordon and drain a server's workers. With authentication on, this needs an operator's key."""


@workers.command("list")
@json_flag
@with_client
def list_(client: Client, as_json: bool) -> None:
    """List the workers, what they hold and what they compute with."""
    print_list(client.list_workers(), as_json, (*LOAD_COLUMNS, *RUNTIME_COLUMNS), _row)


@workers.command()
@click.argument("name")
@click.option("--wait", type=click.FloatRange(min=0), metavar="SECONDS", help="Fail unless it is empty by then.")
@with_client
def drain(client: Client, name: str, wait: float | None) -> None:
    """Move a worker's worlds to others, and send it no more."""
    worker = client.drain_worker(name)
    deadline = time.monotonic() + (wait or 0)
    while worker.sessions and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        worker = next((found for found in client.list_workers() if found.name == worker.name), worker)
    if worker.sessions and wait is not None:
        raise WorldloomError(f"{worker.name} still holds {len(worker.sessions)} worlds; the others may have no room")
    click.echo(f"{worker.name} is draining, and holds {len(worker.sessions)} worlds")


@workers.command()
@click.argument("name")
@with_client
def undrain(client: Client, name: str) -> None:
    """Let a drained worker take worlds again."""
    click.echo(f"{client.undrain_worker(name).name} takes worlds again")


@workers.command()
@click.argument("name")
@with_client
def cordon(client: Client, name: str) -> None:
    """Send a worker no more worlds, and leave it those that it has."""
    worker = client.cordon_worker(name)
    click.echo(f"{worker.name} is cordoned, and holds {len(worker.sessions)} worlds")


@workers.command()
@click.argument("name")
@with_client
def uncordon(client: Client, name: str) -> None:
    """Lift a cordon."""
    click.echo(f"{client.uncordon_worker(name).name} is no longer cordoned")


@workers.command()
@click.argument("change", type=click.Choice(["stop", "resume"]), required=False)
@with_client
def admission(client: Client, change: str | None) -> None:
    """Show, stop or resume the starting of worlds, on every router. Those that play or queue go on."""
    if change:
        client.set_admission_stopped(change == "stop")
    click.echo("admission is stopped" if client.admission_stopped() else "admission is open")


def _row(worker: Worker) -> tuple[object, ...]:
    marks = [mark for mark in ("draining", "cordoned") if getattr(worker, mark)]
    state = ", ".join(["healthy" if worker.healthy else "away", *marks])
    pages = f"{worker.reserved_cache_pages}/{worker.cache_pages}" if worker.cache_pages else None
    use = len(worker.sessions), worker.slot_count or None, f"{worker.load:.0%}", pages
    return worker.name, worker.stage, worker.pool, state, worker.model, *use, *_runtime_cells(worker.runtime)


def _runtime_cells(runtime: Runtime | None) -> tuple[object, ...]:
    if runtime is None:
        return (None,) * len(RUNTIME_COLUMNS)
    return runtime.backend, runtime.attention, runtime.precision, runtime.rank_count, runtime.device
