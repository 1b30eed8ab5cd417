import importlib.metadata
import os
import re
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

from tests.end_to_end.servers import EXAMPLES, IMAGE, wait_until, worldloom
from tests.media.marks import assert_marked
from tests.stores import program
from worldloom.client import (
    AccessError,
    Action,
    ChunkReport,
    Client,
    FramesSkipped,
    InputError,
    InvalidRequestError,
    Prompt,
    StateError,
    UnavailableError,
)


def test_the_manual_runs_without_torch(server, client, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (EXAMPLES.parent / "docs/getting-started.md").read_text(), re.DOTALL)
    checks = (
        "assert frames.shape == (29, 64, 128, 3) and len(past) == 29\nimport sys\nassert 'torch' not in sys.modules"
    )
    (tmp_path / "examples").symlink_to(EXAMPLES)
    monkeypatch.setenv("WORLDLOOM_SERVER", server.address)
    script = "\n".join([*blocks, checks])
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    with av.open(tmp_path / "clip.mp4") as clip:
        assert len(list(clip.decode(video=0))) == 35
    assert_marked(tmp_path / "clip.mp4", "pocket")
    assert list(client.list_sessions()) == []


def test_the_backends_manual_runs(server):
    (example,) = re.findall(r"```python\n(.*?)```", (EXAMPLES.parent / "docs/backend.md").read_text(), re.DOTALL)
    environment = os.environ | {"WORLDLOOM_SERVER": server.address}
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=EXAMPLES.parent, env=environment, text=True)
    assert f"# {', '.join(printed.split())}\n" in example


def test_every_form_of_an_image_gives_the_same_world(client):
    def first_chunk(image):
        with client.play(client.create_session(image, "a clear day", mode="stepped", lossless=True)) as stream:
            return stream.step()

    picture = Image.open(IMAGE)
    expected = first_chunk(IMAGE)
    for image in (str(IMAGE), IMAGE.read_bytes(), picture.convert("RGBA"), np.array(picture.convert("RGB"))):
        assert np.array_equal(first_chunk(image), expected)


def test_steps_apply_the_actions_as_written_and_keep_the_perspective(client):
    events = []
    session = client.create_session(IMAGE, "a clear day", mode="stepped", perspective="tps")
    with client.play(session, on_event=events.append) as stream:
        stream.step()
        stream.step(["W+right", "none", Action(lateral=-1), Action(jump=True, perspective="fps")])
    _, report = (event for event in events if isinstance(event, ChunkReport))
    assert report.actions == (
        Action(forward=1, yaw=session.settings.yaw_speed, perspective="tps"),
        Action(perspective="tps"),
        Action(lateral=-1, perspective="tps"),
        Action(jump=True, perspective="fps"),
    )


def test_every_step_returns_after_its_report(client):
    events = []
    session = client.create_session(IMAGE, "a clear day", mode="stepped")
    for chunk in range(3):
        with client.play(session, from_frame=0, on_event=events.append) as stream:
            stream.step("w")
        assert [event.chunk for event in events if isinstance(event, ChunkReport)] == list(range(chunk + 1))


def test_real_time_inputs_reach_the_world_and_a_spectator_sees_it(client):
    events = []
    session = client.create_session(IMAGE, Prompt(scene="a valley"))
    with client.watch(session) as spectator, client.play(session, on_event=events.append) as stream:
        stream.hold("w", "right")
        stream.set_perspective("tps")
        last = stream.set_prompt(Prompt(event="it rains"))
        assert client.get_session(session).prompt == Prompt(scene="a valley", character="", event="it rains")
        shown = next(frame for frame in stream.frames() if frame.input_sequence >= last)
        report = wait_until(lambda: [e for e in events if isinstance(e, ChunkReport) and e.chunk == shown.chunk])[0]
        assert (report.actions[-1].forward, report.actions[-1].perspective) == (1, "tps")
        # A turn is made only once the key has been held for it, so a chunk that is read once may end without one.
        turning = Action(forward=1, yaw=session.settings.yaw_speed, perspective="tps")
        assert any(frame.action == turning for frame in stream.frames(200))
        assert any(frame.input_sequence >= last for frame in spectator.frames())
        with pytest.raises(InputError, match="spectator"):
            spectator.hold("w")


@pytest.mark.soak
def test_a_slow_real_time_reader_is_told_what_it_missed(client):
    events = []
    session = client.create_session(IMAGE, "a clear day", fps=120)
    with client.play(session, on_event=events.append) as stream:
        wait_until(lambda: client.get_session(session).frame_count > 300)
        seen = [frame.index for frame in stream.frames(260)]
    missed = [frame for event in events if isinstance(event, FramesSkipped) for frame in event.frames]
    assert missed and sorted(seen + missed)[: seen[-1] + 1] == list(range(seen[-1] + 1))


