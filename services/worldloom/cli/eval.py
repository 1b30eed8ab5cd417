"""`worldloom eval`."""

import math
from pathlib import Path
from typing import Any

import click

from worldloom.cli.connecting import connected, server_options
from worldloom.cli.options import engine_options, option

MEASURES = ("tracking", "controls", "events", "full-turn", "memory", "pictures", "endurance")


@click.command()
@option("--out", default="out/eval", metavar="DIR", type=click.Path(path_type=Path), help="For the contact sheets.")
@option("--measure", multiple=True, type=click.Choice(MEASURES), help="Run only this one. It can be repeated.")
@option("--episodes", default=24, type=click.IntRange(1, 1000), help="Held-out episodes for each figure.")
@server_options(default=None)
@engine_options
def eval(out: Path, measure: tuple[str, ...], episodes: int, **flags: Any) -> None:
    """Measure pocket against its simulator, through the API, and exit with 1 if a figure misses its bar.

    Look at the contact sheets too: a blurred video can score well.
    """
    import torch

    from worldloom.training.evaluation.report import evaluate

    torch.set_num_threads(1)  # The stages need the cores.
    missed = 0
    with connected(flags) as client:
        for figure in evaluate(client, measure or MEASURES, episodes, out):
            low, high = figure.at_least, figure.at_most
            bar = f"{low:g} to {high:g}" if high < math.inf else f"at least {low:g}"
            verdict = "" if low == -math.inf else f"  {'ok' if figure.passes else 'MISSED'} ({bar})"
            click.echo(f"{figure.name:<50}{figure.value:7.2f}{verdict}")
            missed += not figure.passes
    click.echo(f"Contact sheets are in {out}")
    raise SystemExit(1 if missed else 0)
