"""Plays simulated episodes on a server, and compares pictures. Video is (frame, RGB, row, column) in [-1, 1]."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from worldloom.client import Action, Client, Prompt
from worldloom.evaluation.explorer import passing_world
from worldloom.families.pocket.family import PocketFamily
from worldloom.families.pocket.text import text_rows
from worldloom.families.pocket.world import CHUNK_LENGTH, COLOURS, PITCH_SPEED, WEATHERS, YAW_SPEED
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.model.autoencoder import Autoencoder
from worldloom.world.geometry import WAN_GEOMETRY
from worldloom.world.keys import parse_actions
from worldloom_training.episodes import Episodes, random_starts, scripted_episodes
from worldloom_training.player import Keeping, TrainingPlayer, actions_of
from worldloom_training.renderer import Renderer
from worldloom_training.simulator import Scene

EVENTS = {
    "day": "the sun comes out",
    "sunset": "the sun goes down",
    "night": "night falls",
    "fog": "a thick fog rolls in",
    "rain": "it starts to rain",
    "snow": "snow begins to fall",
}


class Examiner:
    """Plays the simulator's episodes on the model, and renders the frames that it should have made."""

    def __init__(
        self, client: Client, renderer: Renderer, settings: Mapping[str, Any], family: PocketFamily | None
    ) -> None:
        self._client, self.renderer, self._settings, self._family = client, renderer, settings, family
        self._worlds = 0

    def play(
        self,
        episodes: Episodes,
        index: int,
        last_chunks: int | None = None,
        budget: int | None = None,
        event: str = "",
        seed: int | None = None,
        as_if_live: bool = False,
    ) -> Tensor:
        """What the model makes of an episode's first frame, actions and prompts. `event` replaces their wording."""
        image = as_bytes(self.renderer(episodes.scenes[index, :1]))[0]
        actions = [Action(**vars(action)) for action in actions_of(episodes.actions[index])]
        prompts = list(map(_prompt, episodes.weather[index].tolist(), episodes.coat[index].tolist()))
        if event:
            prompts = [dataclasses.replace(prompt, event=event) for prompt in prompts]
        self._worlds += 1
        settings = {"seed": self._worlds if seed is None else seed, **self._settings} | (
            {"memory_budget": budget} if budget else {}
        )
        chunks = []
        with passing_world(self._client, image, prompts[0], perspective=actions[0].perspective, **settings) as stream:
            for chunk, prompt in enumerate(prompts):
                changed = prompt if chunk and prompt != prompts[chunk - 1] else None
                chunks.append(
                    stream.step(actions[chunk * CHUNK_LENGTH :][:CHUNK_LENGTH], changed, as_if_live=as_if_live)
                )
                chunks = chunks[-(last_chunks or len(prompts)) :]
        return torch.from_numpy(np.concatenate(chunks)).permute(0, 3, 1, 2) / 127.5 - 1

    def play_here(self, episode: Episodes, seed: int, budget: int, keeping: Keeping, shown_chunks: int = 0) -> Tensor:
        """As `play`, but in this process, where memory can keep other chunks and the first can be the simulator's."""
        assert self._family
        settings = self._family.spec.settings({**self._settings, "seed": seed, "memory_budget": budget})
        pictures = self.renderer(episode.scenes[0, : max(1, shown_chunks * CHUNK_LENGTH)])
        player = TrainingPlayer(*self._networks, settings, pictures[0], keeping)
        chunks = itertools.zip_longest(
            episode.actions[0].split(CHUNK_LENGTH),
            text_rows(episode.weather[0], episode.coat[0]),
            pictures.split(CHUNK_LENGTH)[:shown_chunks],
        )
        return torch.cat([player.step(actions_of(rows), text, shown).frames for rows, text, shown in chunks])

    @functools.cached_property
    def _networks(self) -> tuple[MemoryExpert, Autoencoder]:
        assert self._family
        cpu = torch.device("cpu")
        return self._family.load_experts("fast", cpu, torch.float32)[0], self._family.load_autoencoder(cpu)

    def truth(self, scenes: Scene, chunk: int) -> Tensor:
        """The simulator's frames of one episode's chunk, counted from 1. The start image is left out."""
        after = torch.arange(max(1, (chunk - 1) * CHUNK_LENGTH), chunk * CHUNK_LENGTH)
        between = self.renderer.between(scenes[after - 1], scenes[after])
        return torch.cat([between, self.renderer(scenes[after])[:, None]], dim=1).flatten(0, 1)


def chunk_of(video: Tensor, chunk: int) -> Tensor:
    """The frames that match `Examiner.truth`."""
    return video[max(1, WAN_GEOMETRY.frames((chunk - 1) * CHUNK_LENGTH)) : WAN_GEOMETRY.frames(chunk * CHUNK_LENGTH)]


def level_starts(count: int) -> Scene:
    return dataclasses.replace(random_starts(count), pitch=torch.zeros(count))


def keyed(start: Scene, keys: str, weathers: Sequence[int] = (-1,)) -> Episodes:
    """Every start plays the same keys, in its own perspective. The last weather lasts to the end."""
    rows = torch.tensor([action.row() for action in parse_actions(keys, "fps", YAW_SPEED, PITCH_SPEED)])
    weather = torch.tensor(weathers)[torch.arange(len(rows) // CHUNK_LENGTH).clamp(max=len(weathers) - 1)]
    return steady(start, rows.repeat(len(start.x), 1, 1), weather.expand(len(start.x), -1))


def steady(start: Scene, actions: Tensor, weather: Tensor) -> Episodes:
    """Episodes that keep their perspective and their coat."""
    actions = actions.clone()
    actions[..., 4] = 1 - start.third_person[:, None]
    return scripted_episodes(start, actions, weather, start.coat[:, None].expand_as(weather))


def nearest(video: Tensor, candidates: Tensor) -> int:
    return int((candidates - video).square().flatten(1).mean(1).argmin())


def as_bytes(video: Tensor) -> np.ndarray:
    return ((video + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().numpy()


def _prompt(weather: int, coat: int) -> Prompt:
    event = EVENTS[WEATHERS[weather]] if weather >= 0 else ""
    return Prompt(scene="a meadow below mountains", character=f"a walker in a {COLOURS[coat]} coat", event=event)
