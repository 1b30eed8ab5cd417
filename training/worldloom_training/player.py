"""One world played inside this process, by the same rollout, cache and sampler as in a server."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.cache import PagePool
from worldloom.engine.expert import Expert
from worldloom.engine.transformer import Transformer
from worldloom.families.worldplay2.past import EncodedPrompt, PastChunk
from worldloom.families.worldplay2.rollout import Rollout
from worldloom.families.worldplay2.samplers import seeded_noise
from worldloom.model.autoencoder import Autoencoder, StreamState
from worldloom.model.pictures import quarter
from worldloom.world.action import Action
from worldloom.world.cost import PAGE_TOKENS
from worldloom.world.memory import Memory, cache_tokens
from worldloom.world.settings import Settings
from worldloom_training.forward import conditioning

Keeping = Callable[[Memory, int], tuple[int, ...]]  # the chunks to keep, given the server's choice and the budget


def by_coverage(memory: Memory, budget: int) -> tuple[int, ...]:
    return memory.kept


def most_recent(memory: Memory, budget: int) -> tuple[int, ...]:
    """The sink's chunk, and as many of the latest as the budget allows."""
    last = memory.kept[-1]
    return (0, *range(max(1, last - budget + 2), last + 1))


def ends_only(memory: Memory, budget: int) -> tuple[int, ...]:
    """The least that a world can hold: the chunks of the sink and of the anchor."""
    return most_recent(memory, 2)


class Played(NamedTuple):
    """One chunk. Each tensor is (frame, channel, row, column)."""

    latents: Tensor
    low_res: Tensor
    frames: Tensor
    kept: tuple[int, ...]  # the chunks that it saw


class TrainingPlayer:
    @torch.no_grad()
    def __init__(
        self,
        expert: Expert,
        autoencoder: Autoencoder,
        settings: Settings,
        image: Tensor,
        keeping: Keeping = by_coverage,
    ) -> None:
        self._autoencoder, self._settings, self._keeping = autoencoder, settings, keeping
        pool = PagePool(expert.config, math.ceil(cache_tokens(settings) / PAGE_TOKENS), expert.dtype, expert.device)
        transformer = Transformer(expert, list(expert.blocks), LibraryAttention())  # type: ignore[arg-type]
        self._rollout, self._memory = Rollout([transformer], pool, settings, None), Memory()
        self._decoder: StreamState = {}
        self._chunk = 0
        self.image, self.low_res_image = self._encoded(image), self._encoded(quarter(image))

    @torch.no_grad()
    def step(self, actions: Sequence[Action], text: Tensor, shown: Tensor | None = None) -> Played:
        """`shown` is a picture for each latent frame, which the world takes in place of generating them."""
        rollout, chunk, device = self._rollout, self._chunk, self.image.device
        y, y_low = self._y(self.image, len(actions)), self._y(self.low_res_image, len(actions) // 2)
        rows, prompt = torch.tensor([action.row() for action in actions], device=device), EncodedPrompt(text.to(device))
        noise = seeded_noise(self._settings.seed, chunk, (len(self.image), *y.shape[1:]), device)
        if shown is None:
            latents = rollout.generate(y, rows, prompt, noise)
        else:
            latents = torch.stack([self._encoded(picture) for picture in shown], 1)
        seen = rollout.kept

        frames = torch.cat([self._autoencoder.decode(latent, self._decoder) for latent in latents.split(1, 1)], 1)
        low_res = self._autoencoder.encode_chunk(quarter(frames)[:, ::2], {}, first=chunk == 0)
        features = rollout.past.compress(chunk, torch.cat([latents, y]), follows=True)
        rollout.past.entries[chunk] = PastChunk(rows, torch.cat([low_res, y_low]), features, prompt)
        self._memory = self._memory.after(actions, self._settings.memory_budget)
        rollout.keep(self._keeping(self._memory, self._settings.memory_budget), prompt)
        self._chunk += 1
        return Played(latents.transpose(0, 1), low_res.transpose(0, 1), frames.transpose(0, 1), seen)

    def _encoded(self, picture: Tensor) -> Tensor:
        return next(self._autoencoder.encode_still(picture))[:, 0]

    def _y(self, image: Tensor, frames: int) -> Tensor:
        y = conditioning(image[None], frames + 1)[0].transpose(0, 1)
        return y[:, 1:] if self._chunk else y[:, :-1]


def actions_of(rows: Tensor) -> list[Action]:
    """The inverse of `Action.row`."""
    return [
        Action(pitch, yaw, int(forward), int(lateral), "fps" if first_person else "tps", bool(jump))
        for pitch, yaw, forward, lateral, first_person, jump in rows.tolist()
    ]
