"""Teacher forcing: chunks of the simulator's episodes are noised, and the transformer gives them back clean."""

from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.families.pocket.autoencoder import LATENT_SCALE
from worldloom.families.pocket.family import FOUNDATION_SHIFT
from worldloom.families.pocket.world import CHUNK_LENGTH
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.families.worldplay2.samplers import fast_steps, shifted
from worldloom_training.dataset import FACTS, PLACE_FACTS
from worldloom_training.forward import Batch, memory_features, predict, predict_jointly
from worldloom_training.run import TrainingRun

STEP_DRAWS = (0, 0, 0, 1, 1, 2, 2, 3)  # the first call, which decides what is where, is the hardest
STUDENT_LEVELS = tuple(fast_steps()[step].sigma for step in STEP_DRAWS)
# Every timestep, as densely as the foundation's sampler meets it. Pure noise, where all samplers start, has a fifth.
FOUNDATION_LEVELS = tuple(shifted(min(index / 4000, 1), FOUNDATION_SHIFT) for index in range(80, 5000))
CONTEXT_NOISE = 0.3 * LATENT_SCALE  # at most
MOST_PLACES = 255  # chunks in the longest memory

Scores = dict[str, Tensor]


class Lesson:
    """Draws batches and scores them, all on the device."""

    def __init__(self, expert: MemoryExpert, run: TrainingRun, levels: Iterable[float]) -> None:
        self._expert, self._run, self._dataset, self._recipe = expert, run, run.dataset, run.recipe
        self._device = device = expert.device
        # The expert's own latest result for each chunk. As context, it teaches it to mend its errors.
        self._echoes = self._dataset.latents.clone()
        self._sigmas = torch.tensor(list(levels), device=device)
        # Read-outs that exist only in training. They make tokens carry the camera's place and the balloons' colours.
        self.probes = nn.ModuleList(nn.Linear(expert.config.dim, FACTS) for _ in range(2)).to(device)
        for parameter in self.probes.parameters():
            nn.init.zeros_(parameter)

    def causal(self) -> Scores:
        """Score a batch in which the past is seen as Fast and AR see it."""
        episodes, frames, batch = self._draw()
        output = predict(self._expert, batch, self._run.block)
        where = episodes[:, None, None], frames
        self._echoes[where] = output.clean.detach().half()
        error = distance(output.clean, self._dataset.latents[where])
        chunk_facts = self._dataset.facts[episodes, CHUNK_LENGTH - 1 :: CHUNK_LENGTH]
        place, colours = _probe(self.probes[0], output.chunk_states, self._dataset.facts[where])
        past_place, past_colours = _probe(self.probes[1], output.history_states[:, :, -2:], chunk_facts)
        loss = error + 0.1 * (place + colours) + 0.03 * (past_place + past_colours)
        return {"loss": loss, "error": error, "place": place, "colours": colours, "past colours": past_colours}

    def joint(self) -> Scores:
        """Score a batch in which the past is seen as BI sees it."""
        episodes, frames, batch = self._draw()
        clean = predict_jointly(self._expert, batch, self._run.joint_block)
        error = distance(clean, self._dataset.latents[episodes[:, None, None], frames])
        return {"loss": error, "BI error": error}

    def _draw(self) -> tuple[Tensor, Tensor, Batch]:
        data, count, chunks = self._dataset, self._recipe.episode_batch, self._recipe.chunks
        episodes = torch.randint(len(data.latents), (count,), device=self._device)
        # Early chunks come up more often, because every world has them and foreign pictures live there.
        targets = (self._uniform(count, self._recipe.targets) ** 1.3 * chunks).long().clamp(max=chunks - 1)
        frames = targets[..., None] * CHUNK_LENGTH + torch.arange(CHUNK_LENGTH, device=self._device)
        clean = data.latents[episodes[:, None, None], frames].float()
        sigmas = self._sigmas[torch.randint(len(self._sigmas), targets.shape, device=self._device)]

        latents, low_res = data.latents[episodes].float(), data.low_res[episodes].float()
        context = torch.where(self._uniform(count, 1, 1, 1, 1) < 0.6, self._echoes[episodes], latents)
        noise = CONTEXT_NOISE * self._uniform(count, 1, 1, 1, 1) ** 3
        context = context + noise * torch.randn_like(context)
        batch = Batch(
            latents=context,
            low_res=low_res + (CONTEXT_NOISE / 3 + noise) * torch.randn_like(low_res),
            features=memory_features(self._expert, context, latents[:, 0]),
            image=latents[:, 0],
            low_res_image=low_res[:, 0],
            actions=data.actions[episodes],
            text=data.text[episodes],
            places=self._places(targets),
            targets=targets,
            noisy=noised(clean, sigmas),
            timesteps=1000 * sigmas,
        )
        return episodes, frames, batch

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


def noised(clean: Tensor, sigmas: Tensor) -> Tensor:
    return clean.lerp(torch.randn_like(clean), sigmas[..., None, None, None, None])


def distance(latents: Tensor, wanted: Tensor) -> Tensor:
    """The mean of each frame's root mean square, so that a few hard frames do not drown the rest."""
    miss = (latents.float() - wanted) / LATENT_SCALE
    return (miss.square().mean((-3, -2, -1)) + 1e-3).sqrt().mean()


def together(*scorers: Callable[[], Scores]) -> Callable[[], Scores]:
    """One step of several batches. Scores of the same name are averaged."""

    def score() -> Scores:
        every = [scorer() for scorer in scorers]
        names = dict.fromkeys(name for scores in every for name in scores)
        return {name: torch.stack([each[name] for each in every if name in each]).mean() for name in names}

    return score


def _probe(probe: nn.Module, states: Tensor, facts: Tensor) -> tuple[Tensor, Tensor]:
    read = probe(F.layer_norm(states.mean(-2), states.shape[-1:])).float()
    place = (read - facts)[..., :PLACE_FACTS].square().mean()
    colours = read[..., PLACE_FACTS:].unflatten(-1, (3, -1)).log_softmax(-1).flatten(-2)
    return place, -(colours * facts[..., PLACE_FACTS:]).sum(-1).mean() / 3
