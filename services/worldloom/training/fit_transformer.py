"""Training the transformer to give the clean latents at each of the four noise levels that serving uses."""

import logging

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.model.config import ExpertConfig
from worldloom.model.expert import Expert
from worldloom.model.pocket.autoencoder import LATENT_SCALE
from worldloom.model.pocket.folder import EXPERT, WeightsFolder
from worldloom.model.pocket.world import CHUNK_LENGTH, PITCH_SPEED, YAW_SPEED
from worldloom.model.samplers import fast_steps
from worldloom.training.dataset import FACTS, PLACE_FACTS, Dataset, encode_episodes
from worldloom.training.episodes import random_episodes, random_starts
from worldloom.training.forward import Batch, predict, run_block
from worldloom.training.loop import optimise
from worldloom.training.optimiser import Optimiser
from worldloom.training.recipe import Recipe
from worldloom.training.renderer import Renderer

log = logging.getLogger(__name__)

PICTURE_SHARE = 0.15  # of episodes
STEP_DRAWS = (0, 0, 0, 1, 1, 2, 2, 3)  # the first call, which decides what is where, is the hardest
CONTEXT_NOISE = 0.3 * LATENT_SCALE  # at most
MOST_PLACES = 255  # chunks in the longest memory
# The blocks' layers that Muon trains, and those of them that start at zero.
OUTPUT_LAYERS = ("self_attn.o", "cross_attn.o", "action_out", "ffn.2")
HIDDEN_LAYERS = (*OUTPUT_LAYERS, "self_attn.qkv", "action_from_x", "action_from_action", "ffn.0")
# These start, and learn, in proportion to the latents' scale.
READ_LATENTS = ("patch_embedding.weight", "memory_compress.input_layer.weight")
WRITE_LATENTS = ("head.outputs.0.weight", "head.outputs.0.bias")


def fit_transformer(folder: WeightsFolder, renderer: Renderer, recipe: Recipe, deadline: float) -> None:
    device = renderer.skies.device
    episodes = random_episodes(random_starts(recipe.episodes, recipe.pictures, PICTURE_SHARE), recipe.chunks)
    dataset = encode_episodes(episodes, renderer, folder.networks().to(device).eval(), recipe.frames_at_once)
    log.info("transformer: encoded %d episodes of %d chunks", recipe.episodes, recipe.chunks)
    expert = (folder.expert() if folder.has(EXPERT) else new_expert(folder.config())).to(device)
    lesson = Lesson(expert, dataset, recipe)
    optimise("transformer", lesson.losses, lesson.optimiser(), deadline, lambda: folder.save(EXPERT, expert))


