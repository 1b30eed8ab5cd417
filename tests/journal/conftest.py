import pytest

from tests.journal.samples import Backdoor
from tests.stores import cluster_options
from worldloom.journal.journal import Journal
from worldloom.journal.options import JournalOptions


@pytest.fixture(params=["sqlite+files", "postgresql+s3"])
def options(request, tmp_path):
    data = tmp_path / "data"
    return JournalOptions(data) if request.param == "sqlite+files" else cluster_options(data)


@pytest.fixture
async def open_journal():
    opened = []

    async def open_one(options):
        opened.append(await Journal.open(options))
        return opened[-1]

    yield open_one
    for journal in opened:
        await journal.close()


@pytest.fixture
async def journal(open_journal, options):
    return await open_journal(options)


@pytest.fixture
async def other(open_journal, options):
    """The same journal, as a second router has it."""
    return await open_journal(options)


@pytest.fixture
def backdoor(journal, options):
    return Backdoor(options)
