"""`worldloom train`."""

import logging
from pathlib import Path

import click
import msgspec

from worldloom.cli.options import option, positive

PARTS = ("autoencoder", "foundation", "transformer", "forcing", "sound")


@click.command()
@option("--out", default="runs/pocket", type=click.Path(file_okay=False, path_type=Path), help="The weights folder.")
@option(
    "--config",
    metavar="NAME|FILE",
    help="Sizes and phases: cpu or gpu, by default as the device is; small; or fine-tune.",
)
@click.option(
    "--from", "origin", envvar="WORLDLOOM_FROM", metavar="pocket|DIR", help="Weights for a new --out to start as."
)
@option("--minutes", type=positive, help="How long to train, making the data included. By default the config's.")
@option("--part", multiple=True, type=click.Choice(PARTS), help="Run only this phase. It can be repeated.")
@option("--device", default="auto", metavar="auto|cpu|cuda[:N]", help="Where to train.")
@option("--seed", default=0, type=click.IntRange(0, 2**31), help="Change it when you go on, to get new episodes.")
def train(
    out: Path,
    config: str | None,
    origin: str | None,
    minutes: float | None,
    part: tuple[str, ...],
    device: str,
    seed: int,
) -> None:
    """Train pocket on its simulator, alone or under torchrun.

    Weights already in --out are trained further. They are saved as training goes, so it can be stopped at any time.
    Serve them with `--model DIR`, and measure them with `worldloom eval`.
    """
    import torch

    from worldloom.families.pocket.family import SHIPPED
    from worldloom.stages.loading import choose_device
    from worldloom_training.recipe import load_recipe
    from worldloom_training.train import train_pocket

    chosen = choose_device(device)
    recipe = load_recipe(config or ("gpu" if chosen.type == "cuda" else "cpu"))
    recipe = msgspec.structs.replace(recipe, minutes=minutes or recipe.minutes)
    start = SHIPPED if origin == "pocket" else Path(origin).expanduser() if origin else None
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("worldloom_training").setLevel(logging.INFO)
    torch.set_flush_denormal(True)
    train_pocket(out, recipe, part, chosen, seed, start)
    click.echo(f"Saved in {out}")
