"""The sizes of pocket and of its training."""

from dataclasses import dataclass, replace

from worldloom.model.config import ExpertConfig
from worldloom.model.pocket.text import TEXT_DIM

POCKET = ExpertConfig(
    dim=192,
    ffn_dim=640,
    heads=6,
    layers=7,
    freq_dim=32,
    text_len=1,
    text_dim=TEXT_DIM,
    compressor_widths=(16, 32, 32, 64, 32, 32, 64),
    action_widths=(32, 64),
    rope_base=50.0,
    predicts="clean",
)


@dataclass(frozen=True)
class Recipe:
    expert: ExpertConfig
    pictures: int  # foreign start pictures
    clips: int  # of five frames, for the autoencoder
    clip_batch: int
    episodes: int
    chunks: int  # in an episode
    episode_batch: int
    targets: int  # chunks denoised in each episode of a batch
    frames_at_once: int  # when rendering and encoding


GPU_RECIPE = Recipe(
    expert=POCKET,
    pictures=8192,
    clips=49152,
    clip_batch=48,
    episodes=10240,
    chunks=24,
    episode_batch=32,
    targets=6,
    frames_at_once=3072,
)
CPU_RECIPE = Recipe(
    expert=replace(POCKET, dim=128, ffn_dim=384, heads=4, layers=4, compressor_widths=(4, 8, 16, 16, 16, 16, 16)),
    pictures=64,
    clips=768,
    clip_batch=3,
    episodes=640,
    chunks=4,
    episode_batch=4,
    targets=2,
    frames_at_once=16,
)
