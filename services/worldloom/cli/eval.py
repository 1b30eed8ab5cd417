"""`worldloom eval`: measures the quality of a model's video, or of a director's answers."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from worldloom.cli.connecting import connected, server_options
from worldloom.cli.options import chosen_settings, engine_options, option, stage_options, world_options
from worldloom.client import Client
from worldloom.client.pictures import image_bytes
from worldloom.evaluation.director import director
from worldloom.evaluation.explorer import Explorer
from worldloom.evaluation.measures import MEASURES as FOR_ANY_MODEL
from worldloom.evaluation.results import Result
from worldloom.evaluation.script import load_script, shipped_scripts
from worldloom.inputs.pictures import decode_picture
from worldloom.world.errors import InputError

if TYPE_CHECKING:
    from worldloom_training.evaluation.suite import Suite

SIMULATED = (
    *("tracking", "controls", "events", "full-turn", "memory", "pictures", "endurance"),
    *("wordings", "forgetting", "horizon", "steered-tracking"),
)
NEEDS_WEIGHTS = "forgetting"
NEEDS_REVISIONS = "steering"
DIRECTOR = "director"  # It does not measure the video model, so it runs only if it is asked for.


@click.command()
@option("--out", default="out/eval", metavar="DIR", type=click.Path(path_type=Path), help="The folder for the report.")
@option(
    "--measure",
    multiple=True,
    type=click.Choice([*SIMULATED, *FOR_ANY_MODEL, DIRECTOR]),
    help="Run only this. It may repeat.",
)
@option("--episodes", default=24, type=click.IntRange(1, 1000), help="Episodes a figure. Long measures play fewer.")
@option("--image", multiple=True, metavar="FILE", help="A start picture, in place of the simulator's. It may repeat.")
@option("--prompt", default="A landscape.", help="The prompt of the measures that need no simulator.")
@option("--chunks", default=200, type=click.IntRange(1, 2000), help="The length of rest and of drift.")
@option("--script", multiple=True, metavar="FILE", help="For director: a world and its conversations. It may repeat.")
@server_options(default=None)
@engine_options
@world_options
def eval(out: Path, measure: Sequence[str], episodes: int, image: Sequence[str], chunks: int, **flags: Any) -> None:
    """Measure a model through the API and write a report. Exit with 1 if a figure misses its bar.

    pocket is compared with its simulator. Any model can be measured from --image. Look at the contact sheets too:
    a blurred video can score well.
    """
    from worldloom.evaluation.report import Report

    if flags["script"] and DIRECTOR not in measure:
        raise InputError(f"--script is for --measure {DIRECTOR}; add that")
    scripts = [load_script(path) for path in flags["script"] or shipped_scripts()] if DIRECTOR in measure else []
    pictures, settings, missed = [decode_picture(image_bytes(path)) for path in image], chosen_settings(flags), 0
    with connected(flags) as client:
        served = client.list_models()[0]
        model = served.name.removeprefix("models/")
        names = _chosen(measure, model, bool(pictures), bool(flags["server"]))
        if not served.revisions and NEEDS_REVISIONS in measure:
            raise InputError(f"{model} cannot revise a chunk, so it has no {NEEDS_REVISIONS} to measure")
        names = [name for name in names if served.revisions or name != NEEDS_REVISIONS]
        variant = served.variants.get(settings.get("variant") or next(iter(served.variants)))
        subject = {"model": model, "fingerprint": variant and variant.fingerprint, "settings": settings}
        report = Report(out, subject | {"episodes": episodes, "images": image})
        suite = functools.cache(lambda: _suite(client, settings, episodes, flags))
        for name in names:
            function: Callable[..., Result]
            if name == DIRECTOR:
                function, picture = director, (pictures or suite().start_pictures())[0]
                result = director(client, picture, scripts, settings)
            elif name in FOR_ANY_MODEL:
                function = FOR_ANY_MODEL[name]
                explorer = Explorer(client, pictures or suite().start_pictures(), flags["prompt"], settings)
                result = function(explorer, episodes, chunks)
            else:
                function, result = suite().measures[name], suite().run(name)
            report.add(name, function, result)
            for figure in result.figures:
                click.echo(f"{figure.name:<50}{figure.value:7.2f}  {figure.verdict()}".rstrip())
                missed += figure.misses()
    click.echo(f"Contact sheets are in {out}, with report.md" if names != [DIRECTOR] else f"The transcript is in {out}")
    raise SystemExit(1 if missed else 0)


def _chosen(asked: Sequence[str], model: str, has_pictures: bool, remote: bool) -> list[str]:
    if model != "pocket" and (simulated := [name for name in asked if name in SIMULATED]):
        choices = ", ".join(FOR_ANY_MODEL)
        raise InputError(f"{simulated[0]} compares with pocket's simulator, and the model is {model}; try {choices}")
    if model != "pocket" and not has_pictures:
        raise InputError(f"only pocket has a simulator to draw start pictures; give {model} one with --image")
    if remote and NEEDS_WEIGHTS in asked:
        raise InputError(f"{NEEDS_WEIGHTS} runs the weights in this process; give --model in place of --server")
    every = [*(() if has_pictures else SIMULATED), *FOR_ANY_MODEL]
    return list(dict.fromkeys(asked)) or [name for name in every if not (remote and name == NEEDS_WEIGHTS)]


def _suite(client: Client, settings: Mapping[str, Any], episodes: int, flags: Mapping[str, Any]) -> "Suite":
    import torch

    from worldloom.families.pocket.family import PocketFamily
    from worldloom.families.registry import find_family
    from worldloom_training.evaluation.suite import Suite

    torch.set_num_threads(1)  # The stages need the cores.
    family = None if flags["server"] else find_family(stage_options(flags))
    return Suite(client, settings, episodes, family if isinstance(family, PocketFamily) else None)