@torch.no_grad()
def new_expert(config: ExpertConfig) -> Expert:
    expert = Expert(config)
    # Equal biases on the row and column pairs make attention start out local, for some heads more than others.
    spatial = torch.arange(config.head_width) >= config.head_width - 4 * (config.head_width // 6)
    local = (torch.linspace(0, 1.5, config.heads)[:, None] * spatial).flatten()
    for block in expert.blocks:
        weights = dict(block.named_parameters())
        for layer in OUTPUT_LAYERS:
            weights[f"{layer}.weight"].zero_()
        weights["modulation"][[2, 5]] = 1
        weights["self_attn.qkv.bias"][: 2 * config.dim] = local.repeat(2)
        weights["self_attn.norm_q.weight"].fill_(1.4)
        weights["self_attn.norm_k.weight"].fill_(1.4)
    weights = dict(expert.named_parameters())
    for name in READ_LATENTS:
        weights[name].div_(LATENT_SCALE)
    weights["time_projection.1.weight"].zero_()
    weights["head.outputs.0.weight"].zero_()
    weights["action_in_cont.0.weight"].div_(torch.tensor([PITCH_SPEED, YAW_SPEED])).mul_(3)
    weights["action_in_cont.4.weight"].mul_(8)
    for table in expert.action_in_disc.parameters():
        table.mul_(0.4)
    return expert


class Lesson:
    """Draws batches and scores them, all on the device."""

    def __init__(self, expert: Expert, dataset: Dataset, recipe: Recipe) -> None:
        self._expert, self._dataset, self._recipe = expert, dataset, recipe
        self._device = device = expert.device
        # The expert's own latest result for each chunk. As context, it teaches it to mend its errors.
        self._echoes = dataset.latents.clone()
        self._sigmas = torch.tensor([fast_steps()[step].sigma for step in STEP_DRAWS], device=device)
        self._run_block = torch.compile(run_block, dynamic=False) if device.type == "cuda" else run_block
        # Read-outs that exist only in training. They make tokens carry the camera's place and the balloons' colours.
        self._probes = nn.ModuleList(nn.Linear(expert.config.dim, FACTS) for _ in range(2)).to(device)
        for parameter in self._probes.parameters():
            nn.init.zeros_(parameter)

    def optimiser(self) -> Optimiser:
        hidden, named = {f"{layer}.weight" for layer in HIDDEN_LAYERS}, dict(self._expert.named_parameters())
        matrices = [named.pop(name) for name in list(named) if name.split(".", 2)[-1] in hidden]
        reading, writing = ([named.pop(name) for name in names] for names in (READ_LATENTS, WRITE_LATENTS))
        others = {1 / LATENT_SCALE: reading, LATENT_SCALE: writing, 1: [*named.values(), *self._probes.parameters()]}
        return Optimiser(matrices, others, rate=0.007, decay=0.03)

    def losses(self) -> dict[str, Tensor]:
        episodes = torch.randint(self._recipe.episodes, (self._recipe.episode_batch,), device=self._device)
        batch, frames = self._draw(episodes)
        output = predict(self._expert, batch, self._run_block)
        where = episodes[:, None, None], frames
        self._echoes[where] = output.clean.detach().half()
        # Each frame's root mean square, so that a few hard frames do not drown the rest.
        miss = (output.clean.float() - self._dataset.latents[where]) / LATENT_SCALE
        error = (miss.square().mean((-3, -2, -1)) + 1e-3).sqrt()
        chunk_facts = self._dataset.facts[episodes, CHUNK_LENGTH - 1 :: CHUNK_LENGTH]
        place, colours = _probe(self._probes[0], output.chunk_states, self._dataset.facts[where])
        past_place, past_colours = _probe(self._probes[1], output.history_states[:, :, -2:], chunk_facts)
        loss = error.mean() + 0.1 * (place + colours) + 0.03 * (past_place + past_colours)
        return {"loss": loss, "error": error.mean(), "place": place, "colours": colours, "past colours": past_colours}

    def _draw(self, episodes: Tensor) -> tuple[Batch, Tensor]:
        data, count, chunks = self._dataset, len(episodes), self._recipe.chunks
        # Early chunks come up more often, because every world has them and foreign pictures live there.
        targets = (self._uniform(count, self._recipe.targets) ** 1.3 * chunks).long().clamp(max=chunks - 1)
        frames = targets[..., None] * CHUNK_LENGTH + torch.arange(CHUNK_LENGTH, device=self._device)
        clean = data.latents[episodes[:, None, None], frames].float()
        sigmas = self._sigmas[torch.randint(len(STEP_DRAWS), targets.shape, device=self._device)]

        latents, low_res = data.latents[episodes].float(), data.low_res[episodes].float()
        context = torch.where(self._uniform(count, 1, 1, 1, 1) < 0.6, self._echoes[episodes], latents)
        noise = CONTEXT_NOISE * self._uniform(count, 1, 1, 1, 1) ** 3
        batch = Batch(
            latents=context + noise * torch.randn_like(context),
            low_res=low_res + (CONTEXT_NOISE / 3 + noise) * torch.randn_like(low_res),
            image=latents[:, 0],
            low_res_image=low_res[:, 0],
            actions=data.actions[episodes],
            text=data.text[episodes],
            places=self._places(targets),
            targets=targets,
            noisy=clean.lerp(torch.randn_like(clean), sigmas[..., None, None, None, None]),
            timesteps=1000 * sigmas,
        )
        return batch, frames

    def _places(self, targets: Tensor) -> Tensor:
        """Some episodes forget chunks, as after a compaction, and some have the memory of a far longer one."""
        count, chunks = len(targets), self._recipe.chunks
        kept = self._uniform(count, chunks) > (self._uniform(count, 1) * 1.4 - 0.7)
        old = chunks * 2 // 3
        crowd = (self._uniform(count, 1) < 0.3) * self._uniform(count, 1) * MOST_PLACES / old
        extra = 2 * crowd * self._uniform(count, chunks) * (torch.arange(chunks, device=self._device) < old)
        places = kept * (1 + extra.long())
        places[:, :1].fill_(1)
        return places.scatter(1, (targets - 1).clamp(min=0), 1)

    def _uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, device=self._device)


def _probe(probe: nn.Module, states: Tensor, facts: Tensor) -> tuple[Tensor, Tensor]:
    read = probe(F.layer_norm(states.mean(-2), states.shape[-1:])).float()
    place = (read - facts)[..., :PLACE_FACTS].square().mean()
    colours = read[..., PLACE_FACTS:].unflatten(-1, (3, -1)).log_softmax(-1).flatten(-2)
    return place, -(colours * facts[..., PLACE_FACTS:]).sum(-1).mean() / 3
