"""A program that has only the client-only distribution. Arguments: the examples' folder, and "video" if it has that."""

import importlib.util
import sys
from datetime import date
from pathlib import Path

import worldloom
from worldloom.client import Client, InputError, MissingExtraError, PlayerJoined, StateError

examples, has_video = Path(sys.argv[1]), "video" in sys.argv
assert Path(worldloom.__file__).is_relative_to(sys.prefix)
assert [bool(importlib.util.find_spec(name)) for name in ("numpy", "av", "PIL", "torch")] == [has_video] * 3 + [False]


def error_of(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return error


with Client() as client:
    session = client.create_session(examples / "day.png", description=b"environment: a sunny meadow", mode="stepped")
    with client.watch_events(session) as events, client.play(session) as stream:
        if has_video:
            frames = stream.step("w-4")
            assert frames.shape == (13, 64, 128, 3) and frames.std() > 10
            stream.cut(frames[-1])
            stream.send_steps()
            assert max(abs(frame.sound).max(initial=0) for frame in stream.frames()) > 0
        else:
            assert isinstance(error := error_of(stream.step), MissingExtraError) and "`video` extra" in str(error)
            stream.send_steps("w-4")
            assert isinstance(error_of(list, stream.frames()), MissingExtraError)
            assert [packet.index for packet in stream.packets()] == list(range(13))  # Neither failure lost anything.
        client.send_event(session, "it starts to rain", start=1, seconds=2.5)
        assert any(isinstance(event, PlayerJoined) for event in events)
        with client.play(session):
            assert isinstance(error := error_of(stream.set_prompt, "x") and error_of(stream.say, "", "x"), StateError)
            assert error.reason == "REPLACED"
    assert isinstance(error_of(client.create_session, b"no picture", "a meadow"), InputError)
    assert client.get_thumbnail(session).startswith(b"\xff\xd8")
    assert not list(client.list_usage(session, end_time=date(2020, 1, 1)))
    client.export_session(session, "saved.world")
    assert client.import_session("saved.world").chunk_count == 1 + has_video
