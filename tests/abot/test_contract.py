"""The stage contract and the restore tests, in process. `make abot-test` also runs them on Triton, with the kills."""

import pytest_asyncio

from tests.stages.test_contract import *  # noqa: F403
from tests.stages.test_restore import *  # noqa: F403
from worldloom.cli.stages import open_workers


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def workers(model_flags):
    async with open_workers(model_flags) as workers:
        yield workers
