"""Each part of the model against its own reference vector, to show where a fault lies."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests.conftest import VECTORS
from worldloom.families.registry import find_family
from worldloom.families.worldplay2 import samplers
from worldloom.families.worldplay2.experts import merge_bank
from worldloom.families.worldplay2.family import NEGATIVE_PROMPT
from worldloom.model.autoencoder import Autoencoder
from worldloom.model.pictures import fitted, quarter, to_bytes
from worldloom.stage_options import StageOptions
from worldloom.stages.tensors import seeded_noise
from worldloom.verification.vectors import worst_error

PARTS = load_file(VECTORS / "parts.safetensors")
ROLLOUTS = load_file(VECTORS / "rollouts.safetensors")
INDEX = json.loads((VECTORS / "rollouts.json").read_bytes())
CPU = torch.device("cpu")


def matches(result, expected):
    return worst_error(result.numpy(), expected.numpy()) <= INDEX["tolerance"]


@pytest.fixture(scope="module")
def source(tiny_checkpoint):
    return find_family(StageOptions(model=str(tiny_checkpoint)))


@pytest.fixture(scope="module")
def vae(source):
    return source.load_autoencoder(CPU)


def test_stretching():
    image = fitted(ROLLOUTS["image"].numpy(), 64, 128, "stretch")
    assert matches(image[:, ::2, ::2], PARTS["image.full"])
    assert matches(quarter(image), PARTS["image.low_res"])


@pytest.mark.parametrize("shape", [(300, 200), (100, 900), (1, 1)])
def test_cropping_keeps_the_centre_and_its_proportions(shape):
    rgb = np.zeros((*shape, 3), np.uint8)
    rows, columns = min(shape[0], max(1, shape[1] // 2)), min(shape[1], shape[0] * 2)
    top, left = (shape[0] - rows) // 2, (shape[1] - columns) // 2
    rgb[top : top + rows, left : left + columns] = 255
    assert fitted(rgb, 64, 128, "crop").min() > 0.999


def test_bytes_are_rounded_down():
    assert to_bytes(torch.tensor([-1.0, 0.0, 1.0]).view(3, 1, 1, 1)).flatten().tolist() == [0, 127, 255]


def test_token_ids(source):
    encoder = source.load_encoder(StageOptions(), CPU)
    for name, prompt in INDEX["prompts"].items():
        assert encoder.ids(prompt) == ROLLOUTS[f"text.{name}.ids"].tolist()
    ids = encoder.ids("rain " * 2000)
    assert len(ids) == 512 and ids[-1] == encoder.tokenizer.eos_token_id
    assert INDEX["default_negative_prompt"] == NEGATIVE_PROMPT


def test_counting_word_by_word_never_falls_short_of_the_whole(source):
    encoder, text = source.load_encoder(StageOptions(), CPU), "A troll, mood grumpy.  Rain &amp; wind"
    assert 0 <= sum(encoder.count_tokens(text.split())) - (len(encoder.ids(text)) - 1) <= len(text.split())


def test_the_vae_streams(vae):
    assert matches(vae.encode_chunk(PARTS["vae.clip"] / 127.5 - 1, {}, first=True), PARTS["vae.encoded"])
    state = {}
    frames = [vae.decode(latent, state) for latent in (PARTS["vae.latents_x32"] / 32).split(1, 1)]
    assert matches(torch.cat(frames, 1), PARTS["vae.decoded"])


def test_skipping_steady_layers_changes_nothing(vae):
    image = PARTS["image.low_res"]
    quick, plain = list(vae.encode_still(image)), list(Autoencoder.encode_still(vae, image))
    assert len(quick) == 30
    assert torch.equal(torch.cat(quick, 1), torch.cat(plain, 1))
    assert matches(torch.cat(quick + quick[-1:] * 2, 1), PARTS["y.low_res"][4:])


def test_actions_and_the_streamed_compressor(source):
    expert, _ = source.load_experts("fast", CPU, torch.float32)
    assert matches(expert.action(PARTS["expert.actions"]), PARTS["expert.action_vectors"])
    state, compressor = {}, expert.memory_compress
    features = [compressor(video[None], state)[0] for video in (PARTS["expert.history_x32"] / 32).split([2, 6], 1)]
    assert matches(compressor.output_layer(torch.cat(features)), PARTS["compressor.output"])


@pytest.mark.parametrize(("name", "solver"), [("unipc", "unipc"), ("dpm", "dpm++")])
def test_solvers(name, solver):
    steps, seen = samplers.solver_steps(40, 5.0, solver), []

    def predict(x, step):
        seen.append(x)
        return x - step.sigma * PARTS["solver.velocities_x32"][len(seen) - 1] / 32

    last = samplers.solve(steps, predict, PARTS["solver.start_x32"] / 32, correct=solver == "unipc")
    assert [step.timestep for step in steps] == PARTS[f"{name}.timesteps"].tolist()
    assert matches(torch.stack([*seen[1:], last]), PARTS[f"{name}.states"])


@pytest.mark.parametrize(("expert", "spans"), [("high", samplers.FAST_SPANS[:2]), ("low", samplers.FAST_SPANS[2:])])
@pytest.mark.parametrize("kind", ["weight", "bias"])
def test_interval_banks(expert, spans, kind):
    assert matches(merge_bank(PARTS[f"pdd.{expert}.bank_{kind}_x32"] / 32, spans), PARTS[f"pdd.{expert}.block_{kind}"])


def test_fast_timesteps():
    assert [step.timestep for step in samplers.fast_steps()] == [1000, 961.5384521484375, 900, 732.55810546875]


def test_noise_is_fixed_for_good():
    """Stored worlds go on with it."""
    noise = seeded_noise(42, 7, (3,), CPU)
    assert noise(1).tolist() == pytest.approx([-0.8026193, -0.2319438, -0.0286297])
    assert torch.equal(noise(1), noise(1)) and not torch.equal(noise(1), noise(2))
