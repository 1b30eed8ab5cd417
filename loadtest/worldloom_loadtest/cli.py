"""The `worldloom-loadtest` command. It is apart from `worldloom` because Locust must patch sockets first."""

import importlib.util

import click

from worldloom.cli.main import LazyGroup

MODULES = {"run": "playing", "capacity": "playing", "hollow-stages": "hollow_command"}
NO_EXTRA = 'load tests need their extra: `pip install ".[loadtest]"` in a clone of worldloom'


class LoadTestCommands(LazyGroup):
    """Checks that the extra is installed before a command's module is imported."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in MODULES and not all(map(importlib.util.find_spec, ("locust", "matplotlib", "tritonclient"))):
            raise click.ClickException(NO_EXTRA)
        return super().get_command(ctx, cmd_name)


@click.group(cls=LoadTestCommands, modules={name: f"{__package__}.{module}" for name, module in MODULES.items()})
def main() -> None:
    """Put a worldloom deployment under the load of players, and judge it by an SLO."""
