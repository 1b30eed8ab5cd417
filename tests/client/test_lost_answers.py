"""Failures at moments that a real server cannot be made to hit on purpose."""

import asyncio
import socket
from datetime import timedelta

import numpy as np
import pytest

from tests.client.scripted import lose_answer, refuse
from worldloom import v1
from worldloom.client import (
    AsyncClient,
    CapacityError,
    ChunkReport,
    ModerationError,
    NotFoundError,
    Setback,
    StateError,
    UnavailableError,
)
from worldloom.client.link import BUFFERED_PACKETS
from worldloom.router import errors
from worldloom.world.geometry import WAN_GEOMETRY

SETTINGS = v1.Settings(
    chunk_length=1, fps=16, width=8, height=8, yaw_speed=1, pitch_speed=1, geometry=vars(WAN_GEOMETRY)
)


def attached(heartbeat=60):
    session = v1.Session(name="sessions/a", mode=v1.MODE_REAL_TIME, state=v1.SESSION_STATE_PLAYING, settings=SETTINGS)
    return v1.PlayResponse(attached=v1.Attached(session=session, heartbeat_interval=timedelta(seconds=heartbeat)))


def video(frame):
    return v1.PlayResponse(video=v1.VideoPacket(frame=frame))


async def test_a_repeated_create_has_the_same_request_id(serve):
    ids = []

    async def CreateSession(request, context):
        ids.append(request.request_id)
        return v1.Session(name="sessions/a") if len(ids) > 1 else await lose_answer(context)

    await (await serve(CreateSession)).create_session(np.zeros((8, 8, 3), np.uint8), "a lake")
    assert ids[0] and ids == [ids[0]] * 2


async def test_a_delete_whose_answer_is_lost_succeeds_and_a_second_does_not(serve):
    sessions = ["sessions/a"]

    async def DeleteSession(request, context):
        await (lose_answer(context) if sessions and sessions.pop() else refuse(context, "SESSION_NOT_FOUND"))

    client = await serve(DeleteSession)
    await client.delete_session("a")
    with pytest.raises(NotFoundError):
        await client.delete_session("a")


async def test_a_rewind_whose_answer_is_lost_happens_once(serve):
    session = v1.Session(name="sessions/a", chunk_count=9)

    async def GetSession(request, context):
        return session

    async def RewindSession(request, context):
        if request.rewind_count != session.rewind_count:
            await refuse(context, "REWOUND")
        session.chunk_count, session.rewind_count = request.chunk_count, session.rewind_count + 1
        await lose_answer(context)

    after = await (await serve(GetSession, RewindSession)).rewind_session("a", 3)
    assert (after.chunk_count, after.rewind_count) == (3, 1)


async def test_a_download_that_is_cut_starts_again(serve, tmp_path):
    attempts = []

    async def ExportSession(request, context):
        attempts.append(request)
        yield v1.ExportSessionResponse(data=b"one ")
        if len(attempts) == 1:
            await lose_answer(context)
        yield v1.ExportSessionResponse(data=b"two")

    await (await serve(ExportSession)).export_session("a", tmp_path / "a.world")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"one two"]


async def test_a_silent_server_is_left_and_an_unanswered_prompt_is_sent_again(serve):
    starts, prompts = [], []

    async def Play(requests, context):
        starts.append((await anext(requests)).attach.from_frame)
        yield attached(heartbeat=0.2 if len(starts) == 1 else 60)
        yield video(starts[-1])
        async for request in requests:
            if request.HasField("prompt"):
                prompts.append(request.prompt.text)
                if len(starts) > 1:
                    yield v1.PlayResponse(input_ack=v1.InputAck(sequence=request.sequence))
                    return

    events = []
    async with (await serve(Play)).play("a", from_frame=5, on_event=events.append) as stream:
        await stream.set_prompt("rain")
        assert [packet.index async for packet in stream.packets()] == starts == [5, 6]
    assert prompts == ["rain", "rain"]
    assert [event.state for event in events] == ["playing", "reconnecting", "playing"]


async def test_a_prompt_is_acknowledged_behind_more_video_than_the_buffer_holds(serve):
    async def Play(requests, context):
        await anext(requests)
        yield attached()
        for frame in range(3 * BUFFERED_PACKETS):
            yield video(frame)
        yield v1.PlayResponse(input_ack=v1.InputAck(sequence=(await anext(requests)).sequence))

    async with (await serve(Play)).play("a") as stream:
        await stream.set_prompt("rain")
        assert [packet.index async for packet in stream.packets()] == list(range(3 * BUFFERED_PACKETS))


