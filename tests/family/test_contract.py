"""The stage contract and the restore tests, in process and on Triton."""

import pytest_asyncio

from tests.stages.test_contract import *  # noqa: F403
from tests.stages.test_restore import *  # noqa: F403
from worldloom.cli.stages import open_workers


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["local", "triton"])
async def workers(request, family, stages):
    remote = {f"{stage.name}s": stage.address for stage in stages if request.param == "triton"}
    async with open_workers({"model": family, "threads": 1} | remote) as workers:
        yield workers
