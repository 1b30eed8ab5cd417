"""The `worldloom` command."""

import importlib

import click

from worldloom.world.errors import WorldloomError

# Each is a module of this package with a function of the same name, imported on use so that clients never load torch.
COMMANDS = (
    "serve",
    "stage",
    "render",
    "play",
    "sessions",
    "workers",
    "keys",
    "journal",
    "fetch",
    "verify",
    "compile",
    "bench",
    "train",
    "eval",
)


class PlainErrors(click.Group):
    """Prints a WorldloomError as its message, with no traceback."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except WorldloomError as error:
            raise click.ClickException(str(error)) from error


class Commands(PlainErrors):
    """The top-level group, which imports each command when it is first used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"worldloom.cli.{cmd_name}"), cmd_name)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="worldloom")
def main() -> None:
    """Serve and play interactive video world models.

    The default model, pocket, runs on any CPU and knows one small world. Real pictures need WorldPlay2's weights.
    """