async def test_a_player_replaced_while_writing_gets_its_last_frames_and_the_reason(serve):
    async def Play(requests, context):
        yield attached()
        for frame in range(20):
            yield video(frame)
        await refuse(context, "REPLACED")

    client = await serve(Play)
    for _ in range(20):
        frames = []
        with pytest.raises(StateError) as error:
            async with client.play("a") as stream:
                async for packet in stream.packets():
                    frames.append(packet.index)
        assert (error.value.reason, frames) == ("REPLACED", list(range(20)))


async def test_a_refusal_says_when_to_come_back(serve):
    async def Play(requests, context):
        await anext(requests)
        await refuse(context, "FLEET_FULL")

    with pytest.raises(CapacityError) as error:
        async with (await serve(Play)).play("a"):
            pass
    assert (error.value.reason, error.value.retry_after) == ("FLEET_FULL", errors.Reason.FLEET_FULL.retry_seconds)


async def test_a_chunk_of_one_delivered_frame_is_acknowledged_before_the_next_comes(serve):
    async def Play(requests, context):
        await anext(requests)
        response = attached()
        response.attached.session.delivery.fps = 4
        yield response
        for frame in range(3):
            yield video(frame)
            assert (await anext(requests)).frame_ack.frame == frame

    async with (await serve(Play)).play("a") as stream, asyncio.timeout(30):
        assert [packet.index async for packet in stream.packets()] == [0, 1, 2]


async def test_a_read_that_is_cancelled_loses_no_frame(serve):
    ready = asyncio.Event()

    async def Play(requests, context):
        yield attached()
        await ready.wait()
        yield video(0)

    async with (await serve(Play)).play("a") as stream:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(stream.packets()), 0.05)
        ready.set()
        assert [packet.index async for packet in stream.packets()] == [0]


def stepped(chunk_count=0):
    session = v1.Session(
        mode=v1.MODE_STEPPED, state=v1.SESSION_STATE_PLAYING, settings=SETTINGS, chunk_count=chunk_count
    )
    return v1.PlayResponse(attached=v1.Attached(session=session, heartbeat_interval=timedelta(seconds=60)))


@pytest.mark.parametrize("after", ["report", "recovering", "heartbeat", "cut", "failure"])
async def test_a_step_ends_after_its_report_or_once_it_is_clear_that_none_comes(serve, after):
    frame_taken, attaches = asyncio.Event(), []

    async def Play(requests, context):
        attaches.append(await anext(requests))
        yield stepped(chunk_count=len(attaches) - 1)
        if len(attaches) == 1:
            yield video(0)
            await frame_taken.wait()
            match after:
                case "report":
                    yield v1.PlayResponse(chunk=v1.ChunkReport(chunk=0))
                case "recovering":
                    yield v1.PlayResponse(state=v1.StateChange(state=v1.SESSION_STATE_RECOVERING))
                case "heartbeat":
                    yield v1.PlayResponse(heartbeat=v1.Heartbeat())
                case "cut":
                    await lose_answer(context)
                case "failure":
                    await refuse(context, "REPLACED")
        await asyncio.Event().wait()

    events = []
    async with (await serve(Play)).play("a", on_event=events.append) as stream, asyncio.timeout(30):
        await stream.send_steps()
        async for _ in stream.packets():
            frame_taken.set()
    assert frame_taken.is_set()
    assert sum(isinstance(event, ChunkReport) for event in events) == (after == "report")


@pytest.mark.parametrize(
    ("mode", "factor", "warnings"), [("REAL_TIME", 1.6, 1), ("REAL_TIME", 1, 0), ("STEPPED", 9, 0)]
)
async def test_a_real_time_world_that_will_run_slow_is_warned_of_once(serve, caplog, mode, factor, warnings):
    async def Play(requests, context):
        response = attached()
        response.attached.session.MergeFrom(v1.Session(mode=f"MODE_{mode}", real_time_factor=factor))
        yield response

    client = await serve(Play)
    for _ in range(2):
        async with client.play("a") as stream:
            assert stream.session.real_time_factor == factor
    told = "sessions/a will run slow: the server needs about 1.60 s for each second of its video"
    assert caplog.messages == [told] * warnings


@pytest.mark.parametrize("listens", [False, True])
async def test_a_setback_is_logged_unless_the_caller_listens(serve, caplog, listens):
    async def Play(requests, context):
        yield attached()
        yield v1.PlayResponse(notice=v1.Notice(setback=v1.Setback(reason="PROMPT_SHORTENED", message="100% is cut")))

    events = []
    async with (await serve(Play)).play("a", on_event=events.append if listens else None) as stream:
        assert [packet async for packet in stream.packets()] == []
    assert caplog.messages == ([] if listens else ["100% is cut (PROMPT_SHORTENED)"])
    assert [event.reason for event in events[1:]] == ["PROMPT_SHORTENED"] * listens


