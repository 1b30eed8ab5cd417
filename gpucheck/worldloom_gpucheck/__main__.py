import re
import time
from pathlib import Path

import click

from worldloom.stages.loading import choose_device
from worldloom.world.errors import InputError
from worldloom_gpucheck import plan, report
from worldloom_gpucheck.rows import rows
from worldloom_gpucheck.runner import run_checks
from worldloom_gpucheck.scale import Scale

TOGETHER_SECONDS, ALONE_SECONDS = 300, 240

folder = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.option("--worldplay2", required=True, type=(folder, folder), help="Its test checkpoint, and its vectors.")
@click.option("--abot-world", required=True, type=(folder, folder), help="The same for ABot-World.")
@click.option("--page", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Write the table here.")
@click.option("--profiles", type=Path, help="Write the time of each kernel to this folder.")
@click.option("--only", default="", help="Run the checks whose names match this pattern, and write no page.")
def main(
    worldplay2: tuple[Path, Path], abot_world: tuple[Path, Path], page: Path | None, profiles: Path | None, only: str
) -> None:
    """Check the GPU paths on this machine's first GPU, which needs 80 GB. Exits with 1 unless every target is met."""
    started = time.monotonic()
    try:
        scale = Scale(choose_device("cuda"))
    except InputError as error:
        raise click.ClickException("gpu-check needs a GPU, and PyTorch finds none") from error
    checks = plan.checks(scale, plan.Reference(*worldplay2), plan.Reference(*abot_world), profiles)
    if not (checks := {name: check for name, check in checks.items() if re.search(only, name)}):
        raise click.ClickException(f"no check's name matches {only!r}")
    found = list(rows(scale, run_checks(checks, TOGETHER_SECONDS, ALONE_SECONDS)))
    click.echo(table := report.table(found, report.machine(scale.device), time.monotonic() - started))
    if page and not only:
        try:
            report.write_table(page, table)
        except InputError as error:
            raise click.ClickException(str(error)) from error
    raise SystemExit(any(row.met is False for row in found))


if __name__ == "__main__":
    main()
