"""Many chunks of many episodes through an expert at once, with masks in place of the cache.

It computes what serving does, where each chunk is prefilled in turn and the next is denoised against the cache.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from worldloom.engine.block import Block
from worldloom.engine.config import MASK_CHANNELS, PATCH
from worldloom.engine.rope import rotation
from worldloom.families.pocket.autoencoder import cell_positions
from worldloom.families.pocket.world import CHUNK_LENGTH
from worldloom.families.worldplay2.expert import MemoryExpert

HIDDEN = -1e4  # added to the logit of a key that a query must not see


@dataclass(frozen=True)
class Batch:
    """Latents are (..., frame, channel, row, column). The sink and the anchor are one frame each."""

    latents: Tensor  # (episode, frame, ...): the finished chunks, as memory gets them
    low_res: Tensor
    features: Tensor  # (episode, token, width), from `memory_features`
    image: Tensor  # (episode, ...)
    low_res_image: Tensor
    actions: Tensor  # (episode, frame, 6)
    text: Tensor  # (episode, chunk, 1, text_dim)
    # (episode, chunk): the places that each chunk takes in memory. 0 is a forgotten chunk, and more than 1 stands for
    # as many like it, so that a short episode shows the positions and the crowded attention of a long one.
    places: Tensor
    targets: Tensor  # (episode, target): the chunks to denoise; the one before each must have one place
    noisy: Tensor  # (episode, target, frame, ...)
    timesteps: Tensor  # (episode, target)


class ForwardResult(NamedTuple):
    """The predicted latents, and the inner states that probes read."""

    clean: Tensor  # shaped like Batch.noisy
    chunk_states: Tensor  # (episode, target, frame, token, dim), half way through the blocks
    history_states: Tensor  # (episode, chunk, token, dim), likewise


class Run(NamedTuple):
    """What a block needs of some groups of tokens, beside their states (episode, group, token, dim)."""

    modulation: Tensor
    cos: Tensor
    sin: Tensor
    text: Tensor
    actions: Tensor
    action_index: Tensor
    mask: Tensor


RunBlock = Callable[[Block, Tensor, Tensor, Run, Run], tuple[Tensor, Tensor]]


def run_block(block: Block, frame_x: Tensor, history_x: Tensor, frames: Run, history: Run) -> tuple[Tensor, Tensor]:
    """The groups of `frames` are the sink, then for each target its anchor and its frames."""
    framed = block.before_attention(frame_x, frames.modulation, frames.cos, frames.sin)
    remembered = block.before_attention(history_x, history.modulation, history.cos, history.sin)
    memory = [torch.cat([own[:, 0], past.flatten(1, 2)], 1) for own, past in zip(framed, remembered, strict=True)]
    q, *own = (rearrange(each[:, 1:], "b (k f) n h d -> b k (f n) h d", f=1 + CHUNK_LENGTH) for each in framed)
    k, v = (
        torch.cat([shared[:, None].expand(-1, q.shape[1], -1, -1, -1), each], 2).flatten(0, 1)
        for shared, each in zip(memory[1:], own, strict=True)
    )
    in_targets = _attend(q.flatten(0, 1), k, v, frames.mask).reshape(framed[0][:, 1:].shape)
    in_memory, sink = _attend(memory[0], memory[1], memory[2], history.mask), frame_x.shape[2]
    return (
        _finish(block, frame_x, torch.cat([in_memory[:, None, :sink], in_targets], 1), frames),
        _finish(block, history_x, in_memory[:, sink:].reshape(remembered[0].shape), history),
    )


def run_block_jointly(
    block: Block, frame_x: Tensor, history_x: Tensor, frames: Run, history: Run
) -> tuple[Tensor, Tensor]:
    """For episodes of one target, whose memory sees all that the chunk sees."""
    framed = block.before_attention(frame_x, frames.modulation, frames.cos, frames.sin)
    remembered = block.before_attention(history_x, history.modulation, history.cos, history.sin)
    q, k, v = (
        torch.cat([own[:, 0], past.flatten(1, 2), own[:, 1:].flatten(1, 2)], 1)
        for own, past in zip(framed, remembered, strict=True)
    )
    frame = frame_x.shape[2]
    sink, past, own = _attend(q, k, v, frames.mask[:, :, -1:]).tensor_split([frame, -(1 + CHUNK_LENGTH) * frame], 1)
    return (
        _finish(block, frame_x, torch.cat([sink, own], 1).reshape(framed[0].shape), frames),
        _finish(block, history_x, past.reshape(remembered[0].shape), history),
    )


def memory_features(expert: MemoryExpert, latents: Tensor, image: Tensor) -> Tensor:
    """The compressor's stream over whole episodes."""
    video = torch.cat([latents, conditioning(image, latents.shape[1])], 2)
    return expert.memory_compress(video.transpose(1, 2), {})


def predict_jointly(expert: MemoryExpert, batch: Batch, run: RunBlock = run_block_jointly) -> Tensor:
    """The clean latents as BI gives them. It has no cache, so each target takes its own copy of the memory."""
    targets = batch.targets.shape[1]
    own = {name: getattr(batch, name).flatten(0, 1)[:, None] for name in ("targets", "noisy", "timesteps")}
    shared = {name: each.repeat_interleave(targets, 0) for name, each in vars(batch).items() if name not in own}
    alone = Batch(**shared, **own)
    current = torch.take_along_dim(alone.text, alone.targets[..., None, None], 1)
    return predict(expert, replace(alone, text=current.expand_as(alone.text)), run).clean.view_as(batch.noisy)


