"""A LocalWorld of any family on hosted stages, with a list for its journal."""

import asyncio
import contextlib
import io
import random

import av
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from worldloom.contract import messages as m
from worldloom.contract.errors import Code, StageError
from worldloom.contract.worker import ask, tell
from worldloom.local import LocalWorld
from worldloom.verification.rollout import blocking_call
from worldloom.world.action import Action


def png(height=64, width=64):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)).save(file, "PNG")
    return file.getvalue()


def decoded(packets):
    decoder = av.CodecContext.create("h264", "r")
    frames = [frame for packet in packets for frame in decoder.decode(av.Packet(packet.data))]
    return np.stack([frame.to_ndarray(format="rgb24") for frame in frames])


@contextlib.contextmanager
def refused(reason, match=None):
    with pytest.raises(StageError, match=match) as caught:
        yield
    assert caught.value.reason == reason


async def held(worker):
    return (await ask(worker, m.KeepAlive(), m.Status)).sessions


def packets_of(replies):
    return [packet for reply in replies if isinstance(reply, m.Frames) for packet in reply.packets]


class World:
    """It is small, unless the model fixes its size. `sent` holds the last request of each type."""

    def __init__(self, workers, name, codec="h264_lossless", endless=True, **chosen):
        self.encoder, self.denoiser, self.decoder = workers.encoders[0], workers.denoisers[0], workers.decoders[0]
        self.name, self.codec, self.endless, self.chosen = name, codec, endless, chosen
        self.chunks, self.sent, self._call = [], {}, blocking_call(workers)

    async def open(self):
        self.model = (await ask(self.denoiser, m.Describe(), m.Description)).model
        step = self.model.default.defaults.geometry.size_multiple
        small = {"height": -(-64 // step) * step, "width": -(-64 // step) * step, "memory_budget": 8}
        small["reference_size"] = min(self.model.default.defaults.reference_size, small["height"])
        small = {name: value for name, value in small.items() if name not in self.model.default.fixed}
        self.settings = self.model.settings(small | self.chosen)
        self.local = await asyncio.to_thread(
            LocalWorld, self._noted, self.settings, png(), "crop", self.name, self.codec
        )
        return self

    def _noted(self, stage, request):
        if isinstance(request, m.OpenDenoiser):
            request = replace(request, endless=self.endless)
        self.sent[type(request)] = request
        return self._call(stage, request)

    async def generate_request(self):
        chunk, controls, images = len(self.chunks), self.model.controls, self.local.images
        keys = random.Random(chunk)
        moves = {"yaw": keys.choice([-3, 0, 3]) * self.settings.yaw_speed, "forward": keys.randint(-1, 1)}
        action = Action(
            **{axis: value for axis, value in moves.items() if axis in controls.axes},
            perspective=controls.perspectives[0],
            buttons=tuple(sorted(button.name for button in controls.buttons if keys.random() < 0.5)),
        )
        text = await ask(self.encoder, m.EncodeText(f"a street in the rain, hour {chunk // 3}"), m.Text)
        actions = (action,) * self.settings.chunk_length
        return m.Generate(self.name, 0, chunk, actions, images[min(chunk, len(images) - 1)], text.embedding)

    async def step(self, **decode):
        request = await self.generate_request()
        self.chunks.append(await asyncio.to_thread(self.local.play, request.actions, request.text, **decode))
        return self.chunks[-1].packets

    async def play(self, chunks):
        return [packet for _ in range(chunks) for packet in await self.step()]

    async def plan(self, chunk):
        return await ask(self.encoder, m.PlanRestore(self.settings, chunk.record.chunk, chunk.memory), m.RestorePlan)

    async def restore(self, chunks, decoder=True):
        """Go on after another world's chunks, from the part of them that the model asks for. It may be a move."""
        position, self.chunks, self.local.chunk = len(self.chunks), list(chunks), len(chunks)
        replay_from = max(0, len(chunks) - self.model.replay_chunks(self.settings))
        await tell(self.decoder, m.OpenDecoder(self.name, 0, self.settings, self.codec, replay_from))
        for chunk in chunks[replay_from:] if decoder else ():
            replay = m.Decode(self.name, 0, chunk.record.chunk, chunk.record.latents, replay=True)
            assert await tell(self.decoder, replay) == []
        plan = await self.plan(chunks[-1])
        *first, last = [
            chunks[index].record if index in plan.with_latents else replace(chunks[index].record, latents=None)
            for index in plan.chunks
            if index >= position
        ]
        if first:
            assert await tell(self.denoiser, m.Remember(self.name, 0, tuple(first), None)) == []
            with refused(Code.OUT_OF_ORDER):
                await tell(self.denoiser, replace(await self.generate_request(), chunk=first[-1].chunk + 1))
        assert await tell(self.denoiser, m.Remember(self.name, 0, (last,), chunks[-1].memory)) == []

    async def close(self):
        await asyncio.to_thread(self.local.close)


def same_chunks(first, second):
    frames = [decoded([packet for chunk in world.chunks for packet in chunk.packets]) for world in (first, second)]
    return [chunk[:2] for chunk in first.chunks] == [chunk[:2] for chunk in second.chunks] and np.array_equal(*frames)
