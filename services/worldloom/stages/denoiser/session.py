"""One world in the denoiser: checks each request whole, and only then changes the rollout."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import torch

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Features, Generate, Latents, OpenDenoiser, Record, Remember, Tensor
from worldloom.engine.cache import PagePool
from worldloom.engine.config import MASK_CHANNELS
from worldloom.engine.transformer import Transformer
from worldloom.families.worldplay2.past import EncodedPrompt, PastChunk
from worldloom.families.worldplay2.rollout import Rollout
from worldloom.families.worldplay2.samplers import FAST_SPANS, seeded_noise
from worldloom.model.autoencoder import PIXELS_PER_LATENT
from worldloom.stages.tensors import pack, unpack
from worldloom.world.action import Action
from worldloom.world.errors import InputError
from worldloom.world.memory import COMPRESSOR_REACH


class Finished(NamedTuple):
    """A record on the device."""

    action_rows: torch.Tensor
    low_res: torch.Tensor
    video: torch.Tensor | None
    features: torch.Tensor | None
    prompt: EncodedPrompt


class DenoiserSession:
    def __init__(self, request: OpenDenoiser, transformers: Sequence[Transformer], pool: PagePool) -> None:
        self.settings = settings = request.settings
        self.config, self.device, self.experts = transformers[0].expert.config, pool.device, len(transformers)
        self.grid = (settings.height // PIXELS_PER_LATENT, settings.width // PIXELS_PER_LATENT)
        self.next_chunk = 0
        self._prompt: EncodedPrompt | None = None
        self._y: torch.Tensor | None = None  # of the last Generate
        self._generated: tuple[int, Tensor] | None = None  # that chunk, and its latents
        self._streamed = range(0)  # the unbroken run of chunks that the compressor has read
        self._last: tuple[list[int], list[Features]] = ([], [])  # to answer a repeat
        if settings.guided and request.negative_text is None:
            raise InputError("guidance needs a negative prompt")
        negative = self._read_prompt(request.negative_text, None) if settings.guided else None
        self.rollout = Rollout(transformers, pool, settings, negative)

    def generate(self, request: Generate) -> Latents:
        if request.chunk != self.next_chunk or (request.chunk and self.rollout.kept[-1:] != (request.chunk - 1,)):
            raise StageError(Code.OUT_OF_ORDER, f"chunk {request.chunk} does not follow the remembered ones")
        length = self.settings.chunk_length
        shape = (self.config.channels, length, *self.grid)
        y = self._read_y("y", request.y, length, self.grid) if request.y or self._y is None else self._y
        action_rows = self._read_actions(request.actions)
        noise = seeded_noise(self.settings.seed, request.chunk, shape, self.device)
        if request.noise is not None:
            draws = len(FAST_SPANS) if self.settings.variant == "fast" else None
            noise = unpack("noise", request.noise, (draws, *shape), self.device).__getitem__
        prompt = self._read_prompt(request.text, self._prompt)
        self._use(prompt)
        latents = self.rollout.generate(y, action_rows, prompt, noise)
        if not latents.isfinite().all():  # They would be stored for good, and would spoil the pages that worlds share.
            raise FloatingPointError(f"chunk {request.chunk} came out with values that are not finite")
        packed = pack(latents)
        self._y, self._generated = y, (request.chunk, packed)
        return Latents(packed)

    def remember(self, request: Remember) -> list[Features]:
        chunks = [record.chunk for record in request.records]
        if chunks and chunks == self._last[0]:
            return self._last[1]
        request = msgspec.structs.replace(request, records=tuple(map(self._completed, request.records)))
        keep = self._check_order(request, chunks)
        finished: list[Finished] = []
        for record in request.records:
            finished.append(self._read_record(record, finished[-1].prompt if finished else self._prompt))

        past, replies = self.rollout.past, []
        for chunk, (action_rows, low_res, video, features, prompt) in zip(chunks, finished, strict=True):
            if video is not None:
                computed = past.compress(chunk, video, follows=chunk == self._streamed.stop)
                self._streamed = _extended(self._streamed, chunk)
                if features is None:
                    features = computed
                    replies.append(Features(chunk, pack(features)))
            assert features is not None
            past.entries[chunk] = PastChunk(action_rows, low_res, features, prompt)
        self._use(finished[-1].prompt)
        if not request.more:
            self.rollout.keep(keep, finished[-1].prompt)
            if request.prepare:
                self.rollout.prepare(request.prepare, finished[-1].prompt)
        self.next_chunk, self._last = chunks[-1] + 1, (chunks, replies)
        return replies

    def release(self) -> None:
        self.rollout.release()

    def _completed(self, record: Record) -> Record:
        if not record.as_generated:
            return record
        if self._generated is None or self._generated[0] != record.chunk:
            raise StageError(Code.OUT_OF_ORDER, f"chunk {record.chunk} is not the one generated last")
        return msgspec.structs.replace(record, latents=self._generated[1])

    def _check_order(self, request: Remember, chunks: list[int]) -> tuple[int, ...]:
        """Returns the chunks to keep."""
        if not chunks or not _rising([self.next_chunk - 1, *chunks]) or (self.next_chunk == 0 and chunks[0] != 0):
            raise StageError(Code.OUT_OF_ORDER, f"records must rise from chunk {self.next_chunk}, not be {chunks}")
        streamed, reach = self._streamed, math.ceil(COMPRESSOR_REACH / self.settings.chunk_length)
        for record in request.records:
            if record.latents is not None:
                streamed = _extended(streamed, record.chunk)
            ends = record.chunk == 0 or (record.chunk == chunks[-1] and not request.more)
            if record.latents is None and (ends or record.features is None):
                raise StageError(Code.OUT_OF_ORDER, f"the record of chunk {record.chunk} needs its latents")
            if record.features is None and streamed.start > max(0, record.chunk - reach):
                raise StageError(Code.OUT_OF_ORDER, f"chunk {record.chunk} needs the latents of the {reach} before it")
        known = (*self.rollout.past.entries, *chunks)
        keep = known if request.keep is None else request.keep
        if not request.more:
            if len(keep) > self.settings.memory_budget:
                raise InputError(f"{len(keep)} chunks are over the memory budget of {self.settings.memory_budget}")
            if not (_rising(keep) and keep[:1] == (0,) and keep[-1] == chunks[-1] and set(keep) <= set(known)):
                raise InputError(f"keep must rise from 0 to {chunks[-1]} among the chunks held, not be {keep}")
            if not (_rising(request.prepare) and set(request.prepare) <= set(keep)):
                raise InputError(f"prepare must rise among the chunks kept, not be {request.prepare}")
        return keep

    def _read_record(self, record: Record, previous: EncodedPrompt | None) -> Finished:
        length, channels = self.settings.chunk_length, self.config.channels
        low_grid = (self.grid[0] // 4, self.grid[1] // 4)
        low_res = unpack("low_res", record.low_res, (channels, length // 2, *low_grid), self.device)
        low_res = torch.cat([low_res, self._read_y("y_low", record.y_low, length // 2, low_grid)])
        video = features = None
        if record.latents is not None:
            latents = unpack("latents", record.latents, (channels, length, *self.grid), self.device)
            y = self._y if record.as_generated else self._read_y("y", record.y, length, self.grid)
            assert y is not None
            video = torch.cat([latents, y])
        if record.features is not None:
            shape = (self.experts, low_res[0].numel() // 4, self.config.compressor_widths[-1])
            features = unpack("features", record.features, shape, self.device)
        prompt = self._read_prompt(record.text, previous)
        return Finished(self._read_actions(record.actions), low_res, video, features, prompt)

    def _read_y(self, name: str, frames: Sequence[Tensor], count: int, grid: tuple[int, int]) -> torch.Tensor:
        if not 0 < len(frames) <= count:
            raise InputError(f"{name} needs from 1 to {count} frames, not {len(frames)}")
        given = [unpack(name, frame, (MASK_CHANNELS + self.config.channels, 1, *grid), self.device) for frame in frames]
        return torch.cat(given + given[-1:] * (count - len(given)), 1)

    def _read_actions(self, actions: Sequence[Action]) -> torch.Tensor:
        if len(actions) != self.settings.chunk_length:
            raise InputError(f"a chunk needs {self.settings.chunk_length} actions, not {len(actions)}")
        rows = torch.tensor([action.row() for action in actions], dtype=torch.float32)
        if not rows.isfinite().all():
            raise InputError("an action's pitch and yaw must be finite")
        return rows.to(self.device)

    def _read_prompt(self, text: Tensor | None, previous: EncodedPrompt | None) -> EncodedPrompt:
        if text is None:
            if previous is None:
                raise InputError("the session has no prompt yet")
            return previous
        embedding = unpack("text", text, (None, self.config.text_dim), self.device)
        if len(embedding) > self.config.text_len:
            raise InputError(f"the prompt has {len(embedding)} rows and the model reads {self.config.text_len}")
        return previous if previous is not None and previous.embedding.equal(embedding) else EncodedPrompt(embedding)

    def _use(self, prompt: EncodedPrompt) -> None:
        if self._prompt is not None and self._prompt is not prompt:
            self._prompt.shrink()
        self._prompt = prompt


def _rising(chunks: Sequence[int]) -> bool:
    return all(earlier < later for earlier, later in pairwise(chunks))


def _extended(run: range, chunk: int) -> range:
    return range(run.start if chunk == run.stop else chunk, chunk + 1)
