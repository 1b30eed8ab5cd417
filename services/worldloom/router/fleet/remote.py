"""The router's record of what one worker holds for one world."""

import dataclasses
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager

import msgspec

from worldloom.contract.errors import Code, StageError
from worldloom.contract.messages import (
    SOUND_REACH,
    Codec,
    Decode,
    Features,
    Frames,
    Generate,
    Latents,
    LowRes,
    OpenDecoder,
    OpenDenoiser,
    Record,
    Remember,
    Soundscape,
    Tensor,
)
from worldloom.journal.types import Chunk
from worldloom.router.fleet.conditioning import ConditioningCache
from worldloom.router.fleet.worker import WorkerHandle
from worldloom.world.action import Action, take_offs
from worldloom.world.memory import Memory
from worldloom.world.settings import MAX_SEED


class RemoteState:
    def __init__(self, material: ConditioningCache, lane: WorkerHandle, session: str, epoch: int) -> None:
        assert lane.description
        self.lane = lane
        self.model = lane.description.model
        self.line = material.line(lane)
        self.position: int | None = None  # the chunk that it expects next, once it is open
        self.failed = False
        self._material = material
        self._session = session
        self._epoch = epoch

    @property
    def sound(self) -> bool:
        return self.lane.healthy and not self.failed

    def close(self) -> None:
        self.lane.close(self._session, self._epoch)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """If this does not end well, nothing is known about the worker's state any more."""
        self.lane.keep(self._session, self._epoch)
        try:
            yield
        except BaseException:
            self.failed = True
            raise


class RemoteDenoiser(RemoteState):
    """Chunks here are the world's. The worker counts them from the shot's first."""

    shot = 0
    _text: str | None = None  # the prompt that the worker was given last
    _y: tuple[Tensor, ...] = ()  # likewise

    async def open(self, deadline: float, shot: int) -> None:
        # Without another seed, every shot would draw the same noise.
        seed = (self._material.settings.seed + shot) % (MAX_SEED + 1)
        settings = dataclasses.replace(self._material.settings, seed=seed)
        negative = await self._material.text(settings.negative_prompt) if settings.guided else None
        with self.changing():
            await self.line.run(OpenDenoiser(self._session, self._epoch, settings, negative), deadline)
        self.shot, self.position, self._text, self._y = shot, shot, None, ()

    def changed_text(self, text: str, embedding: Tensor) -> Tensor | None:
        """For a request that is about to be sent: the embedding, unless the worker already has it."""
        known, self._text = self._text, text
        return None if text == known else embedding

    async def generate(
        self, text: str, embedding: Tensor, y: tuple[Tensor, ...], read: Callable[[], Sequence[Action]], deadline: float
    ) -> Tensor:
        """`read` gives the actions, and is called only when the worker is free."""

        def request() -> Generate:
            assert self.position is not None
            changed = self.changed_text(text, embedding)
            new_y, self._y = () if y == self._y else y, y
            return Generate(self._session, self._epoch, self.position - self.shot, tuple(read()), new_y, changed)

        with self.changing():
            for reply in await self.line.run(request, deadline):
                if isinstance(reply, Latents):
                    return reply.latents
            raise StageError(Code.INTERNAL, "the denoiser did not answer with latents")

    async def remember(
        self, records: Sequence[Record], memory: Memory | None, prepare: bool, deadline: float, chunks: float = 1
    ) -> dict[int, Tensor]:
        """`memory` is the one after the last record, or None if more records follow. Gives new features, by chunk."""
        in_shot = tuple(msgspec.structs.replace(record, chunk=record.chunk - self.shot) for record in records)
        if memory is None:
            request = Remember(self._session, self._epoch, in_shot, more=True)
        else:
            spare = memory.prepare(self._material.settings.memory_budget) if prepare else ()
            request = Remember(self._session, self._epoch, in_shot, memory.kept, spare)
        with self.changing():
            replies = await self.line.run(request, deadline, chunks)
        self.position = records[-1].chunk + 1
        return {self.shot + reply.chunk: reply.features for reply in replies if isinstance(reply, Features)}


