"""The standard methods, and what they refuse."""

import asyncio
import math
import tomllib
from datetime import timedelta
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tests.router.harness import eventually, picture, refused, step
from worldloom import v1


async def test_a_session_is_created_with_every_setting_resolved(api):
    name = await api.create(v1.MODE_UNSPECIFIED, settings=v1.Settings(seed=0, sink=0), labels={"team": "ü"})
    session = await api.get(name)
    assert (session.mode, session.codec, session.image_fit) == (v1.MODE_REAL_TIME, v1.CODEC_H264, v1.IMAGE_FIT_CROP)
    assert (session.settings.seed, session.settings.sink, session.settings.height) == (0, 0, 64)
    assert len(session.settings.ListFields()) == len(v1.Settings.DESCRIPTOR.fields)
    assert (session.state, session.labels, session.image) == (v1.SESSION_STATE_PARKED, {"team": "ü"}, b"")
    (model,) = (await api.call("ListModels")).models
    assert (model.name, model.variants[0].fingerprint) == (session.model, session.fingerprint)


async def test_a_repeated_request_id_makes_one_session(api):
    names = await asyncio.gather(*(api.create(request_id="once") for _ in range(4)))
    assert {session.name for session in (await api.call("ListSessions")).sessions} == set(names) == {names[0]}


async def test_lists_come_in_pages(api):
    names = [await api.create() for _ in range(3)]
    first = await api.call("ListSessions", page_size=2)
    second = await api.call("ListSessions", page_size=2, page_token=first.next_page_token)
    assert [s.name for s in (*first.sessions, *second.sessions)] == names[::-1]
    assert not second.next_page_token
    some = await api.call("ListWorkers", page_size=4)
    assert len((await api.call("ListWorkers", page_token=some.next_page_token)).workers) == 2
    for method in ("ListSessions", "ListWorkers", "ListModels", "ListUsageRecords"):
        for fields in ({"page_size": -1}, {"page_token": "nonsense"}):
            with refused("INVALID_ARGUMENT"):
                await api.call(method, **fields)


async def test_bad_sessions_are_refused_with_the_cause(api):
    for fields, words in [
        ({"image": b""}, "image is empty"),
        ({"image": picture()[:-60]}, "cut short"),
        ({"prompt": v1.Prompt()}, "prompt is empty"),
        ({"prompt": v1.Prompt(text="é" * 8001)}, "8,000"),
        ({"prompt": v1.Prompt(structured=v1.StructuredPrompt(event="rain"))}, "no scene"),
        ({"settings": v1.Settings(height=100)}, "height"),
        ({"settings": v1.Settings(steps=9)}, "fixed"),
        ({"settings": v1.Settings(shift=math.nan)}, "shift"),
        ({"settings": v1.Settings(height=2048, width=2048)}, "cache pages"),
        ({"labels": {"": "x"}}, "label key"),
        ({"labels": {str(n): "" for n in range(33)}}, "number of labels"),
        ({"codec": 77}, "codec"),
        ({"max_duration": timedelta(seconds=-1)}, "max_duration"),
        ({"request_id": "x" * 129}, "request_id"),
    ]:
        with refused("INVALID_ARGUMENT", words):
            await api.create(**fields)
    with refused("MODEL_NOT_FOUND", "models/toy"):
        await api.create(model="models/other")
    with refused("INVALID_ARGUMENT", "sessions/ID"):
        await api.get("nonsense")
    assert not (await api.call("ListSessions")).sessions


@pytest.mark.parametrize("mode", [v1.MODE_STEPPED, v1.MODE_REAL_TIME])
async def test_a_bad_input_ends_the_stream_and_leaves_the_world_playable(api, mode):
    stepped = [
        {"step": v1.Step(actions=[v1.Action()] * 3)},
        {"step": v1.Step(actions=[v1.Action(yaw=math.nan)] * 4)},
        {"step": v1.Step(actions=[v1.Action(forward=2)] * 4)},
        {"step": v1.Step(actions=[v1.Action()] * 4, prompt=v1.Prompt(structured=v1.StructuredPrompt(event="x")))},
        {"controls": v1.Controls()},
        {"prompt": v1.Prompt(text="x")},
    ]
    live = [
        {"step": step(0)},
        {"controls": v1.Controls(yaw_delta=math.inf)},
        {"controls": v1.Controls(keys=[99])},
        {"prompt": v1.Prompt(text=" ")},
    ]
    name = await api.create(mode)
    for bad in [*(stepped if mode == v1.MODE_STEPPED else live), {"bitrate": v1.BitrateRequest()}, {}]:
        stream = api.play(name)
        stream.send(**bad)
        with refused("INVALID_ARGUMENT"):
            await stream.until(None)
    await api.play(name).send_steps(range(mode == v1.MODE_STEPPED)).until("video")


async def test_deleting_ends_streams_and_frees_the_workers(api, site):
    name = await api.create(v1.MODE_REAL_TIME)
    streams = [api.play(name), api.watch(name)]
    for stream in streams:
        await stream.until("video")
    await api.call("DeleteSession", name=name)
    for stream in streams:
        with refused("SESSION_NOT_FOUND"):
            await stream.until(None)
    await eventually(lambda: site.states_held == 0)
    with refused("SESSION_NOT_FOUND") as caught:
        await api.get(name)
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND


async def test_health_and_reflection_are_served(api):
    health = health_pb2_grpc.HealthStub(api.channel)
    for service in ("", "worldloom.v1.SessionService"):
        answer = await health.Check(health_pb2.HealthCheckRequest(service=service))
        assert answer.status == health_pb2.HealthCheckResponse.SERVING
    request = reflection_pb2.ServerReflectionRequest(file_containing_symbol="worldloom.v1.SessionService")
    (answer,) = [a async for a in reflection_pb2_grpc.ServerReflectionStub(api.channel).ServerReflectionInfo([request])]
    assert b"CreateSession" in answer.file_descriptor_response.file_descriptor_proto[0]


async def test_a_page_has_at_most_500_sessions(site, api):
    first = (await api.create()).removeprefix("sessions/")
    await asyncio.gather(*(site.journal.worlds.fork(first) for _ in range(500)))
    page = await api.call("ListSessions", page_size=1000)
    assert len(page.sessions) == 500 and page.next_page_token


async def test_sessions_are_listed_by_label(api):
    names = [await api.create(labels={"user": user}) for user in ("ada", "bo", "ada")]
    assert [each.name for each in (await api.call("ListSessions", labels={"user": "ada"})).sessions] == names[::-2]


async def test_a_world_has_a_state_before_its_first_chunk(api):
    state = await api.call("GetWorldState", name=(name := await api.create()))
    assert (state.chunk, state.prompt) == (-1, "a lake")
    with refused("OUT_OF_RANGE"):
        await api.call("GetWorldState", name=name, chunk=0)


async def test_a_title_goes_to_forks_and_with_its_world_and_never_to_usage(api):
    await api.run(name := await api.create(title="Ada's lake"), [0])
    forks = [await api.call("ForkSession", name=name, title=title) for title in (None, "another")]
    assert [fork.title for fork in forks] == ["Ada's lake", "another"]
    await api.call("DeleteSession", name=name)
    assert (await api.call("GetSession", name=forks[1].name)).parent_title == "Ada's lake"
    assert "Ada" not in str(await api.call("ListUsageRecords"))
    with refused("INVALID_ARGUMENT", "title"):
        await api.create(title="x" * 256)


async def test_the_server_tells_its_version(api):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert (await api.call("ListModels")).server_version == project["version"]
