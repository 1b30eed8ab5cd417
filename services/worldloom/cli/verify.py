"""`worldloom verify`."""

import asyncio
from pathlib import Path
from typing import Any

import click

from worldloom.cli.options import engine_options, offload_option, option
from worldloom.cli.stages import open_workers
from worldloom.verification.rollout import play, setups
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
    wanted = {name: found for name in rollout or cases if (found := setups(reference, name, flags))}
    if not wanted:
        chosen = f"of the variant {' or '.join(flags['variant'])}" if flags["variant"] else f"for --vae {flags['vae']}"
        raise InputError(f"no rollout is {chosen}")
    if flags["precision"] == "auto":
        flags["precision"] = "float32"
    passed = asyncio.run(_verify(reference, wanted, flags))
    click.echo(f"{passed} of {len(wanted)} rollouts match")
    raise SystemExit(0 if passed == len(wanted) else 1)


async def _verify(vectors: Vectors, wanted: dict[str, list[dict[str, Any]]], flags: dict[str, Any]) -> int:
    exact = flags["precision"] == "float32"
    measure, tolerance = (worst_error, vectors.index.tolerance) if exact else (l2_error, COARSE_TOLERANCE)
    errors: dict[str, dict[str, float]] = {name: {} for name in wanted}
    passed = 0
    while setup := next((waiting[0] for waiting in wanted.values() if waiting), None):
        async with open_workers(flags | setup | {"warm_up": False}) as workers:
            for name in (name for name, waiting in wanted.items() if setup in waiting):
                for part, pair in (await play(workers, vectors, name)).items():
                    errors[name][part] = max(errors[name].get(part, 0.0), measure(*pair))
                wanted[name].remove(setup)
                if not wanted[name]:
                    passed += _report(name, errors[name], tolerance)
    return passed


def _report(name: str, errors: dict[str, float], tolerance: float) -> bool:
    worst = max(errors, key=errors.__getitem__)
    matches = errors[worst] <= tolerance and errors["actions"] == 0
    verdict = "ok" if matches else f"FAILED (tolerance {tolerance:g}; actions must be equal)"
    click.echo(f"{name:<16} worst error {errors[worst]:.1e} in {worst:<12} {verdict}")
    return matches
