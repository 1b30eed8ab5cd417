"""The SDK across forks and event loops."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.end_to_end.servers import IMAGE
from worldloom.client import AsyncClient, InputError


@pytest.fixture
def run(server, client, tmp_path):
    def run(name):
        command = [sys.executable, Path(__file__).with_name("forking_user.py"), name, IMAGE]
        environment = os.environ | {"WORLDLOOM_SERVER": server.address}
        # The output ends only when the last sidecar has gone too.
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
        return json.loads(result.stdout)

    return run


def test_gymnasiums_async_vector_plays_as_its_sync_one_does(run):
    assert run("vector") == {"same": [True, True], "rewards": [[4, 0], [4, 0]], "worlds": 1}


def test_a_pools_workers_get_the_same_frames_and_errors_as_their_parent(run):
    found = run("pool")
    missing, inherited = found["errors"]
    assert found["same"] == [True] * 4 and missing == "NotFoundError SESSION_NOT_FOUND"
    assert inherited.startswith("InputError") and "spawn" in inherited


def test_a_child_that_exits_leaves_its_parents_stream_alone(run):
    assert run("bare_fork") == {"status": 11, "frames": 13, "reconnected": False}


def test_one_async_client_serves_several_event_loops_and_a_stream_only_its_own(server, client, caplog):
    shared = AsyncClient(server.address)
    world = asyncio.run(shared.create_session(IMAGE, "a meadow", mode="stepped"))

    async def step():
        async with shared.play(await shared.get_session(world)) as stream:
            return len(await stream.step())

    assert [asyncio.run(step()) for _ in range(2)] == [13, 16]
    stream = asyncio.run(shared.play(world).__aenter__())
    for call in (stream.step(), stream.reaction(1), anext(stream.frames())):
        with pytest.raises(InputError, match="another event loop"):
            asyncio.run(asyncio.wait_for(call, 60))
    asyncio.run(stream.__aexit__())
    assert asyncio.run(shared.get_session(world)).chunk_count == 2
    asyncio.run(shared.close())
    assert not caplog.records
