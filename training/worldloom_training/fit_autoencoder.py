"""Training the autoencoder, on clips that run from one latent frame to the next."""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.families.pocket.autoencoder import CHANNELS, LATENT_SCALE, PocketNetworks
from worldloom.families.pocket.folder import AUTOENCODER
from worldloom.families.pocket.inbetweener import SHIFTS
from worldloom.families.pocket.world import CHUNK_LENGTH
from worldloom.world.geometry import WAN_GEOMETRY
from worldloom_training.episodes import random_episodes, random_starts
from worldloom_training.loop import optimise
from worldloom_training.optimiser import Optimiser
from worldloom_training.progress import reported_parts
from worldloom_training.recipe import Recipe, TrainingPhase
from worldloom_training.renderer import Renderer
from worldloom_training.run import TrainingRun

LATENT_NOISE = 0.2 * LATENT_SCALE  # at most; it makes the decoder forgive the transformer's errors
PICTURE_SHARE = 0.3
HIDDEN_WEIGHTS = ("first.weight", "second.weight", "deep.3.weight", "deep.4.weight")  # which Muon trains


def fit_autoencoder(run: TrainingRun, phase: TrainingPhase, deadline: float) -> None:
    """Once a transformer has learnt the latents they must keep their meaning, so the encoder then stays as it is."""
    folder, recipe, device = run.folder, run.recipe, run.device
    frames, shifts = _render_clips(run.renderer, recipe)
    resumed = folder.has(AUTOENCODER)
    networks = (folder.networks() if resumed else _new_networks(frames[:512, 0].cpu() / 127.5 - 1)).to(device)
    if resumed and run.has_transformer():
        networks.encoder.eval().requires_grad_(False)

    def losses() -> dict[str, Tensor]:
        chosen = torch.randint(recipe.clips, (recipe.clip_batch,), device=device)
        return _losses(networks, frames[chosen] / 127.5 - 1, shifts[chosen])

    trained = {name: parameter for name, parameter in networks.named_parameters() if parameter.requires_grad}
    hidden = {name for name in trained if name.endswith(HIDDEN_WEIGHTS)}
    optimiser = Optimiser(
        [each for name, each in trained.items() if name in hidden],
        {1: [each for name, each in trained.items() if name not in hidden]},
        rate=phase.rate,
        decay=0.03,
    )
    optimise("autoencoder", losses, optimiser, deadline, run.saver("autoencoder", folder, AUTOENCODER, networks))


@torch.no_grad()
def _new_networks(pictures: Tensor) -> PocketNetworks:
    """It starts as the principal components of the patches, half whitened, which is already a fair autoencoder."""
    patches = F.pixel_unshuffle(pictures, WAN_GEOMETRY.latent_stride).movedim(1, -1).flatten(0, 2)
    mean = patches.mean(0)
    variances, directions = (each[..., -CHANNELS:] for each in torch.linalg.eigh(patches.T.cov()))
    gains = variances**-0.25 / variances.sqrt().mean().sqrt()
    networks = PocketNetworks()
    encode, decode = (directions * gains).T, directions / gains
    # The encoder's output is normalised. Larger weights there make the optimiser's steps gentler.
    networks.encoder.linear.load_state_dict({"weight": 4 * encode[..., None, None], "bias": -4 * encode @ mean})
    networks.decoder.linear.load_state_dict({"weight": decode[..., None, None], "bias": mean})
    for parameter in (*networks.encoder.deep[-1].parameters(), *networks.decoder.deep[-1].parameters()):
        parameter.zero_()
    return networks


def _losses(networks: PocketNetworks, frames: Tensor, shifts: Tensor) -> dict[str, Tensor]:
    ends = torch.cat([frames[:, 0], frames[:, -1]]).contiguous(memory_format=torch.channels_last)
    latents = networks.encoder(ends)
    noise = torch.randn_like(latents) * LATENT_NOISE * torch.rand_like(latents[:, :1, :1, :1])
    decoded = networks.decoder(latents + noise).float()
    before, after = decoded.detach().clamp(-1, 1).chunk(2)
    logits = networks.inbetweener.shift_logits(before, after)
    error, between_error = decoded - ends, networks.inbetweener(before, after, shifts) - frames[:, 1:-1]
    edges = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
    loss = _distance(error) + 0.5 * edges + _distance(between_error) + 0.05 * F.cross_entropy(logits, shifts)
    found = (logits.argmax(1) == shifts).float().mean()
    return {"loss": loss, "dB": _decibels(error), "dB between": _decibels(between_error), "turns found": found}


def _distance(error: Tensor) -> Tensor:
    """Absolute error keeps flat areas clean, and each frame's root mean square keeps small things."""
    return 0.5 * error.abs().mean() + (error.square().mean((-3, -2, -1)) + 1e-5).sqrt().mean()


def _decibels(error: Tensor) -> Tensor:
    return -10 * (error.detach().square().mean((-3, -2, -1)) / 4).log10().mean()


def _render_clips(renderer: Renderer, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Give the frames as bytes (clip, 5, RGB, row, column), and each clip's true shift as an index into SHIFTS."""
    device, chunks = renderer.skies.device, 2
    scenes = random_episodes(random_starts(recipe.clips, recipe.pictures, PICTURE_SHARE), chunks).scenes
    episode, frame = torch.arange(recipe.clips), torch.randint(chunks * CHUNK_LENGTH - 1, (recipe.clips,))
    before, after = (scenes[episode, at].map(lambda field: field.to(device)) for at in (frame, frame + 1))
    moved = torch.stack([after.heading - before.heading, before.pitch - after.pitch], dim=1)
    shifts = (moved[:, None] - moved.new_tensor(SHIFTS)).abs().sum(2).argmin(1)
    parts = []
    for part in reported_parts("clips", recipe.clips, recipe.frames_at_once, device):
        first, last = before[part], after[part]
        frames = torch.cat([renderer(first)[:, None], renderer.between(first, last), renderer(last)[:, None]], dim=1)
        parts.append(((frames + 1) * 127.5).round().clamp(0, 255).byte())
    return torch.cat(parts), shifts