class RemoteDecoder(RemoteState):
    def __init__(self, material: ConditioningCache, lane: WorkerHandle, session: str, epoch: int, codec: Codec) -> None:
        super().__init__(material, lane, session, epoch)
        self._codec = codec
        self._bitrate: int | None = None
        self._heard: deque[Chunk] = deque(maxlen=-(-SOUND_REACH // material.settings.chunk_length))

    @classmethod
    def borrowed(cls, material: ConditioningCache, lane: WorkerHandle, codec: Codec) -> "RemoteDecoder":
        """A stream beside the world's own."""
        return cls(material, lane, f"replay-{uuid.uuid4().hex}", 1, codec)

    async def seek(self, chunk: int, allowance: float) -> None:
        """Bring the stream to exactly the state before this chunk. Each call's deadline is `allowance` from then."""
        material = self._material
        first = max(0, chunk - self.model.replay_chunks(material.settings))
        if self.position is None or not first <= self.position <= chunk:
            delivery = material.start.delivery
            request = OpenDecoder(self._session, self._epoch, material.settings, self._codec, first, delivery)
            earlier = range(first)[-(self._heard.maxlen or 0) :] if material.start.sound else ()
            heard = await material.records.chunks(material.id, earlier) if earlier else ()
            with self.changing():
                await self.line.run(request, time.monotonic() + allowance)
            self.position, self._bitrate, self._heard = first, None, deque(heard, self._heard.maxlen)
        if self.position == chunk:
            return
        for past in await material.records.chunks(material.id, range(self.position, chunk)):
            latents = await material.records.latents(material.id, past.index)
            replay = Decode(self._session, self._epoch, past.index, latents, replay=True, cut=bool(past.image))
            with self.changing():
                await self.line.run(replay, time.monotonic() + allowance)
            self._passed(past)

    async def decode(
        self,
        chunk: Chunk,
        latents: Tensor,
        deadline: float,
        on_frames: Callable[[Frames], None] | None = None,
        first_frame: int = 0,
        key_frame: bool = False,
        bitrate: int | None = None,
    ) -> Tensor:
        """Decode the next chunk, and give its low-resolution latents. Without `on_frames`, no video is encoded."""
        assert self.position == chunk.index
        request = Decode(
            self._session,
            self._epoch,
            chunk.index,
            latents,
            key_frame,
            None if bitrate == self._bitrate else bitrate,
            first_frame=first_frame if on_frames else self._material.clock.first_frame(chunk.index + 1),
            cut=bool(chunk.image),
            sound=_soundscape([*self._heard, chunk]) if self._material.start.sound else None,
        )
        low_res = None
        with self.changing():
            async with aclosing(self.line.call(request, deadline)) as replies:
                async for reply in replies:
                    if isinstance(reply, LowRes):
                        low_res = reply.latents
                    elif isinstance(reply, Frames) and reply.packets and on_frames:
                        on_frames(reply)
            if low_res is None:
                raise StageError(Code.INTERNAL, "the decoder did not answer with low-resolution latents")
        self._passed(chunk)
        self._bitrate = bitrate or self._bitrate
        return low_res

    def _passed(self, chunk: Chunk) -> None:
        self.position = chunk.index + 1
        self._heard.append(chunk)


def _soundscape(chunks: Sequence[Chunk]) -> Soundscape:
    actions = []
    for chunk in chunks:  # The sound model looks back only so far, and would lose the rhythm of a held jump key.
        jumps = take_offs((action.jump for action in chunk.actions), chunk.airborne)
        actions += [
            each if each.jump == jump else dataclasses.replace(each, jump=jump)
            for each, jump in zip(chunk.actions, jumps, strict=True)
        ]
    return Soundscape(
        chunks[0].index, tuple(actions), tuple(chunk.ambience for chunk in chunks), chunks[-1].story.lines
    )
