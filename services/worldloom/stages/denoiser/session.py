"""One world in the denoiser stage."""

from itertools import pairwise
from typing import Any

import msgspec
import torch

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import Features, Generate, Latents, Record, Remember, Tensor
from worldloom.families.base import ChunkConditions, Family, FinishedChunk, Generated, Noise, Rollout, Shape
from worldloom.stages.restoring import read_memory
from worldloom.stages.tensors import pack, seeded_noise, unpack
from worldloom.world.errors import InputError
from worldloom.world.settings import Settings

MOST_DRAWS = 1024  # of noise that is given in place of the seed's


class DenoiserSession:
    """Owns a world's rollout and its place in the order of chunks. It checks each request whole before any change."""

    def __init__(self, family: Family, settings: Settings, rollout: Rollout, device: torch.device) -> None:
        self.family, self.settings, self.rollout, self.device = family, settings, rollout, device
        self._shapes = family.shapes(settings)
        self._next_chunk = 0
        self._restoring = False  # more records must come before the next chunk
        self._held: dict[int, bool] = {}  # the chunks that the rollout still has, and whether with their latents
        self._inputs: ChunkConditions | None = None  # the last ones, whose text and image carry over
        self._generated: dict[int, Tensor] = {}  # the latents of the last Generate, by its chunk
        self._last: tuple[list[int], list[Features]] = ([], [])  # to answer a repeat

    def generate(self, request: Generate) -> Latents:
        if request.chunk != self._next_chunk or self._restoring:
            raise StageError(Code.OUT_OF_ORDER, f"chunk {request.chunk} does not follow the remembered ones")
        inputs = self._read_inputs(request, self._inputs)
        if request.shown:
            latents, memory = self._revise(request, inputs)
        else:
            latents, memory = self.rollout.generate(inputs, self._noise(request))
        # Bad latents would be stored for good, and would spoil the pages that worlds share.
        if latents.shape != self._shapes.latents or not latents.isfinite().all():
            raise FloatingPointError(
                f"chunk {request.chunk} came out in a wrong shape or with values that are not finite"
            )
        self._inputs, self._generated = inputs, {request.chunk: pack(latents)}
        return Latents(self._generated[request.chunk], msgspec.msgpack.encode(memory))

    def remember(self, request: Remember) -> list[Features]:
        chunks = [record.chunk for record in request.records]
        if chunks and chunks == self._last[0]:
            return self._last[1]
        if not chunks or any(earlier >= later for earlier, later in pairwise([self._next_chunk - 1, *chunks])):
            raise StageError(Code.OUT_OF_ORDER, f"records must rise from chunk {self._next_chunk}, not be {chunks}")
        finished: list[FinishedChunk] = []
        for record in request.records:
            finished.append(self._read_record(record, finished[-1].inputs if finished else self._inputs))
        memory, held = self._check_needs(finished, request.memory)

        features = self.rollout.remember(finished, memory) or {}
        lacking = [record.chunk for record in request.records if record.features is None]
        self._last = chunks, [Features(chunk, pack(features[chunk])) for chunk in lacking if chunk in features]
        self._next_chunk, self._restoring = chunks[-1] + 1, request.memory is None
        self._held, self._inputs = held, finished[-1].inputs
        return self._last[1]

    def release(self) -> None:
        self.rollout.release()

    def _revise(self, request: Generate, inputs: ChunkConditions) -> Generated:
        if request.chunk not in self._generated or not self._inputs:
            raise StageError(Code.OUT_OF_ORDER, f"chunk {request.chunk} is not the one generated last")
        count = request.shown
        if not 0 < count < self.settings.chunk_length or inputs.actions[:count] != self._inputs.actions[:count]:
            raise InputError("a revision must keep the actions of the shown latent frames, and leave some to revise")
        shown = unpack("latents", self._generated[request.chunk], self._shapes.latents, self.device)[:, :count]
        latents, memory = self.rollout.revise(inputs, self._noise(request), shown)
        return Generated(torch.cat([shown.to(latents.dtype), latents[:, count:]], 1), memory)

    def _check_needs(self, finished: list[FinishedChunk], stored: bytes | None) -> tuple[Any, dict[int, bool]]:
        """Refuse unless the rollout will have all that it needs. Return the memory, and what is held afterwards."""
        held = self._held | {each.inputs.number: each.latents is not None for each in finished}
        reach = self.family.feature_reach(self.settings)
        for chunk in (each.inputs.number for each in finished if self._shapes.features and each.features is None):
            if not all(map(held.get, range(max(0, chunk - reach), chunk + 1))):
                raise StageError(
                    Code.OUT_OF_ORDER, f"chunk {chunk} needs its latents and those of the {reach} before it"
                )
        if stored is None:
            return None, held
        memory, plan = read_memory(self.family, self.settings, finished[-1].inputs.number, stored)
        if lacking := {*plan.chunks} - held.keys() or {chunk for chunk in plan.with_latents if not held[chunk]}:
            raise StageError(Code.OUT_OF_ORDER, f"the memory needs the records or latents of chunks {sorted(lacking)}")
        return memory, {chunk: held[chunk] for chunk in plan.chunks}

    def _read_record(self, record: Record, before: ChunkConditions | None) -> FinishedChunk:
        if record.as_generated and record.chunk not in self._generated:
            raise StageError(Code.OUT_OF_ORDER, f"chunk {record.chunk} is not the one generated last")
        if self._shapes.feedback and record.feedback is None:
            raise InputError(f"the record of chunk {record.chunk} needs the decoder's feedback")

        def read(name: str, tensor: Tensor | None, shape: Shape | None) -> torch.Tensor | None:
            return unpack(name, tensor, shape, self.device) if tensor and shape else None

        return FinishedChunk(
            self._read_inputs(record, before),
            read(
                "latents",
                self._generated[record.chunk] if record.as_generated else record.latents,
                self._shapes.latents,
            ),
            read("feedback", record.feedback, self._shapes.feedback),
            read("features", record.features, self._shapes.features),
        )

    def _read_inputs(self, given: Generate | Record, before: ChunkConditions | None) -> ChunkConditions:
        if len(given.actions) != self.settings.chunk_length:
            raise InputError(f"a chunk needs {self.settings.chunk_length} actions, not {len(given.actions)}")
        if not all(abs(action.pitch) + abs(action.yaw) < 1e38 for action in given.actions):  # in float32, too
            raise InputError("an action's pitch and yaw must be finite")
        text, image = (before.text, before.image) if before else (None, None)
        if given.text:
            text = unpack("text", given.text, self._shapes.text, self.device)
        if given.image:
            if len(given.image.tensors) != len(self._shapes.image):
                raise InputError(f"the image needs {len(self._shapes.image)} tensors, not {len(given.image.tensors)}")
            pairs = zip(given.image.tensors, self._shapes.image, strict=True)
            image = tuple(unpack("image", tensor, shape, self.device) for tensor, shape in pairs)
        if text is None or image is None:
            raise InputError(f"the session has no {'prompt' if text is None else 'image'} yet")
        return ChunkConditions(given.chunk, given.actions, text, image)

    def _noise(self, request: Generate) -> Noise:
        if request.noise is None:
            return seeded_noise(self.settings.seed, request.chunk, self._shapes.latents, self.device)
        draws = unpack("noise", request.noise, (range(1, MOST_DRAWS), *self._shapes.latents), self.device)

        def draw(index: int) -> torch.Tensor:
            if index >= len(draws):
                raise InputError(f"noise has {len(draws)} draws, and the sampler needs more")
            return draws[index]

        return draw
