"""The way of one chunk: generate, commit beside decode, and remember."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from worldloom import v1
from worldloom.contract.errors import StageError
from worldloom.contract.messages import Record, Tensor
from worldloom.journal.errors import Full, Unavailable
from worldloom.journal.types import Chunk, Derived, Lease
from worldloom.router import metrics, wire
from worldloom.router.audience import Audience
from worldloom.router.calls import UNHURRIED, URGENT
from worldloom.router.delivery import Delivery
from worldloom.router.inputs import Cue
from worldloom.router.material import Material
from worldloom.router.pacing import Pacer
from worldloom.router.seat import Seat
from worldloom.router.waiting import together
from worldloom.telemetry.tracing import child_span, traceparent
from worldloom.world.memory import Memory

Persist = Callable[[Callable[[], Awaitable[None]]], Awaitable[None]]


class Producer:
    def __init__(
        self,
        lease: Lease,
        last: Chunk | None,
        material: Material,
        seat: Seat,
        audience: Audience,
        pacer: Pacer | None,
        persist: Persist,
    ) -> None:
        self.last = last  # the last one committed
        self.settled = self.chunks  # committed chunks that are no longer being worked on
        self.bitrate: int | None = None
        self._lease = lease
        self._material = material
        self._settings = material.settings
        self._seat = seat
        self._audience = audience
        self._pacer = pacer
        self._persist = persist

    @property
    def chunks(self) -> int:
        return self.last.index + 1 if self.last else 0

    @property
    def owes_frames(self) -> bool:
        return self._audience.next_frame < self._settings.first_frame(self.chunks)

    async def restore(self, text: str) -> None:
        """Finish a chunk that was cut off after its commit, and make the workers ready for the next, with this text."""
        self._material.prefetch(text)
        if self.last and self.owes_frames:
            await self._seat.restore(self.last.index, decoder_only=True)
            await self._show_rest(self.last)
        await self._seat.restore(self.chunks)
        self.settled = self.chunks

    async def make(self, cue: Cue, on_commit: Callable[[], None]) -> None:
        index, denoiser, decoder = self.chunks, self._seat.denoiser, self._seat.decoder
        started = time.monotonic()
        text = cue.prompt.render(cue.perspective)
        embedding, y = await self._material.text(text), await self._material.y(index)
        encoded = time.monotonic()
        latents = await denoiser.generate(text, embedding, y, lambda: cue.read()[0], self._deadline(index))
        wait, generate = denoiser.line.waited, denoiser.line.took

        actions, sequence = cue.read()
        memory = (self.last.memory if self.last else Memory()).after(actions, self._settings.memory_budget)
        timestamp = self._settings.first_frame(index) / self._settings.fps
        delivery = Delivery(Chunk(index, actions, cue.prompt, memory, timestamp, sequence), self._audience, self._pacer)
        commit, low_res = await together(
            self._commit(delivery, latents, on_commit),
            decoder.decode(latents, self._deadline(index), delivery.add, 0, self._audience.begin(index), self.bitrate),
        )
        if self._pacer:
            self._pacer.finished(encoded, delivery.sent)  # A wait for the encoder says nothing of the next chunk.
            delivery.count(cue.input_times)

        await self._remember(delivery.chunk, low_res)
        seconds = {
            "wait": wait + decoder.line.waited,
            "encode": encoded - started,
            "generate": generate,
            "commit": commit,
            "decode": decoder.line.took,
            "remember": denoiser.line.took,
            "first_frame": delivery.sent[0][1] - encoded - wait,
        }
        for part, value in seconds.items():
            metrics.CHUNK_PARTS.labels(part).observe(value)
        timings = v1.ChunkTimings(**{name: wire.duration(value) for name, value in seconds.items()})
        applied = [wire.action_message(action) for action in actions]
        self._audience.report(v1.ChunkReport(chunk=index, actions=applied, timings=timings, late=delivery.late))

    async def _commit(self, delivery: Delivery, latents: Tensor, on_commit: Callable[[], None]) -> float:
        started = time.monotonic()
        with child_span("commit", traceparent()):
            await self._persist(lambda: self._material.records.commit(self._lease, delivery.chunk, latents))
        self.last = delivery.chunk
        on_commit()
        delivery.release()
        return time.monotonic() - started

    async def _remember(self, chunk: Chunk, low_res: Tensor) -> None:
        records = self._material.records
        try:
            record = Record(
                chunk.index, chunk.actions, low_res, (), await self._material.y_low(chunk.index), as_generated=True
            )
            deadline = self._deadline(chunk.index + 1)
            features = await self._seat.denoiser.remember([record], chunk.memory, self._seat.compacts, deadline)
        except StageError:
            with suppress(Unavailable, Full):  # it only spares the restore a replay
                await records.derive(self._lease, chunk.index, Derived(low_res))
            raise
        derived = Derived(low_res, features.get(chunk.index))
        await self._persist(lambda: records.derive(self._lease, chunk.index, derived))
        self.settled = self.chunks

    async def _show_rest(self, chunk: Chunk) -> None:
        latents = await self._material.records.latents(self._material.id, chunk.index)
        delivery = Delivery(chunk, self._audience, self._pacer)
        delivery.release()
        low_res = await self._seat.decoder.decode(
            latents, time.monotonic() + URGENT, delivery.add, self._audience.next_frame, True, self.bitrate
        )
        await self._material.records.derive(self._lease, chunk.index, Derived(low_res))

    def _deadline(self, chunk: int) -> float:
        now = time.monotonic()
        return self._pacer.due(self._settings.first_frame(chunk), now) if self._pacer else now + UNHURRIED
