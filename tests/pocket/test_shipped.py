"""The shipped weights, through the API, on a few held-out episodes. `worldloom eval` runs the same measures in full."""

import dataclasses
import json
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from tests.end_to_end.servers import EXAMPLES
from worldloom.cli.connecting import connected
from worldloom.cli.eval import eval as eval_command
from worldloom.cli.main import main
from worldloom.families.pocket.family import SHIPPED, PocketFamily
from worldloom_training.episodes import random_starts
from worldloom_training.evaluation.examiner import Examiner, keyed
from worldloom_training.evaluation.measures import psnr
from worldloom_training.player import by_coverage
from worldloom_training.renderer import Renderer

CPU = torch.device("cpu")


def evaluate(out, episodes, *measures):
    arguments = [f"--measure={measure}" for measure in measures]
    return CliRunner().invoke(main, ["eval", f"--out={out}", f"--episodes={episodes}", *arguments])


@pytest.mark.soak
def test_two_episodes_come_near_the_bars(tmp_path):
    """The bars are for a mean of 24 episodes. Two hard ones can fall short of them, so these limits are lower."""
    evaluate(tmp_path, 2, "tracking", "controls", "events")
    figures = json.loads((tmp_path / "report.json").read_text())["figures"]
    least = {"Chunk 1, dB": 25, "Chunk 4, dB": 20, "Chunk 1 above wrong actions, dB": 6}
    assert all(figures["tracking"][name] >= bar for name, bar in least.items()), figures
    assert 0.8 <= figures["tracking"]["Edge strength at chunk 24, of the simulator's"] <= 1.25
    assert min(figures["controls"].values()) >= 95
    assert min(figures["events"].values()) >= 24


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_they_meet_every_bar_in_full(tmp_path):
    result = evaluate(tmp_path, 24)
    assert (result.exit_code, result.output.count("  ok (")) == (0, 27), result.output
    assert "Heading exact after a full turn, %" in result.output, "it has no bar, but is still reported"


@pytest.fixture(scope="module")
def client():
    with connected(eval_command.make_context("eval", []).params) as client:
        yield client


def test_a_world_stored_with_the_first_weights_plays_on(client):
    """Five chunks, one past its budget, in which night falls. Never replace the file."""
    session = client.import_session(Path(__file__).parent / "first-weights.world")
    assert session.fingerprint == "515782d56847a0c39ccf3f91b730f98c"
    with client.play(session) as stream:
        frames = torch.from_numpy(stream.step("none-8")).movedim(-1, 1) / 127.5 - 1
    assert client.get_session(session).chunk_count == 7
    assert frames.mean() < -0.4, "it is still night"
    assert psnr(frames[-1], frames[3]) > 28, "and the view holds"


@pytest.mark.parametrize("weather", [pytest.param("a sunny day", marks=pytest.mark.soak), "it rains"])
def test_at_rest_the_picture_holds_while_rain_falls_and_events_still_show(client, weather):
    session = client.create_session(EXAMPLES / "day.png", weather, mode="stepped", lossless=True, sound=False)
    with client.play(session) as stream:
        first, last, night = (
            torch.from_numpy(stream.step(*step)[-16:]).movedim(-1, 1) / 127.5 - 1
            for step in (["w-4,right-4,none-12"], ["none-120"], ["none-8", "night falls"])
        )
    assert psnr(last, first) > 34
    assert (psnr(last[-1], last[-5]) < 32) == (weather == "it rains")
    assert night.mean() < -0.4


def test_the_player_in_this_process_plays_what_the_server_plays(client):
    torch.manual_seed(0)
    examiner = Examiner(client, Renderer(), {}, PocketFamily(SHIPPED))
    start = dataclasses.replace(random_starts(1), third_person=torch.tensor([1]))
    episode = keyed(start, "right-8,none-8,left-8", (-1, -1, 1))
    served, here = examiner.play(episode, 0, budget=4), examiner.play_here(episode, 1, 4, by_coverage)
    assert psnr(served[-16:], here[-16:]) > 36  # The server rounds the start image, and its video is YUV.


def test_they_fit_in_the_wheel():
    assert sum(file.stat().st_size for file in SHIPPED.parent.rglob("*.safetensors")) < 25e6


@pytest.fixture(scope="module")
def stream():
    """The autoencoder, the 29 frames of a turning walk, and their latents."""
    torch.manual_seed(0)
    scenes, renderer = keyed(random_starts(1), "w+right-8").scenes[0], Renderer()
    steps = torch.cat([renderer.between(scenes[:-1], scenes[1:]), renderer(scenes[1:])[:, None]], 1)
    video = torch.cat([renderer(scenes[:1]), *steps]).transpose(0, 1)
    autoencoder = PocketFamily(SHIPPED).load_autoencoder(CPU)
    return autoencoder, video, autoencoder.encode_chunk(video, {}, first=True)


def decoded(autoencoder, latents):
    state = {}
    return torch.cat([autoencoder.decode(latent, state) for latent in latents.split(1, 1)], 1)


def test_the_decoder_restores_the_frames_that_the_encoder_skips(stream):
    autoencoder, video, latents = stream
    assert psnr(decoded(autoencoder, latents)[:, 2::4].transpose(0, 1), video[:, 2::4].transpose(0, 1)) > 28


def test_the_decoder_reaches_back_as_far_as_it_declares(stream):
    autoencoder, _, latents = stream
    replayed = decoded(autoencoder, latents[:, -1 - autoencoder.decoder_reach :])
    assert replayed[:, -4:].equal(decoded(autoencoder, latents)[:, -4:])
