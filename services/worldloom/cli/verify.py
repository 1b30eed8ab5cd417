"""`worldloom verify`."""

import asyncio
from pathlib import Path
from typing import Any

import click

from worldloom.cli.options import engine_options, offload_option, option
from worldloom.cli.stages import open_workers
from worldloom.verification.rollout import play
from worldloom.verification.vectors import Vectors, l2_error, read_vectors, worst_error
from worldloom.world.errors import InputError

COARSE_TOLERANCE = 3e-2


@click.command()
@option("--vectors", required=True, type=Path, metavar="DIR", help="Holds rollouts.json and rollouts.safetensors.")
@option("--rollout", multiple=True, metavar="NAME", help="Run only this one. It can be repeated.")
@engine_options
@offload_option("off")
def verify(vectors: Path, rollout: tuple[str, ...], **flags: Any) -> None:
    """Play reference rollouts through the stages, and exit with 1 unless every one matches.

    The experts run in float32 unless --precision says otherwise. Then the check is coarse: 0.03 in relative L2 norm.
    """
    reference = read_vectors(vectors)
    cases = reference.index.rollouts
    if unknown := [name for name in rollout if name not in cases]:
        raise InputError(f"there is no rollout {unknown[0]!r}; choose from: {', '.join(cases)}")
    names = [name for name in rollout or cases if not flags["variant"] or cases[name].variant in flags["variant"]]
    if not names:
        raise InputError(f"no rollout is of the variant {' or '.join(flags['variant'])}")
    if flags["precision"] == "auto":
        flags["precision"] = "float32"
    passed = asyncio.run(_verify(reference, names, flags))
    click.echo(f"{passed} of {len(names)} rollouts match")
    raise SystemExit(0 if passed == len(names) else 1)


async def _verify(vectors: Vectors, names: list[str], flags: dict[str, Any]) -> int:
    exact = flags["precision"] == "float32"
    measure, tolerance = (worst_error, vectors.index.tolerance) if exact else (l2_error, COARSE_TOLERANCE)
    cases, passed = vectors.index.rollouts, 0
    for weights in dict.fromkeys(cases[name].weights for name in names):
        group = [name for name in names if cases[name].weights == weights]
        async with open_workers(_with_weights(flags, weights, cases[group[0]].variant)) as workers:
            for name in group:
                errors = {part: measure(*pair) for part, pair in (await play(workers, vectors, name)).items()}
                worst = max(errors, key=errors.__getitem__)
                matches = errors[worst] <= tolerance and errors["actions"] == 0
                passed += matches
                verdict = "ok" if matches else f"FAILED (tolerance {tolerance:g}; actions must be equal)"
                click.echo(f"{name:<16} worst error {errors[worst]:.1e} in {worst:<12} {verdict}")
    return passed


def _with_weights(flags: dict[str, Any], weights: str, variant: str) -> dict[str, Any]:
    flags = flags | {"variant": (variant,), "warm_up": False}
    if weights != variant:
        for expert in ("high_noise_model", "low_noise_model"):
            flags[expert] = flags[expert] or str(Path(flags["model"]) / weights / expert)
    return flags