def test_titles_labels_and_the_servers_version(client):
    first = client.create_session(IMAGE, "a clear day", title="Home", labels={"user": 1, "level": "a"})
    other = client.create_session(IMAGE, "a clear day", labels={"user": 2, "level": "a"})
    same, renamed = client.fork_session(first), client.fork_session(first, title="Away")
    assert [client.get_session(each).title for each in (first, other, same, renamed)] == ["Home", "", "Home", "Away"]
    assert [each.name for each in client.list_sessions(labels={"user": 2, "level": "a"})] == [other.name]
    assert client.server_version() == importlib.metadata.version("worldloom")


def test_frames_end_when_the_world_finishes(client):
    session = client.create_session(IMAGE, "a clear day", max_seconds=1.5)
    with client.play(session) as stream:
        assert [frame.timestamp for frame in stream.frames()] == [index / 16 for index in range(29)]
        assert stream.state.state == "finished"


def test_a_new_player_replaces_the_last(client):
    session = client.create_session(IMAGE, "a clear day")
    with client.play(session) as first, client.play(session), pytest.raises(StateError) as error:
        list(first.frames())
    assert error.value.reason == "REPLACED"


def test_mistakes_are_named_and_leave_the_stream_usable(client):
    mistakes = {"not a setting": {"sed": 1}, "seed has a value": {"seed": "x"}, "mode must be": {"mode": "live"}}
    for message, options in mistakes.items():
        with pytest.raises(InputError, match=message):
            client.create_session(IMAGE, "a clear day", **options)
    with pytest.raises(InvalidRequestError, match="height is fixed"):
        client.create_session(IMAGE, "a clear day", height=128)
    with client.play(client.create_session(IMAGE, "a clear day", mode="stepped")) as stream:
        wrong = {"multiple of 4": "w-3", "unknown key": "jump", "forward": Action(forward=2), "yaw": Action(yaw=np.nan)}
        for message, actions in wrong.items():
            with pytest.raises(InputError, match=message):
                stream.step(actions)
        with pytest.raises(InputError, match="mode='real_time'"):
            stream.hold("w")
        assert len(stream.step("w")) == 13


@pytest.mark.parametrize(
    ("address", "message"), [("localhost", "no port"), ("http://localhost:1", "URL"), (" ,", "no server")]
)
def test_a_malformed_address_is_refused(address, message):
    with pytest.raises(InputError, match=message):
        Client(address)


def test_keys_tokens_and_tls(start_router, tmp_path):
    keys, cert, private = (tmp_path / name for name in ("keys.json", "cert.pem", "key.pem"))
    key = worldloom("keys", "create", "studio", "--keys-file", keys, check=True).stdout
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", cert, "-keyout", private], check=True, capture_output=True)
    address = start_router("--keys-file", keys, "--tls-cert", cert, "--tls-key", private).address

    with Client(address, api_key=key, reconnect_seconds=0) as plain, pytest.raises(UnavailableError, match="TLS"):
        plain.list_models()
    with Client(address, server_ca=cert) as stranger, pytest.raises(AccessError):
        stranger.list_models()
    with Client(address, api_key=key, server_ca=cert) as owner:
        session = owner.create_session(IMAGE, "a clear day", mode="stepped")
        tokens = {role: owner.create_token(session, role, seconds=600).token for role in ("player", "spectator")}
    with Client(address, api_key=tokens["player"], server_ca=cert) as guest, guest.play(session) as stream:
        assert len(stream.step()) == 13
    with Client(address, api_key=tokens["spectator"], server_ca=cert) as guest:
        with guest.watch(session, from_frame=0) as stream:
            assert len(list(stream.packets(13))) == 13
        with pytest.raises(AccessError), guest.play(session):
            pass


def test_speech_a_cut_and_sound_pass_through_triton(server, start_router, tmp_path):
    subprocess.run([program("espeak-ng"), "-s", "150", "-w", tmp_path / "said.wav", "night falls"], check=True)

    def play(address):
        with Client(address) as client:
            session = client.create_session(
                IMAGE, description={"environment": "a meadow"}, mode="stepped", lossless=True
            )
            with client.play(session) as stream:
                stream.step()
                (heard,) = stream.send_recording((tmp_path / "said.wav").read_bytes())
                stream.cut(EXAMPLES / "sunset.png")
                stream.send_steps("w-8")
                frames = list(stream.frames())
            client.delete_session(session)
        return heard.text, np.stack([each.pixels for each in frames]), np.concatenate([each.sound for each in frames])

    here, there = play(server.address), play(start_router().address)
    assert "night" in there[0].lower() and there[2].any()
    assert all(map(np.array_equal, here, there))
