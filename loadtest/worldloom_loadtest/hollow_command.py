"""`worldloom-loadtest hollow-stages`."""

import asyncio
import contextlib

import click
import uvloop

from worldloom.cli.options import option
from worldloom.cli.tuning import tune_process
from worldloom.contract.timing import Timing, parse_timing
from worldloom_loadtest.hollow import hollow_workers


@click.command("hollow-stages")
@option("--timing-profile", default="700ms", metavar="NAME|PART=SECONDS,...", help="How long they wait.")
@option("--workers", default=32, type=click.IntRange(1, 256), help="Denoisers, and as many decoders.")
def hollow_stages(timing_profile: str, workers: int) -> None:
    """Serve stages that only wait, to find one router's limit. Prints the variables for `worldloom serve`."""
    with contextlib.suppress(KeyboardInterrupt):
        uvloop.run(_serve(parse_timing(timing_profile), workers))


async def _serve(timing: Timing, workers: int) -> None:
    counts = {"encoder": workers // 8 + 1, "denoiser": workers, "decoder": workers}
    async with hollow_workers(timing, counts) as addresses:
        tune_process()
        click.echo(" ".join(f"WORLDLOOM_{stage.upper()}S={','.join(some)}" for stage, some in addresses.items()))
        await asyncio.Event().wait()
