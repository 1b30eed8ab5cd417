"""A world played straight against the stages, with a list for its journal."""

import io
import random
from dataclasses import dataclass

import av
import msgspec
import numpy as np
from PIL import Image

from worldloom.contract import messages as m
from worldloom.contract.feed import ConditioningFeed
from worldloom.contract.worker import ask, tell
from worldloom.world.action import Action
from worldloom.world.memory import Memory


def png(height=64, width=64):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)).save(file, "PNG")
    return file.getvalue()


def decoded(packets):
    decoder = av.CodecContext.create("h264", "r")
    frames = [frame for packet in packets for frame in decoder.decode(av.Packet(packet.data))]
    return np.stack([frame.to_ndarray(format="rgb24") for frame in frames])


@dataclass
class Chunk:
    record: m.Record
    memory: Memory
    packets: list


class World:
    def __init__(self, workers, name, codec="h264_lossless", prepare=True, **chosen):
        self.encoder, self.denoiser, self.decoder = workers.encoders[0], workers.denoisers[0], workers.decoders[0]
        self.name, self.codec, self.prepare, self.epoch, self.chunks = name, codec, prepare, 1, []
        self.chosen = {"height": 64, "width": 64, "memory_budget": 8} | chosen

    async def open(self, decoder_chunk=0):
        self.model = (await ask(self.denoiser, m.Describe(), m.Description)).model
        self.settings = settings = self.model.settings(self.chosen)
        image = m.EncodeImage(png(), "crop", settings.height, settings.width)
        self.feed = ConditioningFeed(self.encoder, image, settings.chunk_length)
        negative = await self.text(settings.negative_prompt) if settings.guided else None
        await tell(self.denoiser, m.OpenDenoiser(self.name, self.epoch, settings, negative))
        await tell(self.decoder, m.OpenDecoder(self.name, self.epoch, settings, self.codec, decoder_chunk))
        return self

    async def text(self, prompt):
        return (await ask(self.encoder, m.EncodeText(prompt), m.Text)).embedding

    async def generate_request(self):
        chunk = len(self.chunks)
        keys = random.Random(chunk)
        actions = (Action(yaw=keys.choice([-9, 0, 9]), forward=keys.randint(-1, 1)),) * self.settings.chunk_length
        text = await self.text(f"a street in the rain, hour {chunk // 3}")
        return m.Generate(self.name, self.epoch, chunk, actions, await self.feed.y(chunk), text)

    async def step(self, **decode):
        request = await self.generate_request()
        chunk, budget = request.chunk, self.settings.memory_budget
        latents = (await ask(self.denoiser, request, m.Latents)).latents
        self.last_decode = m.Decode(self.name, self.epoch, chunk, latents, **decode)
        *frames, low_res = await tell(self.decoder, self.last_decode)
        memory = (self.chunks[-1].memory if chunk else Memory()).after(request.actions, budget)
        y_low = await self.feed.y_low(chunk)
        record = m.Record(chunk, request.actions, low_res.latents, request.y, y_low, latents, text=request.text)
        prepare = memory.prepare(budget) if self.prepare else ()
        self.last_remember = m.Remember(self.name, self.epoch, (record,), memory.kept, prepare)
        features = (await ask(self.denoiser, self.last_remember, m.Features)).features
        packets = [packet for reply in frames for packet in reply.packets]
        self.chunks.append(Chunk(msgspec.structs.replace(record, features=features), memory, packets))
        return packets

    async def play(self, chunks):
        return [packet for _ in range(chunks) for packet in await self.step()]

    async def restore(self, chunks):
        """From a bounded part of another world's chunks, under a new epoch."""
        self.chunks, self.epoch = list(chunks), self.epoch + 1
        replay_from = max(0, len(chunks) - self.model.replay_chunks(self.settings))
        await self.open(replay_from)
        for chunk in chunks[replay_from:]:
            replay = m.Decode(self.name, self.epoch, chunk.record.chunk, chunk.record.latents, replay=True)
            assert await tell(self.decoder, replay) == []
        memory = chunks[-1].memory
        whole = memory.latents_needed(self.settings)
        records = [chunks[index].record for index in sorted({*memory.kept, *whole})]
        records = [each if each.chunk in whole else msgspec.structs.replace(each, latents=None) for each in records]
        await tell(self.denoiser, m.Remember(self.name, self.epoch, tuple(records[:2]), more=True))
        await tell(self.denoiser, m.Remember(self.name, self.epoch, tuple(records[2:]), memory.kept))

    async def close(self):
        self.feed.close()
        for worker in (self.denoiser, self.decoder):
            await tell(worker, m.Close(self.name, self.epoch))
