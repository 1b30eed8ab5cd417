"""The router's record of what one worker holds for one world."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager

from worldloom.contract.errors import Reason, StageError
from worldloom.contract.messages import (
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
    Tensor,
)
from worldloom.router.lane import Lane
from worldloom.router.material import Material
from worldloom.world.action import Action
from worldloom.world.memory import Memory


class State:
    def __init__(self, material: Material, lane: Lane, session: str, epoch: int) -> None:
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


class DenoiserState(State):
    _text: str | None = None  # the prompt that the worker was given last
    _y: tuple[Tensor, ...] = ()  # likewise

    async def open(self, deadline: float) -> None:
        settings = self._material.settings
        negative = await self._material.text(settings.negative_prompt) if settings.guided else None
        with self.changing():
            await self.line.run(OpenDenoiser(self._session, self._epoch, settings, negative), deadline)
        self.position, self._text, self._y = 0, None, ()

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
            return Generate(self._session, self._epoch, self.position, tuple(read()), new_y, changed)

        with self.changing():
            for reply in await self.line.run(request, deadline):
                if isinstance(reply, Latents):
                    return reply.latents
            raise StageError(Reason.INTERNAL, "the denoiser did not answer with latents")

    async def remember(
        self, records: Sequence[Record], memory: Memory | None, prepare: bool, deadline: float, chunks: float = 1
    ) -> dict[int, Tensor]:
        """`memory` is the one after the last record, or None if more records follow. Gives new features, by chunk."""
        if memory is None:
            request = Remember(self._session, self._epoch, tuple(records), more=True)
        else:
            spare = memory.prepare(self._material.settings.memory_budget) if prepare else ()
            request = Remember(self._session, self._epoch, tuple(records), memory.kept, spare)
        with self.changing():
            replies = await self.line.run(request, deadline, chunks)
        self.position = records[-1].chunk + 1
        return {reply.chunk: reply.features for reply in replies if isinstance(reply, Features)}


class DecoderState(State):
    def __init__(self, material: Material, lane: Lane, session: str, epoch: int, codec: Codec) -> None:
        super().__init__(material, lane, session, epoch)
        self._codec = codec
        self._bitrate: int | None = None

    @classmethod
    def borrowed(cls, material: Material, lane: Lane, codec: Codec) -> "DecoderState":
        """A stream beside the world's own."""
        return cls(material, lane, f"replay-{uuid.uuid4().hex}", 1, codec)

    async def seek(self, chunk: int, allowance: float) -> None:
        """Bring the stream to exactly the state before this chunk. Each call's deadline is `allowance` from then."""
        first = max(0, chunk - self.model.replay_chunks(self._material.settings))
        if self.position is None or not first <= self.position <= chunk:
            request = OpenDecoder(self._session, self._epoch, self._material.settings, self._codec, first)
            with self.changing():
                await self.line.run(request, time.monotonic() + allowance)
            self.position, self._bitrate = first, None
        while self.position < chunk:
            latents = await self._material.records.latents(self._material.id, self.position)
            replay = Decode(self._session, self._epoch, self.position, latents, replay=True)
            with self.changing():
                await self.line.run(replay, time.monotonic() + allowance)
            self.position += 1

    async def decode(
        self,
        latents: Tensor,
        deadline: float,
        on_frames: Callable[[Frames], None] | None = None,
        first_frame: int = 0,
        key_frame: bool = False,
        bitrate: int | None = None,
    ) -> Tensor:
        """Decode the next chunk, and give its low-resolution latents. Without `on_frames`, no video is encoded."""
        assert self.position is not None
        if on_frames is None:
            first_frame = self._material.settings.first_frame(self.position + 1)
        changed = None if bitrate == self._bitrate else bitrate
        request = Decode(
            self._session, self._epoch, self.position, latents, key_frame, changed, first_frame=first_frame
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
                raise StageError(Reason.INTERNAL, "the decoder did not answer with low-resolution latents")
        self.position += 1
        self._bitrate = bitrate or self._bitrate
        return low_res
