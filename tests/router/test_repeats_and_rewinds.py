"""Calls that are made twice, and calls that a rewind overtakes."""

import pytest

from tests.router.harness import refused
from worldloom import v1


async def test_a_request_id_is_for_one_request(api):
    name = await api.create(request_id="once", labels={"a": "1", "b": "2"})
    assert await api.create(request_id="once", labels={"b": "2", "a": "1"}) == name
    file = [v1.ImportSessionRequest(request_id="once", data=r.data) async for r in api.call("ExportSession", name=name)]
    for another in (
        api.create(request_id="once", labels={"a": "1", "b": "2"}, prompt=v1.Prompt(text="a desert")),
        api.call("ForkSession", name=name, request_id="once"),
        api.sessions.ImportSession(iter(file)),
    ):
        with refused("INVALID_ARGUMENT", "request_id has been used for another request"):
            await another
    assert len((await api.call("ListSessions")).sessions) == 1


async def test_a_repeated_fork_is_answered_after_its_parent_has_gone_or_been_rewound(api):
    await api.run(parent := await api.create(), range(2))
    request = {"name": parent, "chunk_count": 2, "request_id": "once"}
    fork = await api.call("ForkSession", **request)
    await api.call("RewindSession", name=parent, chunk_count=0)
    assert (await api.call("ForkSession", **request)).name == fork.name
    await api.call("DeleteSession", name=parent)
    assert (await api.call("ForkSession", **request)).name == fork.name
    with refused("SESSION_NOT_FOUND"):
        await api.call("ForkSession", **request | {"request_id": "new"})


async def drained(call):
    return [response async for response in call]


READERS = {
    "replay": lambda api, name: api.watch(name, from_frame=0).until(None),
    "attach": lambda api, name: api.play(name).until(None),
    "video": lambda api, name: drained(api.call("ExportVideo", name=name)),
    "file": lambda api, name: drained(api.call("ExportSession", name=name)),
    "fork": lambda api, name: api.call("ForkSession", name=name, chunk_count=3),
    "state": lambda api, name: api.call("GetWorldState", name=name),
}


@pytest.mark.parametrize("played_again", [0, 3])
@pytest.mark.parametrize("reader", READERS)
async def test_a_call_that_a_rewind_overtakes_says_so(site, api, monkeypatch, reader, played_again):
    other = await site.router()
    await api.run(name := await api.create(), range(3))
    get = site.journal.worlds.get

    async def get_and_rewind(*args):
        world = await get(*args)
        monkeypatch.undo()
        await other.call("RewindSession", name=name, chunk_count=0)
        await other.run(name, range(played_again), yaw=5)
        return world

    monkeypatch.setattr(site.journal.worlds, "get", get_and_rewind)
    with refused("REWOUND"):
        await READERS[reader](api, name)
