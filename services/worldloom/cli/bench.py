"""`worldloom bench`."""

import platform
from typing import Any

import click

from worldloom.benchmark.figures import Spread, usable_cores
from worldloom.benchmark.measure import Bench
from worldloom.cli.connecting import connected, server_options
from worldloom.cli.options import chosen_settings, engine_options, option, positive, stage_options, world_options
from worldloom.cli.output import json_flag, print_json, print_table
from worldloom.rendering.plan import resolve_settings

WARM_UP_CHUNKS = 2


@click.command()
@option("--chunks", default=48, type=click.IntRange(min=2), help="Chunks of each stepped session.")
@option("--sessions", default=4, type=click.IntRange(2, 256), help="Stepped sessions that run side by side.")
@option("--trials", default=20, type=click.IntRange(min=1), help="Sessions started for the time to first frame.")
@option("--play-seconds", default=30.0, type=positive, help="Length of the real-time session.")
@option("--players", default=1, type=click.IntRange(1, 256), help="Real-time sessions that play side by side.")
@option("--turns", default=0, type=click.IntRange(min=0), help="Holds of a turn key, to compare angle with time.")
@option(
    "--measure",
    type=click.Choice(["all", "serving", "efficiency"]),
    default="all",
    help="Efficiency is the denoiser's share of this CPU's matrix-multiply rate. With --server, all is serving.",
)
@json_flag
@server_options(default=None)
@world_options
@engine_options
def bench(measure: str, as_json: bool, **flags: Any) -> None:
    """Measure frames a second, time in each stage, time to first frame and action-to-frame latency."""
    figures: dict[str, Any] = {}
    if measure != "efficiency":
        figures |= _serving(flags, as_json)
    if measure == "efficiency" or (measure == "all" and not flags["server"]):
        figures |= _efficiency(flags, as_json)
    if as_json:
        print_json(figures)


def _serving(flags: dict[str, Any], quiet: bool) -> dict[str, Any]:
    chunks, sessions, trials, play_seconds = (flags[name] for name in ("chunks", "sessions", "trials", "play_seconds"))
    with connected(flags) as client:
        model = client.list_models()[0]
        settings = resolve_settings(model, chosen_settings(flags))
        measure = Bench(client, vars(settings))
        _status("Warming up")
        measure.throughput(1, WARM_UP_CHUNKS)
        _status(f"Starting {trials} sessions")
        first_frame = measure.first_frame(trials)
        _status(f"Stepping {chunks} chunks, alone and then in each of {sessions} sessions")
        alone, together = measure.throughput(1, chunks), measure.throughput(sessions, chunks)
        _status(f"Playing for {play_seconds:g} s")
        real_time = measure.real_time(play_seconds, flags["players"])
        turns = measure.turns(flags["turns"]) if flags["turns"] else None

    machine = f"{platform.machine()}, {usable_cores()} cores"
    server = flags["server"] or f"embedded, {flags['stages']} stages"
    if model.emulation:
        server += f", EMULATED timing ({model.emulation})"
    figures = {"model": model.name, "settings": settings, "server": server, "client_machine": machine}
    figures |= {"throughput": [alone, together], "first_frame_ms": first_frame, "real_time": real_time, "turns": turns}
    if quiet:
        return figures
    click.echo(
        f"\n{model.name} ({settings.variant}), {settings.width}x{settings.height} at {settings.fps} fps, memory of "
        f"{settings.memory_budget} chunks. Server: {server}. Client: {machine}.\n"
    )
    print_table(("SESSIONS", "FRAMES A SECOND, IN ALL"), ((t.sessions, t.frames_per_second) for t in (alone, together)))
    click.echo()
    rows = {f"{stage}, for one chunk": spread for stage, spread in alone.stage_ms.items()}
    rows |= {"time to first frame": first_frame, "action to frame": real_time.action_to_frame_ms}
    print_table(("MILLISECONDS", "P50", "P95", "P99", "MAX", "SAMPLES"), (_row(*row) for row in rows.items()))
    click.echo(
        f"\n{real_time.late_frames} of {real_time.frames} real-time frames were late "
        f"({real_time.late_frames / real_time.frames:.2%}), and {real_time.late_chunks} of {real_time.chunks} chunks. "
        f"There were {real_time.revisions} revisions.\n"
    )
    if turns:
        click.echo(
            f"{turns.within_one} of {turns.trials} turns ended within one latent frame's turn of the time held. "
            f"The mean error was {turns.mean_error:+} of such a turn, and the worst {turns.worst_error:+}.\n"
        )
    return figures


def _efficiency(flags: dict[str, Any], quiet: bool) -> dict[str, Any]:
    from worldloom.benchmark.efficiency import CONFIG, SETTINGS, measure_efficiency  # Only this needs torch.

    _status(f"Timing {CONFIG.layers} layers of width {CONFIG.dim} at {SETTINGS.width}x{SETTINGS.height}")
    result = measure_efficiency(stage_options(flags))
    if quiet:
        return {"efficiency": result}
    own, rates = result.denoiser_gflops, result.matrix_gflops
    rows = [(f"matrix product, {name}", round(rate), f"{own / rate:.0%}") for name, rate in rates.items()]
    rows.append(("denoiser, work that cannot be skipped", round(own), ""))
    print_table((f"ON {result.threads} THREADS", "GFLOP/S", "THE DENOISER'S SHARE"), rows)
    click.echo(
        f"\nThe denoiser reaches {result.share:.0%} of the fastest rate, at {result.chunk_seconds:.2f} s a chunk."
    )
    return {"efficiency": result}


def _row(name: str, spread: Spread) -> tuple[object, ...]:
    return name, spread.p50, spread.p95, spread.p99, spread.max, spread.samples


def _status(text: str) -> None:
    click.echo(f"{text}...", err=True)
