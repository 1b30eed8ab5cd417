"""`worldloom fetch`."""

from typing import Any

import click
from tqdm import tqdm

from worldloom.cli.options import stage_options, story_options
from worldloom.contract.errands import ABILITIES
from worldloom.encoder.errands.shelf import Shelf
from worldloom.world.errors import InputError


@click.command()
@story_options
def fetch(**flags: Any) -> None:
    """Download the models for speech, references and characters now, and not on their first use.

    They go into --models-dir if it is given, and otherwise into the hub's cache.
    """
    shelf = Shelf(stage_options(flags))
    for name in (name for ability in ABILITIES for name in shelf.names(ability)):
        with tqdm(desc=name, unit="B", unit_scale=True, leave=False, disable=None) as bar:

            def show(done: int, total: int, bar: tqdm = bar) -> None:
                bar.total = total
                bar.update(done - bar.n)

            try:
                path = shelf.stock(name, show) if flags["models_dir"] else shelf.fetch(name, show)
            except OSError as error:
                raise InputError(f"--models-dir cannot be written: {error.strerror}") from error
        click.echo(path)