def predict(expert: MemoryExpert, batch: Batch, run: RunBlock = run_block) -> ForwardResult:
    rows, columns = (side // PATCH for side in batch.latents.shape[-2:])
    text, actions = expert.text_embedding(batch.text), expert.action(batch.actions)
    y = conditioning(batch.image, batch.latents.shape[1])
    video = torch.cat([batch.latents, y], 2)
    history_x, history = _history(expert, batch, text, actions)

    episode = torch.arange(len(video), device=video.device)[:, None]
    offsets = torch.arange(-1, CHUNK_LENGTH, device=video.device)  # the anchor, then the chunk
    indices = _after_sink((batch.targets[..., None] * CHUNK_LENGTH + offsets).clamp(min=0))
    starts = (batch.places.cumsum(1) - batch.places).gather(1, batch.targets) * CHUNK_LENGTH
    inputs = video[episode, indices]
    inputs[:, 1:].unflatten(1, (-1, 1 + CHUNK_LENGTH))[:, :, 1:, : expert.config.channels] = batch.noisy
    tau, modulation = expert.time(_after_sink(batch.timesteps[..., None] * (offsets >= 0)))
    frame_x = expert.patch(inputs[:, :, :, None])
    frames = Run(
        modulation[:, :, None],
        *rotation(expert.config, _after_sink(starts[..., None] + offsets)[..., None], rows, columns),
        text[episode, indices // CHUNK_LENGTH],
        actions[episode, indices].flatten(0, 1),
        torch.arange(indices.numel(), device=video.device).view(*indices.shape, 1),
        _target_mask(batch, rows * columns, history_x.shape[2]),
    )
    for index, block in enumerate(expert.blocks):
        frame_x, history_x = run(block, frame_x, history_x, frames, history)  # type: ignore[arg-type]
        if index == len(expert.blocks) // 2:
            states = _chunks(frame_x), history_x
    clean = expert.head(_chunks(frame_x), _chunks(tau)[..., None, :], rows, columns)
    return ForwardResult(clean.squeeze(-3), *states)


def _history(expert: MemoryExpert, batch: Batch, text: Tensor, actions: Tensor) -> tuple[Tensor, Run]:
    count, chunks = batch.places.shape
    rows, columns = (side // PATCH for side in batch.low_res.shape[-2:])
    low_res = torch.cat([batch.low_res, conditioning(batch.low_res_image, batch.low_res.shape[1])], 2)
    x = expert.history(low_res.transpose(1, 2), batch.features).unflatten(1, (chunks, -1))
    times = (batch.places.cumsum(1)[..., None] - 1) * CHUNK_LENGTH + torch.arange(0, CHUNK_LENGTH, 2, device=x.device)
    sink = batch.image.shape[-2:].numel() // PATCH**2
    chunk, bias = _memory_keys(batch.places, sink, x.shape[2])
    return x, Run(
        expert.time(x.new_zeros(()))[1],
        *rotation(expert.config, times, rows, columns),
        text,
        actions[:, ::2].flatten(0, 1),
        torch.arange(x.shape[:3].numel(), device=x.device).view(count, chunks, -1) // (rows * columns),
        torch.where(chunk <= chunk[:, None], bias[:, None], HIDDEN)[:, None],
    )


def _target_mask(batch: Batch, frame: int, history: int) -> Tensor:
    """Keys are the sink, the history, the anchor and the chunk. Chunk 0 has no memory."""
    chunk, bias = _memory_keys(batch.places, frame, history)
    target = batch.targets[:, :, None, None]
    in_chunk = torch.arange((1 + CHUNK_LENGTH) * frame, device=bias.device) >= frame
    memory = torch.where((chunk < target) & (target > 0), bias[:, None, None], HIDDEN)
    own = torch.where(torch.where(in_chunk[:, None], in_chunk | (target > 0), ~in_chunk), 0, HIDDEN)
    return torch.cat([memory.expand(-1, -1, len(in_chunk), -1), own], -1).flatten(0, 1)[:, None]


def _memory_keys(places: Tensor, sink: int, history: int) -> tuple[Tensor, Tensor]:
    """Each memory token's chunk, which is -1 for the sink, and the bias of its logit."""
    chunk = (torch.arange(-sink, places.shape[1] * history, device=places.device) // history).clamp(min=-1)
    return chunk, F.pad(places.float().log().clamp(min=HIDDEN), (1, 0))[:, chunk + 1]


def conditioning(image: Tensor, frames: int) -> Tensor:
    first = F.pad(image, (0, 0, 0, 0, MASK_CHANNELS, 0), value=1)
    later = F.pad(cell_positions(image), (0, 0, 0, 0, MASK_CHANNELS, 0))
    return torch.cat([first[:, None], later.expand(len(image), frames - 1, -1, -1, -1)], 1)


def _finish(block: Block, x: Tensor, attended: Tensor, run: Run) -> Tensor:
    (keys, values), bias = block.text_keys_values(run.text), x.new_zeros(1)
    return block.after_attention(x, attended, run.modulation, keys, values, bias, run.actions, run.action_index)


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    if q.is_cuda:
        return F.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2)
    # The fused kernel's backward pass takes a third of a step on a CPU.
    return (((q @ k.mT).float() * q.shape[-1] ** -0.5 + mask).softmax(-1) @ v).transpose(1, 2)


def _after_sink(values: Tensor) -> Tensor:
    return F.pad(values.flatten(1), (1, 0))


def _chunks(frames: Tensor) -> Tensor:
    return frames[:, 1:].unflatten(1, (-1, 1 + CHUNK_LENGTH))[:, :, 1:]
