"""A transformer's first weights, and which optimiser takes which."""

from collections.abc import Iterable

import torch
from torch import Tensor

from worldloom.engine.config import ExpertConfig
from worldloom.families.pocket.autoencoder import LATENT_SCALE
from worldloom.families.pocket.folder import makes_features
from worldloom.families.pocket.world import PITCH_SPEED, YAW_SPEED
from worldloom.families.worldplay2.expert import MemoryExpert
from worldloom.families.worldplay2.samplers import fast_steps
from worldloom_training.optimiser import Optimiser

# The blocks' layers that Muon trains, and those of them that start at zero.
OUTPUT_LAYERS = ("self_attn.o", "cross_attn.o", "action_out", "ffn.2")
HIDDEN_LAYERS = (*OUTPUT_LAYERS, "self_attn.qkv", "action_from_x", "action_from_action", "ffn.0")
# These start, and learn, in proportion to the latents' scale.
READ_LATENTS = ("patch_embedding.weight", "memory_compress.input_layer.weight")
WRITE_LATENTS = ("head.outputs.0.weight", "head.outputs.0.bias")
FAST_WAVES = 5  # of the timestep's sinusoids, those that repeat within 70 of its 1,000 units


@torch.no_grad()
def new_expert(config: ExpertConfig) -> MemoryExpert:
    expert = MemoryExpert(config)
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


@torch.no_grad()
def fill_in_noise_levels(expert: MemoryExpert) -> None:
    """Refit a student's timestep embedding, so that every noise level starts as a blend of the nearest that it knows.

    It has met only five timesteps, and its fast sinusoids make all between them look random.
    """
    known = torch.tensor([0.0, *sorted(step.timestep for step in fast_steps())])
    taus = expert.time(known)[0]
    between = torch.arange(100.0, 1000.0)
    upper = torch.searchsorted(known, between).clamp(min=2)
    share = ((between - known[upper - 1]) / (known[upper] - known[upper - 1])).clamp(min=0)
    wanted = torch.cat([taus, taus[upper - 1].lerp(taus[upper], share[:, None])]).double()

    first, last = expert.time_embedding[0], expert.time_embedding[2]
    first.weight.unflatten(1, (2, -1))[..., :FAST_WAVES] = 0  # type: ignore[operator]
    last.load_state_dict({"weight": torch.eye(expert.config.dim), "bias": torch.zeros(expert.config.dim)})
    hidden = torch.nn.functional.pad(expert.time(torch.cat([known, between]))[0], (0, 1), value=1).double()
    weighted = hidden.T * torch.cat([torch.full_like(known, 1e4), torch.ones_like(between)])
    solution = torch.linalg.solve(weighted @ hidden + torch.eye(hidden.shape[1]), weighted @ wanted)
    last.load_state_dict({"weight": solution[:-1].T, "bias": solution[-1]})


def freeze_compressor(expert: MemoryExpert) -> None:
    for name, parameter in expert.named_parameters():
        parameter.requires_grad_(not makes_features(name))


def expert_optimiser(expert: MemoryExpert, besides: Iterable[Tensor], rate: float) -> Optimiser:
    hidden = {f"{layer}.weight" for layer in HIDDEN_LAYERS}
    named = {name: parameter for name, parameter in expert.named_parameters() if parameter.requires_grad}
    matrices = [named.pop(name) for name in list(named) if name.split(".", 2)[-1] in hidden]
    reading, writing = ([named.pop(name) for name in names if name in named] for names in (READ_LATENTS, WRITE_LATENTS))
    rest = [*named.values(), *besides]
    return Optimiser(matrices, {1 / LATENT_SCALE: reading, LATENT_SCALE: writing, 1: rest}, rate, decay=0.03)
