"""What is built around the video model, with the small synthetic WorldPlay2 checkpoint."""

import json

import pytest

from tests.end_to_end.servers import IMAGE, router, worldloom
from worldloom.client import Client


@pytest.fixture(scope="module")
def server(tiny_checkpoint, tmp_path_factory):
    flags = ("--model", tiny_checkpoint, "--backend", "torch", "--no-warm-up")
    server = router(tmp_path_factory.mktemp("worldplay2"), *flags).start()
    yield server
    server.stop()


def test_a_long_description_leaves_room_for_an_event_and_sound_is_opt_in(server):
    description = {"environment": "A harbour.", "laws": [f"Law {number} is " + "very " * 60 for number in range(30)]}
    with Client(server.address) as client:
        assert not client.create_session(IMAGE, "a harbour").sound
        session = client.create_session(
            IMAGE, description=description, mode="stepped", height=64, width=192, sound=True, delivery="384x128@24"
        )
        with client.play(session) as stream:
            stream.step()
            stream.send_event("it starts to rain")
            stream.send_steps("w")
            frames = list(stream.frames())
        before, after = (client.get_world_state(session, chunk).prompt for chunk in (0, 1))
    assert after == f"{before} The event is: it starts to rain." and len(before.split()) < 0.6 * 512
    assert (len(frames), frames[0].pixels.shape) == (24, (128, 384, 3)) and frames[-1].sound.any()


def test_it_is_evaluated_without_a_simulator(server, tmp_path):
    flags = ("--image", IMAGE, "--height", 64, "--width", 64, "--episodes", 1, "--chunks", 1, "--out", tmp_path)
    result = worldloom("eval", "--server", server.address, *flags, "--measure", "turn-and-return", "--measure", "drift")
    assert result.returncode == 0, result.stderr
    assert list(json.loads((tmp_path / "report.json").read_text())["figures"]) == ["turn-and-return", "drift"]
