"""Results as tables for people and as JSON for programs."""

import contextlib
import dataclasses
import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import click
from tqdm import tqdm

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def announce(text: str, log_format: str) -> None:
    """Print a line, or log it if logs are JSON, because their collector reads stdout too and expects only JSON."""
    if log_format == "json":
        logging.getLogger(__name__).info("%s", text)
    else:
        click.echo(text)


def print_json(value: object, indent: int | None = 2) -> None:
    click.echo(json.dumps(value, indent=indent, default=_plain))


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    cells = [[_cell(value) for value in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_list(items: Sequence[Any], as_json: bool, header: Sequence[str], row: Callable[[Any], Any]) -> None:
    if as_json:
        print_json(items)
    else:
        print_table(header, map(row, items))


@contextlib.contextmanager
def progress(**style: Any) -> Iterator[Callable[[int, int], None]]:
    """Show a progress bar on a terminal, and yield a function that takes the work done and the total."""
    with tqdm(disable=None, leave=False, **style) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


def _plain(value: Any) -> object:
    return value.isoformat() if isinstance(value, datetime) else dataclasses.asdict(value)


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%dT%H:%M:%SZ}"
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        value = ", ".join(f"{key}={part}" for key, part in value.items() if part not in (None, ""))
    # Prompts and labels are other people's text, and must not steer the terminal.
    text = "-" if value in (None, "") else str(value)
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
