import contextlib
import logging

import pytest

from tests.router.harness import Site
from worldloom.journal.journal import Journal
from worldloom.journal.options import JournalOptions


@pytest.fixture
async def site(tmp_path, caplog):
    journal = await Journal.open(JournalOptions(tmp_path / "data"))
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(journal.close)
        yield Site(journal, stack)
    records = caplog.get_records("call") + caplog.records
    assert [record.getMessage() for record in records if record.levelno >= logging.ERROR] == []


@pytest.fixture
async def api(site):
    return await site.router()


@pytest.fixture
async def elsewhere(site):
    """A second router, which holds none of the first one's worlds."""
    return await site.router()
