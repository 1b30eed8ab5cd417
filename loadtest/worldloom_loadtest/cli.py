"""The `worldloom-loadtest` command. It is apart from `worldloom` because Locust must patch sockets first."""

import importlib
import importlib.util

import click

from worldloom.cli.main import PlainErrors

MODULES = {"run": "playing", "capacity": "playing", "hollow-stages": "hollow_command"}


class LoadTestCommands(PlainErrors):
    """Imports a command's module only when it is used, after checking that the extra is installed."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in MODULES:
            return None
        if not all(map(importlib.util.find_spec, ("locust", "matplotlib", "tritonclient"))):
            raise click.ClickException(
                'load tests need their extra: `pip install ".[loadtest]"` in a clone of worldloom'
            )
        return getattr(importlib.import_module(f"{__package__}.{MODULES[cmd_name]}"), cmd_name.replace("-", "_"))


@click.group(cls=LoadTestCommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
def main() -> None:
    """Put a worldloom deployment under the load of players, and judge it by an SLO."""
