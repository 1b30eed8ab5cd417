"""ABot-World through a server: the SDK, references, world files, `render`, Gymnasium, `eval` and the page."""

import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from tests.abot.conftest import SMALL
from tests.end_to_end.servers import IMAGE
from tests.end_to_end.test_render import frames_of
from tests.player.conftest import browser, open_page  # noqa: F401
from tests.player.pages import Player
from worldloom.cli.embedded import embedded_server
from worldloom.cli.main import main
from worldloom.client import Client, InputError, Prompt, WorldloomError
from worldloom.client.gym import WorldEnv
from worldloom.local import LocalWorld
from worldloom.stage_options import StageOptions

SCENE = Prompt(scene="a quiet forest trail")
RED, BLUE = (np.full((40, 30, 3), colour, np.uint8) for colour in ((200, 0, 0), (0, 0, 200)))
SMALL_FLAGS = ["--height", "64", "--width", "96"]


@pytest.fixture(scope="module")
def address(model_flags):
    with embedded_server(model_flags) as address:
        yield address


@pytest.fixture
def client(address):
    with Client(address) as client:
        yield client


def stepped(client, **options):
    return client.create_session(IMAGE, SCENE, mode="stepped", lossless=True, **SMALL, **options)


def play(client, session, chunks=1, cut=None):
    with client.play(session) as stream:
        if cut is not None:
            stream.cut(IMAGE, cut)
        return np.concatenate([stream.step("w") for _ in range(chunks)])


def test_the_model_describes_itself_and_refuses_what_it_lacks_by_name(client):
    (model,) = client.list_models()
    assert (model.name, model.exact_restore, model.quantised_look) == ("models/abot-world", False, True)
    assert model.references == ("head", "left", "right", "front", "back") and "space" not in model.keys
    with (
        client.play(stepped(client)) as stream,
        pytest.raises(InputError, match="'space' is an unknown key for this model"),
    ):
        stream.step("w+space")
    with pytest.raises(WorldloomError, match="no reference picture 'side'; it takes head, left"):
        stepped(client, references={"side": RED})
    with pytest.raises(InputError, match="reference 'head': "):
        stepped(client, references={"head": b"not a picture"})
    with pytest.raises(WorldloomError, match="memory_budget is fixed"):
        stepped(client, memory_budget=9)


def test_references_reach_the_model_by_slot_and_as_in_a_local_world(client, abot_checkpoint):
    choices = ({}, {"head": RED}, {"head": BLUE}, {"back": RED})
    videos = [play(client, stepped(client, references=references)) for references in choices]
    assert len({video.tobytes() for video in videos}) == len(choices)
    options = StageOptions(str(abot_checkpoint), backend="torch", threads=1)
    local = LocalWorld.open(options, IMAGE, "| unknown | a quiet forest trail.", references=choices[1], **SMALL)
    assert np.array_equal(local.step("w"), videos[1])


def test_the_references_of_the_start_and_of_a_cut_outlive_forks_and_world_files(client, tmp_path):
    session = stepped(client, references={"head": RED}, exact_restore=True, window=6)
    for cut in (None, {"front": BLUE}):
        play(client, session, 5, cut)
        client.export_session(session, tmp_path / "trail.world")
        copies = [client.fork_session(session), client.import_session(tmp_path / "trail.world")]
        expected = play(client, session)
        assert all(np.array_equal(play(client, copy), expected) for copy in copies)
    with_references, without = (
        play(client, copy, cut=cut) for copy, cut in zip(copies, ({"left": RED}, {}), strict=True)
    )
    assert not np.array_equal(with_references, without)


def test_after_a_continuous_restore_the_past_is_the_same_and_the_world_goes_on_with_sound(client):
    session = stepped(client, sound=True, window=6)
    past = play(client, session, 6)
    with client.play(fork := client.fork_session(session)) as stream:
        stream.send_steps("w")
        frames = list(stream.packets())
    assert [frame.index for frame in frames] == list(range(len(past), len(past) + 12))
    assert all(frame.audio for frame in frames)
    with client.watch(fork, from_frame=0) as stream:
        replay = stream.frames()
        assert all(np.array_equal(next(replay).pixels, shown) for shown in past)


def test_an_event_joins_the_prompt_behind_the_models_own_lead(client):
    with client.play(session := stepped(client)) as stream:
        stream.send_event("it starts to rain")
        stream.step("none")
    assert client.get_world_state(session).prompt == "| unknown | a quiet forest trail. it starts to rain."


def test_render_takes_a_job_file_and_names_a_jump(address, tmp_path):
    job = {
        "image_path": str(IMAGE),
        "prompt": "a river",
        "action": "w-4,wd+right-4",
        "output_name": "walk",
        "perspective": "fps",
        "prompt_event": "prompt-8",
    }
    command = ["render", str(tmp_path / "jobs.json"), "--out", str(tmp_path), "--server", address, "--scale", "1"]
    (tmp_path / "jobs.json").write_text(json.dumps([job]))
    result = CliRunner().invoke(main, [*command, *SMALL_FLAGS, "--window", "6", "--exact-restore"])
    assert result.exit_code == 0, result.output
    assert len(frames_of(tmp_path / "walk.mp4")) == 29
    (tmp_path / "jobs.json").write_text(json.dumps([job | {"action": "w-4,space-4"}]))
    result = CliRunner().invoke(main, [*command, *SMALL_FLAGS])
    assert result.exit_code == 1 and "'space' is an unknown key for this model" in result.output


def test_gymnasium_steps_it(client, address):
    with WorldEnv(stepped(client), address) as env:
        assert env.action_names == ("forward", "lateral", "yaw", "pitch")
        env.reset()
        env.action_space.seed(0)
        observation, *_ = env.step(env.action_space.sample())
    assert observation in env.observation_space


def test_eval_measures_it_from_a_picture(address, tmp_path):
    Image.fromarray(RED).save(tmp_path / "red.png")
    flags = ["--server", address, "--image", str(tmp_path / "red.png"), "--out", str(tmp_path), *SMALL_FLAGS]
    result = CliRunner().invoke(main, ["eval", *flags, "--measure", "rest", "--episodes", "1", "--chunks", "2"])
    assert (tmp_path / "report.md").exists(), result.output


def test_the_page_plays_it_and_hides_jump(client, address, open_page, tmp_path):  # noqa: F811
    client.create_session(IMAGE, "a walk by the sea", **SMALL)
    player = Player(tmp_path, "--server", address).start()
    try:
        page = open_page(player.url)
        page.click("text=a walk by the sea")
        page.plays()
        page.until(lambda: page.picture().std() > 10)
        page.click("#help")
        page.wait_for_selector("#keys[open]")
        page.until(lambda: "Jump" not in page.inner_text("#keys"))
        assert "Look" in page.inner_text("#keys")
    finally:
        player.stop()
