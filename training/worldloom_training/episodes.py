"""Random play. Everything here draws from torch's global generator."""

from dataclasses import dataclass

import torch
from torch import Tensor

from worldloom.families.pocket import world
from worldloom_training.scenery import TILE
from worldloom_training.simulator import Scene, play, start_scene

PICTURE_SHARE = 0.15  # of training episodes, which start on a foreign picture
STANDING_SHARE = 0.3


@dataclass(frozen=True)
class Episodes:
    """A batch of simulated episodes, with the actions and prompts that made them."""

    scenes: Scene  # (episode, latent frame)
    actions: Tensor  # (episode, latent frame, 6)
    weather: Tensor  # (episode, chunk): what the prompt asks for, or -1
    coat: Tensor  # (episode, chunk)


def random_starts(count: int, pictures: int = 0, picture_share: float = 0.0) -> Scene:
    """Anywhere in the world. Behind a foreign picture lies always the same place, so that it can be predicted."""
    home = torch.rand(count) < picture_share
    away = ~home
    return start_scene(
        count,
        x=torch.rand(count) * TILE * away,
        z=torch.rand(count) * TILE * away,
        heading=torch.randint(world.PANORAMA_WIDTH // world.YAW_PIXELS, (count,)) * float(world.YAW_PIXELS) * away,
        pitch=_choose((count,), {0: 6, 1: 1, -1: 1, 2: 0.5, -2: 0.5}) * float(world.PITCH_PIXELS) * away,
        opacity=home.float(),
        picture=torch.randint(max(pictures, 1), (count,)),
        weather=_weathers((count,)) * away,
        third_person=(torch.rand(count) < 0.4) * away.long(),
        coat=torch.randint(len(world.COLOURS), (count,)),
        balloons=torch.randint(len(world.COLOURS), (count, 3)),
    )


def random_episodes(start: Scene, chunks: int) -> Episodes:
    count, frames = len(start.x), chunks * world.CHUNK_LENGTH
    # Live play changes keys between chunks, and scripts at any frame.
    aligned = torch.rand(count, 1) < 0.5
    may_change = torch.where(aligned, world.CHUNK_LENGTH * (torch.arange(frames) % world.CHUNK_LENGTH == 0), 1)

    def keys(weights: dict[int, float], mean_frames: float) -> Tensor:
        return _held(_choose((count, frames), weights), may_change / mean_frames)

    patience = 1 + 2 * (torch.rand(count, 1) < 0.3)  # some players hold a turn for a full circle
    turn = _held(_choose((count, frames), {0: 2, 1: 1, -1: 1}), may_change / (8 * patience))
    tilt = keys({0: 5, 1: 1, -1: 1}, 4)
    forward, lateral = keys({0: 4, 1: 5, -1: 1.3}, 9), keys({0: 5, 1: 1, -1: 1}, 7)
    # Pictures last only while the camera rests, so those episodes rest more.
    resting = torch.arange(frames) < torch.rand(count, 1) * frames * (start.opacity[:, None] > 0)
    moving = keys({1: 9, 0: 1}, 10) * torch.where(resting, keys({1: 1, 0: 3}, 4), 1)
    switches = _choose((count, frames), {0: 1, 1: 0.012}) * (torch.arange(frames) > 0)
    third_person = (torch.where(torch.rand(count) < 0.85, start.third_person, 1)[:, None] + switches.cumsum(1)) % 2
    tilt, turn = tilt * world.PITCH_SPEED, turn * world.YAW_SPEED
    columns = [tilt, turn, forward * ~resting, lateral * ~resting, keys({0: 9, 1: 1}, 3)]
    tilt, turn, forward, lateral, jump = (column * moving * (torch.arange(frames) > 0) for column in columns)
    actions = torch.stack([tilt, turn, forward, lateral, 1 - third_person, jump], dim=-1).float()

    weather = torch.where(torch.rand(count, chunks) < 0.3, -1, _weathers((count, chunks)))
    weather[:, 0] = torch.where((torch.rand(count) < 0.6) & (weather[:, 0] >= 0), start.weather, weather[:, 0])
    coat = torch.randint(len(world.COLOURS), (count, chunks))
    coat[:, 0] = torch.where(torch.rand(count) < 0.7, start.coat, coat[:, 0])
    return scripted_episodes(start, actions, _held(weather, 0.2), _held(coat, 0.05))


def training_episodes(count: int, chunks: int, pictures: int) -> Episodes:
    """Random play, in which some players stand still for a while and only look around."""
    start = random_starts(count, pictures, PICTURE_SHARE)
    episodes, frames = random_episodes(start, chunks), torch.arange(chunks * world.CHUNK_LENGTH)
    since = (torch.rand(count, 1) - 0.5) * len(frames)
    standing = (torch.rand(count, 1) < STANDING_SHARE) & (frames > since) & (frames < since + len(frames))
    actions = episodes.actions.clone()
    actions[..., 2:4] *= ~standing[..., None]
    return scripted_episodes(start, actions, episodes.weather, episodes.coat)


def resting_episodes(count: int, chunks: int, pictures: int) -> Episodes:
    """Random play, then a long rest under one prompt, and a little more play."""
    episodes, chunk = training_episodes(count, chunks, pictures), torch.arange(chunks)
    first = (torch.rand(count, 1) ** 2 * chunks / 2).long()
    last = chunks - 1 - (torch.rand(count, 1) * chunks / 8).long()
    resting = (first <= chunk) & (chunk <= last)
    weather, coat = (torch.where(resting, each.gather(1, first), each) for each in (episodes.weather, episodes.coat))
    idle = torch.zeros_like(episodes.actions)
    idle[..., 4] = episodes.actions[..., 4].gather(1, first * world.CHUNK_LENGTH)
    actions = torch.where(resting.repeat_interleave(world.CHUNK_LENGTH, 1)[..., None], idle, episodes.actions)
    return scripted_episodes(episodes.scenes[:, 0], actions, weather, coat)


def scripted_episodes(start: Scene, actions: Tensor, weather: Tensor, coat: Tensor) -> Episodes:
    prompts = (each.repeat_interleave(world.CHUNK_LENGTH, 1) for each in (weather, coat))
    return Episodes(play(start, actions, *prompts), actions, weather, coat)


def _weathers(shape: tuple[int, ...]) -> Tensor:
    return _choose(shape, {index: 2.5 if weather == "day" else 1 for index, weather in enumerate(world.WEATHERS)})


def _choose(shape: tuple[int, ...], weights: dict[int, float]) -> Tensor:
    chances = torch.tensor(list(weights.values()), dtype=torch.float)
    return torch.tensor(list(weights))[torch.multinomial(chances, torch.Size(shape).numel(), True)].view(shape)


def _held(values: Tensor, change: Tensor | float) -> Tensor:
    """Along each row, take up the new value with the chance `change`, or else keep the last."""
    taken = (torch.rand(values.shape) < change) * torch.arange(values.shape[1])
    return values.gather(1, taken.cummax(1).values)
