"""The `worldloom` command."""

import importlib
from typing import Any

import click

from worldloom.world.errors import WorldloomError

# Each is a module of this package with a function of the same name, imported on use so that clients never load torch.
COMMANDS = (
    *("serve", "stage", "render", "play"),  # run a model
    *("sessions", "workers", "keys", "journal"),  # look after a deployment
    *("fetch", "verify", "compile", "bench", "train", "eval"),  # prepare and measure a model
)


class LazyGroup(click.Group):
    """Imports each command when it is first used, and prints a WorldloomError as its message, with no traceback."""

    def __init__(self, modules: dict[str, str], **details: Any) -> None:
        """`modules` names the module of each command."""
        super().__init__(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120}, **details)
        self.modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.modules:
            return None
        return getattr(importlib.import_module(self.modules[cmd_name]), cmd_name.replace("-", "_"))

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except WorldloomError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=LazyGroup, modules={name: f"worldloom.cli.{name}" for name in COMMANDS})
@click.version_option(package_name="worldloom")
def main() -> None:
    """Serve and play interactive video world models.

    The default model, pocket, runs on any CPU and knows one small world. Real pictures need the weights of
    ABot-World or WorldPlay2.
    """
