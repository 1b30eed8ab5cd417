"""The shipped weights, through the API, on a few held-out episodes. `worldloom eval` runs the same measures in full."""

import pytest
import torch
from click.testing import CliRunner

from worldloom.cli.main import main
from worldloom.model.pocket.source import SHIPPED, PocketSource
from worldloom.training.episodes import random_starts
from worldloom.training.evaluation.examiner import keyed, psnr
from worldloom.training.renderer import Renderer

CPU = torch.device("cpu")


def evaluate(out, episodes, *measures):
    arguments = [f"--measure={measure}" for measure in measures]
    result = CliRunner().invoke(main, ["eval", f"--out={out}", f"--episodes={episodes}", *arguments])
    assert result.exit_code == 0, result.output
    return result.output.count("  ok (")


def test_they_meet_every_bar_on_two_episodes(tmp_path):
    assert evaluate(tmp_path, 2, "tracking", "controls", "events") == 11


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_they_meet_every_bar_in_full(tmp_path):
    assert evaluate(tmp_path, 24) == 13


def test_they_fit_in_the_wheel():
    assert sum(file.stat().st_size for file in SHIPPED.iterdir()) < 25e6


@pytest.fixture(scope="module")
def stream():
    """The autoencoder, the 29 frames of a turning walk, and their latents."""
    torch.manual_seed(0)
    scenes, renderer = keyed(random_starts(1), "w+right-8").scenes[0], Renderer()
    steps = torch.cat([renderer.between(scenes[:-1], scenes[1:]), renderer(scenes[1:])[:, None]], 1)
    video = torch.cat([renderer(scenes[:1]), *steps]).transpose(0, 1)
    autoencoder = PocketSource(SHIPPED).load_autoencoder(CPU)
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
