"""The journal: one interface over SQLite or PostgreSQL, and over files or an S3-compatible store."""

import asyncio
import itertools
import logging
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from worldloom.journal.archive import Archive
from worldloom.journal.blobs import Blobs, Files
from worldloom.journal.database import Database, Postgres, Sqlite
from worldloom.journal.errors import JournalError
from worldloom.journal.fleet import Fleet
from worldloom.journal.leases import Leases
from worldloom.journal.migrations import migrate
from worldloom.journal.options import JournalOptions
from worldloom.journal.records import Records
from worldloom.journal.schema import parts
from worldloom.journal.storage import Storage
from worldloom.journal.usage import UsageRecords
from worldloom.journal.worlds import Worlds
from worldloom.world.errors import InputError

log = logging.getLogger(__name__)
RETAIN_SECONDS = 60.0
RETAINS_PER_SWEEP = 360  # a sweep lists the whole store


class Journal:
    def __init__(self, options: JournalOptions, database: Database, blobs: Blobs) -> None:
        self._options = options
        self._database = database
        self.worlds = Worlds(database, blobs)
        self.leases = Leases(database, blobs)
        self.records = Records(database, blobs)
        self.fleet = Fleet(database, blobs)
        self.usage = UsageRecords(database, blobs)
        self.storage = Storage(database, blobs)
        self.archive = Archive(self.worlds, self.records)

    @classmethod
    async def open(cls, options: JournalOptions) -> "Journal":
        """Creates or migrates what it finds."""
        return cls(options, *await asyncio.to_thread(_connect, options))

    async def close(self) -> None:
        """Waits for the writes that have started."""
        for section in (self.archive, self.storage, self.usage, self.fleet, self.records, self.leases, self.worlds):
            await asyncio.to_thread(section.threads.shutdown)
        self._database.close()

    async def maintain(self) -> None:
        """Apply retention and sweep up, until cancelled. Every router may do so."""
        days, gib = self._options.retain_days, self._options.retain_gib
        for turn in itertools.count():
            try:
                await self.storage.retain(
                    None if days is None else days * 86400, None if gib is None else int(gib * 2**30)
                )
                if turn % RETAINS_PER_SWEEP == 0:
                    await self.storage.sweep()
            except JournalError as error:
                log.warning("the journal's upkeep is put off: %s", error)
            await asyncio.sleep(RETAIN_SECONDS)


def _connect(options: JournalOptions) -> tuple[Database, Blobs]:
    if (options.database and not find_spec("psycopg")) or (options.object_store and not find_spec("boto3")):
        raise InputError("--database and --object-store need their drivers; in a clone: pip install '.[cluster]'")
    folder = Path(options.data).expanduser().absolute()
    if not (options.database and options.object_store):
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--data {folder} cannot be used as a folder: {error.strerror}") from error
    database = Postgres(options.database) if options.database else Sqlite(folder / "journal.db")
    with ExitStack() as on_failure:
        on_failure.callback(database.close)
        installation = migrate(database)
        if options.object_store:
            from worldloom.journal.s3 import Bucket

            blobs: Blobs = Bucket(options.object_store, options.s3_endpoint, installation)
        else:
            blobs = Files(folder / "blobs" / installation)
        _check_pair(database, blobs, options.object_store or str(folder / "blobs"))
        on_failure.pop_all()
    return database, blobs


def _check_pair(database: Database, blobs: Blobs, place: str) -> None:
    """With the wrong folder or bucket, every world would look damaged."""
    if blobs.is_claimed():
        return
    with database.read() as connection:
        if connection.execute(parts.select().limit(1)).first():
            raise InputError(
                f"the database holds worlds whose tensors are not in {place}; check --data and --object-store"
            )
    blobs.claim()
