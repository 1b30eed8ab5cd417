"""The example family, which has another shape than the built-in ones, through the SDK, `render` and the page."""

import json

import av
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from tests.end_to_end.servers import EXAMPLES, IMAGE, router, worldloom
from tests.end_to_end.test_render import frames_of
from tests.player.conftest import browser, open_page  # noqa: F401
from tests.player.pages import PHONE, Player, shift
from worldloom.cli.main import main
from worldloom.client import Action, Button, ChunkReport, Client, InputError, Prompt
from worldloom.client.gym import WorldEnv
from worldloom.evaluation.explorer import Explorer

HEIGHT, WIDTH = 168, 288
FLIGHT = "w-5,w+flare-1,wd+right-6"  # longer than the rolling window


@pytest.fixture(scope="module", autouse=True)
def only_the_example(family):
    if family != "glider":
        pytest.skip("These tests describe the example, and --family names another model.")


@pytest.fixture(scope="module")
def server(stages, tmp_path_factory):
    server = router(tmp_path_factory.mktemp("router"), stages={stage.name: stage for stage in stages}).start()
    yield server
    server.stop()


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


def stepped(client, **options):
    return client.create_session(IMAGE, Prompt(scene="green hills"), mode="stepped", lossless=True, **options)


def play(client, session, actions, prompt=None):
    with client.play(session) as stream:
        return stream.step(actions, prompt)


def test_the_example_is_short():
    assert sum(len(file.read_text().splitlines()) for file in (EXAMPLES / "glider-family").glob("*.py")) < 250


def test_the_sdk_knows_its_controls_and_refuses_others_without_ending_the_stream(client):
    (model,) = client.list_models()
    assert (model.name, model.keys) == ("models/glider", ("w", "s", "a", "d", "up", "down", "left", "right"))
    assert (model.perspectives, model.buttons) == (("fps",), (Button("flare", "Flare", "KeyE"),))
    assert model.exact_restore
    with pytest.raises(InputError, match="width must be a multiple of 24"):
        stepped(client, width=256)
    mistakes = [
        ("w+space", "'space' is an unknown key .* flare"),
        (Action(jump=True), "no control 'jump'.* flare"),
        (Action(buttons=["dash"]), "no control 'dash'.* flare"),
        (Action(perspective="tps"), "must be one of fps, not 'tps'"),
    ]
    events = []
    with client.play(session := stepped(client, width=72, height=48), on_event=events.append) as stream:
        for action, message in mistakes:
            with pytest.raises(InputError, match=message):
                stream.step(action)
        assert [stream.step(action).shape for action in ("w", Action(buttons=["flare"]))] == [
            (1, 48, 72, 3),
            (3, 48, 72, 3),
        ]
    assert [event.actions[0].buttons for event in events if isinstance(event, ChunkReport)] == [(), ("flare",)]
    assert client.get_world_state(session).prompt == "Below: green hills."


def test_the_picture_follows_the_keys_the_button_and_the_prompt(client):
    play(client, start := stepped(client), "none-12")

    def after(actions, prompt=None):
        return play(client, client.fork_session(start), actions, prompt)[-1].mean(-1)

    still = after("none-2")
    assert shift(still, after("right-2")) < -10 and shift(still, after("left-2")) > 10
    assert np.abs(after("w-2") - still).mean() > 1
    assert (after("flare-1,none-1") - still).max() > 30
    assert after("none-4", Prompt(event="night falls")).mean() < still.mean() / 2


def test_a_fork_a_rewind_and_an_import_go_on_with_the_same_frames_also_after_a_cut(client, tmp_path):
    with client.play(world := stepped(client, width=120, height=72)) as stream:
        first = stream.step(FLIGHT)
        stream.cut(EXAMPLES / "sunset.png")
        second = stream.step("w-3,w+flare-1")
        client.export_session(world, tmp_path / "flight.world")
        rest = stream.step(FLIGHT)
    assert (len(first), len(second)) == (34, 12) and np.abs(second[0].astype(int) - first[-1]).mean() > 10
    for copy in (client.fork_session(world, 16), client.import_session(tmp_path / "flight.world")):
        assert np.array_equal(play(client, copy, FLIGHT), rest)
    client.export_video(world, tmp_path / "flight.mp4", lossless=True)
    assert np.array_equal(frames_of(tmp_path / "flight.mp4"), np.concatenate([first, second, rest]))
    assert np.array_equal(play(client, client.rewind_session(world, 10), "wd+right-2"), first[-6:])


