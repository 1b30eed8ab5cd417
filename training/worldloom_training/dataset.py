"""Episodes as the transformer meets them, encoded once and kept on the device."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.families.pocket.autoencoder import PocketNetworks
from worldloom.families.pocket.text import text_rows
from worldloom.families.pocket.world import COLOURS, PANORAMA_WIDTH
from worldloom_training.episodes import Episodes
from worldloom_training.precision import mixed_precision
from worldloom_training.progress import reported_parts
from worldloom_training.renderer import Renderer
from worldloom_training.scenery import TILE
from worldloom_training.simulator import Scene

PLACE_FACTS = 10
FACTS = PLACE_FACTS + 3 * len(COLOURS)


@dataclass(frozen=True)
class Dataset:
    """The encoded episodes from which batches are drawn."""

    latents: Tensor  # (episode, latent frame, channel, row, column)
    low_res: Tensor  # likewise, at half the rate
    actions: Tensor  # (episode, latent frame, 6)
    text: Tensor  # (episode, chunk, 1, text_dim)
    facts: Tensor  # (episode, latent frame, FACTS): the camera's place, and the balloons' colours


@torch.no_grad()
def encode_episodes(episodes: Episodes, renderer: Renderer, networks: PocketNetworks, frames_at_once: int) -> Dataset:
    device = renderer.skies.device
    scenes = episodes.scenes.map(lambda field: field.to(device))
    count, frames = scenes.x.shape
    latents, low_res = [], []
    for part in reported_parts("episodes", count, max(1, frames_at_once // frames), device):
        pictures = renderer(scenes[part].map(lambda field: field.flatten(0, 1)))
        with mixed_precision(device):
            encoded = networks.encoder(pictures.contiguous(memory_format=torch.channels_last))
            decoded = networks.decoder(encoded).clamp(-1, 1).unflatten(0, (-1, frames))
            latents.append(encoded.unflatten(0, (-1, frames)).half().contiguous())
            low_res.append(_low_res(networks, decoded).half().contiguous())
    text = text_rows(episodes.weather, episodes.coat).to(device)
    return Dataset(torch.cat(latents), torch.cat(low_res), episodes.actions.to(device), text, _facts(scenes))


def _low_res(networks: PocketNetworks, decoded: Tensor) -> Tensor:
    """The low-resolution stream's steps end at pixel frames 0, 8, 19, 27, 35..., and the encoder reads only those."""
    between = networks.inbetweener(decoded[:, 4::2].flatten(0, 1), decoded[:, 5::2].flatten(0, 1))[:, -1]
    frames = torch.cat([decoded[:, 0:4:2].float(), between.unflatten(0, (len(decoded), -1))], dim=1)
    small = F.interpolate(frames.flatten(0, 1), scale_factor=0.25, mode="bilinear")
    return networks.encoder(small).unflatten(0, (len(decoded), -1))


def _facts(scenes: Scene) -> Tensor:
    x, z = scenes.x, scenes.z
    turns = [x / TILE, z / TILE, 3 * x / TILE, 3 * z / TILE, scenes.heading / PANORAMA_WIDTH]
    angles = 2 * math.pi * torch.stack(turns, dim=-1)
    return torch.cat([angles.sin(), angles.cos(), F.one_hot(scenes.balloons, len(COLOURS)).flatten(-2)], dim=-1)
