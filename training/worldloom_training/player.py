"""A LocalWorld on networks that are in training, whose memory can keep other chunks than a server's."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from worldloom.contract import messages as m
from worldloom.engine.attention.library import LibraryAttention
from worldloom.engine.cache import PagePool
from worldloom.engine.transformer import Transformer
from worldloom.families.base import Noise
from worldloom.families.pocket.text import PocketEncoder
from worldloom.families.worldplay2.architecture import RandomExperts
from worldloom.families.worldplay2.decoder import FeedbackDecoder
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.families.worldplay2.memory import Memory
from worldloom.families.worldplay2.past import EncodedPrompt
from worldloom.families.worldplay2.rollout import ExpertRollout
from worldloom.local import LocalWorld, as_array
from worldloom.model.autoencoder import Autoencoder
from worldloom.model.pictures import quarter
from worldloom.stages.decoder.session import DecoderSession
from worldloom.stages.denoiser.session import DenoiserSession
from worldloom.stages.tensors import pack
from worldloom.world.action import Action
from worldloom.world.settings import Settings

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


class SteeredRollout(ExpertRollout):
    """A server's rollout, but for the chunks that it keeps, and latents that it can be given in place of its own."""

    keeping: Keeping
    given: Tensor | None = None

    def denoise(
        self, y: Tensor, action_rows: Tensor, prompt: EncodedPrompt, noise: Noise, shown: Tensor | None = None
    ) -> Tensor:
        return super().denoise(y, action_rows, prompt, noise, shown) if self.given is None else self.given

    def keep(self, kept: tuple[int, ...], current: EncodedPrompt) -> None:
        super().keep(self.keeping(self.memory, self.settings.memory_budget), current)


class TrainingPlayer:
    """Owns one world's sessions. It uses no stages, since those would change the training process's settings."""

    @torch.no_grad()
    def __init__(
        self,
        expert: MemoryExpert,
        autoencoder: Autoencoder,
        settings: Settings,
        image: Tensor,
        keep: Keeping = by_coverage,
    ) -> None:
        family, device = RandomExperts(expert.config, settings, experts=1), image.device  # for its shapes and memory
        cost, self._autoencoder = family.cost(settings.variant), autoencoder
        pool = PagePool(expert.config, cost.cache_pages(settings, endless=False), expert.dtype, device)
        transformer = Transformer(expert, list(expert.blocks), LibraryAttention())  # type: ignore[arg-type]
        self._rollout = SteeredRollout([transformer], pool, settings)
        self._rollout.keeping = keep
        denoiser = DenoiserSession(family, settings, self._rollout, device)
        decoder = DecoderSession(m.OpenDecoder("", 0, settings, "float"), family, FeedbackDecoder(autoencoder), device)
        images = [m.Conditioning(tuple(map(pack, y))) for y in PocketEncoder(autoencoder).encode_image(image, settings)]
        answers: dict[type, Callable[[Any], Iterable[m.Reply]]] = {
            m.EncodeImage: lambda _: images,
            m.Generate: lambda request: [denoiser.generate(request)],
            m.Decode: decoder.decode,
            m.Remember: denoiser.remember,
        }
        self._world = LocalWorld(lambda _, request: answers.get(type(request), lambda _: ())(request), settings, b"")
        self.image, self.low_res_image = self._encoded(image), self._encoded(quarter(image))

    @torch.no_grad()
    def step(self, actions: Sequence[Action], text: Tensor, shown: Tensor | None = None) -> Played:
        """`shown` is a picture for each latent frame, which the world takes in place of generating them."""
        self._rollout.given = None if shown is None else torch.stack([self._encoded(picture) for picture in shown], 1)
        seen, played = self._rollout.kept, self._world.play(actions, pack(text))
        videos = [as_array(each).swapaxes(0, 1) for each in (played.record.latents, played.record.feedback) if each]
        latents, low_res, frames = (torch.tensor(each).to(self.image) for each in (*videos, self._world.pixels(played)))
        return Played(latents, low_res, frames, seen)

    def _encoded(self, picture: Tensor) -> Tensor:
        return next(self._autoencoder.encode_still(picture))[:, 0]


def actions_of(rows: Tensor) -> list[Action]:
    """The inverse of `Action.row`."""
    return [
        Action(pitch, yaw, int(forward), int(lateral), "fps" if first_person else "tps", bool(jump))
        for pitch, yaw, forward, lateral, first_person, jump in rows.tolist()
    ]
