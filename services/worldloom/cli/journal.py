"""`worldloom journal`: looking after the stored worlds, with the storage flags of `serve`."""

import asyncio
from typing import Any

import click

from worldloom.cli.storage import journal_options, journal_settings
from worldloom.journal.journal import Journal
from worldloom.journal.options import JournalOptions


@click.group()
def journal() -> None:
    """Look after the stored worlds."""


@journal.command()
@journal_options
def adopt(**flags: Any) -> None:
    """After a restore, let this database delete from the blob store again.

    Blobs that it does not name will be swept, so no other copy of the database may still need them.
    """
    if asyncio.run(_adopt(journal_settings(flags))):
        click.echo("This database now owns the blob store. Routers delete and sweep again.")
    else:
        click.echo("The blob store was not ahead of this database.")


async def _adopt(options: JournalOptions) -> bool:
    opened = await Journal.open(options)
    try:
        return await opened.storage.adopt()
    finally:
        await opened.close()
