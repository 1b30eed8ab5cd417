"""Long episodes that the student plays on its own output, and windows of them to replay."""

import copy
import dataclasses
from dataclasses import dataclass

import torch
from torch import Tensor

from worldloom.families.pocket.autoencoder import PocketAutoencoder
from worldloom.families.pocket.family import DEFAULTS
from worldloom.families.pocket.text import text_rows
from worldloom.families.pocket.world import CHUNK_LENGTH
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom_training.episodes import resting_episodes
from worldloom_training.forward import memory_features
from worldloom_training.player import TrainingPlayer, actions_of
from worldloom_training.precision import fast_dtype
from worldloom_training.run import TrainingRun


@dataclass(frozen=True)
class Recording:
    """An episode as one network's memory holds it. All but the images have a row for each chunk."""

    image: Tensor
    low_res_image: Tensor
    latents: Tensor
    low_res: Tensor
    features: Tensor
    actions: Tensor
    text: Tensor

    def window(self, chunks: Tensor) -> dict[str, Tensor]:
        """These chunks alone, as the fields of one episode of a Batch."""
        names = ("latents", "low_res", "features", "actions")
        streams = {name: getattr(self, name)[chunks].flatten(0, 1) for name in names}
        return streams | {"text": self.text[chunks], "image": self.image, "low_res_image": self.low_res_image}


@dataclass(frozen=True)
class OwnEpisode:
    """An episode that the student played, as the student and as the teacher remember it."""

    student: Recording
    teacher: Recording  # where each chunk of a rest is replaced by the first of that rest
    kept: list[tuple[int, ...]]  # what each chunk saw


@torch.no_grad()
def roll_out(student: MemoryExpert, teacher: MemoryExpert, run: TrainingRun, chunks: int) -> OwnEpisode:
    episode = resting_episodes(1, chunks, run.recipe.pictures)
    actions = episode.actions[0].unflatten(0, (chunks, CHUNK_LENGTH)).to(run.device)
    text = text_rows(episode.weather[0], episode.coat[0]).to(run.device)
    # With its target, a full memory is as long as the simulator's episodes, so both compile to the same code.
    settings = dataclasses.replace(DEFAULTS, memory_budget=run.recipe.chunks - 1, seed=int(torch.randint(2**31, ())))
    with torch.autocast(run.device.type, enabled=False):
        image = run.renderer(episode.scenes[0, :1].map(lambda field: field.to(run.device)))[0]
        autoencoder = PocketAutoencoder(run.folder.networks().to(run.device))
        player = TrainingPlayer(copy.deepcopy(student).cast(fast_dtype(run.device)), autoencoder, settings, image)
        played = [player.step(actions_of(rows), prompt) for rows, prompt in zip(actions, text, strict=True)]
        latents = torch.stack([chunk.latents for chunk in played])
        low_res = torch.stack([chunk.low_res for chunk in played])

        def recording(expert: MemoryExpert, order: Tensor) -> Recording:
            features = memory_features(expert, latents[order].flatten(0, 1)[None], player.image[None])
            streams = latents[order], low_res[order], features[0].unflatten(0, (chunks, -1))
            return Recording(player.image, player.low_res_image, *streams, actions, text)

        recordings = recording(student, torch.arange(chunks)), recording(teacher, first_of_rest(actions, text))
    return OwnEpisode(*recordings, [chunk.kept for chunk in played])


def first_of_rest(actions: Tensor, text: Tensor) -> Tensor:
    """For each chunk, the earliest one that it should equal, because nothing has happened since that one began."""
    perspective = actions[..., 4]
    idle = (actions[..., [0, 1, 2, 3, 5]] == 0).all((1, 2)) & (perspective == perspective[:, :1]).all(1)
    settled = idle.clone()
    settled[0] = False  # It begins with the start image, whatever its prompt.
    settled[1:] &= ~actions[:-1, 1:, 5].any(1)  # A jump ends in the next chunk.
    unchanged = (text[1:] == text[:-1]).flatten(1).all(1) & (perspective[1:, 0] == perspective[:-1, 0])
    repeats = torch.cat([idle.new_zeros(1), idle[1:] & settled[:-1] & unchanged])
    return (torch.arange(len(idle), device=idle.device) * ~repeats).cummax(0).values.cpu()
