"""What the trainer computes is what serving computes."""

import dataclasses

import pytest
import torch

from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.cache import PagePool
from worldloom.engine.config import MASK_CHANNELS
from worldloom.engine.transformer import Transformer
from worldloom.families.pocket.autoencoder import cell_positions
from worldloom.families.pocket.family import DEFAULTS
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.families.worldplay2.past import EncodedPrompt, PastChunk
from worldloom.families.worldplay2.rollout import ExpertRollout
from worldloom.families.worldplay2.samplers import sample
from worldloom_training.episodes import random_episodes, random_starts
from worldloom_training.forward import Batch, memory_features, predict, predict_jointly
from worldloom_training.recipe import Sizes

CPU = torch.device("cpu")
CHUNKS = 6
POCKET = Sizes(layers=3).config()


def conditioning(image, frames):
    later = cell_positions(image)
    y = torch.stack([image] + [later] * (frames - 1), 1)
    mask = torch.zeros(MASK_CHANNELS, *y.shape[1:])
    mask[:, 0] = 1
    return torch.cat([mask, y])


def served(expert, batch, episode, target, noise, settings):
    transformer = Transformer(expert, list(expert.blocks), LibraryAttention())
    rollout = ExpertRollout([transformer], PagePool(expert.config, 4, torch.float32, CPU), settings, None)
    y = conditioning(batch.image[episode], 4 * CHUNKS)
    videos = torch.cat([batch.latents[episode].transpose(0, 1), y]).split(4, 1)
    y_low = conditioning(batch.low_res_image[episode], 2 * CHUNKS)
    low_res = torch.cat([batch.low_res[episode].transpose(0, 1), y_low]).split(2, 1)
    actions, prompts = batch.actions[episode].split(4), [EncodedPrompt(text) for text in batch.text[episode]]
    for chunk in range(target):
        features = rollout.past.compress(chunk, videos[chunk])
        rollout.past.entries[chunk] = PastChunk(actions[chunk], low_res[chunk], features, prompts[chunk])
        rollout.keep((*(old for old in range(chunk) if batch.places[episode, old]), chunk), prompts[chunk])
    return rollout.denoise(y.split(4, 1)[target], actions[target], prompts[target], noise)


@pytest.mark.parametrize("episode", [0, 1], ids=["whole history", "compacted history"])
@pytest.mark.parametrize("variant", ["fast", "bi"])
@torch.no_grad()
def test_the_trainers_pass_gives_the_chunks_that_serving_gives(episode, variant):
    torch.manual_seed(0)
    expert = MemoryExpert(POCKET)
    settings = dataclasses.replace(DEFAULTS, variant=variant, steps=2)
    for block in expert.blocks:
        block.modulation[[2, 5]] = 1
        block.self_attn.norm_q.weight *= 3
    targets = torch.tensor([[0, 1, 5], [5, 0, 3]])
    noise = torch.randn(4, *targets.shape, 4, 16, 8, 16)
    latents, image = torch.randn(2, 4 * CHUNKS, 16, 8, 16), torch.randn(2, 16, 8, 16)
    batch = Batch(
        latents=latents,
        features=memory_features(expert, latents, image),
        low_res=torch.randn(2, 2 * CHUNKS, 16, 2, 4),
        image=image,
        low_res_image=torch.randn(2, 16, 2, 4),
        actions=random_episodes(random_starts(2), CHUNKS).actions,
        text=torch.randn(2, CHUNKS, 1, POCKET.text_dim),
        places=torch.tensor([[1, 1, 1, 1, 1, 1], [1, 0, 1, 0, 1, 1]]),
        targets=targets,
        noisy=noise[0],
        timesteps=torch.zeros(targets.shape),
    )

    def trainer(noisy, step):
        at_step = dataclasses.replace(batch, noisy=noisy, timesteps=torch.full(targets.shape, step.timestep))
        return predict_jointly(expert, at_step) if variant == "bi" else predict(expert, at_step).clean

    trained = sample(settings, trainer, noise.__getitem__)
    for slot, target in enumerate(targets[episode].tolist()):
        expected = served(expert, batch, episode, target, noise[:, episode, slot].transpose(1, 2).__getitem__, settings)
        torch.testing.assert_close(trained[episode, slot].transpose(0, 1), expected, atol=5e-5, rtol=0)
