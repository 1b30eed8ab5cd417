"""`worldloom train`."""

import logging
from pathlib import Path

import click

from worldloom.cli.options import option, positive

PARTS = ("autoencoder", "transformer")


@click.command()
@option("--out", default="runs/pocket", type=click.Path(file_okay=False, path_type=Path), help="The weights folder.")
@option("--minutes", default=15.0, type=positive, help="How long to train, making the data included.")
@option("--part", multiple=True, default=PARTS, type=click.Choice(PARTS), help="Train only this part.")
@option("--device", default="auto", metavar="auto|cpu|cuda[:N]", help="Where to train.")
@option("--seed", default=0, type=click.IntRange(0, 2**31), help="Change it when you go on, to get new episodes.")
def train(out: Path, minutes: float, part: tuple[str, ...], device: str, seed: int) -> None:
    """Train pocket on its simulator.

    Weights already in --out are trained further. They are saved as training goes, so it can be stopped at any time.
    Serve them with `--model DIR`, and measure them with `worldloom eval`.
    """
    import torch

    from worldloom.stage.loading import choose_device
    from worldloom.training.train import train_pocket

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("worldloom.training").setLevel(logging.INFO)
    torch.set_flush_denormal(True)
    train_pocket(out, 60 * minutes, part, choose_device(device), seed)
    click.echo(f"Saved in {out}")
