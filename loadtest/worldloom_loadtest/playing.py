"""The `worldloom-loadtest run` and `capacity` commands."""

import locust  # noqa: F401  (first, so that gevent patches ssl and threading before gRPC takes them)

# isort: split
import dataclasses
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from worldloom import v1
from worldloom.cli.connecting import server_options
from worldloom.cli.options import combine, delivery_options, field_names, option, positive
from worldloom.cli.output import print_table
from worldloom.client import pictures, requests
from worldloom.client.aio import DEFAULT_SERVER
from worldloom.client.connection import FIRST_CONTACT_SECONDS, Connection
from worldloom.client.errors import UnavailableError
from worldloom.world.errors import InputError, WorldloomError
from worldloom_loadtest.capacity import find_capacity
from worldloom_loadtest.report import faults, write_report
from worldloom_loadtest.results import Results
from worldloom_loadtest.runner import run_scenario
from worldloom_loadtest.scenarios import SCENARIOS, Scenario
from worldloom_loadtest.slo import read_slo
from worldloom_loadtest.target import Target

shared_options: Callable[[Any], Any] = combine(
    option("--slo", required=True, type=Path, metavar="FILE", help="The limits, as in loadtest/slo.toml."),
    option("--out", default="out/loadtest", type=Path, metavar="DIR", help="For the HTML and JSON reports."),
    option("--seconds", type=positive, help="Of a run.  [default: the scenario's]"),
    option("--visit-seconds", type=positive, help="That a player stays, on average.  [default: the scenario's]"),
    option("--image", type=Path, metavar="FILE", help="Every world's start.  [default: a grey ramp]"),
    option("--buffer-ms", default=30.0, type=click.FloatRange(0, 5000), help="Each player's playout buffer."),
    delivery_options,
    server_options(default=DEFAULT_SERVER),
)


@click.command()
@click.argument("scenario", type=click.Choice(list(SCENARIOS)))
@option("--players", default=4, type=click.IntRange(1, 1000), help="At once. In a spike, at its height.")
@option("--chaos-command", metavar="COMMAND", help="What chaos runs, with no shell.  [default: drain a busy worker]")
@option("--chaos-interval", default=30.0, type=positive, metavar="SECONDS", help="Between two disturbances.")
@shared_options
def run(scenario: str, players: int, **flags: Any) -> None:
    """Play a scenario and write its report. Exits with 1 unless it proves the SLO."""
    if flags["chaos_command"] and scenario != "chaos":
        raise InputError("--chaos-command goes with the chaos scenario")
    results, found = _prepare(scenario, flags)(players, scenario)
    click.echo(results.label)
    print_table(None, results.figures().items())
    print_table(None, (("error", count, text) for text, count in results.errors.most_common(10)))
    click.echo("SLO not met: " + "; ".join(found) if found else "SLO met")
    sys.exit(bool(found))


@click.command()
@option("--first", default=1, type=click.IntRange(1, 1000), help="Players in the first run.")
@option("--limit", default=256, type=click.IntRange(1, 1000), help="The most players to try.")
@shared_options
def capacity(first: int, limit: int, **flags: Any) -> None:
    """Find the most players that are held within the SLO, by steady runs. Exits with 1 if not even one is."""
    play, emulated = _prepare("steady", flags), set()

    def holds(players: int) -> bool:
        results, found = play(players, f"capacity-{players}")
        if results.interrupted:
            raise click.Abort
        click.echo(f"{results.label}: {'; '.join(found) or 'SLO met'}")
        if not results.generator_kept_up:
            raise WorldloomError(f"the search ends at {players} players, which the load generator cannot keep up with")
        emulated.add(results.emulation)
        return not found

    most = find_capacity(holds, first, limit)
    click.echo(f"Capacity: {'at least ' * (most == limit)}{most} players{', with EMULATED timing' * any(emulated)}")
    sys.exit(not most)


def _prepare(name: str, flags: dict[str, Any]) -> Callable[[int, str], tuple[Results, list[str]]]:
    """Check the flags and the server before the first player arrives.

    The function that is returned plays one run, writes its report, and returns its results and faults.
    """
    slo, out = read_slo(flags["slo"]), flags["out"]
    chosen = {field: flags[field] for field in field_names(Scenario) if flags.get(field)}
    scenario, target = dataclasses.replace(SCENARIOS[name], **chosen), _target(flags)
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {out}: {error.strerror}") from error
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def play(players: int, stem: str) -> tuple[Results, list[str]]:
        results = run_scenario(target, scenario, players, name, lambda text: click.echo(text, err=True))
        write_report(results, slo, page := out / f"{stem}.html")
        click.echo(f"Wrote {page}", err=True)
        return results, faults(results, slo)

    return play


def _target(flags: dict[str, Any]) -> Target:
    addresses, authority = flags["server"].replace(",", " ").split(), flags["server_ca"] and Path(flags["server_ca"])
    connection = Connection(addresses, flags["api_key"], flags["tls"], authority, FIRST_CONTACT_SECONDS)
    target = Target(connection, flags["image"] and pictures.image_bytes(flags["image"]), flags["buffer_ms"] / 1000)
    target.session = v1.Session(delivery=requests.delivery(flags["deliver"]), sound=flags["sound"])
    try:
        target.call("ListModels")
    except UnavailableError as error:
        raise WorldloomError(f"no answer from {flags['server']}; check that it is up, and its TLS ({error})") from None
    target.reconnect_seconds = flags["reconnect_seconds"]
    return target