@pytest.mark.parametrize("variable", ["http_proxy", "https_proxy", "grpc_proxy"])
async def test_a_proxy_that_stands_in_the_way_is_named_without_its_password(monkeypatch, variable):
    asked = []

    async def forbid(reader, writer):
        asked.append(await reader.readline())
        writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        writer.close()

    for name in ("http_proxy", "https_proxy", "grpc_proxy", "no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    async with await asyncio.start_server(forbid, "127.0.0.1") as proxy:
        port = proxy.sockets[0].getsockname()[1]
        monkeypatch.setenv(variable, f"http://me:secret@127.0.0.1:{port}")
        async with AsyncClient("gpu-box.invalid:50051", reconnect_seconds=0) as client:
            with pytest.raises(UnavailableError, match=f"{variable} is set.* no_proxy lists gpu-box.invalid") as error:
                await client.list_models()
        assert asked[0].startswith(b"CONNECT gpu-box.invalid:50051") and "secret" not in str(error.value)
        async with AsyncClient(f"127.0.0.1:{port}", reconnect_seconds=0) as client:  # This machine is reached directly.
            with pytest.raises(UnavailableError) as error:
                await client.list_models()
        assert "_proxy" not in str(error.value)


async def test_an_address_where_nothing_listens_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        async with AsyncClient(address, reconnect_seconds=0.1) as client:
            with pytest.raises(UnavailableError, match=f"no answer from {address}; check that"):
                await client.list_models()


async def test_a_backends_call_that_is_repeated_is_the_same_request(serve):
    seen = []

    def flaky(name, answer):
        async def handler(request, context):
            seen.append(request)
            return answer if len(seen) % 2 == 0 else await lose_answer(context)

        handler.__name__ = name
        return handler

    answers = {"SteerSession": v1.SteerSessionResponse(event_id="e"), "EraseSessions": v1.EraseSessionsResponse()}
    answers |= {"EjectPlayer": v1.Session(), "UpdateSession": v1.Session()}
    client = await serve(*(flaky(name, answer) for name, answer in answers.items()))
    assert await client.send_event("a", "rain") == "e"
    await client.eject("a")
    await client.update_session("a", title="")
    await client.erase(labels={"user": 7})
    assert seen[::2] == seen[1::2] and len({request.request_id for request in seen} - {""}) == 4


async def test_a_reference_whose_answer_is_lost_still_says_what_was_seen(serve):
    async def SteerSession(request, context):
        return v1.SteerSessionResponse()  # as for a repeat

    async def GetSession(request, context):
        return v1.Session(description={"reference": "a lake", "subjects": [{"name": "Troll", "reference": "a hat"}]})

    client = await serve(SteerSession, GetSession)
    assert [await client.send_reference("a", b"file", subject) for subject in ("", "troll")] == ["a lake", "a hat"]


async def test_refused_inputs_are_reported_and_not_sent_again_but_an_overtaken_prompt_is(serve):
    streams = []

    def refused(request, reason):
        return v1.PlayResponse(input_refused=v1.InputRefused(sequence=request.sequence, reason=reason, message="no"))

    async def Play(requests, context):
        await anext(requests)
        streams.append(inputs := [])
        response = attached()
        response.attached.input_sequence = 0 if len(streams) == 1 else 3
        yield response
        async for request in requests:
            if request.HasField("frame_ack"):
                continue
            inputs.append(request.prompt.text or "controls")
            if len(streams) > 1:
                yield v1.PlayResponse(input_ack=v1.InputAck(sequence=request.sequence))
            elif inputs[-1] == "gore":
                yield refused(request, "MODERATION_REFUSED")
            elif inputs[-1] == "controls":
                yield v1.PlayResponse(video=v1.VideoPacket(frame=0, input_sequence=request.sequence))
                yield refused(request, "FORBIDDEN")
                await lose_answer(context)

    events = []
    async with (await serve(Play)).play("a", on_event=events.append) as stream:
        with pytest.raises(ModerationError):
            await stream.set_prompt("gore")
        await asyncio.gather(stream.set_prompt("rain"), stream.hold("w"))
        await stream.set_prompt("snow")
    assert streams == [["gore", "rain", "controls"], ["rain", "snow"]]
    assert [(event.sequence, event.reason) for event in events if isinstance(event, Setback)] == [(3, "FORBIDDEN")]