@pytest.mark.parametrize("fps", [24, 10])
def test_it_plays_in_real_time_with_sound_at_any_delivered_rate(client, fps):
    events, frames = [], []
    world = client.create_session(IMAGE, "snow", delivery=f"320x180@{fps}")
    with client.play(world, on_event=events.append) as stream:
        with pytest.raises(InputError, match="'dash' is an unknown key"):
            stream.hold("w", "dash")
        held = stream.hold("w", "flare")
        for frame in stream.frames():
            frames.append(frame)
            if sum(frame.input_sequence >= held for frame in frames) > fps:
                break
    client.delete_session(world)
    assert {frame.pixels.shape for frame in frames} == {(180, 320, 3)}
    assert all(frame.timestamp == pytest.approx(frame.index / fps) for frame in frames)
    assert [event.actions for event in events if isinstance(event, ChunkReport)][-1] == (
        Action(forward=1, buttons=("flare",), perspective="fps"),
    )
    sound = np.concatenate([frame.sound for frame in frames])
    assert len(sound) / 48_000 == pytest.approx(len(frames) / fps, abs=0.15) and np.abs(sound).max() > 0.01


def test_an_evaluation_moves_in_its_first_chunk_of_keys(client):
    picture = np.asarray(Image.open(IMAGE).convert("RGB"))
    left, right = (Explorer(client, [picture], "day", {}).play(0, [keys]) for keys in ("left", "right"))
    assert len(left) == 2 and np.array_equal(left[0], right[0]) and not np.array_equal(left[1], right[1])


def test_gymnasium_has_its_button_in_the_place_of_jump(client, server):
    with WorldEnv(stepped(client), server.address) as env:
        assert env.action_names == ("forward", "lateral", "yaw", "pitch", "flare")
        assert env.metadata["render_fps"] == 8
        seen = []
        for flare in (0, 1):
            env.reset(seed=1)
            seen.append(env.step(np.array([1, 0, 0, 0, flare]))[0].astype(int))
    assert (seen[1] - seen[0]).max() > 30


def test_render_takes_its_button_and_refuses_jump_before_it_loads_the_model(family, tmp_path):
    def command(*actions):
        job = {"image_path": str(IMAGE), "perspective": "fps", "prompt1": "night", "prompt_event": "prompt1-9"}
        (tmp_path / "jobs.json").write_text(json.dumps([job | {"action": action} for action in actions]))
        return ["render", str(tmp_path / "jobs.json"), "--out", str(tmp_path / "out"), "--model", family]

    refused = CliRunner().invoke(main, command("w-9", "w+space-9"))
    assert "item 1: action: 'space' is an unknown key" in refused.stderr and "Loading" not in refused.stderr
    assert refused.exit_code == 1 and not (tmp_path / "out").exists()
    worldloom(*command("w-9", "w-7,w+flare-2"), check=True)
    plain, lit = (frames_of(path) for path in sorted((tmp_path / "out").iterdir()))
    assert plain.shape == (25, 2 * HEIGHT, 2 * WIDTH, 3) and lit[-1, ..., 0].max() > plain[-1, ..., 0].max() + 100
    with av.open(tmp_path / "out/0000_day.mp4") as video:
        assert video.streams.audio


def test_the_page_offers_its_controls_and_shows_the_flare(server, open_page, tmp_path):  # noqa: F811
    player = Player(tmp_path, "--server", server.address).start()
    try:
        page = open_page(player.url, viewport={"width": 1100, "height": 620})
        page.says("#drop", "glider flies over hills")
        page.wait_for_selector("#example-meadow")
        assert page.locator("#example-walker").count() == 0
        page.start_from(IMAGE, "night")
        page.says("#hints", "E Flare")
        assert "jump" not in page.inner_text("#hints") and page.is_hidden("#view")
        page.keyboard.press("v")
        page.until(lambda: page.picture().max() < 80)
        page.keyboard.down("e")
        page.until(lambda: page.picture().max() > 150)
        page.keyboard.up("e")
        page.until(lambda: page.picture().max() < 80)
        assert not any(controls.perspective for controls in page.controls)

        page.click("#history")
        page.wait_for_selector("#timeline[open]")
        for chunks, time in (("8", "0:00 of"), ("9", "0:01 of")):  # 22 and 25 frames
            page.fill("#moment", chunks)
            page.says("#when", time)
        page.click("#timeline .close")

        phone = open_page(page.url, **PHONE)
        phone.says("#buttons", "Flare")
        assert phone.is_hidden("#jump")
        phone.tap("#buttons >> text=Flare")
        phone.until(lambda: any(controls.buttons == ["flare"] for controls in phone.controls))
    finally:
        player.stop()
